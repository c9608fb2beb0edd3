import { failed, type ConditionType, type StepResult, type Warning } from '../../../api/conditions.ts';
import { REASONS, type Reason } from '../../../api/reasons/reason-table.ts';
import type { BundleStatus } from '../../../api/status-schema.ts';
import type { Cancel } from '../../../lib/clock.ts';
import { isBug, reportBug } from '../../../lib/errors.ts';
import type { Log } from '../../../lib/logger.ts';
import { volumeFault } from '../../volume/layout.ts';
import type { Revision } from '../../volume/ledger.ts';
import type { Dependencies } from '../dependencies.ts';
import { isTaken, type Step } from '../settled.ts';

// How long a state that healthy pods pass through must last to be worth an Event.
const PATIENCE = 30_000;
const SHARED_FAILURES: readonly Reason[] = ['ConfigRefused', 'DiscoveryForbidden', 'DiscoveryFailed'];

/** Turns what happens to one bundle into log lines, Events and counters. A lasting problem is said once. */
export class Reporter {
  readonly log: Log;
  readonly #bundle: string;
  readonly #dependencies: Dependencies;
  readonly #reported: Partial<Record<ConditionType, { readonly message: string; readonly cancel?: Cancel }>> = {};
  readonly #notifications: Record<string, { succeeded: number; failed: number }> = {};
  readonly #since: Partial<Record<ConditionType, number>> = {};
  #steps: readonly Step[] = [];
  #warnings: readonly Warning[] = [];
  /** It has taken a set, or its first files have been replaced. */
  #hasApplicationStarted = false;
  #isRolledBack = false;
  #swaps = 0;
  #rollbacks = 0;
  #refusals = 0;
  #changes: NonNullable<BundleStatus['changes']> = { count: 0, totalSeconds: 0, lastSeconds: null };
  #readAt?: number;
  #deliveringSince?: number;

  constructor(bundle: string, dependencies: Dependencies) {
    this.log = dependencies.log.child({ bundle });
    this.#bundle = bundle;
    this.#dependencies = dependencies;
  }

  get counters(): Pick<BundleStatus, 'swaps' | 'rollbacks' | 'refusals' | 'notifications' | 'changes'> {
    const notifications = Object.entries(this.#notifications).map(([notifier, count]) => ({ notifier, ...count }));
    return {
      swaps: this.#swaps,
      rollbacks: this.#rollbacks,
      refusals: this.#refusals,
      notifications,
      changes: this.#changes,
    };
  }

  notificationsBy(kind: string): { succeeded: number; failed: number } {
    return (this.#notifications[kind] ??= { succeeded: 0, failed: 0 });
  }

  /** The volume holds the proven files in place of a newer set: they were put back, or that set is held. */
  hasProvenFiles(steps = this.#steps): boolean {
    return this.#isRolledBack || steps.some(({ reason }) => reason === 'SetHeld');
  }

  /** As they were last shown. */
  get steps(): readonly Step[] {
    return this.#steps;
  }

  /** When the condition got that status, if it has been shown with it. */
  since({ type, status }: Step): number | undefined {
    return this.#steps.some((step) => step.type === type && step.status === status) ? this.#since[type] : undefined;
  }

  /** Says what is new since the last call. */
  show(steps: readonly Step[], warnings: readonly Warning[]): void {
    for (const warning of warnings)
      if (!this.#warnings.some(({ message }) => message === warning.message)) this.#warning(warning);
    for (const { type } of this.#steps) if (!steps.some((step) => step.type === type)) this.#condition(type, undefined);
    for (const step of steps) {
      const before = this.#steps.find(({ type }) => type === step.type);
      if (before?.status !== step.status) this.#since[step.type] = this.#dependencies.clock.now();
      if (step.reason === 'LeafServed' && before?.status !== 'True' && before?.reason !== 'Refreshing')
        this.log.info(
          { seen: step.message },
          `the application serves the ${this.hasProvenFiles(steps) ? 'proven' : 'new'} leaf`,
        );
      if (step.reason === 'SetProven' && before?.reason === 'OnTrial') this.log.info({}, 'the set passed its trial');
      this.#condition(step.type, step);
    }
    this.#steps = steps;
    this.#warnings = warnings;
    if (isTaken(steps)) this.#taken();
  }

  #condition(type: ConditionType, result: StepResult | undefined): void {
    const reported = this.#reported[type];
    if (result?.status === 'Unknown' || (result?.status === 'False' && result.message === reported?.message)) return;
    reported?.cancel?.();
    this.#reported[type] = undefined;
    if (result?.status !== 'False') return;

    const { reason, message } = result;
    const { clock, recordEvent } = this.#dependencies;
    const { transient } = REASONS[reason];
    // The application starts after its first files, so every healthy pod waits for it.
    const awaitsStart = transient && !this.#hasApplicationStarted && (type === 'Notified' || type === 'Verified');
    const onLasting = (): void => {
      if (awaitsStart) this.log.info({ reason }, message);
      this.#event('Warning', { reason, message });
    };
    const mustWait = awaitsStart || (transient && recordEvent);
    this.#reported[type] = { message, cancel: mustWait ? clock.after(PATIENCE, onLasting) : undefined };
    // The agent speaks once for all bundles.
    if (SHARED_FAILURES.includes(reason)) return;
    if (!transient) this.#event('Warning', { reason, message });
    // Sources and bugs are logged where they are met.
    if (type === 'Read' || reason === 'InternalError') return;
    if (awaitsStart) return this.log.debug({ reason }, message);
    if (type !== 'Accepted') return this.log[transient ? 'info' : 'error']({ reason }, message);
    this.#refusals++;
    this.log.warn({ reason }, `refused, and the volume stays as it is: ${message}`);
  }

  #warning(warning: Warning): void {
    this.log.warn({ reason: warning.reason }, warning.message);
    this.#event('Warning', warning);
  }

  volumeFailure(dir: string, error: unknown): StepResult {
    const { reason = 'WriteFailed', message } = isBug(error) ? reportBug(error, this.log) : volumeFault(dir, error);
    return failed(reason, message);
  }

  read(): void {
    this.#readAt = this.#dependencies.clock.elapsed();
  }

  swapped(generation: Revision | undefined, isFirst: boolean): void {
    this.#swaps++;
    this.#isRolledBack = false;
    this.#hasApplicationStarted ||= !isFirst;
    if (!isFirst) this.#deliveringSince = this.#readAt;
    this.#readAt = undefined;
    this.log.info({ files: generation?.files, versions: generation?.versions }, 'wrote a new set of files');
    this.#event('Normal', { reason: 'FilesWritten', message: 'wrote a new set of files' });
  }

  rolledBack(revision: Revision | undefined): void {
    this.#swaps++;
    this.#isRolledBack = true;
    this.#deliveringSince = undefined;
    const { versions, rejected } = revision ?? {};
    if (!rejected) return this.log.info({ versions }, 'put the proven files back, to compare');
    this.#rollbacks++;
    this.log.warn({ versions, cause: rejected.cause }, 'put the proven files back');
  }

  repaired(): void {
    this.#warning({ reason: 'FilesRepaired', message: 'the files were changed or incomplete, and are put back' });
  }

  #taken(): void {
    this.#hasApplicationStarted = true;
    if (this.#deliveringSince === undefined) return;
    const seconds = Math.round(this.#dependencies.clock.elapsed() - this.#deliveringSince) / 1000;
    const { count, totalSeconds } = this.#changes;
    this.#changes = { count: count + 1, totalSeconds: totalSeconds + seconds, lastSeconds: seconds };
    this.#deliveringSince = undefined;
  }

  stop(): void {
    for (const reported of Object.values(this.#reported)) reported?.cancel?.();
  }

  #event(type: 'Normal' | 'Warning', { reason, message }: Warning): void {
    this.#dependencies.recordEvent?.(type, { reason, message: `bundle ${this.#bundle}: ${message}` });
  }
}
