// Restarts for variables. Unlike a file, a variable is read by the kubelet, from its own cache, and some time before
// the process starts. So a process that started after a change may still have the old value.
// The kubelet fills variables and volumes from one cache, so a volume shows what a new container would get.
import { createHash } from 'node:crypto';
import { readFileSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { BundleSettings, Reference } from '../../config/spec.ts';
import { WATCHED_FILE, watchedDigest } from '../../config/variables.ts';
import type { Fields } from '../../lib/data.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';
import { UNNEEDED, type Change, type Delivery, type Notifier } from './notifier.ts';
import { readProcessTable, startTicksIn, ticksSinceBoot } from './proc.ts';
import { containerStartTicks, findTarget, type SignalTarget } from './target.ts';

const TICKS_PER_SECOND = 100;
/** Secrets that are applied together arrive one by one. A pod that started in between would be restarted again. */
const QUIET = 2 * TICKS_PER_SECOND;
/** The kubelet's default deadline for the runtime to create a container, whose variables it has read by then. */
const CREATION = 120 * TICKS_PER_SECOND;

/** The defaults of SELECTOR have no folder, and no variables either. */
type VariablesSpec = BundleSettings & { readonly dir?: string };

interface KubeletCopy {
  readonly fields: Fields;
  readonly writtenAt: number;
}

const kubeletBehind = (): Fault =>
  new Fault(
    'waiting',
    "the kubelet's copy of the watched keys differs from the API server's, so a container may get old values",
    'KubeletBehind',
  );

function readCopy(folder: string): KubeletCopy {
  let generation: string;
  try {
    generation = realpathSync(join(folder, '..data'));
  } catch (error) {
    throw new Fault(
      'failed',
      `cannot read the kubelet's copy in ${folder} (${explain(error)}). Mount its source there`,
    );
  }
  try {
    const fields = new Map(readdirSync(generation).map((key) => [key, readFileSync(join(generation, key))]));
    return { fields, writtenAt: statSync(generation).mtimeMs };
  } catch (error) {
    // The kubelet has just replaced that generation.
    throw codeOf(error) === 'ENOENT' ? kubeletBehind() : error;
  }
}

/**
 * Throws until the kubelet has the values that the bundle was written from, and says whether it got them only after
 * that. Sources that are read from a mount are the kubelet's copy already.
 */
function requireKubeletCopy({ watchVariables, kubeletCopies, dir = '' }: VariablesSpec): { cameLater: boolean } {
  if (watchVariables.every(({ reference }) => reference.origin.kind === 'file')) return { cameLater: false };
  const copies = new Map<string, KubeletCopy>();
  function fieldsOf({ origin, label }: Reference): Fields {
    if (kubeletCopies === undefined || (origin.kind !== 'secret' && origin.kind !== 'configmap'))
      throw new Fault('failed', `there is no kubelet's copy of ${label}. Use the annotation certferry/watch-env`);
    const copy = copies.get(label) ?? readCopy(join(kubeletCopies, origin.kind, origin.name));
    copies.set(label, copy);
    return copy.fields;
  }
  const own = join(dir, WATCHED_FILE);
  if (!watchedDigest(createHash, watchVariables, fieldsOf).equals(readFileSync(own))) throw kubeletBehind();
  const { mtimeMs } = statSync(own);
  return { cameLater: [...copies.values()].some(({ writtenAt }) => writtenAt > mtimeMs) };
}

function requireQuiet({ swapTicks }: Change): void {
  if (ticksSinceBoot() < swapTicks + QUIET)
    throw new Fault('waiting', 'the variables have only just changed, and more may follow', 'VariablesChanging');
}

/**
 * A new pod checks its own kubelet, so an old one need not wait for that. A new pod whose kubelet was behind asks for
 * another rollout only once it has caught up: otherwise each pod's replacement would do the same, for ever.
 */
function byRollout(inner: Notifier, spec: VariablesSpec): Notifier['deliver'] {
  return async (change, signal) => {
    if (change.first === undefined) requireQuiet(change);
    const wasBehind = change.first === 'early' && requireKubeletCopy(spec).cameLater;
    return inner.deliver(wasBehind ? { ...change, first: undefined } : change, signal);
  };
}

/** The container that follows the signalled one is created after it has ended, and so with the new values. */
function bySignal(inner: Notifier, spec: VariablesSpec): Notifier['deliver'] {
  return async (change, signal): Promise<Delivery> => {
    const { cameLater } = requireKubeletCopy(spec);
    if (change.first === 'early' && !cameLater) return UNNEEDED;
    requireQuiet(change);
    const readableFrom = cameLater ? ticksSinceBoot() : change.swapTicks;
    return inner.deliver({ ...change, first: undefined, swapTicks: readableFrom + CREATION }, signal);
  };
}

/** A supervisor would start the process again with the variables that it has itself. */
function confirmNewContainer(target: SignalTarget, receipt: string): void {
  const signalledStart = startTicksIn(receipt);
  if (signalledStart === undefined) return;
  const table = readProcessTable();
  if (containerStartTicks(findTarget(target, table), table, process.pid) > signalledStart) return;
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
