// One replica of a webhook: the real agent and publisher, with its disk, source and application simulated.
import { X509Certificate } from 'node:crypto';
import { sleep } from '../../../src/lib/clock.ts';
import { Fault } from '../../../src/lib/errors.ts';
import { Agent } from '../../../src/sidecar/agent.ts';
import { openGate, startPublisher } from '../../../src/sidecar/gates/publish-ca/publisher.ts';
import { SENT } from '../../../src/sidecar/notify/notifier.ts';
import { tlsFields } from '../../support/certs.ts';
import { diskError, interruptible, memoryDisk } from '../../support/memory-disk.ts';
import { present } from '../../support/specs.ts';
import { recordingLog } from '../../support/virtual-clock.ts';

export class Replica {
  /** The leaf that the application serves, once it has started. */
  served;
  /** A stuck application takes a notification and does not reload. */
  isStuck = false;
  /** The agent, while the sidecar runs. */
  sidecar;
  #cluster;
  #skew;
  #disk = memoryDisk();
  #leaves = new Map();
  #reading;
  #version = 0;
  #changed = new AbortController();

  /** `skew` is how far its node's clock is ahead of the API server's. */
  constructor(cluster, skew) {
    this.#cluster = cluster;
    this.#skew = skew;
  }

  get unmetConditions() {
    return this.sidecar.reconcilers[0].status().conditions.filter(({ status }) => status !== 'True');
  }

  read(leaf) {
    this.#leaves.set(leaf.cert, leaf);
    this.#reading = present(tlsFields(leaf, leaf.ca), String(++this.#version));
    this.#changed.abort();
  }

  start() {
    const isAlive = () => this.sidecar === agent;
    // As the kubelet does, this starts the application as soon as there are files.
    const onProgress = () => isAlive() && !this.served && this.#reload();
    const agent = new Agent(this.#cluster.options, this.#dependencies(isAlive), { mode: 'run', onProgress });
    this.sidecar = agent;
    agent.start();
  }

  killSidecar() {
    const { sidecar } = this;
    this.sidecar = undefined;
    sidecar?.stop();
  }

  unstick() {
    this.isStuck = false;
    this.#reload();
  }

  #reload() {
    this.served = this.#leaves.get(this.#disk.filesIn(this.#cluster.options.dir)['tls.crt']);
    this.#cluster.onServe();
  }

  /** A killed agent's timers never fire, and it cannot write. */
  #dependencies(isAlive) {
    const { clock: shared, random, api, options, tamper } = this.#cluster;
    const clock = {
      now: () => shared.now() + this.#skew,
      elapsed: shared.elapsed,
      cpuTime: shared.cpuTime,
      after: (delay, callback) => shared.after(delay, () => isAlive() && callback()),
    };
    const runtime = { clock, random, log: recordingLog() };
    const context = { ...runtime, resyncInterval: options.resyncInterval };
    const confirm = async () => {
      if (!this.served) throw new Fault('waiting', 'no process', 'ProcessNotFound');
    };
    const deliver = async () => {
      await sleep(clock, random() * 1500);
      await confirm();
      if (!this.isStuck) this.#reload();
      return SENT;
    };
    const round = async (observer, interrupt) => {
      const changed = (this.#changed = new AbortController());
      interrupt.addEventListener('abort', () => changed.abort());
      observer.read(this.#reading, clock.now());
      observer.working();
      await sleep(clock, 300_000, changed.signal);
    };
    const openPublisher = (settings, _, onChange) =>
      tamper.publisher(startPublisher(settings, context, onChange, () => tamper.api(api.client(clock))));
    const openModelGate = (gateContext) => openGate(gateContext, openPublisher);
    return {
      ...runtime,
      pod: {},
      disk: interruptible(this.#disk, () => {
        if (!isAlive()) throw diskError('EIO');
      }),
      ticksSinceBoot: () => Math.floor(clock.elapsed() / 10),
      openSource: async () => ({ round }),
      gates: [{ condition: 'Published', settings: () => true, load: async () => ({ openGate: openModelGate }) }],
      notifiersFor: async () => [{ kind: 'signal', key: 'app', target: 'app', repeatable: true, deliver, confirm }],
      probe: async () => (await confirm(), [new X509Certificate(this.served.der)]),
    };
  }
}
