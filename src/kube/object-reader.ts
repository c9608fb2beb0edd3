// Lists and watches one named object.
import { readReply } from '../lib/net/http.ts';
import type { Environment } from '../lib/runtime.ts';
import { connect, type Connection } from './connection.ts';
import { garbled, open, parseList } from './request.ts';
import { asObject, type KubeObject } from './watch-events.ts';
import { pathOf, watchAll, type Target, type WatchRequest } from './watch.ts';

/** Takes the pod's own namespace, which only a connection knows. */
export type TargetIn = (namespace: string) => Target;

export interface Listing {
  /** The object as it is now, if it exists. */
  readonly object?: KubeObject;
  /** From which to watch. Unset if the cluster does not have the kind. */
  readonly version?: string;
  /** The API server's time, in whole seconds. */
  readonly date?: number;
}

export interface ObjectReader {
  list(signal: AbortSignal): Promise<Listing>;
  watch(request: WatchRequest): Promise<void>;
  /** Ends the connection of the last list. */
  close?(): void;
}

// With this selector, a Role that is limited by resourceNames also covers list and watch.
const selectorOf = ({ name }: Target): Record<string, string> => ({ fieldSelector: `metadata.name=${name}` });

export async function listOne(connection: Connection, target: Target, signal: AbortSignal): Promise<Listing> {
  const reply = await open(connection, { path: pathOf(target), query: selectorOf(target), signal });
  const { body, date } = await readReply(reply);
  const list = parseList(body);
  const [object, ...others] = list.items.map(asObject);
  if (others.length > 0 || (object && object.metadata.name !== target.name)) throw garbled();
  return { object, version: asObject(list).metadata.resourceVersion, date };
}

/** Each list has a new connection, and so the newest token and cluster CA. A watch uses its list's. */
export function objectReader(environment: Environment, targetIn: TargetIn): ObjectReader {
  let connection: Connection | undefined;
  return {
    async list(signal) {
      connection?.close();
      connection = await connect(environment);
      return listOne(connection, targetIn(connection.namespace), signal);
    },
    async watch(request) {
      connection ??= await connect(environment);
      const target = targetIn(connection.namespace);
      return watchAll(connection, pathOf(target), selectorOf(target), {
        ...request,
        onEvent(event) {
          if (event.type !== 'BOOKMARK' && event.object.metadata.name !== target.name) throw garbled();
          request.onEvent(event);
        },
      });
    },
    close() {
      connection?.close();
      connection = undefined;
    },
  };
}
