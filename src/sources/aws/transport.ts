import { withDeadline, type Clock } from '../../core/clock.ts';
import { readBody, send } from '../../net/http.ts';

export const AWS_DEADLINE = 15_000;

interface SdkRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly query?: Record<string, string>;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly body?: string | Uint8Array;
}

export interface ClientConfig {
  readonly region: string;
  readonly maxAttempts: number;
  readonly defaultsMode: 'standard';
  readonly requestHandler: { handle(request: SdkRequest): Promise<{ response: object }> };
}

function urlOf({ protocol, hostname, port, path, query = {} }: SdkRequest): URL {
  const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}${path}`);
  url.search = new URLSearchParams(query).toString();
  return url;
}

/** Settings for every SDK client. The SDK's own handler has no deadline and no bound on a reply. */
export function clientConfig(region: string, clock: Clock): ClientConfig {
  const handle = (request: SdkRequest): Promise<{ response: object }> =>
    withDeadline(clock, AWS_DEADLINE, async (signal) => {
      const { method, headers, body } = request;
      const reply = await send(urlOf(request), { method, headers, signal }, body);
      return { response: { statusCode: reply.statusCode, headers: reply.headers, body: await readBody(reply) } };
    });
  // Retries are the poll loop's job, and the defaults mode "auto" would ask the node's metadata service.
  return { region, maxAttempts: 1, defaultsMode: 'standard', requestHandler: { handle } };
}
