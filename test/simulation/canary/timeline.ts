// Virtual time for many pods: the timers are in a heap, since there are hundreds at once.
import { setImmediate } from 'node:timers/promises';

const isBefore = (one, other) => one.due < other.due || (one.due === other.due && one.order < other.order);

export class Timeline {
  elapsed = 0;
  #heap = [];
  #made = 0;

  after(delay, callback) {
    const timer = { due: this.elapsed + Math.max(1, Math.ceil(delay)), order: this.#made++, callback };
    const heap = this.#heap;
    let at = heap.length;
    for (; at > 0 && isBefore(timer, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = timer;
    return () => void (timer.callback = undefined);
  }

  /** Runs each timer that falls due, and all the promises that it sets off. */
  async advance(by) {
    const end = this.elapsed + by;
    await setImmediate();
    while (this.#heap[0]?.due <= end) {
      const { due, callback } = this.#pop();
      if (!callback) continue;
      this.elapsed = due;
      callback();
      await setImmediate();
    }
    this.elapsed = end;
  }

  #pop() {
    const heap = this.#heap;
    const [first] = heap;
    const last = heap.pop();
    if (heap.length === 0) return first;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = last;
    return first;
  }
}
