// The three requests that are made of one named object.
import type { Environment } from '../core/runtime.ts';
import { connect, withConnection, type Connection } from './connection.ts';
import { asObject, type KubeObject } from './watch-events.ts';
import { call } from './request.ts';
import { listOne, pathOf, watchOne, type Listing, type Target, type WatchRequest } from './watch.ts';

export interface ObjectApi {
  list(signal: AbortSignal): Promise<Listing>;
  watch(request: WatchRequest): Promise<void>;
  /** Applies a merge patch and gives the result. */
  patch(body: object, signal: AbortSignal): Promise<KubeObject>;
  /** Ends the connection of the last list. */
  close?(): void;
}

/**
 * Each list and each patch has a new connection, and so the newest token and cluster CA. A watch uses its list's.
 * `targetIn` is given the pod's own namespace.
 */
export function objectApi(environment: Environment, targetIn: (namespace: string) => Target): ObjectApi {
  let listed: Connection | undefined;
  return {
    async list(signal) {
      listed?.close();
      listed = await connect(environment);
      return listOne(listed, targetIn(listed.namespace), signal);
    },
    async watch(request) {
      listed ??= await connect(environment);
      return watchOne(listed, targetIn(listed.namespace), request);
    },
    patch: (body, signal) =>
      withConnection(environment, async (connection) => {
        const target = targetIn(connection.namespace);
        const path = `${pathOf(target)}/${target.name}`;
        return asObject(await call(connection, { method: 'PATCH', patchType: 'merge', path, body, signal }));
      }),
    close() {
      listed?.close();
      listed = undefined;
    },
  };
}
