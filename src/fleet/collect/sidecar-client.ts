// Calls a sidecar through the API server's pod proxy, or by port-forward where the proxy does not get through.
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { readStatusPages } from '../../api/status-pages.ts';
import { STATUS_SCHEMA, type CertificateStatus, type Status } from '../../api/status-schema.ts';
import { Fault, explain } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { isTooLarge, type Reply } from '../../lib/net/http.ts';
import { isForbidden, podPath, request, type Api, type PodPort, type PodRequest } from './api-request.ts';

function byProxy(api: Api, { pod, port, route, ...rest }: PodRequest): Promise<Reply> {
  const right = `"${rest.method === 'GET' ? 'get' : 'create'}" on pods/proxy`;
  return request(api, { ...rest, path: `${podPath(pod)}:${port}/proxy/${route}`, right });
}

const byPortForward = async (api: Api, wanted: PodRequest): Promise<Reply> =>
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

  async send(api: Api, wanted: PodRequest): Promise<Reply> {
    const isBlocked = !this.#proxyHasWorked && !this.#prefersPortForward && this.#proxyTries >= FEWEST_FOR_FIREWALL;
    if (isBlocked && this.#deadEnd) {
      const cause = `not tried, since the proxy has reached no pod; by port-forward, ${explain(this.#deadEnd)}`;
      throw new Fault('failed', cause);
    }
    return this.#prefersPortForward ? this.#portForwardFirst(api, wanted) : this.#proxyFirst(api, wanted);
  }

  async #proxyFirst(api: Api, wanted: PodRequest): Promise<Reply> {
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

  async #portForwardFirst(api: Api, wanted: PodRequest): Promise<Reply> {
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

const DEADLINE = 5000;

export interface SidecarApi extends Api {
  readonly route: SidecarRoute;
}

export const unreadable = (port: number): Fault =>
  new Fault('failed', `port ${port} does not give a status that this certferry knows`, 'StatusUnreadable');

/** Calls a route of the sidecar, and gives the JSON object that it answers with. */
export async function callSidecar(
  api: SidecarApi,
  address: PodPort,
  route: 'status' | 'refresh',
  query?: PodRequest['query'],
): Promise<object> {
  const method = route === 'status' ? 'GET' : 'POST';
  const wanted = { ...address, method, route, query, deadline: DEADLINE, mostBytes: LIMITS.replyBytes.most } as const;
  const { body } = await api.route.send(api, wanted).catch((error: unknown) => {
    throw isTooLarge(error) ? unreadable(address.port) : error;
  });
  try {
    return Object(JSON.parse(body.toString())) as object;
  } catch {
    throw unreadable(address.port);
  }
}

const Texts = v.array(v.string());
const Findings = v.optional(v.array(v.object({ reason: v.string(), message: v.string() })));
const Certificates = v.array(
  v.object({
    subject: v.string(),
    issuer: v.string(),
    serial: v.string(),
    notAfter: v.string(),
    fingerprint: v.string(),
  }),
);

const InventoryShape = v.object({
  files: v.array(v.object({ name: v.string(), changedAt: v.string(), fingerprints: Texts })),
  cas: Certificates,
  leaves: v.array(v.object({ file: v.string(), chain: Certificates })),
});

const BundleShape = v.object({
  name: v.string(),
  stage: v.string(),
  required: v.boolean(),
  taken: v.boolean(),
  settled: v.boolean(),
  error: v.nullish(v.string()),
  held: v.optional(v.object({ set: v.string() })),
  conditions: Findings,
  warnings: Findings,
  files: Texts,
  notifications: v.array(v.object({ notifier: v.string() })),
  sources: v.array(v.object({ reference: v.string() })),
  certificates: Certificates,
  evidence: v.optional(v.array(v.object({ kind: v.string(), result: v.string(), detail: v.string(), files: Texts }))),
  inventory: v.optional(InventoryShape),
});

/** What the report relies on. Anything may hold the port, and one pod's answer must not spoil the report on the others. */
const StatusShape = v.object({
  schema: v.literal(STATUS_SCHEMA),
  version: v.optional(v.string()),
  continue: v.optional(v.string()),
  problems: Findings,
  bundles: v.array(BundleShape),
});

const isStatus = (reply: object): reply is Status => v.is(StatusShape, reply);

/** One for all clusters, since it bounds the memory of the whole run. */
export class StatusReader {
  readonly #certificates = new Map<string, CertificateStatus>();

  async read(api: SidecarApi, address: PodPort): Promise<Status> {
    return readStatusPages((next) => this.#readPage(api, address, next));
  }

  async #readPage(api: SidecarApi, address: PodPort, next: string): Promise<Status> {
    const status = await callSidecar(api, address, 'status', { continue: next });
    if (!isStatus(status)) throw unreadable(address.port);
    for (const { certificates, inventory } of status.bundles) {
      this.#share(certificates as CertificateStatus[]);
      if (inventory) this.#share(inventory.cas as CertificateStatus[]);
    }
    return status;
  }

  /** Thousands of pods and bundles hold the same roots, which are most of a status. So each is kept only once. */
  #share(certificates: CertificateStatus[]): void {
    for (const [index, certificate] of certificates.entries()) {
      const key = `${certificate.kind} ${certificate.fingerprint} ${certificate.file}`;
      const known = this.#certificates.get(key);
      if (known && isDeepStrictEqual(known, certificate)) certificates[index] = known;
      else this.#certificates.set(key, certificate);
    }
  }
}
