import { version } from '../package.json';
import { MountRefresher } from '../src/inject/refresh-mounts/mount-refresher.ts';
import { readRefreshMountsOptions } from '../src/inject/webhook/options.ts';
import { systemClock } from '../src/lib/clock.ts';
import { createLogger } from '../src/lib/logger.ts';
import { createHealthServer, listen, metricsRoute, probeRoute } from '../src/lib/server/health-server.ts';
import { expectLongStart } from './memory.ts';
import type { Flags } from './start.ts';

export async function main(flags: Flags): Promise<number> {
  const { namespaces, healthListen, logLevel } = readRefreshMountsOptions(flags);
  const stopped = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const log = createLogger(logLevel);
  // It begins by reading every pod that it serves.
  await expectLongStart();
  const context = { environment: process.env, clock: systemClock, random: Math.random, log };
  const refresher = new MountRefresher(namespaces, context);
  const health = createHealthServer(
    {
      '/healthz': probeRoute(() => true),
      '/readyz': probeRoute(() => refresher.isWatching, 'it does not watch pods, Secrets and ConfigMaps; see its log'),
      '/metrics': metricsRoute(() => refresher.renderMetrics()),
    },
    log,
  );
  const healthPort = await listen(health, healthListen, 'Give --health-listen another address');
  log.info({ version, namespaces, healthPort }, 'started');

  const signal = await Promise.race([stopped, refresher.run()]);
  log.info({ signal }, 'stopped');
  return 0;
}
