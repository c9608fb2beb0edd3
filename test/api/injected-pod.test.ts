import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { readInjectedPod } from '../../src/api/injected-pod.ts';
import { injected, namesOf, webPod } from '../support/injection.ts';
import { reader, secret, shape } from '../support/pod-shapes.ts';

it('writes and reads every field of the stored record', async () => {
  const stored = JSON.parse(readFileSync('test/fixtures/injected-record.json', 'utf8'));
  const options = { defaultAccess: 'mount', accessNote: stored.note };
  const { pod, record } = await injected(webPod({ volume: 'tls', app: 'nginx' }), options);
  expect([record, readInjectedPod(pod).record]).toEqual([stored, stored]);
});

it('reads back who gets each bundle, and who is reloaded', async () => {
  const containers = [
    reader('exporter', { runAsUser: 1 }, ['roots']),
    reader('server', { runAsUser: 999 }, ['tls', 'roots'], { image: 'redis' }),
  ];
  const volumes = { tls: secret('pair'), roots: { configMap: { name: 'roots' } } };
  const { pod } = await injected(shape(volumes, { containers, annotations: { app: 'redis' } }));
  const { own, companions } = readInjectedPod(pod);
  expect([own, namesOf(companions)]).toMatchObject([
    [{ role: 'sidecar', port: 9753, access: 'watch', volume: 'certferry', mayReadMore: false }],
    ['certferry-reload'],
  ]);
  expect(
    own[0].bundles.map(({ settings, consumers, notified }) => [settings.name, namesOf(consumers), notified.name]),
  ).toEqual([
    ['tls', ['server'], 'server'],
    ['roots', ['exporter', 'server'], 'server'],
  ]);
});

it.each([
  [{ args: ['run', '--source', 'secret://{pod}', '--listen=:9000'] }, { port: 9000, mayReadMore: false }],
  [{ command: ['sh', '-c', 'exec certferry run --source "secret://web-0"'] }, { port: 9753, mayReadMore: false }],
  [{ args: ['--source', 'secret://web-0', '--ca', 'secret://$(ROOTS)'] }, { mayReadMore: true }],
  [{ args: ['--source', 'secret://web-0', '--formats', 'of-a-later-release'] }, { mayReadMore: true }],
])('reads the hand-written container %j as far as it can', (container, expected) => {
  const spec = { containers: [{ name: 'certs', image: 'example.com/certferry:1', ...container }] };
  const { own } = readInjectedPod({ metadata: { name: 'web-0' }, spec });
  expect(own).toMatchObject([{ ...expected, origins: [{ kind: 'secret', name: 'web-0' }] }]);
});
