// `--strict`: evidence that the application uses a file. Being told is none, and neither is good health.
import { VARIABLES_FILE, WATCHED_FILE } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { finding, someOf, unknown, yes, type Answer, type FileChoice } from './answer.ts';
import type { Container } from './listed-pod.ts';
import type { SeenBundle } from './observation.ts';
import { fileChanges } from './older-sidecars.ts';

/** The kubelet cuts a container's start to whole seconds. */
const PRECISION = 1000;
/** It reads a container's variables before it starts it, and notes the time after. */
const MARGIN = 2000;

interface Change {
  readonly name: string;
  readonly changedAt: string;
}

const isForVariables = (file: string): boolean => file === VARIABLES_FILE || file === WATCHED_FILE;

/** The containers that get the bundle's files or variables. If the spec shows no running one, it may be any. */
function consumersOf({ pod, sidecar, bundle: { files } }: SeenBundle): Container[] {
  const hasOutput = (volumes: readonly string[] = []): boolean => volumes.some((one) => sidecar.outputs.includes(one));
  const hasVariables = ({ name, fedFrom }: Container): boolean =>
    hasOutput(fedFrom) || pod.directUses.some(({ container, isWatched }) => container === name && isWatched);
  const isConsumer = (container: Container): boolean =>
    files.some((file) => (isForVariables(file) ? hasVariables(container) : hasOutput(container.volumes)));
  const running = pod.containers.filter(({ state }) => state !== 'completed');
  const consumers = running.some(isConsumer) ? running.filter(isConsumer) : running.filter(({ volumes }) => volumes);
  return consumers.length > 0 ? [...consumers, ...pod.initContainers.filter(isConsumer)] : [];
}

function startedAfter({ startedAt, state }: Container, changedAt: number, { pod, bundle }: SeenBundle): boolean {
  const start = Date.parse(startedAt ?? '');
  if (start >= changedAt + MARGIN) return true;
  if (!(start + PRECISION > changedAt)) return false;
  // The times are too close to tell, but the sidecar may know the order.
  const { writtenBeforeStartAt = '', restartsApplication = false } = bundle.inventory ?? {};
  const wasThereFirst = pod.waitsForFiles && bundle.required && changedAt <= Date.parse(writtenBeforeStartAt);
  return wasThereFirst || (restartsApplication && bundle.taken && state !== 'completed');
}

function answerByProcess(changes: readonly Change[], seen: SeenBundle, advice: string): Answer[] {
  if (changes.length === 0) return [];
  const consumers = consumersOf(seen);
  const namesOf = (some: readonly Change[]): string => someOf(some.map(({ name }) => name));
  if (consumers.length === 0)
    return [
      unknown(finding('UseUnproven', `no running container of the application is known to use ${namesOf(changes)}`)),
    ];
  return consumers.map((container) => {
    const later = changes.filter(({ changedAt }) => !startedAfter(container, Date.parse(changedAt), seen));
    const name = `the container ${quote(container.name)}`;
    if (later.length === 0)
      return yes('process', `${name} started at ${container.startedAt}, after the last change to ${namesOf(changes)}`);
    const fix = container.state === 'completed' ? 'It runs only once. Delete the pod, or use ROLLOUT' : advice;
    const message = `${name} is not known to have started after the last change to ${namesOf(later)}. ${fix}`;
    return unknown(finding('UseUnproven', message));
  });
}

export function answerInUse(choice: FileChoice, seen: SeenBundle): Answer[] {
  const { bundle } = seen;
  const chosen = fileChanges(bundle).filter(({ name, isIdentity }) =>
    typeof choice === 'string' ? choice === 'all' || !isIdentity : choice.includes(name),
  );
  const isServed = bundle.stage === 'verified';
  const unproven: Change[] = chosen.filter(({ isIdentity }) => !(isIdentity && isServed));
  const hasHandshake = unproven.length < chosen.length;
  const isOnlyLeaf = unproven.length > 0 && chosen.every(({ isIdentity }) => isIdentity);

  // An application may still use a file that has gone.
  const { noFileRemovedSince = '' } = bundle.inventory ?? {};
  if (typeof choice === 'string' && Date.parse(noFileRemovedSince) > 0)
    unproven.push({ name: 'the list of its files', changedAt: noFileRemovedSince });
  return [
    ...(hasHandshake ? [yes('handshake', 'the application presents that leaf')] : []),
    ...answerByProcess(unproven, seen, isOnlyLeaf ? 'Set VERIFY_ADDRESS, or restart it' : 'Restart it'),
  ];
}
