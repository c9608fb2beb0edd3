// A pod that serves many teams, on a virtual clock: the real agent with SELECTOR, and all around it simulated.
import { Agent } from '../../../src/sidecar/agent.ts';
import '../../../src/sidecar/discovery/discovery.ts';
import { readOptions } from '../../../src/config/options.ts';
import { sleep } from '../../../src/lib/clock.ts';
import { Fault } from '../../../src/lib/errors.ts';
import { SENT } from '../../../src/sidecar/notify/notifier.ts';
import { diskError, interruptible, memoryDisk } from '../../support/memory-disk.ts';
import { recordingLog, virtualClock } from '../../support/virtual-clock.ts';
import { SecretsApi } from './secrets-api.ts';

const ROOT = '/volume';

export class Gateway {
  disk = memoryDisk();
  clock = virtualClock();
  log = recordingLog();
  pod = { name: 'first' };
  /** 'disk' or 'hook'. */
  faults = new Set();
  /** The number of disk changes until the agent is killed. */
  fuse = Infinity;
  /** The folders as the application last read them, and each change that it was told of. */
  loaded = {};
  deliveries = [];
  agent;
  /** Is told before the files of a bundle vanish. */
  onRemoval = () => {};

  constructor(random, settings) {
    this.random = random;
    this.api = new SecretsApi(random);
    this.options = readOptions({}, { dir: ROOT, selector: 'gateway', process: 'app', ...settings });
  }

  /** The bundles that have files, with those files. */
  get folders() {
    const names = this.disk.list(ROOT).filter((name) => !name.startsWith('..'));
    const entries = names.map((name) => [name, this.disk.filesIn(`${ROOT}/${name}`)]);
    return Object.fromEntries(entries.filter(([, files]) => Object.keys(files).length > 0));
  }

  get entries() {
    return this.disk.list(ROOT).sort();
  }

  get problems() {
    return this.agent.problems.map(({ reason }) => reason);
  }

  /** What `fleet` would pass. */
  get isSettled() {
    const { problems, bundles } = this.agent.status();
    return problems.length === 0 && bundles.every((bundle) => bundle.status().settled);
  }

  async start() {
    const alive = () => this.agent === agent;
    const agent = new Agent(this.options, this.#dependencies(alive), { mode: 'run' });
    this.agent = agent;
    agent.start();
    // Loading a module takes real time, which must not decide the order of events.
    while (alive() && !agent.discovery) await this.clock.advance(0);
  }

  kill() {
    [this.agent, this.fuse] = [undefined, Infinity];
    this.clock.cancelAll();
    this.api.cut();
  }

  #dependencies(alive) {
    const clock = {
      ...this.clock,
      after: (delay, callback) => (alive() ? this.clock.after(delay, callback) : () => {}),
    };
    const disk = interruptible(this.disk, (operation, path) => {
      if (alive() && this.fuse-- <= 0) this.kill();
      if (!alive()) throw diskError('EIO');
      if (this.faults.has('disk') && operation === 'write') throw diskError('ENOSPC');
      const bundle = /^\/volume\/([^/.][^/]*)(\/\.\.data|\/\.\.state\/state\.json)?$/.exec(path)?.[1];
      const hasFiles = bundle && this.disk.targetOf(`${ROOT}/${bundle}/..data`);
      if (hasFiles && ['remove', 'rename'].includes(operation)) this.onRemoval(bundle);
    });
    const deliver = async (change) => {
      if (!alive()) await new Promise(() => {});
      if (this.faults.has('hook')) throw new Fault('failed', 'the hook answered 500');
      this.loaded = this.folders;
      this.deliveries.push(change);
      // Files can change after the application has read them and before it answers.
      await sleep(clock, this.random() * 1500);
      return SENT;
    };
    const notifier = {
      kind: 'http',
      key: 'hook',
      target: 'the hook',
      repeatable: true,
      deliver,
      confirm: async () => {},
    };
    return {
      clock,
      disk,
      random: this.random,
      log: this.log,
      pod: this.pod,
      ticksSinceBoot: () => Math.floor(this.clock.elapsed() / 10),
      connect: async () => this.api.connect(clock),
      notifiersFor: async () => [notifier],
    };
  }
}
