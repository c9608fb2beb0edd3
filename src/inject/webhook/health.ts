// Probes and metrics, over plain HTTP: neither the kubelet nor Prometheus has a reason to trust the webhook's CA.
import { createServer, type Server } from 'node:http';
import { LIMITS } from '../../lib/limits.ts';
import { limitConnections } from '../../lib/net/connection-limit.ts';
import type { AdmissionServer, ServerContext } from './admission-server.ts';

export function healthServer(admission: AdmissionServer, { certificate, metrics }: ServerContext): Server {
  function renderMetrics(): string {
    admission.reloadCertificate();
    return metrics.render(certificate.expiresAt);
  }
  const routes = new Map<string | undefined, () => [status: number, body: string]>([
    ['/healthz', () => [200, 'ok\n']],
    ['/readyz', () => (admission.draining ? [503, 'stopping\n'] : [200, 'ok\n'])],
    ['/metrics', () => [200, renderMetrics()]],
  ]);
  const server = createServer(
    { maxHeaderSize: LIMITS.requestBytes.most, requestTimeout: 10_000 },
    ({ url }, response) => {
      const [status, body] = routes.get(url?.split('?')[0])?.() ?? [404, `try ${[...routes.keys()].join(', ')}\n`];
      response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', connection: 'close' }).end(body);
    },
  );
  limitConnections(server);
  return server.setTimeout(10_000);
}
