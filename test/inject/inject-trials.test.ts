import { expect, it } from 'vitest';
import { injected, namesOf, webPod } from '../support/injection.ts';

const mounts = [{ name: 'tls', mountPath: '/etc/tls' }];
const server = (name, readinessProbe) => ({
  name,
  image: name,
  volumeMounts: mounts,
  ports: [{ name: 'admin', containerPort: 9000 }],
  readinessProbe,
});
const inject = (annotations, ...containers) =>
  injected(
    webPod(
      { volume: 'tls', trial: '10s', ...annotations },
      containers.length > 0 ? { containers, shareProcessNamespace: true } : {},
    ),
  );
const healthOf = ({ variables }) => [variables.CERTFERRY_HEALTH_URL, variables.CERTFERRY_HEALTH_HEADERS];

it.each([
  [{ port: 8080 }, ['http://127.0.0.1:8080/', undefined]],
  [{ port: 'admin', path: 'ready?full=1', scheme: 'HTTPS' }, ['https://127.0.0.1:9000/ready?full=1', undefined]],
  [
    { port: 80, host: '::1', path: '/up', httpHeaders: ['Host', 'X-Probe'].map((name) => ({ name, value: 'a, b' })) },
    ['http://[::1]:80/up', 'Host: a, b\nX-Probe: a, b'],
  ],
])('takes HEALTH_URL from the readiness probe %j', async (httpGet, expected) => {
  expect(healthOf(await inject({}, server('web', { httpGet })))).toEqual(expected);
});

it('takes it only for a trial, and only if none is given', async () => {
  const web = server('web', { httpGet: { port: 8080 } });
  expect(healthOf(await inject({ trial: '0s' }, web))[0]).toBeUndefined();
  expect(healthOf(await inject({ 'health-url': 'http://localhost:1/' }, web))[0]).toBe('http://localhost:1/');
  expect(healthOf(await inject({ 'health-url': '', 'verify-address': ':443' }, web))[0]).toBeFalsy();
});

it('takes it from the container that PROCESS names, and does not guess among several', async () => {
  const both = [server('proxy', { httpGet: { port: 1 } }), server('web', { httpGet: { port: 2 } })];
  expect(healthOf(await inject({ process: 'web' }, ...both))[0]).toBe('http://127.0.0.1:2/');
  await expect(inject({ 'verify-address': 'off' }, ...both)).rejects.toThrow(
    /also set certferry\/verify-address or certferry\/health-url/,
  );
});

it.each([{ tcpSocket: { port: 80 } }, { exec: { command: ['true'] } }, { httpGet: { port: 'missing' } }, undefined])(
  'refuses a trial with nothing to judge it by: %j',
  async (probe) => {
    await expect(inject({ 'verify-address': 'off' }, server('web', probe))).rejects.toThrow(
      /a trial needs something to judge it by/,
    );
  },
);

it.each([
  [{ 'verify-address': ':443' }, true],
  [{ trial: '0s', 'try-upstream': 'db:5432' }, true],
  [{ trial: '0s' }, true],
  [{ trial: '0s', volume: '', ca: 'configmap://roots' }, false],
  [{ 'verify-address': ':443', mode: 'init' }, false],
])('with %j, whether the sidecar can hear of fleet --force is %s', async (annotations, isWired) => {
  const { spec, sidecar, app, variables } = await inject(annotations);
  const has = (items) => namesOf(items).includes('certferry-force');
  expect([has(spec.volumes), has(sidecar.volumeMounts), 'CERTFERRY_FORCE_FILE' in variables]).toEqual(
    Array(3).fill(isWired),
  );
  expect(has(app.volumeMounts)).toBe(false);
});

it('refuses SIGHUP for a JVM on trial, which it would end, and takes the signal that it names', async () => {
  await expect(inject({ process: 'java' })).rejects.toThrow(/SIGHUP ends a JVM.*certferry\/signal: SIGTERM/);
  expect((await inject({ process: 'java', signal: 'SIGTERM' })).warnings).toEqual([]);
});
