// Whom a notification reaches, and what a signal costs the pod. A signal needs shared processes, and those let one
// container see into another and take process 1 from the application.
import { annotationOf } from '../../api/annotations.ts';
import { longRunning, notifiedAmong, officialRowOf, type PodContainer } from '../../api/pod-description.ts';
import { clientIn, rowOf } from '../../apps/known-servers.ts';
import { checkServerContainer } from '../../apps/server-container.ts';
import type { BundleConfig, SidecarConfig } from '../../config/sidecar-config.ts';
import { hasNotifier } from '../../config/spec.ts';
import { restartsBySignal, sendsSignal } from '../../config/variables.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import { containerNamed, hasCapability, readersOf, refuse, showNames, type Planning } from './planning.ts';

const WITHOUT_SIGNAL = `${annotationOf('reloadUrl')}, ${annotationOf('reloadCommand')} or "${annotationOf('rollout')}: self"`;
const CONSENT = "set shareProcessNamespace: true in the pod's spec";

/** The names that PostgreSQL's main process has had. */
const POSTGRES = /(^|\|)(postgres|postmaster)(\||$)/;

/** What shows in a command, a hook, a probe or a variable that it takes process 1 for its own container's. */
const USES_OF_PROCESS_ONE: readonly (readonly [RegExp, string])[] = [
  [/\bkill(\s+(-[sn]\s+\w+|--signal[= ]\w+|-[\w-]+))*\s+["']?1(?![\w.>-])/, 'signals process 1'],
  [/\b(\w{1,32})=["']?1["']?[\s;&].{0,500}\bkill\b[^;|&\n]{0,50}\$\{?\1\b/s, 'signals process 1'],
  [/\/proc\/1(?![\w.-])/, 'uses /proc/1'],
  [
    /\b(ps\b[^;|&\n]*\s(-[a-z]*[pq]|--pid)|p(kill|grep)\b[^;|&\n]*\s-P|tail\b[^;|&\n]*\s--pid)[\s=]*1(?![\w.-])/,
    'looks for process 1',
  ],
];

/** s6-overlay and systemd end at once unless they are process 1. */
const INIT_SYSTEM = /^(\/init|(\/usr)?\/sbin\/init|(\/usr)?\/lib\/systemd\/systemd)$/;

export const sendsSignals = ({ request }: Planning, { bundles }: SidecarConfig): boolean =>
  request.mode !== 'init' && bundles.some(sendsSignal);

/** The container that a bundle's notifier reaches, if the spec shows that. */
function notifiedContainer(planning: Planning, bundle: BundleConfig): PodContainer | undefined {
  const { pod, request } = planning;
  if (request.reloadIn && bundle.reloadCommand) return containerNamed(pod, request.reloadIn, 'reloadIn');
  return notifiedAmong(readersOf(planning, bundle.name), bundle);
}

/** The containers in which a bundle's signal may arrive. */
function targetsOf(planning: Planning, bundle: BundleConfig): PodContainer[] {
  const known = notifiedContainer(planning, bundle);
  return known ? [known] : longRunning(readersOf(planning, bundle.name));
}

export const signalledContainers = (planning: Planning, { bundles }: SidecarConfig): PodContainer[] => [
  ...new Set(bundles.filter(sendsSignal).flatMap((bundle) => targetsOf(planning, bundle))),
];

/** Why a container needs to be process 1, if its spec shows that. */
function useOfProcessOne({ spec }: PodContainer): string | undefined {
  const { command, args, env, lifecycle, image } = spec;
  const program = String(command?.[0] ?? args?.[0]);
  const isS6 = env?.some(({ name }) => name.startsWith('S6_')) || /(^|\/)linuxserver\//.test(image ?? '');
  if (INIT_SYSTEM.test(program) || (isS6 && !command)) return 'starts an init system that must be process 1';
  const actions = [
    lifecycle?.postStart,
    lifecycle?.preStop,
    spec.startupProbe,
    spec.livenessProbe,
    spec.readinessProbe,
  ];
  const texts = [
    [command, args],
    ...actions.map((action) => action?.exec?.command),
    ...(env ?? []).map(({ value }) => value),
  ];
  const lines = texts.map((words) => [words].flat(2).join(' '));
  return USES_OF_PROCESS_ONE.find(([pattern]) => lines.some((line) => pattern.test(line)))?.[1];
}

/** The one user that a container's processes can have. Unknown if its image decides, or if it can change to any. */
function fixedUserOf(container: PodContainer, named: number | undefined): number | undefined {
  // `certferry/run-as-user` does not say that the image never starts as root.
  const user = container.user ?? (container.runAsNonRoot ? named : undefined);
  const actsAsOthers = hasCapability(container, 'SETUID', true) || hasCapability(container, 'SYS_PTRACE', false);
  return user === 0 && actsAsOthers ? undefined : user;
}

/** A process may read the files and variables of any other of its user, through /proc. */
function checkUsersDiffer(planning: Planning, config: SidecarConfig): void {
  const { runAsUser } = planning.request;
  const [signalled, another] = signalledContainers(planning, config);
  const running = longRunning(planning.pod.application);
  const seen = new Map<number | undefined, PodContainer>();
  for (const container of running) {
    const isApplication = container === signalled && !another;
    const user = fixedUserOf(container, isApplication && typeof runAsUser === 'number' ? runAsUser : undefined);
    const rival = user === undefined ? running.find((other) => other !== container) : seen.get(user);
    seen.set(user, container);
    if (!rival) continue;
    const names = running.filter((one) => one === container || one === rival).map(({ name }) => quote(name));
    throw wrongSetting(
      `a signal needs shared processes, and the containers ${names.join(' and ')} may run as one user, so each could read the other's files and variables. ` +
        `Give each container a runAsUser of its own other than 0; or use no signal, with ${WITHOUT_SIGNAL}; or, to allow it, ${CONSENT}`,
    );
  }
}

/**
 * After an unclean stop, PostgreSQL does not start while a process of its user has the number in postmaster.pid.
 * With shared processes that may be the pod's pause process, or a thread of the sidecar's.
 */
function checkLockFile({ pod }: Planning, { bundles }: SidecarConfig): void {
  const isSignalled = bundles.some(
    (bundle) =>
      sendsSignal(bundle) &&
      (POSTGRES.test(bundle.process ?? '') ||
        /postmaster\.pid$/.test(bundle.pidFile ?? '') ||
        bundle.app === 'postgres'),
  );
  const isBeside = longRunning(pod.application).some(
    (one) => POSTGRES.test(officialRowOf(one)?.process ?? '') && !one.spec.command,
  );
  if (!isSignalled && !isBeside) return;
  const fix = isSignalled
    ? `Set "${annotationOf('app')}: postgres" with no process and no signal`
    : `Use no signal, with ${WITHOUT_SIGNAL}`;
  throw wrongSetting(
    `a signal needs shared processes, and PostgreSQL may then refuse to start after an unclean stop. ${fix}; or, to allow it, ${CONSENT}`,
  );
}

/** Refuses a pod whose spec shows that sharing its processes would do harm. */
export function checkSharingIsHarmless(planning: Planning, config: SidecarConfig): void {
  for (const container of planning.pod.application) {
    const use = useOfProcessOne(container);
    if (use)
      throw wrongSetting(
        `a signal needs shared processes, so process 1 would no longer be the application, and the container ${quote(container.name)} ${use}. ` +
          `Use no signal, with ${WITHOUT_SIGNAL}; or, if it does not mind, ${CONSENT}`,
      );
  }
  checkLockFile(planning, config);
  checkUsersDiffer(planning, config);
}

/** A signal must not end the application for good, nor for nothing. */
function checkSignal(planning: Planning, bundle: BundleConfig): void {
  const { signal, process, trial } = bundle;
  if (signal === 'SIGHUP' && trial > 0 && process?.split('|').includes('java'))
    throw refuse(
      'process',
      `SIGHUP ends a JVM, which a trial would take for a bad change. To restart it, set "${annotationOf('signal')}: SIGTERM"`,
    );
  if (!restartsBySignal(bundle)) return;
  for (const { name, spec } of targetsOf(planning, bundle)) {
    const policy = spec.restartPolicy ?? planning.pod.spec.restartPolicy ?? 'Always';
    if (policy !== 'Always')
      throw refuse(
        'signal',
        `the container ${quote(name)} has the restartPolicy ${policy}, so ${signal} could end it for good. Give it the restartPolicy Always, or set "${annotationOf('mode')}: init"`,
      );
  }
}

/** Gives whether injection must turn `shareProcessNamespace` on. */
export function planSignals(planning: Planning, config: SidecarConfig): boolean {
  const { spec } = planning.pod;
  if (!sendsSignals(planning, config)) return false;
  for (const bundle of config.bundles.filter(sendsSignal)) checkSignal(planning, bundle);
  if (spec.hostPID) {
    if (config.bundles.every(({ process }) => process === undefined)) return false;
    throw refuse(
      'process',
      `with hostPID, a name matches the processes of other pods and of the node. Set ${annotationOf('pidFile')}, or use no signal, with ${WITHOUT_SIGNAL}`,
    );
  }
  if (spec.shareProcessNamespace === true) return false;
  if (spec.shareProcessNamespace === false)
    throw wrongSetting(
      `a signal needs shared processes, and the pod has shareProcessNamespace: false. Use no signal, with ${WITHOUT_SIGNAL}; or, to allow it, ${CONSENT}`,
    );
  checkSharingIsHarmless(planning, config);
  return true;
}

/** Whether a known server's container is started in a way in which the row's own reload works. */
export function checkKnownServers(planning: Planning, { bundles }: SidecarConfig): void {
  if (planning.request.mode === 'init') return;
  const sentences = bundles.flatMap((bundle) => {
    const client = clientIn(bundle);
    const isRowsOwn = client !== undefined || (sendsSignal(bundle) && bundle.signal === rowOf(bundle.app)?.signal);
    const server = isRowsOwn ? notifiedContainer(planning, bundle) : undefined;
    const problem = server && checkServerContainer(bundle.app ?? '', server.spec, client);
    if (!problem) return [];
    const message = `in the container ${quote(server.name)}, ${problem.message}`;
    if (problem.severity === 'refusal') throw refuse('app', message);
    return message;
  });
  planning.warnings.push(...new Set(sentences));
}

/** A signal, a hook or a command reaches one container, and a rollout all of them. */
export function warnOfContainersLeftOut(planning: Planning, { bundles }: SidecarConfig): void {
  if (planning.request.mode === 'init') return;
  const reloaded = bundles.filter((bundle) => !bundle.rollout && (hasNotifier(bundle) || bundle.app));
  const ofFiles = reloaded.filter(({ variables, watchVariables }) => variables.length + watchVariables.length === 0);
  const sentences = ofFiles.flatMap((bundle) => {
    const readers = longRunning(readersOf(planning, bundle.name));
    if (readers.length < 2) return [];
    const notified = notifiedContainer(planning, bundle);
    const others = readers.filter((reader) => reader !== notified);
    const who = notified
      ? `nothing reloads the container ${showNames(others)}, which also gets the files`
      : `the containers ${showNames(others)} get the files, and only one is reloaded`;
    return `${who}. If it keeps an old value, fleet will not pass the pod. "${annotationOf('rollout')}: self" restarts them all`;
  });
  planning.warnings.push(...new Set(sentences));
}
