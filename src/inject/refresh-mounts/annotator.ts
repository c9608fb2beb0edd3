// Annotates the pods that have a change to fetch. Any change to a pod makes the kubelet update its volumes at once.
import { MOUNTS_VERSION_ANNOTATION } from '../../api/annotations.ts';
import { ApiError, explainRequest, hasStatus } from '../../kube/request.ts';
import type { KubeObject } from '../../kube/watch.ts';
import { backoff } from '../../lib/backoff.ts';
import { sleep } from '../../lib/clock.ts';
import { ErrorLatch } from '../../lib/error-latch.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { needsWrite, updateMetadata, type MountingPod } from './mounting-pods.ts';

/** Fifty writes a second. Twice as many slow the API server enough to show in the admission of pods. */
const WRITE_SPACING = 20;
const MOST_OPEN_WRITES = 16;
/** So that a namespace whose writes hang, as behind its own admission webhook, leaves room for the others. */
const MOST_OPEN_WRITES_IN_NAMESPACE = 8;
/** By the last of these, the kubelet has caught up by itself. */
const MOST_ATTEMPTS = 6;
const FIRST_RETRY = 1000;
const LONGEST_RETRY = 30_000;

/** Sends a merge patch, and gives the pod's new metadata. */
export type PatchPod = (pod: MountingPod, patch: object) => Promise<KubeObject>;

interface NamespaceQueue {
  readonly waiting: Set<MountingPod>;
  openWrites: number;
}

/** Namespaces take turns, so a Secret of thousands of pods does not delay another team's. */
export class Annotator {
  /** `conflict` means that the pod had changed meanwhile, as when another replica annotated it first. */
  readonly writes = { written: 0, conflict: 0, failed: 0 };
  readonly #patchPod: PatchPod;
  readonly #runtime: Runtime;
  readonly #failure: ErrorLatch;
  /** In the order of their turns. */
  readonly #queues = new Map<string, NamespaceQueue>();
  /** The pods that wait in a queue, are being written, or wait for another attempt. */
  readonly #pending = new Map<MountingPod, { failures: number }>();
  #openWrites = 0;
  #nextWriteAt = 0;
  #isDispatching = false;

  constructor(patchPod: PatchPod, runtime: Runtime) {
    this.#patchPod = patchPod;
    this.#runtime = runtime;
    this.#failure = new ErrorLatch((message) => runtime.log.warn({}, message));
  }

  get pendingPods(): number {
    return this.#pending.size;
  }

  /** Changes that come while a pod is pending share one write. */
  add(pod: MountingPod): void {
    if (this.#pending.has(pod)) return;
    this.#pending.set(pod, { failures: 0 });
    this.#enqueue(pod);
  }

  #enqueue(pod: MountingPod): void {
    const queue = this.#queues.get(pod.namespace) ?? { waiting: new Set(), openWrites: 0 };
    this.#queues.set(pod.namespace, queue);
    queue.waiting.add(pod);
    void this.#dispatch();
  }

  /** The next pod of the next namespace, which then goes to the back. */
  #takeNext(): { pod: MountingPod; queue: NamespaceQueue } | undefined {
    for (const [namespace, queue] of this.#queues) {
      if (queue.openWrites >= MOST_OPEN_WRITES_IN_NAMESPACE) continue;
      const [pod] = queue.waiting;
      if (pod || queue.openWrites === 0) this.#queues.delete(namespace);
      if (!pod) continue;
      queue.waiting.delete(pod);
      this.#queues.set(namespace, queue);
      return { pod, queue };
    }
    return undefined;
  }

  /** Starts writes until no pod waits or no more may be open. The end of each write calls it again. */
  async #dispatch(): Promise<void> {
    const { clock } = this.#runtime;
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    while (this.#openWrites < MOST_OPEN_WRITES) {
      while (clock.elapsed() < this.#nextWriteAt) await sleep(clock, this.#nextWriteAt - clock.elapsed());
      const next = this.#takeNext();
      if (!next) break;
      if (needsWrite(next.pod)) void this.#write(next.pod, next.queue);
      else this.#pending.delete(next.pod);
    }
    this.#isDispatching = false;
  }

  async #write(pod: MountingPod, queue: NamespaceQueue): Promise<void> {
    const { clock, log } = this.#runtime;
    const { version, wanted } = pod;
    this.#nextWriteAt = clock.elapsed() + WRITE_SPACING;
    this.#openWrites++;
    queue.openWrites++;
    try {
      // With the pod's version in the patch, only one replica's write can succeed, and none undoes a newer one.
      const metadata = { resourceVersion: version, annotations: { [MOUNTS_VERSION_ANNOTATION]: wanted } };
      updateMetadata(pod, await this.#patchPod(pod, { metadata }));
      this.writes.written++;
      this.#failure.clear();
      log.debug({ namespace: pod.namespace, pod: pod.name, version: wanted }, 'annotated a pod');
      if (pod.wanted === wanted) pod.wanted = undefined;
      this.#finish(pod, { again: needsWrite(pod) });
    } catch (error) {
      if (hasStatus(error, 409)) this.writes.conflict++;
      // The watch has shown what became of the pod, or will, and it is then added again if it needs a write.
      if (hasStatus(error, 409) || hasStatus(error, 404)) this.#finish(pod, { again: pod.version !== version });
      else this.#retryOrGiveUp(pod, error);
    }
    this.#openWrites--;
    queue.openWrites--;
    void this.#dispatch();
  }

  #finish(pod: MountingPod, { again }: { again: boolean }): void {
    this.#pending.delete(pod);
    if (again) this.add(pod);
  }

  #retryOrGiveUp(pod: MountingPod, error: unknown): void {
    const { clock, random } = this.#runtime;
    this.writes.failed++;
    const cause = explainRequest(error, 'patch', 'Grant patch on pods, and check the admission policies');
    this.#failure.raise(`cannot annotate a pod in ${pod.namespace}, so it waits for the kubelet: ${cause}`);
    if (hasStatus(error, 429)) this.#nextWriteAt = clock.elapsed() + Math.max(error.retryAfter, FIRST_RETRY);

    const failures = (this.#pending.get(pod)?.failures ?? 0) + 1;
    const isRefusal = error instanceof ApiError && [400, 403, 422].includes(error.status);
    if (isRefusal || failures >= MOST_ATTEMPTS) {
      pod.wanted = undefined;
      this.#finish(pod, { again: false });
      return;
    }
    this.#pending.set(pod, { failures });
    clock.after(backoff(FIRST_RETRY, LONGEST_RETRY, failures - 1, random()), () => this.#enqueue(pod));
  }
}
