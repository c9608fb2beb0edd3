// The two ways to a sidecar's port: the API server's pod proxy, and a port-forward where the proxy does not get through.
import { Fault, explain } from '../../lib/errors.ts';
import { isTooLarge, type Reply } from '../../lib/net/http.ts';
import { podPath, type Pod } from '../judge/listed-pod.ts';
import { isForbidden, request, type Api } from './api-request.ts';

export interface SidecarAddress {
  readonly pod: Pod;
  readonly port: number;
}

export interface SidecarRequest extends SidecarAddress {
  readonly method: 'GET' | 'POST';
  readonly route: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly deadline: number;
  readonly mostBytes: number;
}

function byProxy(api: Api, { pod, port, route, ...rest }: SidecarRequest): Promise<Reply> {
  const right = `"${rest.method === 'GET' ? 'get' : 'create'}" on pods/proxy`;
  return request(api, { ...rest, path: `${podPath(pod)}:${port}/proxy/${route}`, right });
}

const byPortForward = async (api: Api, wanted: SidecarRequest): Promise<Reply> =>
  (await import('./port-forward.ts')).requestByPortForward(api, wanted);

/** The other way would fare no better. */
const isFinal = (error: unknown): boolean =>
  isTooLarge(error) || (error instanceof Fault && error.reason === 'LoginRejected');

const isTimeout = (error: unknown): boolean => explain(error).startsWith('no answer within');

const bothFailed = (ofProxy: unknown, ofPortForward: unknown): Fault =>
  new Fault('failed', `${explain(ofProxy)}; by port-forward, ${explain(ofPortForward)}`);

/** Fewer pods that are silent may just be down. */
const FEWEST_FOR_FIREWALL = 10;

/** One for each cluster, so that it finds out only once that a firewall is in the way. */
export class SidecarRoute {
  #proxyHasWorked = false;
  #prefersPortForward = false;
  #proxyTries = 0;
  /** The proxy timed out, and port-forwarding was refused in this way. */
  #deadEnd?: unknown;

  /** Before each list of pods: rights differ by namespace, and the pods that were silent may be back. */
  forgetDeadEnd(): void {
    this.#proxyTries = 0;
    this.#deadEnd = undefined;
  }

  async send(api: Api, wanted: SidecarRequest): Promise<Reply> {
    const isBlocked = !this.#proxyHasWorked && !this.#prefersPortForward && this.#proxyTries >= FEWEST_FOR_FIREWALL;
    if (isBlocked && this.#deadEnd) {
      const cause = `not tried, since the proxy has reached no pod; by port-forward, ${explain(this.#deadEnd)}`;
      throw new Fault('failed', cause);
    }
    return this.#prefersPortForward ? this.#portForwardFirst(api, wanted) : this.#proxyFirst(api, wanted);
  }

  async #proxyFirst(api: Api, wanted: SidecarRequest): Promise<Reply> {
    let failure: unknown;
    this.#proxyTries++;
    try {
      const reply = await byProxy(api, wanted);
      this.#proxyHasWorked = true;
      return reply;
    } catch (error) {
      if (isFinal(error)) throw error;
      failure = error;
    }
    try {
      const reply = await byPortForward(api, wanted);
      // A quick failure, as from a mesh in one namespace, costs less than forwarding to every pod.
      if (isTimeout(failure) || !this.#proxyHasWorked) this.#prefersPortForward = true;
      return reply;
    } catch (error) {
      if (isFinal(error)) throw error;
      if (isForbidden(failure) && isForbidden(error)) throw failure;
      if (isTimeout(failure) && isForbidden(error)) this.#deadEnd = error;
      // The sidecar may only be down for a moment, so the lack of one right ends no wait.
      throw bothFailed(failure, error);
    }
  }

  async #portForwardFirst(api: Api, wanted: SidecarRequest): Promise<Reply> {
    try {
      return await byPortForward(api, wanted);
    } catch (error) {
      // Where the proxy has never got through, it would only add a timeout for each pod that is down.
      if (isFinal(error) || !(this.#proxyHasWorked || isForbidden(error))) throw error;
      return byProxy(api, wanted).catch((other: unknown) => {
        throw isFinal(other) ? other : bothFailed(other, error);
      });
    }
  }
}
