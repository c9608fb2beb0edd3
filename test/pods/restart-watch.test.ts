// Under a restart signal, each start that the sidecar misses doubles the kubelet's back-off, and so the downtime.
import { buildSync } from 'esbuild';
import { expect, it, onTestFinished } from 'vitest';
import { ROOT } from '../support/build.ts';
import { RESTRICTED, clusterNamespace, required, shellContainer } from '../support/cluster.ts';

const STARTS = 10;
const WATCHER = `
  import { createServer } from 'node:net';
  import { RESTART_POLL } from './src/sidecar/notify/notifier.ts';
  import { ticksSinceBoot } from './src/sidecar/notify/proc.ts';
  import { watchRestart } from './src/sidecar/notify/restart-watch.ts';
  const watch = () => watchRestart(() => undefined, '', ticksSinceBoot());
  let look = watch();
  setInterval(() => {
    if (look() !== 'ended') return;
    console.log('ended');
    look = watch();
  }, RESTART_POLL);
  createServer((socket) => socket.destroy()).listen(8080);`;

it('sees the end of a container whose program exits at once, and takes no exec probe for one', async () => {
  const cluster = await clusterNamespace();
  onTestFinished(() => cluster.remove());
  const stdin = { contents: WATCHER, resolveDir: ROOT };
  const [script] = buildSync({ stdin, bundle: true, platform: 'node', write: false }).outputFiles;
  const container = (name, more) => ({ name, imagePullPolicy: 'IfNotPresent', securityContext: RESTRICTED, ...more });
  const probed = container('probed', {
    ...shellContainer('exec sleep 1000'),
    restartPolicy: 'Always',
    readinessProbe: { exec: { command: ['/bin/sh', '-c', 'sleep 0.1'] }, periodSeconds: 1 },
  });
  const watcher = container('watcher', {
    image: required('TEST_IMAGE'),
    command: ['/nodejs/bin/node', '-e', script.text.replaceAll('$', '$$$$')],
    restartPolicy: 'Always',
    startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 60 },
  });
  const brief = Array.from({ length: STARTS }, (_, index) => container(`brief-${index}`, shellContainer('exit 0')));
  await expect.poll(() => cluster.get('serviceaccount', 'default').catch(() => undefined)).toBeDefined();
  await cluster.apply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'brief', labels: { app: 'brief' } },
    spec: {
      shareProcessNamespace: true,
      terminationGracePeriodSeconds: 0,
      initContainers: [probed, watcher, ...brief],
      containers: [container('app', shellContainer('exec sleep 1000'))],
    },
  });
  const [pod] = await cluster.ready('app=brief');
  const seen = (await cluster.logs(pod, 'watcher')).match(/ended/g) ?? [];
  expect(seen.length).toBeLessThanOrEqual(STARTS);
  // On a node with no processor to spare, the watcher can be kept waiting for a whole start.
  expect(seen.length).toBeGreaterThan(STARTS / 2);
});
