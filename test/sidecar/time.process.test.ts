import { expect, it } from 'vitest';
import { HOUR, issue, newCa, tlsFields } from '../support/certs.ts';
import { until } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

const secondsAhead = (seconds) => (Math.floor(Date.now() / 1000) + seconds) * 1000;

it('holds a leaf that is not valid yet, and installs it by itself', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  const sidecar = await stage.run({ source: source.reference });
  await sidecar.settled();
  const from = secondsAhead(4);
  const early = tlsFields(issue({ from }));
  source.set(early);
  await expect.poll(stage.files).toEqual(early);
  expect(Date.parse((await sidecar.bundle()).writtenAt)).toBeGreaterThanOrEqual(from);
  expect(sidecar.logged(/held until it becomes valid/)).toHaveLength(1);
});

it('warns of a leaf that nears its end, reports its expiry, and keeps it', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  const sidecar = await stage.run({ source: source.reference });
  const fields = tlsFields(issue({ to: secondsAhead(5) }));
  source.set(fields);
  await expect.poll(() => sidecar.logged(/leaf in the volume expired/)).toHaveLength(1);
  expect([sidecar.logged(/has no successor/).length, stage.files()]).toEqual([1, fields]);
});

it('publishes an expired leaf only under ALLOW_EXPIRED', async () => {
  const stage = scene();
  const fields = tlsFields(issue({ from: 0, to: Date.now() - HOUR }));
  const settings = { source: stage.folder(fields).reference };
  expect([(await stage.once('init', { ...settings, timeout: '1s' })).code, stage.files()]).toEqual([1, {}]);
  expect([(await stage.once('init', { ...settings, allowExpired: 'Yes' })).code, stage.files()]).toEqual([0, fields]);
});

it('keeps a removed CA across a restart, and drops it when the overlap that began before the restart ends', async () => {
  const stage = scene();
  const [old, fresh] = [newCa(), newCa()];
  const [source, hook] = [stage.folder({ 'ca.crt': old.cert }), await stage.server()];
  const settings = { source: source.reference, caOverlap: '8s', reloadUrl: hook.url };
  await stage.once('init', settings);
  source.set({ 'ca.crt': fresh.cert });
  const retiringSince = async (sidecar) => (
    await sidecar.settled(),
    (await sidecar.bundle()).certificates[0].retiringSince
  );
  const first = await stage.run(settings);
  const since = await retiringSince(first);
  await first.stop('SIGKILL');

  const second = await stage.run(settings);
  expect([await retiringSince(second), stage.files()]).toEqual([since, { 'ca.crt': old.cert + fresh.cert }]);
  await expect.poll(() => hook.calls).toHaveLength(2);
  expect(stage.files()).toEqual({ 'ca.crt': fresh.cert });
  expect(hook.calls[1].at).toBeGreaterThanOrEqual(Date.parse(since) + 8000);
});

it("does not spin on intervals that are longer than Node's longest timer", async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue({ to: Date.now() + 9000 * HOUR })));
  const sidecar = await stage.run({ source: source.reference, resyncInterval: '400d' });
  await sidecar.settled();
  // The source is read once more when its watch is in place. A timer that fired at once would never let it rest.
  await until('twenty equal answers', async () => {
    const answers = new Set();
    for (let count = 0; count < 20; count++) answers.add((await sidecar.get('/status')).body);
    return answers.size === 1;
  });
  // Node warns there of each timer that overflows.
  expect(sidecar.stderr).toBe('');
});
