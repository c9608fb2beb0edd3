// A pod on a virtual clock: the real agent, with its disk, sources and application simulated.
import { Agent } from '../../../src/sidecar/agent.ts';
import { writeOnce } from '../../../src/sidecar/once.ts';
import { readOptions } from '../../../src/config/options.ts';
import { sleep } from '../../../src/lib/clock.ts';
import { Fault } from '../../../src/lib/errors.ts';
import { diskError, interruptible, memoryDisk } from '../../support/memory-disk.ts';
import { present, specOf } from '../../support/specs.ts';
import { recordingLog, virtualClock } from '../../support/virtual-clock.ts';
import { notifiersOf, probe } from './application.ts';

export const ROOT = '/volume';
const OPTIONS = readOptions({}, { dir: ROOT, config: 'configmap://config', timeout: '8s' });

export class Pod {
  disk = memoryDisk();
  log = recordingLog();
  /** What each source holds, by name. An AWS secret's name is followed by the role that reads it. */
  remote = new Map();
  /** What each source last told the running process, and at which `revision`. After a failure it has only `lastRead`. */
  answers = new Map();
  /** Grows with everything that happens. */
  revision = 0;
  /** Names of sources that are unreachable, and 'disk', 'hook', 'hang' or 'port'. */
  faults = new Set();
  /** The number of disk changes until certferry is killed. */
  fuse = Infinity;
  /** While the application runs: when it started, and the files that it last read. */
  app;
  /** Bundles that the application reads only when it starts. */
  readOnce = [];
  rolloutAsked = false;
  /** The running `init` or sidecar. Only the sidecar has an `agent`. */
  process;
  configs = [];
  onSwap = () => {};
  onDelivery = () => {};
  onProbe = () => {};
  onKill = () => {};
  #options;
  #wakers = new Set();
  #version = 0;
  #uid = 0;

  constructor(random, { start, ...options } = {}) {
    this.random = random;
    this.clock = virtualClock(start);
    const parse = async (bytes) => this.configs[Number(bytes)] ?? Promise.reject(new Fault('settings', 'invalid'));
    this.#options = { ...OPTIONS, ...options, bundles: { ...OPTIONS.bundles, parse } };
  }

  get agent() {
    return this.process?.agent;
  }

  /** Without fields, the source is deleted. */
  put(name, fields) {
    this.remote.set(name, fields ? present(fields, String(++this.#version)) : { state: 'absent' });
    this.wakeSources();
  }

  /** Without specs, the config is invalid. */
  configure(specs) {
    this.put('config', { index: String(this.configs.push(specs) - 1) });
  }

  wakeSources() {
    for (const wake of this.#wakers) wake();
  }

  files = (bundle) => this.disk.filesIn(`${ROOT}/${bundle}`);
  ticks = () => Math.floor(this.clock.elapsed() / 10);

  startApp() {
    this.app = {
      startTicks: this.ticks(),
      files: Object.fromEntries(this.readOnce.map((name) => [name, this.files(name)])),
    };
    this.reloadApp();
  }

  reloadApp() {
    const read = this.disk.list(ROOT).map((name) => [name, this.files(name)]);
    const kept = this.readOnce.map((name) => [name, this.app.files[name]]);
    this.app = { startTicks: this.app.startTicks, files: Object.fromEntries([...read, ...kept]) };
    this.revision++;
  }

  kill() {
    this.process = undefined;
    this.fuse = Infinity;
    this.clock.cancelAll();
    this.#wakers.clear();
    this.answers.clear();
    this.onKill();
  }

  /** Makes this another pod of the same workload. */
  replace(keepsVolume) {
    this.kill();
    [this.app, this.rolloutAsked] = [undefined, false];
    this.#uid++;
    if (!keepsVolume) this.disk = memoryDisk();
  }

  start() {
    const process = (this.process = {});
    const alive = () => this.process === process;
    process.agent = new Agent(this.#options, this.#dependencies(alive), {
      mode: 'run',
      onWrongSettings: () => alive() && this.kill(),
    });
    process.agent.start();
  }

  /** `onSuccess` is called just before a successful `init` ends. */
  init(onSuccess) {
    const process = (this.process = {});
    const alive = () => this.process === process;
    void writeOnce(this.#options, this.#dependencies(alive))
      .then(
        (missing) => alive() && missing.length === 0 && onSuccess(),
        () => {},
      )
      .then(() => alive() && this.kill());
  }

  /** A killed process's promises may still run, but nothing that they do has any effect. */
  #dependencies(alive) {
    const clock = {
      ...this.clock,
      after: (delay, callback) => (alive() ? this.clock.after(delay, callback) : () => {}),
    };
    const disk = interruptible(this.disk, (operation, path, to) => {
      if (!alive()) throw diskError('EIO');
      this.revision++;
      if (this.fuse-- <= 0) {
        this.kill();
        throw Object.assign(diskError('EIO'), { midWrite: true });
      }
      if (this.faults.has('disk') && operation === 'write')
        throw Object.assign(diskError('ENOSPC'), { midWrite: true });
      if (operation === 'rename' && to.endsWith('/..data')) this.onSwap(to.split('/').at(-2), this.disk.filesIn(path));
    });
    const usual = {
      clock,
      disk,
      random: this.random,
      log: this.log,
      pod: { uid: String(this.#uid) },
      ticksSinceBoot: this.ticks,
      openSource: async (origin, role) =>
        this.#source(origin.name ?? `${origin.id}@${role.roleArn.split('/')[1]}`, clock),
      notifiersFor: async (spec) => notifiersOf(this, spec, clock, alive),
      probe: () => probe(this),
    };
    return { ...usual, ...this.surroundings(clock, alive, usual) };
  }

  /** For a pod with another kind of application. */
  surroundings() {
    return {};
  }

  #source(name, clock) {
    return {
      round: async (observer, interrupt) => {
        const changed = new AbortController();
        const wake = () => changed.abort();
        // The answer is on its way for a while, and a refresh may be asked for meanwhile.
        this.#wakers.add(wake);
        const [reading, revision] = [
          this.faults.has(name) ? undefined : (this.remote.get(name) ?? { state: 'absent' }),
          ++this.revision,
        ];
        await sleep(clock, this.random() * 200, interrupt);
        if (!interrupt.aborted) {
          this.answers.set(name, { reading, revision, lastRead: reading ?? this.answers.get(name)?.lastRead });
          this.revision++;
          if (reading) observer.read(reading, clock.now());
          if (reading) observer.working();
          else observer.failed('unreachable');
        }
        interrupt.addEventListener('abort', wake);
        if (!interrupt.aborted) await sleep(clock, 300_000, changed.signal);
        this.#wakers.delete(wake);
      },
    };
  }
}

export const webBundle = (settings) =>
  specOf({ source: 'secret://tls', process: 'app', ...settings }, { name: 'web', dir: `${ROOT}/web` });

/** A running pod whose bundle "web" has been filled from the Secret "tls". */
export async function podWith(fields, settings) {
  const pod = new Pod(() => 0.5);
  pod.configure([webBundle(settings)]);
  pod.put('tls', fields);
  pod.startApp();
  pod.start();
  await pod.clock.advance(5000);
  return pod;
}
