// What one team's slow Secrets cost another under SELECTOR, and what a Firefox export costs beside OpenSSL.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LIMITS } from '../../../src/lib/limits.ts';
import { sizeOf } from '../../../src/sidecar/discovery/quota.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { filesIn } from '../../support/folders.ts';
import { NODE } from '../../support/image.ts';
import { newNamespace, toData } from '../../support/kube.ts';
import { until } from '../../support/processes.ts';
import * as slow from '../../support/slow-secrets.ts';
import { tool } from '../../support/tools.ts';
import { atMost, headline, newFields, now, report } from '../rig.ts';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
/** Half of the sidecar's default memory limit. */
const HEAP = { NODE_OPTIONS: '--max-old-space-size=192' };
const [LONGEST_RUN, SCRAPING] = [60_000, 2000];
/** Swaps of one bundle are this far apart, so renewals go round several. */
const SWAP_SPACING = 1000;
const SOUND = Array.from({ length: 8 }, (_, index) => `sound-${index}`);
const RENEWAL_PAUSE = 150;

const [root, otherRoot] = [newCa(), newCa('other')];
const leaf = issue({ issuer: root });
const hugeLeaf = issue({ issuer: root, key: slow.hugeRsaKey(16_384) });
const withCas = (count) => ({ ...tlsFields(leaf), 'ca.crt': slow.copiesOf(otherRoot, Math.floor(count)) });

function withNames(count) {
  const names = slow.manyNames(count);
  const issuer = newCa('constrained', { key: root.key, permitted: names });
  return tlsFields(issue({ issuer, key: leaf.key, names }), issuer);
}

/** `make` gives the fields of one Secret, at a share of the limit that bounds it. */
const KINDS = [
  { kind: 'sound', make: () => tlsFields(leaf, root) },
  { kind: 'PKCS#12 of many rounds', make: (share) => ({ 'tls.crt': slow.slowKeystore(4_900_000 * share) }) },
  {
    kind: 'encrypted PEM keys',
    make: (share) => ({ 'tls.crt': leaf.cert, 'tls.key': slow.slowEncryptedKey(4_900_000 * share) }),
  },
  { kind: 'RSA keys of 16,384 bits', make: () => tlsFields(hugeLeaf) },
  { kind: 'a megabyte of ASN.1', make: (share) => ({ 'tls.crt': slow.denseAsn1(1_000_000 * share) }) },
  {
    kind: 'the most ASN.1 elements',
    make: (share) => ({ 'tls.crt': slow.denseAsn1(2 * (LIMITS.elements.most - 1) * share) }),
  },
  { kind: 'many CAs', make: (share) => withCas(998 * share) },
  { kind: 'many names and name constraints', make: (share) => withNames(8000 * share) },
  {
    kind: 'large fields that are only copied',
    make: (share) => ({
      ...tlsFields(leaf),
      roots: slow.copiesOf(otherRoot, 1000 * share),
      key: slow.hugeDsaKey(7000 * share),
      dense: slow.denseAsn1(400_000 * share),
    }),
  },
  { kind: 'each mildly slow', make: () => withCas(14) },
  { kind: 'rewritten without a pause', make: (share) => withCas(998 * share), isRestless: true },
];

const procFile = ({ pid }, name) => fs.readFileSync(`/proc/${pid}/${name}`, 'utf8');
const peakMemoryOf = (child) => Number(/VmHWM:\s+(\d+)/.exec(procFile(child, 'status'))[1]) / 1024;
const mainThreadTime = (child) => Number(procFile(child, 'schedstat').split(' ')[0]) / 1e6;

function cpuSecondsSoFar(child) {
  const [user, system] = procFile(child, 'stat').split(') ')[1].split(' ').slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

/** Another namespace, which the rig's account may list. */
async function slowTeam({ api, namespace: home }) {
  const team = await newNamespace(api.cluster);
  const metadata = { name: 'gateway' };
  const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['list', 'watch'] }];
  await team.call('POST', `${RBAC}/namespaces/${team.name}/roles`, { metadata, rules });
  await team.call('POST', `${RBAC}/namespaces/${team.name}/rolebindings`, {
    metadata,
    roleRef: { kind: 'Role', name: metadata.name, apiGroup: 'rbac.authorization.k8s.io' },
    subjects: [{ kind: 'ServiceAccount', name: 'web', namespace: home.name }],
  });
  return team;
}

/** Stores as many Secrets as a namespace may have, or a share of them. Gives a function that replaces one. */
async function fill({ call, core }, labels, make, share) {
  const size = sizeOf(Object.values(make(share)).map((value) => Buffer.from(value)));
  const count = Math.ceil(
    share * Math.min(LIMITS.namespaceBundles.most, Math.floor(LIMITS.namespaceBytes.most / size)),
  );
  const secret = (index) => ({ metadata: { name: `slow-${index}`, labels }, data: toData(make(share)) });
  const indexes = Array(count).keys();
  const store = async () => {
    for (const index of indexes) await call('POST', `${core}/secrets`, secret(index));
  };
  await Promise.all(Array.from({ length: 8 }, store));
  return { count, rewrite: (index) => call('PUT', `${core}/secrets/slow-${index % count}`, secret(index % count)) };
}

/** Renews the sound team's Secrets in turn until `isOver`. Each delay starts when the API server has stored one. */
async function renewals(rig, sidecar, labels, isOver) {
  const leafOf = (name) => filesIn(join(sidecar.dir, `${rig.namespace.name}_${name}`))['tls.crt'];
  await until('the first files', () => SOUND.every(leafOf), { timeout: LONGEST_RUN });
  await sleep(SWAP_SPACING);
  const delays = [];
  while (!isOver()) {
    const [name, fields] = [SOUND[delays.length % SOUND.length], newFields()];
    await rig.rotate(name, fields, labels);
    const [stored, busy] = [now(), mainThreadTime(sidecar)];
    await until('a renewal', () => leafOf(name) === fields['tls.crt'], { interval: 5, timeout: LONGEST_RUN });
    delays.push({ wall: now() - stored, cpu: mainThreadTime(sidecar) - busy });
    await sleep(RENEWAL_PAUSE);
  }
  return delays;
}

/** A pod starts beside the slow team. It is then scraped, and the team replaces some of its Secrets. */
async function fairness(rig, labels, { kind, make, isRestless }, share) {
  const team = await slowTeam(rig);
  const { count, rewrite } = await fill(team, labels, make, share);
  let isOver = false;
  async function rewriteAlways() {
    for (let index = 0; isRestless && !isOver; index++) await rewrite(index);
  }
  const writing = rewriteAlways();

  const started = now();
  const namespaces = `${team.name},${rig.namespace.name}`;
  const sidecar = rig.certferry('run', { selector: `bench=${labels.bench}`, namespaces, env: HEAP });
  async function liveThrough() {
    const { port } = await until('the sidecar', () => sidecar.lines.find(({ msg }) => msg === 'started'));
    const get = (route, signal) => fetch(`http://127.0.0.1:${port}${route}`, { signal });
    await until('readiness', async () => (await get('/readyz')).ok, { interval: 50, timeout: LONGEST_RUN });
    const [readiness, cpu] = [(now() - started) / 1000, cpuSecondsSoFar(sidecar)];
    const signal = AbortSignal.timeout(SCRAPING);
    const scrape = async (route) => (await get(route, signal)).arrayBuffer();
    const scrapes = Promise.allSettled([scrape('/status'), scrape('/metrics'), once(signal, 'abort')]);
    for (let index = 0; index < Math.min(count, 4) && !isRestless; index++) await rewrite(index);
    await scrapes;
    return { readiness, cpu };
  }
  try {
    const [{ readiness, cpu }, delays] = await Promise.all([
      liveThrough().finally(() => (isOver = true)),
      renewals(rig, sidecar, labels, () => isOver),
    ]);
    const [delay, busy] = ['wall', 'cpu'].map((kind) => Math.max(...delays.map((one) => one[kind])));
    const memory = peakMemoryOf(sidecar);
    const ready = `ready in ${readiness.toFixed(1)} s (${cpu.toFixed(1)} s of CPU)`;
    report(
      `  ${count} Secrets: ${kind}`,
      `${delay.toFixed(0)} ms (${busy.toFixed(0)} of CPU); ${ready}; ${memory.toFixed(0)} MiB`,
    );
    return { kind, delay, readiness, memory };
  } catch (error) {
    report(`  ${count} Secrets: ${kind}`, sidecar.running ? error.message : 'the sidecar died');
    return { kind, delay: Infinity, readiness: Infinity, memory: 0 };
  } finally {
    isOver = true;
    await Promise.all([rig.clear(), writing]);
  }
}

function cpuSecondsOf(command, env) {
  const { status, stderr } = spawnSync('bash', ['-c', 'TIMEFORMAT="%3U %3S"; time "$@"', '-', ...command], { env });
  assert.equal(status, 0, String(stderr));
  const [user, system] = String(stderr).trim().split('\n').at(-1).split(' ');
  return Number(user) + Number(system);
}

function keystore(rig, rounds, say) {
  const [fields, folder, openssl] = [newFields(), rig.path('keystore'), tool('openssl')];
  fs.mkdirSync(folder);
  const [store, password] = [join(folder, 'store'), rig.file('password', join(folder, 'password'))];
  const pair = ['-inkey', rig.file(fields['tls.key']), '-in', rig.file(fields['tls.crt'])];
  const pkcs12 = ['pkcs12', '-legacy'];
  execFileSync(openssl, [
    ...pkcs12,
    '-export',
    '-iter',
    rounds,
    ...pair,
    '-passout',
    `file:${password}`,
    '-out',
    store,
  ]);
  const env = { PATH: process.env.PATH };
  const theirs = cpuSecondsOf([openssl, ...pkcs12, '-in', store, '-passin', `file:${password}`, '-noenc'], env);
  const [{ flags, program }] = rig.builds;
  const init = (...settings) =>
    cpuSecondsOf([NODE, ...flags, program, 'init', '--dir', rig.path('volume'), ...settings], env);
  const plain = init('--cert', rig.file(fields['tls.crt'] + fields['tls.key']));
  const ours = init('--cert', store, '--passphrase-from', password) - plain;
  say(
    `CPU to open a PKCS#12 file of ${rounds} legacy rounds, beyond that for PEM`,
    `${ours.toFixed(2)} s, OpenSSL ${theirs.toFixed(2)} s: ${(ours / theirs).toFixed(1)}x`,
    atMost(ours / theirs, 5),
  );
}

export default async function slowInput(rig) {
  // Firefox's rounds, and a tenth of them.
  keystore(rig, '600000', headline);
  keystore(rig, '60000', (measure, figure) => report(measure, figure));

  const [labels, { call, core }] = [{ bench: 'slow-input' }, rig.namespace];
  for (const name of SOUND)
    await call('POST', `${core}/secrets`, { metadata: { name, labels }, data: toData(newFields()) });
  const runs = [];
  for (const kind of KINDS)
    for (const share of rig.quick ? [1] : [0.1, 1]) runs.push(await fairness(rig, labels, kind, share));
  const worst = (figure) => runs.reduce((a, b) => (b[figure] > a[figure] ? b : a));
  const sound = runs.findLast(({ kind }) => kind === 'sound');
  const [{ delay }, { readiness }, { memory }] = ['delay', 'readiness', 'memory'].map(worst);
  headline(
    `another team's renewal, the slowest beside ${KINDS.length - 1} kinds of slow input`,
    `${delay.toFixed(0)} ms (${worst('delay').kind}), in at most ${memory.toFixed(0)} MiB`,
    atMost(delay, 1000, ' ms'),
  );
  headline(
    'from start to readiness, the slowest beside them',
    `${readiness.toFixed(1)} s (${worst('readiness').kind}); ${sound.readiness.toFixed(1)} s if all are sound`,
    atMost(readiness, 5, ' s'),
  );
}
