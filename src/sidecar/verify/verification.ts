// What a survey of the listeners means for a bundle: its Verified condition, its evidence, a trial's check, and when to
// ask again. It is pure.
import { rowOf } from '../../apps/known-servers.ts';
import { failed, passed, pending, type StepResult, type Warning } from '../../api/conditions.ts';
import type { CertificateStatus, Evidence } from '../../api/status-schema.ts';
import { hasNotifier, type BundleSpec } from '../../config/spec.ts';
import { backoff } from '../../lib/backoff.ts';
import { describeCertificate } from '../../pki/certificate.ts';
import type { CaSighting, Depth, LeafSighting, Survey } from './survey.ts';

// Old and new workers share a port for a moment after a reload, so one good answer proves little.
const MATCHES_NEEDED = 3;
const MATCH_SPACING = 100;
const LONGEST_PAUSE = 5000;
/** For a listener that nothing reloads, and that may therefore stay as it is for weeks. */
const LONGEST_IDLE_PAUSE = 30_000;
const FIRST_RELOAD_PAUSE = 4000;
const LONGEST_RELOAD_PAUSE = 300_000;

const NO_NOTIFIER = 'Nothing tells it to reload: unless it watches its files, set PROCESS or another notifier';
const NOT_RELOADED = 'No reload reaches that port, or not all of it: restart its container, or have it watch its files';
const UNREACHED = 'no name that was tried reaches the wildcard leaf. If it is served, set VERIFY_SERVER_NAME';

/** It concerns one set of files. The reconcile keeps the last one, and drops it when the files or the settings change. */
export interface Verification {
  /** The Verified condition. Absent if there is nothing to verify, as for a client's leaf. */
  readonly result?: StepResult;
  readonly warnings: readonly Warning[];
  /** When, in elapsed time, to verify again. Absent if that can wait for the next resync. */
  readonly nextAt?: number;
  /** The application has kept the old leaf for so long that the reloads that can do no harm should be repeated. */
  readonly isReloadDue: boolean;
  readonly evidence: readonly Evidence[];
  /** The leaves that listeners present in place of the bundle's. */
  readonly served: readonly CertificateStatus[];
  /** That of the pod's listeners. */
  readonly generation: number;
  /** What the next verification of these files goes on from. */
  readonly progress: Progress;
}

interface Progress {
  /** Good surveys in a row. */
  readonly matches: number;
  /** Surveys that found a problem, since the bundle was last verified. */
  readonly failures: number;
  /** How often the time for a reload has run out. */
  readonly overdue: number;
  readonly overdueAt?: number;
}

const NO_PROGRESS: Progress = { matches: 0, failures: 0, overdue: 0 };

interface Problem extends Warning {
  /** The application does not take the set. Any other problem is one of a listener that its reload does not reach. */
  readonly isApplications: boolean;
  /** The message, with other words for "the leaf". */
  readonly messageAbout?: (leaf: string) => string;
}

/** One listener that presents a leaf, and may be the application's, shows that the application could load it. */
function isNotTaken(sighting: LeafSighting, { leaves }: Survey): boolean {
  const same = leaves.filter((other) => other.leaf === sighting.leaf && other.belongsToApplication !== 'no');
  const isApplications = sighting.belongsToApplication === 'yes' || sighting.belongsToApplication === 'likely';
  return isApplications && same.every(({ result }) => result !== 'new');
}

function leafProblem(sighting: LeafSighting, survey: Survey, spec: BundleSpec): Problem | undefined {
  const { problem, label, owner, result } = sighting;
  if (!problem) return undefined;
  const row = rowOf(spec.app);
  const isApplications = isNotTaken(sighting, survey);
  const isLeftBehind = !isApplications && result === 'old';
  let advice: string | undefined;
  if (isLeftBehind) advice = row?.portsLeftOut?.find(({ port }) => port === owner.port)?.advice ?? NOT_RELOADED;
  else if (problem.reason === 'OtherLeafServed' && !hasNotifier(spec) && !row) advice = NO_NOTIFIER;
  const messageAbout = (leaf: string): string =>
    `${label} does not serve ${leaf}: ${problem.message}${advice === undefined ? '' : `. ${advice}`}`;
  const reason = isLeftBehind ? 'ListenerNotReloaded' : problem.reason;
  return { reason, message: messageAbout('the leaf'), messageAbout, isApplications };
}

function caProblem({ result, label, files }: CaSighting): Problem | undefined {
  if (result === 'new') return undefined;
  const message = `${label} accepts the clients of the CAs that ${files.join(', ')} held before. Restart its container`;
  return { reason: 'OldCasAccepted', message, isApplications: false };
}

/** The application's own come first. */
export function problemsIn(survey: Survey, spec: BundleSpec): Problem[] {
  const { problem } = survey;
  const problems = [
    problem && { ...problem, isApplications: problem.reason !== 'ListenersUnknown' },
    ...survey.leaves.map((sighting) => leafProblem(sighting, survey, spec)),
    ...survey.caLists.map(caProblem),
  ].filter((one) => one !== undefined);
  return problems.sort((one, other) => Number(other.isApplications) - Number(one.isApplications));
}

/** A trial's check that the listeners present the leaf. A port that the reload does not reach says nothing of the set. */
export const unservedIn = (survey: Survey, spec: BundleSpec): Warning | undefined =>
  problemsIn(survey, spec).find(({ isApplications }) => isApplications);

export const isEarlierLeaf = ({ reason }: Warning): boolean =>
  reason === 'OtherLeafServed' || reason === 'OtherChainServed';

/** What is said of a sighting that is as it should be. */
export const describeSighting = (sighting: LeafSighting | CaSighting): string =>
  'leaf' in sighting
    ? `${sighting.label} presents the leaf with the serial ${sighting.leaf.certificate.serialNumber}`
    : `${sighting.label} accepts the clients of the CAs in ${sighting.files.join(', ')}`;

/** A good answer is pending until it has been given often enough, or something else is wrong anyway. */
function evidenceIn(survey: Survey, spec: BundleSpec, isFinal: boolean): Evidence[] {
  const evidenceOf = (kind: Evidence['kind'], sighting: LeafSighting | CaSighting, problem?: Problem): Evidence => ({
    kind,
    result: problem || isFinal ? sighting.result : 'pending',
    files: sighting.files,
    ...sighting.owner,
    detail: problem?.message ?? describeSighting(sighting),
  });
  return [
    ...survey.leaves.map((sighting) => evidenceOf('handshake', sighting, leafProblem(sighting, survey, spec))),
    ...survey.caLists.map((sighting) => evidenceOf('ca-list', sighting, caProblem(sighting))),
    ...survey.unreached.map(({ files }): Evidence => ({
      kind: 'handshake',
      result: 'unknown',
      files,
      detail: UNREACHED,
    })),
  ];
}

type Schedule = Pick<Verification, 'result' | 'nextAt' | 'isReloadDue' | 'progress'>;

interface Moment {
  readonly elapsed: number;
  /** A random number from 0 up to 1. */
  readonly jitter: number;
  /** The volume holds the proven files in place of a newer set. */
  readonly hasProvenFiles: boolean;
}

function afterMatch(previous: Verification | undefined, survey: Survey, { elapsed }: Moment): Schedule {
  const sightings = [...survey.leaves, ...survey.caLists];
  if (sightings.length === 0) return { isReloadDue: false, progress: NO_PROGRESS };
  const before = previous?.progress ?? NO_PROGRESS;
  const matches = before.matches + 1;
  if (matches < MATCHES_NEEDED) {
    const result = previous?.result ?? pending('Reconciling');
    return { result, nextAt: elapsed + MATCH_SPACING, isReloadDue: false, progress: { ...before, matches } };
  }
  const result = passed(
    survey.leaves.length > 0 ? 'LeafServed' : 'CasAccepted',
    sightings.map(describeSighting).join('; '),
  );
  return { result, isReloadDue: false, progress: { ...NO_PROGRESS, matches: MATCHES_NEEDED } };
}

function afterProblem(before: Progress, problem: Problem, spec: BundleSpec, moment: Moment): Schedule {
  const { reason, isApplications } = problem;
  const { elapsed, jitter, hasProvenFiles } = moment;
  const leaf = hasProvenFiles ? 'the proven leaf' : 'the new leaf';
  const message = problem.messageAbout?.(leaf) ?? problem.message;
  const earlyMessage = problem.messageAbout?.(`${leaf} yet`) ?? problem.message;
  const failures = before.failures + 1;
  if (reason === 'NoLeafToVerify')
    return { result: failed(reason, message), isReloadDue: false, progress: NO_PROGRESS };
  const nextAt = elapsed + backoff(100, isApplications ? LONGEST_PAUSE : LONGEST_IDLE_PAUSE, before.failures, jitter);
  // There is nothing to reload while nothing listens, and the time for a reload starts again after that.
  if (reason === 'NotListening' || reason === 'ListenersUnknown') {
    const progress = { matches: 0, failures, overdue: before.overdue };
    return { result: failed(reason, earlyMessage), nextAt, isReloadDue: false, progress };
  }
  const timeToReload = Math.max(
    backoff(FIRST_RELOAD_PAUSE, LONGEST_RELOAD_PAUSE, before.overdue, jitter),
    (rowOf(spec.app)?.reloadSeconds ?? 0) * 1000,
  );
  const overdueAt = before.overdueAt ?? elapsed + timeToReload;
  const isOverdue = elapsed >= overdueAt;
  const overdue = before.overdue + Number(isOverdue);
  return {
    // Until a reload is overdue, an old answer only means that the application is still at work.
    result: overdue === 0 ? failed('AwaitingReload', earlyMessage) : failed(reason, message),
    nextAt,
    isReloadDue: isOverdue && isApplications && reason !== 'NoLeafServed',
    progress: { matches: 0, failures, overdue, overdueAt: isOverdue ? undefined : overdueAt },
  };
}

/** The survey that would verify the files is thorough, and so is the one that answers a refresh. */
export function depthAfter(previous: Verification | undefined, isRefreshed: boolean): Depth {
  const matches = previous?.progress.matches ?? 0;
  return matches === MATCHES_NEEDED - 1 || (matches >= MATCHES_NEEDED && isRefreshed) ? 'thorough' : 'usual';
}

export function verificationAfter(
  previous: Verification | undefined,
  survey: Survey,
  spec: BundleSpec,
  moment: Moment,
): Verification {
  const [problem] = problemsIn(survey, spec);
  const schedule = problem
    ? afterProblem(previous?.progress ?? NO_PROGRESS, problem, spec, moment)
    : afterMatch(previous, survey, moment);
  const presented = new Map(survey.leaves.flatMap(({ presented: one }) => (one ? [[one.fingerprint256, one]] : [])));
  return {
    ...schedule,
    warnings: survey.leaves.flatMap(({ warning }) => warning ?? []),
    evidence: evidenceIn(survey, spec, problem !== undefined || schedule.nextAt === undefined),
    served: [...presented.values()].map((certificate) => describeCertificate(certificate, 'served')),
    generation: survey.generation,
  };
}
