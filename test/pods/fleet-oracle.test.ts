// `fleet --wait` with no other flag, on generated pods. The truth comes from the wire and from the programs themselves.
//
// ORACLE_PODS and ORACLE_SEED choose the pods. To try another build, give its program in ORACLE_PROGRAM and its image in
// TEST_IMAGE.
import { get as plainGet } from 'node:http';
import { get } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { PROGRAM } from '../support/build.ts';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { injectedManifest } from '../support/fleet-scene.ts';
import { toData } from '../support/kube.ts';
import { podScene } from '../support/pod-scene.ts';
import { describePod, generatePods, manifestOf, mustPass } from './fleet-oracle/generated-pods.ts';

const COUNT = Number(process.env.ORACLE_PODS ?? 12);
const SEED = Number(process.env.ORACLE_SEED ?? 25);
const BATCH = Number(process.env.ORACLE_BATCH ?? 12);
const script = process.env.ORACLE_PROGRAM ?? PROGRAM;

// The servers' own root stays. A change of CAs replaces the root of their clients.
const [root, oldClients, newClients] = ['root', 'old clients', 'new clients'].map((name) => newCa(name));
const [oldLeaf, newLeaf] = [issue({ issuer: root }), issue({ issuer: root })];
const secondLeaves = {
  served: issue({ issuer: root, name: 'routes', names: ['routes.example'] }),
  "a client's": issue({ issuer: root, name: 'client', names: ['client.example'] }),
};
const oldClient = issue({ issuer: oldClients });

const changesLeaf = ({ change }) => change !== 'CAs';
const changesCas = ({ change }) => change !== 'leaf';

function secretsOf(pod, isChanged) {
  const leaf = isChanged && changesLeaf(pod) ? newLeaf : oldLeaf;
  const cas = { 'ca.crt': root.cert + (isChanged && changesCas(pod) ? newClients : oldClients).cert };
  const second = secondLeaves[pod.secondLeaf];
  const fields = {
    tls: { ...tlsFields(leaf), ...(!pod.casApart && cas) },
    ...(pod.casApart && { roots: cas }),
    ...(second && { second: tlsFields(second) }),
  };
  return Object.entries(fields).map(([volume, data]) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `${pod.name}-${volume}` },
    data: toData(data),
  }));
}

const request = (method, options) =>
  new Promise((resolve, reject) => method({ ...options, agent: false }, resolve).on('error', reject));

/** Everything in the pod that still uses what the change replaced. */
async function oldUsesIn(pod, host) {
  const found = [];
  for (const { name, isNginx, identities, plainPort } of pod.containers) {
    for (const { port } of identities.filter((identity) => identity.port)) {
      const { cert, key } = oldClient;
      const reply = await request(get, { host, port, cert, key, rejectUnauthorized: false });
      const { fingerprint256 } = reply.socket.getPeerCertificate();
      reply.destroy();
      if (changesLeaf(pod) && fingerprint256 === oldLeaf.fingerprint) found.push(`port ${port} presents the old leaf`);
      if (changesCas(pod) && reply.statusCode === 200) found.push(`port ${port} admits a client of the old root`);
    }
    const loaded = isNginx ? '' : await text(await request(plainGet, { host, port: plainPort }));
    if (changesLeaf(pod) && loaded.includes(oldLeaf.cert)) found.push(`${name} has the old leaf loaded`);
    if (changesCas(pod) && loaded.includes(oldClients.cert)) found.push(`${name} has the old root loaded`);
  }
  return found;
}

async function runBatch(scene, batch) {
  const { stage, cluster } = scene;
  const fleet = (...args) => stage.once('fleet', { script, args: ['-n', cluster.name, '--wait', ...args] });
  const applyAll = (items) => cluster.apply({ apiVersion: 'v1', kind: 'List', items });
  await applyAll(batch.flatMap((pod) => secretsOf(pod, false)));
  const [pods, refused] = [[], []];
  for (const pod of batch) {
    try {
      await cluster.apply(await injectedManifest(scene, manifestOf(pod), { script }));
      pods.push(pod);
    } catch (error) {
      refused.push({ pod, outcome: 'refused', detail: error.message });
    }
  }
  const running = await cluster.ready('pod', pods.length);
  const hostOf = ({ name }) => running.find(({ metadata }) => metadata.name === name).status.podIP;

  // Nothing has changed yet, so every pod must pass, and the oracle must see the old values in each.
  const before = await fleet('--timeout', '90s', '--json');
  const behindAtStart = new Map(JSON.parse(before.stdout).pods.map(({ pod, reason }) => [pod, reason]));
  for (const pod of pods) expect(await oldUsesIn(pod, hostOf(pod)), describePod(pod)).not.toEqual([]);

  await applyAll(pods.flatMap((pod) => secretsOf(pod, true)));
  async function judge(pod) {
    const changed = ['tls', ...(pod.casApart ? ['roots'] : [])].map(
      (volume) => `--uses=secret://${pod.name}-${volume}`,
    );
    const choice = pod.asksBy === 'uses' ? changed : ['-l', `pod=${pod.name}`];
    const { code, stdout } = await fleet(...choice, '--timeout', mustPass(pod) ? '120s' : '25s');
    const oldUses = await oldUsesIn(pod, hostOf(pod));
    if (code === 0 && oldUses.length > 0) return { pod, outcome: 'false all-clear', detail: oldUses.join(', ') };
    if (behindAtStart.get(pod.name)) return { pod, outcome: 'healthy and behind', detail: behindAtStart.get(pod.name) };
    if (code === 0) return { pod, outcome: 'passed' };
    if (mustPass(pod)) return { pod, outcome: 'healthy and behind', detail: stdout };
    return { pod, outcome: oldUses.length > 0 ? 'rightly stopped' : 'stopped for lack of evidence' };
  }
  return [...refused, ...(await Promise.all(pods.map(judge)))];
}

it(
  'passes no pod that uses an old value, and every pod whose programs reload with evidence',
  async () => {
    const scene = await podScene();
    const { cluster } = scene;
    await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'oracle' } });
    const pods = generatePods(SEED, COUNT);
    const results = [];
    for (let first = 0; first < pods.length; first += BATCH) {
      if (first > 0) await cluster.kubectl(['delete', 'pods,secrets', '--all']);
      results.push(...(await runBatch(scene, pods.slice(first, first + BATCH))));
    }

    const counts = {};
    for (const { outcome } of results) counts[outcome] = (counts[outcome] ?? 0) + 1;
    console.log(`${COUNT} pods of seed ${SEED}:`, counts);
    const wrong = results.filter(({ detail }) => detail);
    expect(wrong.map(({ pod, outcome, detail }) => `${outcome}: ${describePod(pod)}: ${detail}`)).toEqual([]);
    expect(Math.min(counts.passed, counts['rightly stopped'])).toBeGreaterThanOrEqual(COUNT / 6);
  },
  Math.ceil(COUNT / BATCH) * 600_000,
);
