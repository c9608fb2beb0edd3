// Volumes that earlier releases really wrote, opened by this one. They are in test/fixtures/volumes. Never regenerate them.
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { readProcessTable, identityOf, ticksSinceBoot } from '../../../src/sidecar/notify/proc.ts';
import { ROOT } from '../../support/build.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { generationOf, replaceFile } from '../../support/folders.ts';
import { scene } from '../../support/scene.ts';

// The state file names its source and its notifier, so these paths must be the same in every run.
const SAME_AS_CAPTURED = { source: 'file:///proc/self/cwd/source', pidFile: '/proc/self/cwd/app.pid' };

/** What a state file says of the clock and of the application's process is made to fit this run. */
function movedHere(state, pid) {
  const [receipt, swapTicks] = [identityOf(readProcessTable().get(pid)), ticksSinceBoot()];
  const mapValues = (table, change) =>
    Object.fromEntries(Object.entries(table).map(([key, old]) => [key, change(old)]));
  return JSON.stringify(state, (key, value) => {
    if (key === 'swapTicks') return swapTicks;
    if (key === 'retiring') return mapValues(value, () => Date.now());
    return key === 'told' ? mapValues(value, (old) => old && receipt) : value;
  });
}

/** A pod whose sidecar has just stopped: the captured volume, its source, and an application that serves the files. */
async function restore(name) {
  const fixture = JSON.parse(fs.readFileSync(join(ROOT, `test/fixtures/volumes/${name}.json`), 'utf8'));
  const stage = scene();
  const dir = join(stage.dir, 'web');
  fs.mkdirSync(dir, { recursive: true });
  for (const [path, { link, mode, base64, json }] of Object.entries(fixture.entries)) {
    if (link) fs.symlinkSync(link, join(dir, path));
    else if (base64 === undefined && !json) fs.mkdirSync(join(dir, path));
    else fs.writeFileSync(join(dir, path), Buffer.from(base64 ?? '', 'base64'));
    if (mode) fs.chmodSync(join(dir, path), mode);
  }
  const app = await stage.app({ dir, pidFile: stage.path('app.pid') });
  const state = '..state/state.json';
  fs.writeFileSync(join(dir, state), movedHere(fixture.entries[state].json, app.child.pid));

  const fields = Object.entries(fixture.source).map(([field, base64]) => [field, Buffer.from(base64, 'base64')]);
  const source = stage.folder(Object.fromEntries(fields));
  const config = stage.config({ web: fixture.settings });
  const run = (more) => stage.run({ ...SAME_AS_CAPTURED, config, verifyAddress: `:${app.port}`, ...more });
  const snapshot = () => [generationOf(dir), stage.files('web', 'hex')];
  return { fixture, stage, dir, app, source, run, snapshot };
}

it.each(['c37a497', 'de9e2e3', '1c4e90e'])('opens a volume of %s with no swap and no signal', async (commit) => {
  const { fixture, app, source, run, snapshot } = await restore(commit);
  const before = snapshot();
  const sidecar = await run({ trial: '1s' });
  await sidecar.caughtUp('web');
  expect([snapshot(), await app.allSignals()]).toEqual([before, 0]);
  expect(await sidecar.bundle('web')).toMatchObject({ ...fixture.status, swaps: 0, stage: 'verified' });
  expect(sidecar.lines.filter(({ level }) => ['warn', 'error'].includes(level))).toEqual([]);

  const ca = newCa();
  source.set({ ...tlsFields(issue({ issuer: ca }), ca), token: 'third' });
  await sidecar.caughtUp('web');
  expect([(await sidecar.bundle('web')).swaps, await app.allSignals()]).toEqual([1, 1]);
});

it.each(['c37a497', '1c4e90e'])('sends the signal that %s still owed', async (commit) => {
  const { app, run, snapshot } = await restore(`${commit}-signal-owed`);
  const before = snapshot();
  await (await run()).caughtUp('web');
  expect([snapshot(), await app.allSignals()]).toEqual([before, 1]);
});

it('remembers which source gave a volume of c37a497 its leaf', async () => {
  const { source, run, snapshot } = await restore('c37a497');
  const before = snapshot();
  fs.rmSync(source.path, { recursive: true });
  source.set({ token: 'third' });
  await (await run()).behind({ Accepted: 'LeafLost' }, 'web');
  expect(snapshot()).toEqual(before);
});

it('repairs a volume of c37a497 whose key was cut, though it has no checksums', async () => {
  const { stage, dir, run } = await restore('c37a497');
  const key = stage.files('web')['tls.key'];
  fs.truncateSync(join(dir, 'tls.key'));
  await run();
  await expect.poll(() => stage.files('web')['tls.key']).toBe(key);
});

describe('a trial of 1c4e90e carries on', () => {
  const ROLLED_BACK = { Written: 'SetHeld', Proven: 'RolledBack' };

  /** The proven set has the token "first", and the newest has "second". Each has its own root. The application is healthy on `tokens`. */
  async function resume(step, tokens, trial = '1s') {
    const { stage, app, run, snapshot } = await restore(`1c4e90e-${step}`);
    const token = () => stage.files('web').token;
    const health = await stage.server((_, response) => response.writeHead(tokens.includes(token()) ? 200 : 503).end());
    const [before, forceFile] = [snapshot(), stage.path('force')];
    replaceFile(forceFile, '');
    const sidecar = await run({ trial, healthUrl: health.url, forceFile });
    const expectUntouched = async () => expect([snapshot(), await app.allSignals()]).toEqual([before, 0]);
    return { app, sidecar, token, expectUntouched };
  }

  it.each(['on-trial', 'forced', 'inconclusive', 'skipped', 'proven'])('%s, to a proven set', async (step) => {
    const { sidecar, token, expectUntouched } = await resume(step, ['first', 'second']);
    await sidecar.caughtUp('web');
    await expectUntouched();
    expect([token(), await sidecar.warnings('web')]).toEqual(['second', ['RootChanged']]);
  });

  it('on trial, to a rejection', async () => {
    const { sidecar, token } = await resume('on-trial', ['first'], '1h');
    await sidecar.behind(ROLLED_BACK, 'web');
    expect(token()).toBe('first');
  });

  it('failed and not yet taken back, with one signal', async () => {
    const { app, sidecar, token } = await resume('failed', ['first']);
    await sidecar.behind(ROLLED_BACK, 'web');
    expect([token(), await app.allSignals()]).toEqual(['first', 1]);
  });

  it('rolled back, until the proven set stops working', async () => {
    const tokens = ['first'];
    const { sidecar, token, expectUntouched } = await resume('rolled-back', tokens);
    await sidecar.behind(ROLLED_BACK, 'web');
    await expectUntouched();
    tokens[0] = 'second';
    await sidecar.caughtUp('web');
    expect(token()).toBe('second');
  });

  it.each([
    ['forced', 'HoldForced'],
    ['inconclusive', 'TrialInconclusive'],
    ['skipped', 'TrialSkipped'],
  ])('%s and still failing, with its warning', async (step, warning) => {
    const { sidecar, expectUntouched } = await resume(step, ['first']);
    await sidecar.behind({ Proven: 'Unhealthy' }, 'web');
    await expectUntouched();
    expect(await sidecar.warnings('web')).toEqual(['RootChanged', warning]);
  });
});
