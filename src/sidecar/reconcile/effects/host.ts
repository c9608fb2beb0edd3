import type { WatchedSource } from '../../sources/watcher.ts';
import type { Event } from '../apply-event.ts';
import type { BundleState } from '../bundle-state.ts';
import type { ReconcileContext } from '../dependencies.ts';
import type { Reporter } from '../report/reporter.ts';

/** What the loop gives its effects. They read the state, and answer only with events. */
export interface Host extends ReconcileContext {
  readonly reporter: Reporter;
  state(): BundleState;
  watchers(): WatchedSource[];
  /** Whether the bundle was stopped or edited since it was in that state. */
  isWithdrawn(since: BundleState): boolean;
  emit(event: Event): void;
}
