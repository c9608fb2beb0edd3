// Kills the sidecar before each change that it makes to a real folder during a trial and a rollback, in turn.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { realDisk } from '../../src/sidecar/volume/disk.ts';
import { filesIn } from '../support/folders.ts';
import { SETS, TrialPod } from './bundle/trial-pod.ts';

const scratch = fs.mkdtempSync(join(tmpdir(), 'certferry-'));
afterAll(() => fs.rmSync(scratch, { recursive: true }));

/** A killed process loses nothing that it has not synced, and real syncs would only slow these many runs. */
function diskUnder(root) {
  const real = (path) => join(root, path);
  const rooted = Object.entries(realDisk).map(([name, work]) => [name, (path, ...rest) => work(real(path), ...rest)]);
  return {
    ...Object.fromEntries(rooted),
    link: (target, path) => realDisk.link(target, real(path)),
    rename: (from, to) => realDisk.rename(real(from), real(to)),
    write: (path, bytes, mode) => fs.writeFileSync(real(path), bytes, { mode, flag: 'wx' }),
    syncFolder() {},
    filesIn: (dir) => filesIn(real(dir)),
  };
}

it.each([
  ['passes', 'new', 'new', 'SetProven'],
  ['fails', 'refused', 'old', 'RolledBack'],
])('leaves one whole set, and the proven one, at each step of a trial that %s', async (_, name, outcome, reason) => {
  const seen = new Set();
  for (let step = 0, wasKilled = true; wasKilled; step++) {
    const pod = new TrialPod(() => 0.5, 'reload');
    pod.disk = diskUnder(fs.mkdtempSync(join(scratch, 'root-')));
    pod.store('old');
    pod.start();
    await pod.clock.advance(1000);
    pod.startApp();
    await pod.clock.advance(2000);

    pod.fuse = step;
    pod.store(name);
    let hasPassed = false;
    await pod.clock.advance(12_000, () => {
      hasPassed ||= pod.bundle?.steps.at(-1).reason === 'SetProven' && pod.present === SETS[name];
    });
    wasKilled = !pod.process;
    seen.add(pod.present?.name);
    if (!hasPassed) expect(pod.kept, `step ${step}`).toContain(SETS.old);

    pod.kill();
    pod.start();
    await pod.clock.advance(20_000);
    const found = [pod.running.set.name, pod.kept.map((set) => set?.name), pod.bundle.steps.at(-1).reason];
    expect(found, `step ${step}`).toEqual([outcome, [outcome], reason]);
  }
  expect([...seen]).toEqual(['old', name]);
});
