// Lists and watches the Secrets that SELECTOR matches in one namespace, or in all.
import type { Warning } from '../../api/conditions.ts';
import { checkAccess } from '../../kube/access.ts';
import type { Connection } from '../../kube/connection.ts';
import { listPages, type Paging } from '../../kube/list-pages.ts';
import { LIST_DEADLINE, ListWatch, type ListWatchContext, type Verb, type Watchable } from '../../kube/list-watch.ts';
import { garbled, hasStatus, open } from '../../kube/request.ts';
import { asObject, pathOf, watchAll, type KubeObject, type WatchRequest } from '../../kube/watch.ts';
import { withDeadline, type Clock } from '../../lib/clock.ts';
import type { Finding } from '../../lib/data.ts';
import { isBug } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { readReply } from '../../lib/net/http.ts';
import { explainNetwork } from '../../lib/net/network-errors.ts';
import type { Observer, Source } from '../sources/source.ts';
import { bundleNameOf, namespaceOf } from './bundle-names.ts';

export interface InformerContext extends ListWatchContext {
  readonly selector: string;
  readonly connect: () => Promise<Connection>;
}

/** Secrets are named as their bundles are. */
export interface InformerListener {
  onSecret(name: string, object: KubeObject): void;
  /** The watch says that it was deleted, or no longer matches. */
  onMissing(name: string): void;
  /** A whole list has succeeded. `startedAt` is by the clock that never jumps. */
  onListed(names: ReadonlySet<string>, startedAt: number): void;
}

/** One list and one watch: of a namespace, of all for `*`, or of the pod's own if none is given. */
export class SecretInformer implements Source {
  readonly #context: InformerContext;
  readonly #listener: InformerListener;
  readonly #loop: ListWatch;
  readonly #namespace?: string;

  constructor(namespace: string | undefined, context: InformerContext, listener: InformerListener) {
    this.#namespace = namespace;
    this.#context = context;
    this.#listener = listener;
    this.#loop = new ListWatch(context);
  }

  round(observer: Observer, interrupt: AbortSignal): Promise<void> {
    return this.#loop.round(this.#reportingTo(observer), interrupt);
  }

  async check(signal: AbortSignal): Promise<Finding[]> {
    const connection = await this.#context.connect();
    try {
      return [await checkAccess(connection, this.#target(connection), ['list', 'watch'], signal)];
    } finally {
      connection.close();
    }
  }

  #reportingTo(observer: Observer): Watchable {
    let connection: Connection | undefined;
    const connected = async (): Promise<Connection> =>
      (connection ??= await withDeadline(this.#context.clock, LIST_DEADLINE, this.#context.connect));
    return {
      list: async () => this.#list(await connected(), observer),
      watch: async (request) => this.#watch(await connected(), observer, request),
      working: () => observer.working(),
      failed: (verb, error) => {
        if (isBug(error)) throw error;
        const { message, reason } = this.#describe(error, verb, connection);
        observer.failed(message, reason);
      },
      paused: () => connection?.close(),
    };
  }

  async #list(connection: Connection, observer: Observer): Promise<string> {
    const { clock, selector } = this.#context;
    const [asOf, startedAt, names] = [clock.now(), clock.elapsed(), new Set<string>()];
    const query = { path: pathOf(this.#target(connection)), labelSelector: selector };
    const version = await listSecrets(connection, query, clock, {
      onStart: () => names.clear(),
      onSecret: (object) => {
        const name = this.#nameOf(object, connection);
        names.add(name);
        this.#listener.onSecret(name, object);
      },
    });
    this.#listener.onListed(names, startedAt);
    observer.heard(asOf);
    return version;
  }

  #watch(connection: Connection, observer: Observer, request: Omit<WatchRequest, 'onEvent'>): Promise<void> {
    const { clock, selector } = this.#context;
    const onEvent: WatchRequest['onEvent'] = ({ type, object }) => {
      if (type === 'DELETED') this.#listener.onMissing(this.#nameOf(object, connection));
      else if (type !== 'BOOKMARK') this.#listener.onSecret(this.#nameOf(object, connection), object);
      observer.heard(clock.now());
    };
    return watchAll(connection, pathOf(this.#target(connection)), { labelSelector: selector }, { ...request, onEvent });
  }

  #describe(error: unknown, verb: Verb, connection: Connection | undefined): Warning {
    const what = `cannot ${verb} the Secrets ${describeNamespace(this.#namespace ?? connection?.namespace)}`;
    if (!hasStatus(error, 403)) {
      const hint = hasStatus(error, 400) ? '. Check SELECTOR' : '';
      return { reason: 'DiscoveryFailed', message: `${what}: ${explainNetwork(error)}${hint}` };
    }
    const role = this.#namespace === '*' ? 'in a ClusterRole' : 'in a Role there';
    const message = `${what}: ${error.caller} may not. Grant list and watch on secrets ${role}, without resourceNames`;
    return { reason: 'DiscoveryForbidden', message };
  }

  #target(connection: Connection): { resource: string; namespace?: string } {
    const namespace = this.#namespace ?? connection.namespace;
    return { resource: 'secrets', namespace: namespace === '*' ? undefined : namespace };
  }

  #nameOf(object: KubeObject, connection: Connection): string {
    const [name, { namespace }] = [bundleNameOf(object), this.#target(connection)];
    if (namespace !== undefined && namespaceOf(name) !== namespace) throw garbled();
    return name;
  }
}

export function describeNamespace(namespace: string | undefined): string {
  return namespace === '*'
    ? 'in all namespaces'
    : namespace
      ? `in the namespace ${namespace}`
      : "in the pod's namespace";
}

const PAGE_SIZE = 100;

export interface SecretQuery {
  readonly path: string;
  readonly labelSelector: string;
}

export interface ListListener {
  /** The list starts, or starts over. What earlier pages held then says nothing of what it lacks. */
  onStart(): void;
  onSecret(object: KubeObject): void;
}

/**
 * Hands over each page as it comes, and resolves to the version from which to watch.
 * It names no resourceVersion, so the list is current even if the API server's cache lags.
 */
export async function listSecrets(
  connection: Connection,
  { path, labelSelector }: SecretQuery,
  clock: Clock,
  listener: ListListener,
): Promise<string> {
  const paging: Paging = {
    size: PAGE_SIZE,
    mostBytes: LIMITS.replyBytes.most,
    read: (page) =>
      withDeadline(clock, LIST_DEADLINE, async (signal) =>
        readReply(await open(connection, { path, query: { labelSelector, ...page }, signal })),
      ),
    onRestart: () => listener.onStart(),
  };
  let version = '';
  listener.onStart();
  for await (const page of listPages(paging)) {
    version = asObject(page).metadata.resourceVersion;
    for (const item of page.items.map(asObject)) listener.onSecret(item);
  }
  return version;
}
