// The verdict on one pod. It does no I/O and reads no clock. What it cannot confirm counts as behind.
import type { BundleStatus } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { finding, no, unknown, worstOf, type Finding, type Need, type Objection, type Question } from './answer.ts';
import { checkForceable, judgeBundle, reportsEnough, type Answered, type BundleCriteria } from './bundle-verdict.ts';
import type { Observation, SeenBundle, SidecarReply } from './observation.ts';
import { checkIdentity, checkPod, checkUnasked } from './pod-checks.ts';

/** Troubles of SELECTOR with Secrets that have no bundle, or whose bundle has conditions that say the same. */
const OF_OTHER_SECRETS = ['DiscoveryLimitReached', 'BundleNameTooLong', 'BundleNameTaken'];
const OF_OTHER_NAMESPACES = ['DiscoveryForbidden', 'DiscoveryFailed'];
/** That a pod is starting or has stopped explains its silence, but not these. */
const UNEXPLAINED_BY_POD = ['WrongPodAnswered', 'PodsForbidden', 'LoginRejected'];

export interface Criteria extends BundleCriteria {
  readonly bundle?: string;
  readonly force?: boolean;
}

export interface PodAnswer extends Answered {
  readonly container: string;
  readonly bundle: string;
}

export interface PodVerdict {
  /** Why the pod does not pass, if it does not. */
  readonly behind?: Finding;
  /** The pod's answer as a whole. Under `--allow-unverified`, a pod can be unverified and not behind. */
  readonly answer: 'yes' | Objection['answer'];
  /** Waiting cannot make it pass. */
  readonly isHopeless?: boolean;
  /** Its sidecars show that it uses nothing that `--uses` names. */
  readonly isPassedOver?: boolean;
  readonly warnings: readonly Finding[];
  readonly answers: readonly PodAnswer[];
  /** The bundles that were judged. */
  readonly bundles: readonly BundleStatus[];
  /** Whether `bundles` is known to show what the pod holds. */
  readonly wasHeard: boolean;
  /** The questions that do not apply to this pod. Each must apply to some pod. */
  readonly exemptFrom: readonly Question[];
  readonly needs: readonly Need[];
}

const isUses = ({ flag }: Question): boolean => flag === '--uses';
const asksOnlyUses = ({ questions }: Criteria): boolean => questions.length > 0 && questions.every(isUses);
const choosesBundles = (criteria: Criteria): boolean => criteria.bundle !== undefined || asksOnlyUses(criteria);

/** Unless the query chooses bundles, all are judged but the optional ones that have no files and concern no question. */
function isJudged(seen: SeenBundle, criteria: Criteria): boolean {
  const { name, required, stage } = seen.bundle;
  if (criteria.bundle !== undefined) return name === criteria.bundle;
  if (!asksOnlyUses(criteria) && (required || stage !== 'waiting')) return true;
  return criteria.questions.some((one) => one.concerns(seen));
}

/** Says which sidecar and bundle, where there are several. */
function about(seen: Observation, { sidecar, status }: SidecarReply, found: Finding, bundle?: BundleStatus): Finding {
  const ofSidecar = seen.replies.length > 1 ? `sidecar ${sidecar.container}: ` : '';
  const ofBundle = bundle && (status?.bundles.length ?? 0) > 1 ? `bundle ${bundle.name}: ` : '';
  return finding(found.reason, `${ofSidecar}${ofBundle}${found.message}`);
}

const aboutBundle = (seen: SeenBundle, found: Finding): Finding => about(seen, seen, found, seen.bundle);

interface ListProblems {
  /** These count against the pod. */
  readonly own: Finding[];
  /** These concern bundles that the query has not chosen. */
  readonly others: Finding[];
  /** A sidecar that restarted without a usable config keeps files that it does not report. */
  hidesFiles: boolean;
}

/** What keeps the sidecars' lists of bundles from being complete and current. */
function listProblemsOf(seen: Observation, judged: readonly SeenBundle[], criteria: Criteria): ListProblems {
  const found: ListProblems = { own: [], others: [], hidesFiles: false };
  for (const reply of seen.replies) {
    const hasBundle = judged.some(({ sidecar }) => sidecar === reply.sidecar);
    const concernsOthers = (reason: string): boolean =>
      OF_OTHER_SECRETS.includes(reason)
        ? hasBundle || criteria.bundle === undefined
        : hasBundle && OF_OTHER_NAMESPACES.includes(reason);
    for (const problem of reply.status?.problems ?? []) {
      const isOwn = !choosesBundles(criteria) || !concernsOthers(problem.reason);
      (isOwn ? found.own : found.others).push(about(seen, reply, problem));
      if (isOwn && reply.status?.bundles.length === 0) found.hidesFiles = true;
    }
  }
  return found;
}

function nothingToJudge({ flag, subject }: Question, { pod }: Observation): Finding {
  const isMounted = pod.sidecars.some(({ hasMountAccess }) => hasMountAccess) && subject.startsWith('secret://');
  const hint = isMounted && flag !== '--uses' ? '. A mounted Secret shows no version; ask with --uses instead' : '';
  return finding('NothingToJudge', `no bundle has ${subject}${hint}`);
}

const noSuchBundle = ({ bundle }: Criteria): Finding =>
  finding('NoSuchBundle', bundle === undefined ? 'it has no bundle' : `it has no bundle ${quote(bundle)}`);

/** The fields are named, since spreading objects took a tenth of the time for a large fleet. */
function bundlesIn({ pod, listedAt, contextNamespace, replies, presentObjects, forced }: Observation): SeenBundle[] {
  return replies.flatMap(({ sidecar, status, refresh }) =>
    status
      ? status.bundles.map((bundle) => ({
          pod,
          listedAt,
          contextNamespace,
          replies,
          presentObjects,
          forced,
          sidecar,
          status,
          refresh,
          bundle,
        }))
      : [],
  );
}

function judgeStatuses(seen: Observation, criteria: Criteria): PodVerdict {
  const { questions } = criteria;
  const all = bundlesIn(seen);
  const judged = all.filter((one) => isJudged(one, criteria));
  const verdicts = judged.map((one) => ({ one, verdict: judgeBundle(one, criteria) }));
  const objectionIn = ({ one, verdict: { objection } }: (typeof verdicts)[number]): Objection | undefined =>
    objection && { ...objection, finding: aboutBundle(one, objection.finding) };
  const problems = listProblemsOf(seen, judged, criteria);
  const awaitsConfig = seen.replies.some(({ status }) => status?.config && status.bundles.length === 0);
  const lacksBundle = judged.length === 0 && (!asksOnlyUses(criteria) || awaitsConfig);
  const idle = questions.filter((question) => !judged.some((one) => question.concerns(one)));
  const exemptFrom = idle.filter((question) => question.exempts?.(judged, seen));

  const unforceable = (criteria.force ? judged : []).flatMap((one) => {
    const found = checkForceable(one);
    return found ? no(aboutBundle(one, found)) : [];
  });
  // A config that has yet to be applied may replace the rejected set.
  const rejected = problems.own.length > 0 ? undefined : verdicts.find(({ verdict }) => verdict.isHopeless);
  const hopeless = unforceable[0] ?? (rejected && objectionIn(rejected));
  const ofPod = [
    ...problems.own,
    ...questions.flatMap((question) => question.unmetByPod?.(all, seen) ?? []),
    ...(lacksBundle ? [noSuchBundle(criteria)] : []),
  ];
  const objection =
    hopeless ??
    (ofPod[0] && unknown(ofPod[0])) ??
    worstOf([
      ...verdicts.flatMap((entry) => objectionIn(entry) ?? []),
      ...idle.filter((one) => !exemptFrom.includes(one)).map((one) => unknown(nothingToJudge(one, seen))),
    ]);

  const skipped = choosesBundles(criteria) ? [] : all.filter((one) => one.bundle.error && !judged.includes(one));
  const answers = verdicts.flatMap(({ one, verdict }) =>
    verdict.answers.map(({ question, answer }) => ({
      container: one.sidecar.container,
      bundle: one.bundle.name,
      question,
      answer,
    })),
  );
  const warnings = [
    ...verdicts.flatMap(({ one, verdict }) => verdict.warnings.map((warning) => aboutBundle(one, warning))),
    ...skipped.map((one) => aboutBundle(one, finding('BundleSkipped', `it has no files: ${one.bundle.error}`))),
    ...problems.others,
  ];
  const used = questions.filter(isUses);
  const usesNone = used.length > 0 && used.every((one) => exemptFrom.includes(one));
  return {
    behind: objection?.finding,
    answer: objection?.answer ?? worstOf(answers.map(({ answer }) => answer))?.answer ?? 'yes',
    isHopeless: hopeless !== undefined,
    isPassedOver: usesNone && problems.own.length === 0 && !awaitsConfig,
    warnings: [...new Map(warnings.map((one) => [one.message, one])).values()],
    answers,
    bundles: judged.map(({ bundle }) => bundle),
    wasHeard: !problems.hidesFiles && judged.every(({ bundle }) => reportsEnough(bundle)),
    exemptFrom,
    needs: verdicts.flatMap(({ verdict }) => verdict.needs),
  };
}

/** Why some sidecar of the pod has not spoken for it. */
function silenceOf(seen: Observation): Finding | undefined {
  if (seen.replies.length === 0) return checkUnasked(seen.pod);
  const silences = seen.replies.flatMap((reply) => {
    const silence = checkIdentity(seen, reply) ?? reply.failure;
    return silence ? [about(seen, reply, silence)] : [];
  });
  return silences.find(({ reason }) => UNEXPLAINED_BY_POD.includes(reason)) ?? silences[0];
}

export function judge(seen: Observation, criteria: Criteria): PodVerdict {
  const ofPod = checkPod(seen);
  const silence = silenceOf(seen);
  if (silence) {
    const behind = UNEXPLAINED_BY_POD.includes(silence.reason) ? silence : (ofPod ?? silence);
    const nothing = { warnings: [], answers: [], bundles: [], exemptFrom: [], needs: [] };
    return { behind, answer: 'unknown', wasHeard: false, ...nothing };
  }
  const verdict = judgeStatuses(seen, criteria);
  if (ofPod) {
    // A starting pod's own status often says what it is waiting for.
    const cause = verdict.answer === 'unverified' ? undefined : verdict.behind;
    const message = cause ? `${ofPod.message}; ${cause.message}` : ofPod.message;
    const behind = finding(verdict.isHopeless && cause ? cause.reason : ofPod.reason, message);
    return { ...verdict, behind, answer: verdict.answer === 'no' ? 'no' : 'unknown' };
  }
  if (!seen.pod.isUnready) return verdict;
  // A wrong password is in use too, and shows only in this way. But a standby may be unready by design.
  const notReady = finding('PodNotReady', 'it is not ready, so its new values may not work');
  const answer = verdict.answer === 'yes' ? 'unverified' : verdict.answer;
  if (!verdict.behind && !criteria.allowUnverified) return { ...verdict, answer, behind: notReady };
  return { ...verdict, answer, warnings: [...verdict.warnings, notReady] };
}
