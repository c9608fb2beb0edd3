// Volumes that the released certferry really wrote, opened by this one, and the other way round.
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { generationOf } from '../../support/folders.ts';
import { RELEASED, buildCommit } from '../../support/released.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

let released;
beforeAll(() => void (released = buildCommit(RELEASED)));

/** A released sidecar that has been through one change, with every kind of file. */
async function rotatedByRelease(more = {}, script = released) {
  const stage = scene();
  const fieldsOf = (ca) => ({ ...tlsFields(issue({ issuer: ca }), ca), token: secretValue() });
  const source = stage.folder(fieldsOf(newCa()));
  const web = {
    formats: ['combined', 'der', 'pkcs12'],
    caOverlap: '1h',
    rename: 'token=api-key',
    templates: { 'app.conf': 'token={{ token }}' },
  };
  const common = { source: source.reference, config: stage.config({ web }) };
  await stage.once('init', { ...common, script });
  const dir = join(stage.dir, 'web');
  const app = await stage.app({ dir });
  const settings = { ...common, process: app.title, verifyAddress: `:${app.port}` };
  const old = await stage.run({ ...settings, ...more, script });
  source.set(fieldsOf(newCa()));
  await expect.poll(async () => (await old.bundle('web'))?.swaps).toBe(1);
  const snapshot = () => [generationOf(dir), stage.files('web', 'hex')];
  return { stage, source, fieldsOf, app, old, settings, dir, snapshot };
}

it.each([RELEASED, 'de9e2e3', '013a2c8'])(
  'opens a volume of %s with no swap and no signal, and leaves one that it opens',
  async (commit) => {
    const script = buildCommit(commit);
    const { stage, source, fieldsOf, app, old, settings, snapshot } = await rotatedByRelease({}, script);
    await old.settled('web');
    const { writtenAt, files, certificates } = await old.bundle('web');
    await old.stop();
    const before = snapshot();
    const sidecar = await stage.run({ ...settings, trial: '1s' });
    await sidecar.caughtUp('web');
    expect([snapshot(), await app.allSignals()]).toEqual([before, 1]);
    expect(await sidecar.bundle('web')).toMatchObject({ writtenAt, files, certificates, swaps: 0, stage: 'verified' });
    expect(sidecar.lines.filter(({ level }) => ['warn', 'error'].includes(level))).toEqual([]);

    source.set(fieldsOf(newCa()));
    await sidecar.caughtUp('web');
    await sidecar.stop();
    const after = snapshot();
    await (await stage.run({ ...settings, script })).settled('web');
    expect([snapshot(), await app.allSignals()]).toEqual([after, 2]);
  },
);

it('sends the signal that the release still owed', async () => {
  const { stage, app, old, settings, snapshot } = await rotatedByRelease({ splay: '3000d' });
  await old.stop('SIGKILL');
  const before = snapshot();
  await (await stage.run(settings)).caughtUp('web');
  expect([snapshot(), await app.allSignals()]).toEqual([before, 1]);
});

it('remembers which source gave a released volume its leaf', async () => {
  const { stage, source, old, settings, snapshot } = await rotatedByRelease();
  await old.settled('web');
  await old.stop();
  const before = snapshot();
  fs.rmSync(source.path, { recursive: true });
  source.set({ token: secretValue() });
  await (await stage.run(settings)).behind({ Accepted: 'LeafLost' }, 'web');
  expect(snapshot()).toEqual(before);
});

it('repairs a released volume whose key was cut, though it has no checksums', async () => {
  const { stage, old, settings, dir } = await rotatedByRelease();
  await old.settled('web');
  await old.stop();
  const key = stage.files('web')['tls.key'];
  fs.truncateSync(join(dir, 'tls.key'));
  await stage.run(settings);
  await expect.poll(() => stage.files('web')['tls.key']).toBe(key);
});
