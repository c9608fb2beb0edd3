import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { version } from '../../package.json';
import { HOUR, issue, tlsFields } from '../support/certs.ts';
import { needs } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { scene } from '../support/scene.ts';
import { leaksIn } from '../support/secrets.ts';

const MAY_RECORD = { resources: ['events'], verbs: ['create', 'patch'] };
const env = { POD_NAME: 'web-0', POD_UID: '0b7a1c52-6a0e-4c39-9d57-3f1c0a9e2b11' };

async function recording(rules) {
  const { stage, namespace, proxy } = await kubeScene({ rules });
  const events = async () => (await namespace.call('GET', `${namespace.core}/events`)).items;
  const counts = async () =>
    Object.fromEntries((await events()).map(({ type, reason, count }) => [`${type} ${reason}`, count]));
  return { stage, namespace, proxy, events, counts };
}

it('refuses EVENTS without the name of the pod', async () => {
  const stage = scene();
  const { code, stderr } = await stage.once('run', { source: stage.folder({ a: '1' }).reference, events: true });
  expect([code, stderr]).toEqual([2, expect.stringMatching(/CERTFERRY_EVENTS needs POD_NAME and POD_UID/)]);
});

needs('kube-apiserver')('EVENTS', () => {
  it('records a set that is taken back, which the metrics show with the end of its hold', async () => {
    const { stage, counts } = await recording([MAY_RECORD]);
    const proven = tlsFields(issue());
    const source = stage.folder(proven);
    const health = await stage.server((_, response) =>
      response.writeHead(readFileSync(`${stage.dir}/tls.crt`, 'utf8') === proven['tls.crt'] ? 200 : 500).end(),
    );
    const trial = { reloadCommand: 'true', trial: '1s', healthUrl: health.url };
    const sidecar = await stage.run({ source: source.reference, ...trial, events: true, env });
    await sidecar.settled();
    // A hold has an end only if the new leaf lasts longer, which one made in the same second would not.
    source.set(tlsFields(issue({ to: Date.now() + 48 * HOUR })));
    await expect.poll(counts).toHaveProperty(['Warning RolledBack']);
    const { held } = await sidecar.bundle();
    expect((await sidecar.get('/metrics')).body.split('\n')).toEqual(
      expect.arrayContaining([
        'certferry_rollbacks_total{bundle="default"} 1',
        'certferry_bundle_held{bundle="default"} 1',
        `certferry_hold_end_timestamp_seconds{bundle="default"} ${Date.parse(held.until) / 1000}`,
        `certferry_build_info{version="${version}"} 1`,
      ]),
    );
  });

  it('records swaps, refusals, warnings and failed deliveries on the pod, and merges repeats', async () => {
    const { stage, namespace, events, counts } = await recording([MAY_RECORD]);
    const source = stage.folder(tlsFields(issue()));
    const hook = await stage.server((_, response, count) => response.writeHead(count === 1 ? 500 : 200).end());
    const sidecar = await stage.run({
      source: source.reference,
      reloadUrl: hook.url,
      rename: 'none=other',
      events: true,
      env,
    });
    await sidecar.settled();
    source.set({ ...tlsFields(issue()), 'tls.key': issue().key });
    await sidecar.behind({ Accepted: 'KeyMismatch' });
    source.set(tlsFields(issue()));
    await expect.poll(counts).toEqual({
      'Normal FilesWritten': 2,
      'Warning RenameUnused': 1,
      'Warning NotificationFailed': 1,
      'Warning KeyMismatch': 1,
    });
    const all = await events();
    expect(leaksIn(JSON.stringify(all))).toEqual([]);
    for (const { involvedObject } of all)
      expect(involvedObject).toEqual({
        apiVersion: 'v1',
        kind: 'Pod',
        namespace: namespace.name,
        name: 'web-0',
        uid: env.POD_UID,
      });

    await namespace.call('DELETE', `${namespace.core}/events`);
    source.set(tlsFields(issue()));
    await expect.poll(counts).toEqual({ 'Normal FilesWritten': 3 });
  });

  it('says while init waits why it cannot go on, and records its swap before it ends', async () => {
    const { stage, namespace, counts } = await recording([MAY_RECORD]);
    const init = stage.spawn('init', { source: 'secret://web-tls', events: true, env });
    await expect.poll(counts).toEqual({ 'Warning SourceForbidden': 1 });
    await namespace.putSecret('web-tls', { a: '1' });
    await namespace.grant('web', [{ resources: ['secrets'], verbs: ['get', 'list', 'watch'] }]);
    expect([await init.exited, (await counts())['Normal FilesWritten']]).toEqual([0, 1]);
  });

  it('records with no setting where the pod may, and not with EVENTS=false', async () => {
    const { stage, counts } = await recording([MAY_RECORD]);
    const source = stage.folder({ ...tlsFields(issue()), 'tls.key': issue().key });
    const silent = await stage.run({ source: source.reference, env: { ...env, CERTFERRY_EVENTS: 'false' } });
    await expect.poll(() => silent.unmet()).toMatchObject({ Accepted: 'KeyMismatch' });
    await silent.stop();
    expect(await counts()).toEqual({});
    await stage.run({ source: source.reference, env });
    await expect.poll(counts).toEqual({ 'Warning KeyMismatch': 1 });
  });

  it('asks once and says nothing, with no setting, where the pod may not', async () => {
    const { stage, proxy } = await recording([]);
    const source = stage.folder({ a: '0' });
    const sidecar = await stage.run({ source: source.reference, env });
    await expect.poll(() => proxy.requests.length).toBe(1);
    for (const a of ['1', '2']) {
      source.set({ a });
      await expect.poll(stage.files).toEqual({ a });
    }
    await sidecar.caughtUp();
    const complaints = sidecar.logged(/Events/).filter(({ level }) => level !== 'debug');
    expect([proxy.requests.length, complaints]).toEqual([1, []]);
  });

  it.each([
    ['refuses', [], undefined, 1],
    ['never answers', [MAY_RECORD], () => true, 0],
  ])('holds nothing up when the API server %s', async (_, rules, fault, complaints) => {
    const { stage, proxy } = await recording(rules);
    proxy.fault = fault;
    const source = stage.folder({ a: '0' });
    const sidecar = await stage.run({ source: source.reference, events: true, env });
    for (const a of ['1', '2']) {
      source.set({ a });
      await expect.poll(stage.files).toEqual({ a });
    }
    await sidecar.settled();
    await expect.poll(() => proxy.requests.length).toBeGreaterThan(complaints);
    expect(sidecar.logged(/cannot record Events.*Grant create and patch/)).toHaveLength(complaints);
  });
});
