// Stops the writer at each step in turn, on real folders. A stopped writer cannot even clean up.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { bundlesIn, clearAside, removeBundle } from '../../../src/sidecar/volume/bundle-folders.ts';
import { realDisk } from '../../../src/sidecar/volume/disk.ts';
import { Volume } from '../../../src/sidecar/volume/volume.ts';
import { filesIn, generationOf } from '../../support/folders.ts';
import { interruptible } from '../../support/memory-disk.ts';

const [OLD, NEW] = [
  { kept: 'old value', dropped: 'old' },
  { kept: 'new value', added: 'new' },
];
const scratch = fs.mkdtempSync(join(tmpdir(), 'certferry-'));
afterAll(() => fs.rmSync(scratch, { recursive: true }));

// A killed process loses nothing that it has not synced, and real syncs would only slow these many runs.
const disk = {
  ...realDisk,
  syncFolder() {},
  write: (path, bytes, mode) => fs.writeFileSync(path, bytes, { mode, flag: 'wx' }),
};

function write(on, dir, set, owed) {
  const volume = new Volume(on, dir, 0);
  const files = Object.entries(set).map(([name, text]) => ({ name, mode: 0o640, bytes: Buffer.from(text) }));
  const previous = volume.current;
  volume.swap(files, {
    digest: volume.digest(files),
    certFile: 'a',
    caFile: 'b',
    writtenAt: 0,
    versions: {},
    retiring: {},
    owed,
  });
  volume.tidy();
  volume.amend({ swapTicks: 1 });
  if (previous) volume.discard(previous.name);
}

/** Runs `work` with a crash at that step. True if it got to the end instead. */
function survives(step, work) {
  const crash = new Error('crash');
  try {
    work(
      interruptible(disk, () => {
        if (step-- <= 0) throw Object.assign(crash, { midWrite: step === -1 });
      }),
    );
  } catch (error) {
    if (error !== crash) throw error;
  }
  return step >= 0;
}

function folder(set) {
  const dir = join(fs.mkdtempSync(join(scratch, 'root-')), 'bundle');
  if (set) write(disk, dir, set, 'nothing');
  return dir;
}

it.each([
  ['the first write', undefined],
  ['a later write', OLD],
])('leaves one whole set at each step of %s and of the repair after it', (_, before) => {
  const outcomes = new Set();
  for (let step = 0, written = false; !written; step++) {
    for (let repairStep = 0, repaired = false; !repaired; repairStep++) {
      const dir = folder(before);
      written = survives(step, (on) => write(on, dir, NEW, 'notification'));
      const seen = filesIn(dir);
      expect([before ?? {}, NEW]).toContainEqual(seen);
      repaired = survives(repairStep, (on) => new Volume(on, dir, 0).repair());
      expect(before ? [seen] : [seen, NEW]).toContainEqual(filesIn(dir));

      const volume = new Volume(disk, dir, 0);
      volume.repair();
      const files = filesIn(dir);
      const links = volume.current ? ['..data', generationOf(dir), ...Object.keys(files)] : [];
      expect(fs.readdirSync(dir).sort()).toEqual(['..state', ...links].sort());
      expect(fs.readdirSync(join(dir, '..state'))).toEqual(volume.current ? ['state.json'] : []);
      expect([volume.current?.owed === 'notification', volume.stateProblem]).toEqual([
        files.kept === NEW.kept,
        undefined,
      ]);
      outcomes.add(files.kept);
    }
  }
  expect([...outcomes]).toEqual([before?.kept, NEW.kept]);
});

it('leaves all the files or none at each step of a removal, which the next start finishes or undoes', () => {
  for (let step = 0, removed = false; !removed; step++) {
    for (const readded of [false, true]) {
      const dir = folder(OLD);
      const root = join(dir, '..');
      removed = survives(step, (on) => removeBundle(on, dir));
      expect([OLD, {}]).toContainEqual(filesIn(dir));
      clearAside(disk, root);
      if (readded) new Volume(disk, dir, 0).repair();
      else for (const name of bundlesIn(disk, root)) removeBundle(disk, join(root, name));
      expect([OLD, {}]).toContainEqual(filesIn(dir));
      expect(fs.readdirSync(root)).toEqual(readded ? ['bundle'] : []);
    }
  }
});

it.each(['..data', 'kept'])('puts back the link %s if somebody removed it', (name) => {
  const dir = folder(OLD);
  fs.unlinkSync(join(dir, name));
  new Volume(disk, dir, 0).repair();
  expect(filesIn(dir)).toEqual(OLD);
});
