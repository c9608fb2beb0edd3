// Each file in transcripts/ is one scenario. A line that starts with ">" happens to the pod, and the lines under it are
// what certferry then does and says. `vitest -u` rewrites those, so a change of behaviour is a diff.
//
// The commands are the methods of Transcript. `> pod reload old` starts a pod that has proven the set "old", and whose
// application is told in the style "reload"; trial-pod.ts describes the sets and the styles. `> store new` changes the
// Secret, `> wait 2` lets two seconds pass, and `> look` prints the state. There, "taken" and "settled" are the
// bundle's status (docs/concepts/reconcile.md), and "held" means that the newest set is kept out of the volume.
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { DIR, SETS, TrialPod, setIn } from '../../simulation/bundle/trial-pod.ts';

const FOLDER = join(import.meta.dirname, 'transcripts');

class Transcript {
  lines = [];
  #said = {};
  #from = 0;

  /** A pod that runs on that set, with a trial of 5 s. */
  async pod(style, set) {
    const pod = (this.subject = new TrialPod(() => 0.5, style));
    pod.store(set);
    pod.start();
    await pod.clock.advance(1000);
    pod.startApp();
    await pod.clock.advance(4000);
    this.#from = pod.clock.elapsed();
    pod.onAction = (action) => this.#say(action);
    pod.beforeEachSwap((set) => this.#say(`swap in "${set.name}"`));
    this.#listen();
  }

  store = (name) => this.subject.store(name);
  toggle = (fault) => this.subject.toggle(fault);
  set = (key, value) => this.subject.setUp({ [key]: value });
  refresh = () => this.subject.agent.refresh();
  noteHeldName = () => (this.noted = this.subject.bundle.status().held.set);
  force = (name = this.subject.bundle.status().held.set) => this.subject.force(name === 'noted' ? this.noted : name);
  blip = (seconds) => (this.subject.blipUntil = this.subject.clock.elapsed() + seconds * 1000);
  killApplication = () => this.subject.endApp();
  crash = () => (this.subject.kill(), this.subject.start());
  wait = (time) => this.subject.clock.advance(parseFloat(time) * 1000, () => this.#listen());

  /** The database stops accepting that set. With `fatal`, a process cannot even start on it. */
  revoke(name, fatal) {
    this.subject.revoked.add(SETS[name]);
    this.subject.needsDatabaseToStart = fatal !== undefined;
    if (fatal && this.subject.running?.set === SETS[name]) this.subject.endApp();
  }

  accept = (name) => this.subject.revoked.delete(SETS[name]);

  /** Deletes the key of the generation that holds that set. */
  damage(name) {
    const { disk } = this.subject;
    const generation = disk
      .list(DIR)
      .find((one) => /^\.\.\d/.test(one) && setIn(disk.filesIn(`${DIR}/${one}`))?.name === name);
    disk.remove(`${DIR}/${generation}/tls.key`);
    this.subject.revision++;
  }

  look() {
    const { running, kept, bundle } = this.subject;
    const { taken, settled, held } = bundle.status();
    const flags = Object.entries({ taken, settled, held }).map(([flag, holds]) => (holds ? flag : `not ${flag}`));
    this.#say(
      `the application runs on ${running?.set.name ?? 'nothing'}; the volume has ${[...new Set(kept.map((set) => set?.name))].join(', ')}; ${flags.join(', ')}`,
    );
  }

  #say(text) {
    this.lines.push(`${((this.subject.clock.elapsed() - this.#from) / 1000).toFixed(1).padStart(6)}s  ${text}`);
  }

  #listen() {
    const { bundle } = this.subject;
    if (!bundle) return;
    const { conditions, warnings } = bundle.status();
    // The states that every change passes through would bury the rest.
    const notable = conditions.filter(
      ({ reason }) => !/^(Reconciling|AwaitingSource|NotificationPending)$/.test(reason),
    );
    const changed = notable.filter(({ type, reason }) => this.#said[type] !== reason);
    const isFirst = Object.keys(this.#said).length === 0;
    for (const { type, status, reason } of changed) {
      this.#said[type] = reason;
      if (!isFirst || status !== 'True') this.#say(`${type} ${status} ${reason}`);
    }
    for (const { reason } of warnings.filter(({ reason }) => !this.#said[reason]))
      this.#say(`warning ${(this.#said[reason] = reason)}`);
  }
}

it.each(readdirSync(FOLDER))('%s', async (file) => {
  const transcript = new Transcript();
  for (const line of readFileSync(join(FOLDER, file), 'utf8').match(/^[#>].*/gm)) {
    transcript.lines.push(line);
    const [command, ...words] = line.slice(2).split(' ');
    if (line.startsWith('>')) await transcript[command](...words);
  }
  await expect(`${transcript.lines.join('\n')}\n`).toMatchFileSnapshot(join(FOLDER, file));
});
