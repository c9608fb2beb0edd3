import { version } from '../package.json';
import { AdmissionServer } from '../src/inject/webhook/admission-server.ts';
import { admission } from '../src/inject/webhook/admit.ts';
import { openCluster } from '../src/inject/webhook/cluster.ts';
import { ServingCertificate } from '../src/inject/webhook/serving-certificate.ts';
import { WebhookMetrics } from '../src/inject/webhook/webhook-metrics.ts';
import { readWebhookOptions } from '../src/inject/webhook/options.ts';
import { systemClock } from '../src/lib/clock.ts';
import { createLogger } from '../src/lib/logger.ts';
import { createHealthServer, listen, metricsRoute, probeRoute } from '../src/lib/server/health-server.ts';
import type { Flags } from './start.ts';

export async function main(flags: Flags): Promise<number> {
  const options = readWebhookOptions(flags);
  const stopped = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const log = createLogger(options.logLevel);
  const runtime = { clock: systemClock, random: Math.random, log };
  const certificate = new ServingCertificate(options.certDir, log);
  const cluster = openCluster(process.env, runtime, options.apiTimeout);
  const metrics = new WebhookMetrics();
  const admit = admission({ sidecar: options.sidecar, cluster, metrics, log });
  const webhook = new AdmissionServer({ ...runtime, certificate, metrics, admit });
  process.on('SIGHUP', () => webhook.reloadCertificate());

  // Plain HTTP, since neither the kubelet nor Prometheus has a reason to trust the webhook's CA.
  const health = createHealthServer(
    {
      '/healthz': probeRoute(() => true),
      '/readyz': probeRoute(() => !webhook.draining, 'stopping'),
      '/metrics': metricsRoute(() => {
        webhook.reloadCertificate();
        return metrics.render(certificate.expiresAt);
      }),
    },
    log,
  );

  // Asked now, so that the first review finds the answer and an open connection.
  const openShift = await cluster.isOpenShift();
  const port = await listen(webhook.server, options.listen, 'Give --listen another address');
  const healthPort = await listen(health, options.healthListen, 'Give --health-listen another address');
  log.info({ version, image: options.sidecar.image, openShift, port, healthPort }, 'started');

  const signal = await stopped;
  log.info({ signal }, 'draining');
  // Ctrl-C comes from a person, and no Service has to catch up.
  await webhook.drain(signal === 'SIGINT' ? 0 : options.shutdownDelay);
  log.info({ signal }, 'stopped');
  return 0;
}
