import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { version } from '../package.json';
import { showAddress, type Address } from '../src/config/spec.ts';
import { AdmissionServer } from '../src/inject/webhook/admission-server.ts';
import { admission } from '../src/inject/webhook/admit.ts';
import { openCluster } from '../src/inject/webhook/cluster.ts';
import { healthServer } from '../src/inject/webhook/health.ts';
import { ServingCertificate } from '../src/inject/webhook/serving-certificate.ts';
import { WebhookMetrics } from '../src/inject/webhook/webhook-metrics.ts';
import { readWebhookOptions } from '../src/inject/webhook/webhook-options.ts';
import { systemClock } from '../src/lib/clock.ts';
import { within } from '../src/lib/errors.ts';
import { createLogger } from '../src/lib/logger.ts';
import type { Flags } from './start.ts';

async function listen(server: Server, address: Address, flag: string): Promise<number> {
  try {
    await once(server.listen({ host: address.host || undefined, port: address.port }), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (error) {
    throw within(`cannot listen on ${showAddress(address)} (${flag})`, error);
  }
}

export async function main(flags: Flags): Promise<number> {
  const options = readWebhookOptions(flags);
  const stopped = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const log = createLogger(options.logLevel);
  const runtime = { clock: systemClock, random: Math.random, log };
  const certificate = new ServingCertificate(options.certDir, log);
  const cluster = openCluster(process.env, runtime, options.apiTimeout);
  const metrics = new WebhookMetrics();
  const admit = admission({ sidecar: options.sidecar, cluster, metrics, log });
  const context = { ...runtime, certificate, metrics, admit };
  const webhook = new AdmissionServer(context);
  process.on('SIGHUP', () => webhook.reloadCertificate());

  // Asked now, so that the first review finds the answer and an open connection.
  const openShift = await cluster.isOpenShift();
  const port = await listen(webhook.server, options.listen, '--listen');
  const healthPort = await listen(healthServer(webhook, context), options.healthListen, '--health-listen');
  log.info({ version, image: options.sidecar.image, openShift, port, healthPort }, 'started');

  const signal = await stopped;
  log.info({ signal }, 'draining');
  // Ctrl-C comes from a person, and no Service has to catch up.
  await webhook.drain(signal === 'SIGINT' ? 0 : options.shutdownDelay);
  log.info({ signal }, 'stopped');
  return 0;
}
