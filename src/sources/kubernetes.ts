import { isBug } from '../core/bugs.ts';
import { withDeadline } from '../core/clock.ts';
import type { Reason } from '../core/reasons/reason-table.ts';
import type { KubernetesOrigin } from '../core/spec.ts';
import { checkAccess } from '../kube/access.ts';
import { withConnection } from '../kube/connection.ts';
import { LIST_DEADLINE, ListWatch, type Verb, type Watchable } from '../kube/list-watch.ts';
import { objectApi, type ObjectApi } from '../kube/object-api.ts';
import { hasStatus } from '../kube/request.ts';
import type { Target } from '../kube/watch.ts';
import { explainNetwork } from '../net/network-errors.ts';
import { toReading } from './kubernetes-reading.ts';
import type { Observer, Source, SourceContext } from './source.ts';
import { ownTurn } from './turn.ts';

function reasonFor(error: unknown): Reason {
  if (hasStatus(error, 403)) return 'SourceForbidden';
  return hasStatus(error, 401) ? 'CredentialsRejected' : 'SourceFailed';
}

/** One Secret or ConfigMap, by name. */
class KubernetesSource implements Source {
  readonly #origin: KubernetesOrigin;
  readonly #context: SourceContext;
  readonly #loop: ListWatch;
  readonly #api: ObjectApi;
  /** Known from the first connection on. */
  #podNamespace?: string;

  constructor(origin: KubernetesOrigin, context: SourceContext) {
    this.#origin = origin;
    this.#context = context;
    this.#loop = new ListWatch(context);
    this.#api = objectApi(context.environment, (namespace) => {
      this.#podNamespace = namespace;
      return this.#target(namespace);
    });
  }

  check: Source['check'] = (signal) =>
    withConnection(this.#context.environment, async (connection) => [
      await checkAccess(connection, this.#target(connection.namespace), ['get', 'list', 'watch'], signal),
    ]);

  async round(observer: Observer, interrupt: AbortSignal): Promise<void> {
    await ownTurn();
    await this.#loop.round(this.#reportingTo(observer), interrupt);
  }

  #reportingTo(observer: Observer): Watchable {
    const { clock } = this.#context;
    const { kind } = this.#origin;
    return {
      list: async () => {
        const asOf = clock.now();
        const { object, version } = await withDeadline(clock, LIST_DEADLINE, (signal) => this.#api.list(signal));
        observer.read(toReading(kind, object), asOf);
        return version;
      },
      watch: (request) =>
        this.#api.watch({
          ...request,
          onEvent({ type, object }) {
            if (type === 'BOOKMARK') observer.heard(clock.now());
            else observer.read(toReading(kind, type === 'DELETED' ? undefined : object), clock.now());
          },
        }),
      working: () => observer.working(),
      failed: (verb, error) => {
        if (isBug(error)) throw error;
        observer.failed(this.#describe(error, verb), reasonFor(error));
      },
      paused: () => this.#api.close?.(),
    };
  }

  #describe(error: unknown, verb: Verb): string {
    const { kind, name, namespace = this.#podNamespace } = this.#origin;
    const cause = hasStatus(error, 403)
      ? `${error.caller} may not "${verb}" it. Grant get, list and watch on ${kind}s of that name`
      : explainNetwork(error);
    return `cannot read ${kind === 'secret' ? 'Secret' : 'ConfigMap'} ${namespace ? `${namespace}/` : ''}${name}: ${cause}`;
  }

  #target(podNamespace: string): Target {
    const { kind, namespace = podNamespace, name } = this.#origin;
    return { resource: `${kind}s`, namespace, name };
  }
}

export const kubernetesSource = (origin: KubernetesOrigin, context: SourceContext): Source =>
  new KubernetesSource(origin, context);
