// Restarts for variables. Unlike a file, a variable is read by the kubelet, from its own cache, and some time before
// the process starts. So a process that started after a change may still have the old value.
import { Fault } from '../../lib/errors.ts';
import { findTarget, type SignalTarget } from './find.ts';
import { UNNEEDED, type Change, type Delivery, type Notifier } from './notifier.ts';
import { readProcessTable, ticksSinceBoot } from './proc.ts';
import { containerStartTicks } from './target.ts';
import { kubeletCopyOf, type VariablesSpec } from './variables-copy.ts';

const TICKS_PER_SECOND = 100;
/** Secrets that are applied together arrive one by one. A pod that started in between would be restarted again. */
const QUIET = 2 * TICKS_PER_SECOND;
/** The kubelet's default deadline for the runtime to create a container, whose variables it has read by then. */
const CREATION = 120 * TICKS_PER_SECOND;

function awaitQuiet({ swapTicks }: Change): void {
  if (ticksSinceBoot() < swapTicks + QUIET)
    throw new Fault('waiting', 'the variables have only just changed, and more may follow', 'VariablesChanging');
}

/**
 * A new pod checks its own kubelet, so an old one need not wait for that. A new pod whose kubelet was behind asks for
 * another rollout only once it has caught up: otherwise each pod's replacement would do the same, for ever.
 */
function byRollout(inner: Notifier, spec: VariablesSpec): Notifier['deliver'] {
  return async (change, signal) => {
    if (change.first === undefined) awaitQuiet(change);
    const wasBehind = change.first === 'early' && kubeletCopyOf(spec).cameLater;
    return inner.deliver(wasBehind ? { ...change, first: undefined } : change, signal);
  };
}

/** The container that follows the signalled one is created after it has ended, and so with the new values. */
function bySignal(inner: Notifier, spec: VariablesSpec): Notifier['deliver'] {
  return async (change, signal): Promise<Delivery> => {
    const { cameLater } = kubeletCopyOf(spec);
    if (change.first === 'early' && !cameLater) return UNNEEDED;
    awaitQuiet(change);
    const readableFrom = cameLater ? ticksSinceBoot() : change.swapTicks;
    return inner.deliver({ ...change, first: undefined, swapTicks: readableFrom + CREATION }, signal);
  };
}

/** A supervisor would start the process again with the variables that it has itself. */
function confirmNewContainer(target: SignalTarget, receipt: string): void {
  const [, signalledStart] = receipt.split('@');
  if (signalledStart === undefined) return;
  const table = readProcessTable();
  if (containerStartTicks(findTarget(target, table), table, process.pid) > Number(signalledStart)) return;
  throw new Fault(
    'failed',
    "the process came back in the same container, with its old variables. Name the container's first process, or use ROLLOUT",
    'ContainerNotRestarted',
  );
}

export function forVariables(notifiers: readonly Notifier[], spec: VariablesSpec, target?: SignalTarget): Notifier[] {
  return notifiers.map((inner) => {
    // A delivery that another bundle shared would pass over these rules.
    const key = `${inner.key}, for the variables in ${spec.dir}`;
    if (inner.kind === 'rollout') return { ...inner, key, deliver: byRollout(inner, spec) };
    if (inner.kind !== 'signal' || !target || inner.repeatable) return inner;
    const confirm: Notifier['confirm'] = async (receipt, signal) => {
      await inner.confirm(receipt, signal);
      confirmNewContainer(target, receipt);
    };
    return { ...inner, key, deliver: bySignal(inner, spec), confirm };
  });
}
