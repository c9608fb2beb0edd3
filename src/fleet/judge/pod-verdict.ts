// The verdict on one pod. It does no I/O and reads no clock. What it cannot confirm counts as behind.
import type { BundleStatus } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { finding, type Finding, type Need, type Requirement } from './answer.ts';
import { checkForceable, judgeBundle, prospectOf, type Answered, type Questions } from './bundle-verdict.ts';
import type { Observation, SeenBundle, SidecarReply } from './observation.ts';
import { checkReread } from './older-sidecars.ts';
import { checkIdentity, checkPod, checkUnasked } from './pod-checks.ts';

/** Troubles of SELECTOR with Secrets that have no bundle, or whose bundle has conditions that say the same. */
const OF_OTHER_SECRETS = ['DiscoveryLimitReached', 'BundleNameTooLong', 'BundleNameTaken'];
const OF_OTHER_NAMESPACES = ['DiscoveryForbidden', 'DiscoveryFailed'];
/** That a pod is starting or has stopped explains its silence, but not these. */
const UNEXPLAINED_BY_POD = ['WrongPodAnswered', 'PodsForbidden', 'LoginRejected'];

export interface Criteria extends Questions {
  readonly bundle?: string;
  readonly force?: boolean;
}

export interface PodAnswer extends Answered {
  readonly container: string;
  readonly bundle: string;
}

export interface Verdict {
  /** Absent if the pod has taken what is asked. */
  readonly behind?: Finding;
  /** Waiting cannot change that. */
  readonly isHopeless?: boolean;
  /** Its sidecars show that it uses nothing that `--uses` names. */
  readonly isPassedOver?: boolean;
  readonly warnings: readonly Finding[];
  readonly answers: readonly PodAnswer[];
  /** The bundles that were judged. */
  readonly bundles: readonly BundleStatus[];
  /** Whether `bundles` is known to show what the pod holds. */
  readonly wasHeard: boolean;
  /** The requirements that do not apply to this pod. Each must apply to some pod. */
  readonly exemptFrom: readonly Requirement[];
  readonly needs: readonly Need[];
}

const isUses = ({ flag }: Requirement): boolean => flag === '--uses';
const asksOnlyUses = ({ requirements }: Criteria): boolean => requirements.length > 0 && requirements.every(isUses);

/** The named bundle, or those of `--uses`, or else all but the optional ones that have no files and that nothing asks about. */
function isJudged(seen: SeenBundle, criteria: Criteria): boolean {
  const { name, required, stage } = seen.bundle;
  if (criteria.bundle !== undefined) return name === criteria.bundle;
  if (!asksOnlyUses(criteria) && (required || stage !== 'waiting')) return true;
  return criteria.requirements.some((one) => one.concerns(seen));
}

/** What keeps a sidecar's list of bundles from being complete and current. The first set counts against the pod. */
function problemsOf(reply: SidecarReply, criteria: Criteria, hasBundle: boolean): [Finding[], Finding[]] {
  const { problems = [], config } = reply.status ?? {};
  const isNarrow = criteria.bundle !== undefined || asksOnlyUses(criteria);
  const isOthers = ({ reason }: Finding): boolean =>
    isNarrow &&
    ((OF_OTHER_SECRETS.includes(reason) && (hasBundle || criteria.bundle === undefined)) ||
      (OF_OTHER_NAMESPACES.includes(reason) && hasBundle));
  const ofConfig = config?.error ? finding('ConfigNotApplied', config.error) : config && checkReread(config, reply);
  return [[...problems.filter((one) => !isOthers(one)), ...(ofConfig ? [ofConfig] : [])], problems.filter(isOthers)];
}

function nothingToJudge({ flag, subject }: Requirement, { pod }: Observation): Finding {
  const isMounted = pod.sidecars.some(({ hasMountAccess }) => hasMountAccess) && subject.startsWith('secret://');
  const hint = isMounted && flag !== '--uses' ? '. A mounted Secret shows no version; ask with --uses instead' : '';
  return finding('NothingToJudge', `no bundle has ${subject}${hint}`);
}

/** Says which sidecar and bundle, where there are several. */
function about({ sidecar, status }: SidecarReply, seen: Observation, found: Finding, bundle?: BundleStatus): Finding {
  const ofSidecar = seen.replies.length > 1 ? `sidecar ${sidecar.container}: ` : '';
  const ofBundle = bundle && (status?.bundles.length ?? 0) > 1 ? `bundle ${bundle.name}: ` : '';
  return finding(found.reason, `${ofSidecar}${ofBundle}${found.message}`);
}

function judgeStatuses(seen: Observation, criteria: Criteria): Verdict {
  const { pod, replies } = seen;
  const { requirements } = criteria;
  const all = replies.flatMap(({ status, ...reply }): SeenBundle[] =>
    status ? status.bundles.map((bundle) => ({ ...seen, ...reply, status, bundle })) : [],
  );
  const judged = all.filter((one) => isJudged(one, criteria));
  const verdicts = judged.map((one) => ({ one, ...judgeBundle(one, criteria) }));
  const inBundle = (one: SeenBundle, found: Finding | undefined): Finding[] =>
    found ? [about(one, seen, found, one.bundle)] : [];
  const problems = replies.map((reply) => {
    const hasBundle = judged.some(({ sidecar }) => sidecar === reply.sidecar);
    const [own, others] = problemsOf(reply, criteria, hasBundle);
    return {
      reply,
      own: own.map((one) => about(reply, seen, one)),
      others: others.map((one) => about(reply, seen, one)),
    };
  });
  const [problem] = problems.flatMap(({ own }) => own);

  const idle = requirements.filter((one) => !judged.some((bundle) => one.concerns(bundle)));
  const exemptFrom = idle.filter((one) => one.exempts?.(judged, pod));
  const [unanswered] = idle.filter((one) => !exemptFrom.includes(one));
  const awaitsConfig = replies.some(({ status }) => status?.config && status.bundles.length === 0);
  const noBundle = criteria.bundle === undefined ? 'it has no bundle' : `it has no bundle ${quote(criteria.bundle)}`;
  const [unforceable] = criteria.force ? judged.flatMap((one) => inBundle(one, checkForceable(one))) : [];
  const prospects = verdicts.map(({ one, behind }) => ({ one, behind, ...prospectOf(one, requirements) }));
  const rejected = problem ? undefined : prospects.find(({ isHopeless }) => isHopeless);

  const behind =
    unforceable ??
    problem ??
    (rejected && inBundle(rejected.one, rejected.behind)[0]) ??
    requirements.map((one) => one.unmetByPod?.(all, pod)).find(Boolean) ??
    (judged.length === 0 && (!asksOnlyUses(criteria) || awaitsConfig)
      ? finding('NoSuchBundle', noBundle)
      : undefined) ??
    verdicts.flatMap(({ one, behind: found }) => inBundle(one, found))[0] ??
    (unanswered && nothingToJudge(unanswered, seen));

  const isSkipped = (one: SeenBundle): boolean =>
    criteria.bundle === undefined && !asksOnlyUses(criteria) && Boolean(one.bundle.error) && !judged.includes(one);
  const answers = verdicts.flatMap(({ one, answers: own }) =>
    own.map((answered) => ({ container: one.sidecar.container, bundle: one.bundle.name, ...answered })),
  );
  const used = requirements.filter(isUses);
  return {
    behind,
    isHopeless: Boolean(unforceable ?? rejected),
    isPassedOver: !problem && !awaitsConfig && used.length > 0 && used.every((one) => exemptFrom.includes(one)),
    warnings: [
      ...verdicts.flatMap(({ one, warnings }) => warnings.flatMap((warning) => inBundle(one, warning))),
      ...all
        .filter(isSkipped)
        .flatMap((one) => inBundle(one, finding('BundleSkipped', `it has no files: ${one.bundle.error}`))),
      ...problems.flatMap(({ others }) => others),
    ],
    answers,
    bundles: judged.map(({ bundle }) => bundle),
    // A sidecar that restarted without a usable config keeps files that it does not report.
    wasHeard: problems.every(({ reply, own }) => own.length === 0 || Boolean(reply.status?.bundles.length)),
    exemptFrom,
    needs: [...verdicts, ...prospects].flatMap(({ needs }) => needs),
  };
}

/** Why some sidecar of the pod has not spoken for it. */
function silenceOf(seen: Observation): Finding | undefined {
  if (seen.replies.length === 0) return checkUnasked(seen.pod);
  const silences = seen.replies.flatMap((reply) => {
    const silence = checkIdentity(seen, reply) ?? reply.failure;
    return silence ? [about(reply, seen, silence)] : [];
  });
  return silences.find(({ reason }) => UNEXPLAINED_BY_POD.includes(reason)) ?? silences[0];
}

export function judge(seen: Observation, criteria: Criteria): Verdict {
  const ofPod = checkPod(seen);
  const silence = silenceOf(seen);
  if (silence) {
    const behind = UNEXPLAINED_BY_POD.includes(silence.reason) ? silence : (ofPod ?? silence);
    return { behind, warnings: [], answers: [], bundles: [], wasHeard: false, exemptFrom: [], needs: [] };
  }
  const verdict = judgeStatuses(seen, criteria);
  if (ofPod) {
    // A starting pod's own status often says what it is waiting for.
    const message = verdict.behind ? `${ofPod.message}; ${verdict.behind.message}` : ofPod.message;
    const reason = verdict.isHopeless && verdict.behind ? verdict.behind.reason : ofPod.reason;
    return { ...verdict, behind: finding(reason, message) };
  }
  if (!seen.pod.isUnready) return verdict;
  return { ...verdict, warnings: [...verdict.warnings, finding('PodNotReady', 'it is not ready')] };
}
