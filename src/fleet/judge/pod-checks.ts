// What Kubernetes, rather than the sidecar, knows against a pod.
import { constants } from 'node:os';
import type { BundleStatus } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { finding, type Finding } from './answer.ts';
import type { Container, Exit, Pod } from './listed-pod.ts';
import type { Observation, SidecarReply } from './observation.ts';

/** An application that fails on its new files often runs for a moment first. */
const PROBATION = 10_000;
const { SIGHUP, SIGINT, SIGQUIT, SIGTERM } = constants.signals;
// SIGUSR1 and SIGUSR2 are given by Linux's numbers, since the operator's own system may have others.
const SIGNAL_EXITS = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, 10, 12].map((signal) => 128 + signal);

const timeOf = (text: string | null | undefined): number => Date.parse(text ?? '');

/** It ended as a signal ends a process, and it was the one that ran when a bundle was swapped and signalled. */
function wasEndedByCertferry(exit: Exit, bundles: readonly BundleStatus[]): boolean {
  const signalled = ({ notifications, warnings }: BundleStatus): boolean =>
    notifications.some(({ notifier, succeeded }) => notifier === 'signal' && succeeded > 0) ||
    (warnings ?? []).some(({ reason }) => (reason as string) === 'ApplicationRestarted');
  // The kubelet's times are cut to whole seconds.
  const ranAt = (time: number): boolean => timeOf(exit.startedAt) <= time && time < timeOf(exit.finishedAt) + 1000;
  return (
    SIGNAL_EXITS.includes(exit.exitCode) &&
    bundles.some((bundle) => signalled(bundle) && ranAt(timeOf(bundle.writtenAt)))
  );
}

function recentCrash({ name, startedAt, lastExit }: Container, seen: Observation): Finding | undefined {
  // The sidecar speaks for itself as soon as it is back.
  if (!lastExit || lastExit.exitCode === 0 || seen.pod.sidecars.some(({ container }) => container === name))
    return undefined;
  // From the restart, since in a crash loop the kubelet waits longer than this before it.
  const since = timeOf(startedAt ?? lastExit.finishedAt);
  const bundles = seen.replies.flatMap(({ status }) => status?.bundles ?? []);
  if (seen.listedAt - since >= PROBATION || wasEndedByCertferry(lastExit, bundles)) return undefined;
  return finding(
    'ContainerCrashed',
    `the container ${quote(name)} failed with exit code ${lastExit.exitCode}, and has run for less than 10s since`,
  );
}

function notRunning({ name, state, cause, lastExit }: Container): Finding | undefined {
  if (state !== 'stopped') return undefined;
  const details = `${cause ? `${cause}, ` : ''}exit code ${lastExit?.exitCode}`;
  return finding('ContainerNotRunning', `the container ${quote(name)} is not running (${details})`);
}

export function checkPod(seen: Observation): Finding | undefined {
  const { phase, containers } = seen.pod;
  if (phase === 'terminating') return finding('PodTerminating', 'it is terminating');
  if (phase === 'unscheduled') return finding('PodUnscheduled', 'it is starting, and has no node yet');
  const failing = [...containers.map(notRunning), ...containers.map((one) => recentCrash(one, seen))].find(Boolean);
  if (failing) return failing;
  const isStarting = phase === 'starting' || containers.some(({ state }) => state === 'starting');
  return isStarting ? finding('PodStarting', 'it is starting') : undefined;
}

/** Why a pod has no sidecar to ask. */
export function checkUnasked({ lacksSidecar }: Pod): Finding {
  if (lacksSidecar === 'never-injected')
    return finding(
      'NotInjected',
      'it has certferry/ annotations, but was created without the injector. Delete it, so that it is created anew',
    );
  if (lacksSidecar === 'init-only')
    return finding(
      'NoSidecar',
      "it has only certferry's init container, so it keeps its first files until it restarts",
    );
  return finding('NoSidecar', 'it has no certferry sidecar, so nothing shows which value it has');
}

/** Whether the status is this pod's own. */
export function checkIdentity(
  { pod, sharedPorts }: Observation,
  { sidecar: { port }, status }: SidecarReply,
): Finding | undefined {
  const { name, namespace, uid } = status?.pod ?? {};
  if ((name && name !== pod.name) || (namespace && namespace !== pod.namespace))
    return finding('WrongPodAnswered', `the pod ${namespace ?? pod.namespace}/${name} answers on its port ${port}`);
  if (uid && uid !== pod.uid) return finding('WrongPodAnswered', 'a pod with another UID answers on its port');
  if (status && sharedPorts?.includes(port) && !name && !uid)
    return finding('WrongPodAnswered', `it shares port ${port} of its node, and the answer does not name its pod`);
  return undefined;
}
