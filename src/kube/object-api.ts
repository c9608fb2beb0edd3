// One named object that certferry also writes. A source only reads, and so does not load this.
import type { Environment } from '../lib/runtime.ts';
import { withConnection, type ApiRequest } from './connection.ts';
import { objectReader, type ObjectReader, type TargetIn } from './object-reader.ts';
import { call } from './request.ts';
import { asObject, type KubeObject } from './watch-events.ts';
import { pathOf } from './watch.ts';

/** `get` and `patch` each have a connection of their own, so that the watch goes on. */
export interface ObjectApi extends ObjectReader {
  get(signal: AbortSignal): Promise<KubeObject>;
  /** Applies a merge patch and gives the result. */
  patch(body: object, signal: AbortSignal): Promise<KubeObject>;
}

export function objectApi(environment: Environment, targetIn: TargetIn): ObjectApi {
  const send = (request: Omit<ApiRequest, 'path'>): Promise<KubeObject> =>
    withConnection(environment, async (connection) => {
      const target = targetIn(connection.namespace);
      return asObject(await call(connection, { ...request, path: `${pathOf(target)}/${target.name}` }));
    });
  return {
    ...objectReader(environment, targetIn),
    get: (signal) => send({ signal }),
    patch: (body, signal) => send({ method: 'PATCH', patchType: 'merge', body, signal }),
  };
}
