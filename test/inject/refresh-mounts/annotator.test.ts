// The index of pods and the annotator, in virtual time, against a model of the API server's optimistic locking.
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { Annotator } from '../../../src/inject/refresh-mounts/annotator.ts';
import { MountingPods } from '../../../src/inject/refresh-mounts/mounting-pods.ts';
import { ApiError } from '../../../src/kube/request.ts';
import { sleep } from '../../../src/lib/clock.ts';
import { injected, webPod } from '../../support/injection.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

const MARK = 'certferry/mounts-version';
const { pod: mounting } = await injected(webPod({ volume: 'tls', access: 'mount' }));

function cluster() {
  const clock = virtualClock();
  const log = { debug() {}, warn: vi.fn() };
  const [stored, replicas, writes] = [new Map(), [], []];
  // It soon gains a digit.
  let revision = 95;
  const watch = (deliver) => replicas.forEach((replica) => deliver(replica.pods, replica.lags));

  function save(pod) {
    const object = { ...pod, metadata: { ...pod.metadata, resourceVersion: String(++revision) } };
    stored.set(object.metadata.uid, object);
    watch((pods, lags) => clock.after(lags.pods, () => pods.podChanged(object)));
    return object;
  }

  const self = {
    clock,
    log,
    writes,
    stored,
    save,
    /** Runs before each write. It may wait, or throw. */
    fault: undefined,
    addPod: (name, namespace = 'shop', pod = mounting) =>
      save({ ...pod, metadata: { ...pod.metadata, name, namespace, uid: `${namespace}/${name}` } }),
    change(name = 'web-tls', namespace = 'shop', resource = 'secrets') {
      const metadata = { name, namespace, resourceVersion: String(++revision) };
      watch((pods, lags) => clock.after(lags.sources, () => pods.sourceChanged(resource, { metadata })));
      return metadata.resourceVersion;
    },
    addReplica(lags = { pods: 0, sources: 0 }) {
      const annotator = new Annotator(patch, { clock, log, random: () => 0 });
      replicas.push({ lags, annotator, pods: new MountingPods((pod) => annotator.add(pod)) });
      return replicas.at(-1);
    },
  };

  async function patch({ namespace, name }, { metadata: { resourceVersion, annotations } }) {
    await sleep(clock, 3);
    await self.fault?.(namespace);
    const pod = stored.get(`${namespace}/${name}`);
    if (!pod) throw new ApiError(404);
    if (pod.metadata.resourceVersion !== resourceVersion) throw new ApiError(409);
    writes.push({ namespace, name, mark: annotations[MARK], at: clock.elapsed() });
    return save({
      ...pod,
      metadata: { ...pod.metadata, annotations: { ...pod.metadata.annotations, ...annotations } },
    });
  }
  return self;
}

const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));

it('annotates the pods whose sidecar mounts the object, and no others', async () => {
  const { clock, writes, addPod, addReplica, change } = cluster();
  addReplica();
  const withAnnotations = async (annotations) => (await injected(webPod(annotations))).pod;
  addPod('web');
  addPod('web', 'search');
  addPod('plain', 'shop', webPod({}));
  addPod('copied', 'shop', { ...webPod({}), metadata: mounting.metadata });
  addPod('watching', 'shop', await withAnnotations({ volume: 'tls', access: 'watch' }));
  addPod('once', 'shop', await withAnnotations({ volume: 'tls', access: 'mount', mode: 'init' }));
  addPod('roots', 'shop', await withAnnotations({ ca: 'configmap://web-tls', access: 'mount', events: 'true' }));
  const annotatedAfter = async (...object) => {
    change(...object);
    await clock.advance(1000);
    return writes.splice(0).map(({ namespace, name }) => `${namespace}/${name}`);
  };
  expect(await annotatedAfter('web-tls', 'shop')).toEqual(['shop/web']);
  expect(await annotatedAfter('web-tls', 'shop', 'configmaps')).toEqual(['shop/roots']);
  expect(await annotatedAfter('other', 'shop')).toEqual([]);
  expect(await annotatedAfter('kube-root-ca.crt', 'shop', 'configmaps')).toEqual([]);
});

it('writes each change to a pod at most once and never an older one, however replicas lag and pods change', async () => {
  const lags = fc.record({ pods: fc.nat(300), sources: fc.nat(300) });
  const step = fc.record({ pause: fc.nat(200), changedPod: fc.option(fc.nat(2), { freq: 2 }) });
  const property = fc.asyncProperty(
    fc.array(lags, { minLength: 1, maxLength: 3 }),
    fc.array(step, { maxLength: 10 }),
    async (replicas, steps) => {
      const { clock, writes, stored, save, addPod, addReplica, change } = cluster();
      const annotators = replicas.map((lag) => addReplica(lag).annotator);
      many(3, (index) => addPod(`p${index}`));
      await clock.advance(301);
      let last = change();
      for (const { pause, changedPod } of steps) {
        await clock.advance(pause);
        if (changedPod === null) last = change();
        else save(stored.get(`shop/p${changedPod}`));
      }
      await clock.advance(5000);
      for (const { metadata } of stored.values()) {
        const marks = writes.filter(({ name }) => name === metadata.name).map(({ mark }) => Number(mark));
        expect(marks).toEqual([...new Set(marks)].sort((a, b) => a - b));
        expect(metadata.annotations[MARK]).toBe(last);
      }
      expect(annotators.map(({ pendingPods }) => pendingPods)).toEqual(replicas.map(() => 0));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it('writes fifty times a second, and gives another namespace the next turn', async () => {
  const { clock, writes, addPod, addReplica, change } = cluster();
  addReplica();
  many(300, (index) => addPod(`p${index}`));
  addPod('web', 'search');
  change();
  await clock.advance(1000);
  expect(writes).toHaveLength(50);
  change('web-tls', 'search');
  await clock.advance(45);
  expect(writes.filter(({ namespace }) => namespace === 'search')).toHaveLength(1);
  // The pods that still wait get both changes in one write.
  const done = writes.length - 1;
  change();
  await clock.advance(10_000);
  expect(writes.length - 1).toBe(300 + done);
});

it('serves other namespaces while the writes in one hang', async () => {
  const scene = cluster();
  const { clock, writes, addPod, addReplica, change } = scene;
  addReplica();
  many(100, (index) => addPod(`p${index}`));
  addPod('web', 'search');
  scene.fault = (namespace) => namespace === 'shop' && new Promise(() => {});
  change();
  await clock.advance(1000);
  change('web-tls', 'search');
  await clock.advance(20);
  expect(writes).toMatchObject([{ namespace: 'search' }]);
});

it.each([
  [500, 6],
  [403, 1],
])('after the answer %i, makes %i attempts, warns once, and takes the next change', async (status, attempts) => {
  const scene = cluster();
  const { clock, log, writes, addPod, addReplica, change } = scene;
  const { annotator } = addReplica();
  addPod('web');
  scene.fault = () => Promise.reject(new ApiError(status));
  change();
  await clock.advance(600_000);
  expect([annotator.writes.failed, annotator.pendingPods]).toEqual([attempts, 0]);
  expect(log.warn.mock.calls).toEqual([[{}, expect.stringMatching(/cannot annotate a pod in shop/)]]);
  scene.fault = undefined;
  const mark = change();
  await clock.advance(100);
  expect(writes).toMatchObject([{ mark }]);
});

it('stops all writes for as long as a busy API server asks', async () => {
  const scene = cluster();
  const { clock, writes, addPod, addReplica, change } = scene;
  addReplica();
  many(5, (index) => addPod(`p${index}`));
  scene.fault = vi.fn().mockRejectedValueOnce(new ApiError(429, 7));
  change();
  await clock.advance(7000);
  expect(writes).toEqual([]);
  await clock.advance(100);
  expect(writes).toHaveLength(5);
});

it.each(['99999999', 'yesterday', ''])('is not misled by the annotation %j, which it did not write', async (value) => {
  const { clock, writes, addPod, addReplica, change } = cluster();
  addReplica();
  addPod('web', 'shop', {
    ...mounting,
    metadata: { annotations: { ...mounting.metadata.annotations, [MARK]: value } },
  });
  const mark = change();
  await clock.advance(100);
  expect(writes).toMatchObject([{ mark }]);
});

it('forgets a pod that is deleted, or that a new list lacks', async () => {
  const { clock, writes, addPod, addReplica, change } = cluster();
  const { pods } = addReplica();
  const [deleted, , listed] = many(3, (index) => addPod(`p${index}`));
  await clock.advance(1);
  pods.podDeleted(deleted);
  expect(pods.size).toBe(2);
  await pods.replaceAll([listed]);
  change();
  await clock.advance(100);
  expect([pods.size, writes]).toMatchObject([1, [{ name: 'p2' }]]);
});
