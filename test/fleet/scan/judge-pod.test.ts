import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { readInjectedPod } from '../../../src/api/injected-pod.ts';
import { adviceFor } from '../../../src/fleet/scan/advice.ts';
import { judgePod, withExpiry } from '../../../src/fleet/scan/judge-pod.ts';
import { certificatesGiven } from '../../../src/fleet/scan/scan-pod.ts';
import { secretUsesOf } from '../../../src/fleet/scan/secret-uses.ts';
import { matchesSelector } from '../../../src/kube/label-selector.ts';
import { HOUR, issue, newCa } from '../../support/certs.ts';

const NOW = Math.floor(Date.now() / 1000) * 1000;
const ago = (days) => NOW - days * 24 * HOUR;
const ca = newCa();
const leaf = (daysOld, options) =>
  new X509Certificate(issue({ issuer: ca, from: ago(daysOld), to: ago(daysOld - 90), ...options }).cert);
const [old, renewed] = [leaf(60), leaf(10)];

const secret = (name, certificate, more) => ({
  state: 'read',
  name,
  leaves: [{ certificate, fields: ['tls.crt'] }],
  cas: [],
  caFields: [],
  lockedFields: [],
  createdAt: ago(100),
  changedAt: ago(10),
  ...more,
});

/** The finding on each Secret, for a pod whose container started `startedAt`, and whose ports present `serves`. */
function judge({
  secrets = [secret('tls', renewed)],
  serves = [],
  startedAt = ago(30),
  delivery = 'volume',
  restartedAt,
}) {
  const used = secrets.map((stored) => ({ stored, uses: [{ secret: stored.name, container: 'app', delivery }] }));
  const pod = {
    startedAt,
    containerStarts: new Map([['app', { at: restartedAt ?? startedAt, isRestart: restartedAt !== undefined }]]),
    ports: serves.map((one, index) => ({ port: 8443 + index, leaves: [one] })),
    secrets: used,
  };
  return used.map((one) => judgePod(one, pod, NOW)).map((finding) => `${finding.state} ${finding.reason}`);
}

describe('a leaf on the wire', () => {
  const stranger = leaf(60, { name: 'metrics', names: ['localhost'], issuer: undefined });

  it.each([
    ['is the stored one', { serves: [renewed] }, 'current ServesStoredLeaf'],
    ['is earlier', { serves: [old] }, 'stale OldLeafServed'],
    ['is earlier on a second port', { serves: [renewed, old] }, 'stale OldLeafServed'],
    ['is earlier, though the pod is new', { serves: [old], startedAt: ago(1) }, 'stale OldLeafServed'],
    ['is later, since the Secret was rolled back', { serves: [leaf(5)] }, 'stale OldLeafServed'],
    ['had other names', { serves: [leaf(60, { name: 'was', names: ['was.example'] })] }, 'stale OldLeafServed'],
    ['comes from elsewhere, beside the stored one', { serves: [renewed, stranger] }, 'current ServesStoredLeaf'],
    ['comes from elsewhere', { serves: [stranger] }, 'unknown UseNotSeen'],
  ])('%s', (_, pod, expected) => expect(judge(pod)).toEqual([expected]));

  it('counts against the one of two Secrets that it came from', () => {
    const rsa = leaf(20, { type: 'rsa' });
    const secrets = [secret('ec', renewed), secret('rsa', rsa)];
    expect(judge({ secrets, serves: [old, rsa] })).toEqual(['stale OldLeafServed', 'current ServesStoredLeaf']);
  });
});

describe('a leaf that no port presents', () => {
  it.each([
    ['in a pod that is newer than the Secret', { startedAt: ago(1) }, 'current StartedAfterChange'],
    ['in an older pod', {}, 'unknown UseNotSeen'],
    [
      'in a container that restarted before the kubelet could act',
      { restartedAt: ago(10) + 5000 },
      'unknown UseNotSeen',
    ],
    ['in one that restarted later', { restartedAt: ago(9) }, 'current StartedAfterChange'],
    [
      'with no record of the last write',
      { startedAt: ago(1), secrets: [secret('tls', renewed, { changedAt: undefined })] },
      'unknown UseNotSeen',
    ],
    ...['subPath', 'copy', 'variable'].map((delivery) => [
      `in an older ${delivery}`,
      { delivery },
      'stale NeedsRestart',
    ]),
    [
      'in a variable, after a write that brought no new leaf',
      { delivery: 'variable', secrets: [secret('tls', old)] },
      'unknown UseNotSeen',
    ],
  ])('%s', (_, pod, expected) => expect(judge(pod)).toEqual([expected]));
});

it.each([
  [74, undefined, 'current'],
  [76, undefined, 'expiring'],
  [95, undefined, 'expiring'],
  [61, 30 * 24 * HOUR, 'expiring'],
  [59, 30 * 24 * HOUR, 'current'],
])('takes a 90-day leaf of %i days, with the margin %s, for %s', (days, margin, state) => {
  const certificate = {
    notBefore: new Date(ago(days)).toISOString(),
    notAfter: new Date(ago(days - 90)).toISOString(),
  };
  expect(withExpiry({ state: 'current', certificate }, NOW, margin).state).toBe(state);
});

it('sees which containers get a certificate, and how', () => {
  const mount = (name, subPath) => ({ name, mountPath: `/${name}`, subPath });
  const volumes = [
    { name: 'whole', secret: { secretName: 'a' } },
    {
      name: 'renamed',
      projected: { sources: [{ secret: { name: 'b', items: [{ key: 'tls.crt', path: 'x/y.pem' }] } }] },
    },
    ...['c', 'd', 'unmounted'].map((name) => ({ name, secret: { secretName: name } })),
    { name: 'shared', emptyDir: {} },
  ];
  const env = ['tls.crt', 'password'].map((key) => ({ name: 'X', valueFrom: { secretKeyRef: { name: key, key } } }));
  const spec = {
    volumes,
    initContainers: [
      { name: 'copies', volumeMounts: [mount('c'), mount('shared')] },
      { name: 'migrates', volumeMounts: [mount('d')] },
    ],
    containers: [
      {
        name: 'app',
        env,
        volumeMounts: [mount('whole'), mount('whole', 'password'), mount('renamed', 'x'), mount('shared')],
      },
    ],
  };
  const uses = secretUsesOf(readInjectedPod({ spec }));
  const given = uses.filter((use) => certificatesGiven(secret(use.secret, renewed), [use]));
  expect(given.map((use) => `${use.container} ${use.delivery} ${use.secret}`)).toEqual([
    'app volume a',
    'app subPath b',
    'app variable tls.crt',
    'copies copy c',
  ]);
});

it.each([
  ['app=web', true],
  ['app == web, tier', true],
  ['app!=web', false],
  ['zone!=a', true],
  ['app in (db, web),!zone', true],
  ['app notin (web)', false],
  ['tier>1', true],
  ['tier<1', false],
  ['!app', false],
  ['constructor', false],
  ['app=', false],
])('matches a template against the selector %s', (selector, matches) => {
  expect(matchesSelector(selector, { app: 'web', tier: '2' })).toBe(matches);
});

it.each([
  ['docker.io/library/nginx:1.28', undefined, 'nginx'],
  ['example.com/shop:1', ['/usr/sbin/nginx', '-g', 'daemon off;'], 'nginx'],
  ['bitnami/postgresql:18', undefined, 'postgres'],
  ['example.com/shop:1', ['sh', '-c', 'envsubst <in >out && exec nginx'], 'nginx'],
  ['nginx:1.28', ['sleep', 'infinity'], undefined],
  ['example.com/shop:1', ['shop', '--cache', 'redis'], undefined],
])('takes the image %s with the command %j for %s', (image, command, app) => {
  const container = { name: 'app', image, command, volumeMounts: [{ name: 'tls', mountPath: '/tls' }] };
  const volumes = [{ name: 'tls', secret: { secretName: 'tls' } }];
  const template = { spec: { securityContext: { runAsUser: 999 }, containers: [container], volumes } };
  const workload = { namespace: 'shop', kind: 'deployment', name: 'web' };
  const { annotations } = adviceFor(workload, template, secretUsesOf(readInjectedPod(template)));
  expect(annotations['certferry/app']).toBe(app);
});
