// Crowds and outsized inputs, each at a tenth and in full, under a cap on the heap.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LIMITS } from '../../../src/lib/limits.ts';
import { issue, tlsFields } from '../../support/certs.ts';
import { mount } from '../../support/folders.ts';
import { NODE } from '../../support/image.ts';
import { plainPod } from '../../support/injector.ts';
import { until } from '../../support/processes.ts';
import { ca, headline, memoryOf, now, report } from '../rig.ts';

const SHARES = [0.1, 1];
const HEAP = { NODE_OPTIONS: '--max-old-space-size=192' };
/** The sidecar's default limit, and the time that its liveness probe waits. */
const [MOST_MEMORY, PROBE_TIME] = [384, 5000];
const ms = (time) => `${time.toFixed(0)} ms`;

async function timed(work) {
  const started = now();
  const result = await work();
  return { result, took: now() - started };
}

/** The row for all runs of one kind. */
function reportWorst(measure, runs, target) {
  const [time, memory] = ['time', 'memory'].map((figure) => Math.max(...runs.map((run) => run[figure])));
  headline(measure, `at most ${ms(time)} and ${memory.toFixed(0)} MiB`, { met: runs.every(({ met }) => met), target });
}

/** Opens connections that each send `text`, and then probes the sidecar. */
async function crowd(sidecar, label, count, text) {
  const { port } = sidecar.lines.find(({ msg }) => msg === 'started');
  const sockets = [];
  try {
    while (sockets.length < count) {
      const batch = Array.from({ length: Math.min(200, count - sockets.length) }, () => connect(port, '127.0.0.1'));
      for (const socket of batch) sockets.push(socket.on('error', () => {}).resume());
      await Promise.all(batch.map((socket) => once(socket, 'connect')));
      for (const socket of batch) socket.write(text);
    }
    const probes = [];
    for (; probes.length < 3; await sleep(200)) probes.push(await timed(() => sidecar.get('/healthz')));
    const [slowest, memory] = [Math.max(...probes.map(({ took }) => took)), memoryOf(sidecar)];
    report(`  ${count} ${label}`, `/healthz in ${ms(slowest)}; ${memory.toFixed(0)} MiB`);
    const met = probes.every(({ result }) => result.ok) && slowest <= PROBE_TIME && memory <= MOST_MEMORY;
    return { time: slowest, memory, met };
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}

async function sidecarCrowds(rig, certs) {
  const small = await rig.sidecar({ source: certs, env: HEAP });
  const halfAHeader = `GET /status HTTP/1.1\r\nx: ${'a'.repeat(15_000)}`;
  const runs = [];
  for (const share of SHARES) runs.push(await crowd(small, 'half-open connections', 18_000 * share, halfAHeader));
  const bundles = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`b${index}`, {}]));
  const large = await rig.sidecar({ source: certs, config: rig.file(JSON.stringify({ bundles })), env: HEAP });
  const forStatus = 'GET /status HTTP/1.1\r\nhost: pod\r\n\r\n';
  for (const share of SHARES) runs.push(await crowd(large, "clients of 2,000 bundles' status", 200 * share, forStatus));
  reportWorst(
    "`/healthz` beside 18,000 half-open connections, or 200 clients of 2,000 bundles' status",
    runs,
    `passes in ${PROBE_TIME / 1000} s, within ${MOST_MEMORY} MiB`,
  );
}

async function reviews(rig, certs) {
  const [{ flags, program }] = rig.builds;
  const args = ['--image=certferry', `--cert-dir=${certs}`, '--listen=127.0.0.1:0', '--health-listen=127.0.0.1:0'];
  const webhook = rig.start(NODE, [...flags, program, 'webhook', ...args], { ...HEAP, KUBECONFIG: rig.kubeconfig() });
  const { port } = await until('the webhook', () => webhook.lines.find(({ msg }) => msg === 'started'));
  const bodyOf = (object) => {
    const asked = { uid: 'u', operation: 'CREATE', kind: { kind: 'Pod' }, namespace: 'shop', object };
    return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: asked });
  };
  async function post(body) {
    const options = { method: 'POST', ca: ca.cert, agent: false, headers: { 'content-type': 'application/json' } };
    const [reply] = await once(request(`https://127.0.0.1:${port}/mutate`, options).end(body), 'response');
    const text = Buffer.concat(await reply.toArray()).toString();
    return text.includes('"allowed":true') ? 'admitted' : 'refused';
  }
  const withValues = (count) => plainPod({ 'certferry/source': 'aws-sm://a' }, { tolerations: Array(count).fill({}) });
  const withBundles = (count) =>
    plainPod({
      'certferry/source': 'aws-sm://a',
      'certferry/bundles': Array.from({ length: count }, (_, index) => `b${index}: {}\n`).join(''),
    });
  await post(bodyOf(withBundles(1)));
  // Each list is a tenth of the limit, the limit, and far past it.
  const outcomes = ['admitted', 'admitted', 'refused'];
  const runs = [];
  for (const [label, pod, target] of [
    ...[4_900, 49_000, 1_000_000].map((count, at) => [`${count} objects`, withValues(count), outcomes[at]]),
    ...[20, LIMITS.annotationBundles.most, 2000].map((count, at) => [
      `${count} bundles`,
      withBundles(count),
      outcomes[at],
    ]),
  ]) {
    const body = bodyOf(pod);
    const { result, took } = await timed(() => Promise.all([1, 2, 3, 4].map(() => post(body))));
    const memory = memoryOf(webhook);
    report(
      `  four reviews of ${label}`,
      `${[...new Set(result)].join(' or ')} in ${ms(took)}; ${memory.toFixed(0)} MiB`,
    );
    runs.push({ time: took, memory, met: result.every((outcome) => outcome === target) });
  }
  reportWorst(
    'four admission reviews of up to a million objects or 2,000 bundles',
    runs,
    'admitted up to the limits, refused past them',
  );
}

function manifests({ builds: [{ program }] }) {
  const pod = JSON.stringify({ ...plainPod(), extra: 'EXTRA' });
  const nested = (depth, bytes) =>
    pod.replace('"EXTRA"', '['.repeat(depth) + '0,'.repeat(bytes / 2) + ']'.repeat(depth));
  for (const share of SHARES)
    for (const [label, input] of [
      [`a directive and ${30_000 * share} spaces`, `%YAML 1.1${' '.repeat(30_000 * share)}\n${pod}`],
      ...[31, 88].map((depth) => [`${1000 * share} kB nested ${depth} deep`, nested(depth, 1e6 * share)]),
    ]) {
      const args = ['--import', join(import.meta.dirname, '../usage.mjs'), program, 'inject', '--image=certferry'];
      const options = { input, timeout: 30_000, stdio: ['pipe', 'ignore', 'pipe'] };
      const { status, stderr } = spawnSync(NODE, args, options);
      const usage = /usage (\S+) (\S+)/.exec(stderr)?.slice(1).map(Number);
      if (!usage) throw new Error(`inject ran out of time or memory on ${label}`);
      report(
        `  inject, ${label}`,
        `${status ? 'refused' : 'done'} in ${ms(usage[0])} of CPU; ${usage[1].toFixed(0)} MiB`,
      );
    }
}

export default async function limits(rig) {
  const certs = rig.path('certs');
  mount(certs, tlsFields(issue({ issuer: ca })));
  manifests(rig);
  await reviews(rig, certs);
  await sidecarCrowds(rig, certs);
}
