// The questions to one bundle, and their answers.
import type { Condition } from '../../api/conditions.ts';
import type { BundleStatus } from '../../api/status-schema.ts';
import { isKubernetes } from '../../config/parse-reference.ts';
import {
  allOf,
  asDoubt,
  finding,
  isDoubt,
  no,
  unknown,
  yes,
  type Answer,
  type Finding,
  type Need,
  type Requirement,
} from './answer.ts';
import { opaqueFileAnswers } from './bundle-contents.ts';
import { answerInUse } from './consumers.ts';
import type { SeenBundle } from './observation.ts';
import { checkOlderBundle, olderWarnings } from './older-sidecars.ts';
import { originOf } from './pod-uses.ts';
import { answerMounted, isMounted, isWaitingForKubelet, presentVersionOf } from './source-questions.ts';

const NOT_VERIFIED = finding(
  'NotVerified',
  'no handshake has shown that the application serves the leaf in its files. Set VERIFY_ADDRESS',
);

export interface Questions {
  readonly requirements: readonly Requirement[];
  readonly strict?: boolean;
  /** The report lists certificates, and should say where it may miss some. */
  readonly listsCertificates?: boolean;
}

export interface Answered {
  /** A flag, `settled`, or `mount`. */
  readonly question: string;
  readonly answer: Answer;
  /** Whether it lets the pod pass. */
  readonly passes: boolean;
}

export interface BundleVerdict {
  readonly answers: readonly Answered[];
  readonly behind?: Finding;
  readonly warnings: readonly Finding[];
  readonly needs: readonly Need[];
}

export function judgeBundle(
  seen: SeenBundle,
  { requirements, strict = false, listsCertificates }: Questions,
): BundleVerdict {
  const { bundle } = seen;
  const own = [...(bundle.warnings ?? []), ...olderWarnings(bundle, strict)];
  const warnings = [...own];
  const answers: Answered[] = [];
  const needs: Need[] = [];
  function record(question: string, parts: readonly Answer[], toleratesDoubt = !strict): void {
    const answer = allOf(parts);
    if (!answer) return;
    needs.push(...parts.flatMap((part) => (part.answer === 'unknown' ? (part.need ?? []) : [])));
    answers.push({ question, answer, passes: answer.answer === 'yes' || (toleratesDoubt && isDoubt(answer)) });
    if (toleratesDoubt)
      warnings.push(...parts.flatMap((part) => (isDoubt(part) && 'finding' in part ? part.finding : [])));
  }

  record('settled', [answerSettled(seen)]);
  // A restart for variables waits for the kubelet's next update of the pod, which an annotation brings forward.
  if (bundle.conditions?.some(({ reason }) => reason === 'KubeletBehind'))
    needs.push({ action: 'refresh', touchesPod: true, isOptional: true });
  if (bundle.stage !== 'waiting') {
    for (const requirement of requirements) {
      const inUse = strict ? answerInUse(requirement.filesInQuestion(seen), seen) : [];
      record(requirement.flag, [...requirement.ask(seen), ...inUse]);
    }
    if (listsCertificates && requirements.length === 0)
      record('--certificates', opaqueFileAnswers(bundle).map(asDoubt));
    const mounted = bundle.sources.filter(
      (source) =>
        isMounted(source, seen) &&
        (isWaitingForKubelet(source, seen) || !requirements.some((one) => one.speaksFor?.(source, seen))),
    );
    // A doubt about a source that nobody asked about is only a warning.
    record(
      'mount',
      mounted.map((source) => answerMounted(source, seen)),
      !strict || requirements.length > 0,
    );
    if (strict) {
      const inUse = requirements.length === 0 ? answerInUse('all', seen) : [];
      record('--strict', [...own.filter(isAboutPresentSet).map(no), ...inUse]);
    } else if (
      bundle.stage !== 'verified' &&
      requirements.some((one) => one.flag === '--serves' && one.concerns(seen))
    ) {
      warnings.push(NOT_VERIFIED);
    }
  }

  const [first, second] = answers.flatMap(({ answer, passes }) =>
    !passes && 'finding' in answer ? answer.finding : [],
  );
  // The bundle's own trouble is what to mend, and often the cause of the other.
  const isUnsettled = answers[0]?.passes === false;
  const behind = first && second && isUnsettled ? finding(first.reason, `${second.message}; ${first.message}`) : first;
  return { answers, behind, warnings, needs };
}

// Whether a bundle is healthy, by what its sidecar says.

/** Under `--strict` any other warning counts, including one that a later sidecar adds. */
const NOT_ABOUT_THE_PRESENT_SET = new Set<string>([
  'NameLost',
  'UsageLost',
  'IntermediatesLost',
  'RootChanged',
  'KeyTypeChanged',
  'FieldLost',
  'FieldEmptied',
  'ApplicationRestarted',
  'StickyFolder',
]);

export const isAboutPresentSet = ({ reason }: Finding): boolean => !NOT_ABOUT_THE_PRESENT_SET.has(reason);

function unsettled({ stage, taken, settled, error }: BundleStatus): Finding | undefined {
  // A bundle can be settled and have an error, on a sidecar without conditions.
  if (taken && settled && !error) return undefined;
  const state =
    stage === 'waiting'
      ? 'it has no files'
      : taken
        ? 'its files may not reflect the newest values'
        : `it is at the stage "${stage}"`;
  return finding('BundleUnsettled', error ? `${state}: ${error}` : state);
}

export function answerSettled(seen: SeenBundle): Answer {
  const { bundle } = seen;
  const open = bundle.conditions?.filter(({ status }) => status !== 'True') ?? [];
  // A step that has failed says more than one that is under way.
  const failure = rejectionOf(bundle) ?? open.find(({ status }) => status === 'False');
  if (failure) return no(finding(failure.reason, failure.message));
  if (open[0]) return unknown(finding(open[0].reason, open[0].message));
  const trouble = unsettled(bundle) ?? checkOlderBundle(seen);
  return trouble ? no(trouble) : yes('settled', `its newest values have reached the stage "${bundle.stage}"`);
}

// Sets that a pod keeps out of its volume: whether waiting can still help, and whether `--force` can.

const REJECTIONS = ['RolledBack', 'CanaryFailed'];

export const rejectionOf = ({ conditions }: BundleStatus): Condition | undefined =>
  conditions?.find(({ status, reason }) => status === 'False' && REJECTIONS.includes(reason));

/** Whether the sidecar has read the newest that this source has, or what it takes to find out. */
function hasReadNewest(source: BundleStatus['sources'][number], seen: SeenBundle): boolean | Need {
  const { refresh } = seen;
  if (isMounted(source, seen)) {
    if (!refresh?.touch) return { action: 'refresh', touchesPod: true, isOptional: true };
    return !isWaitingForKubelet(source, seen);
  }
  const origin = originOf(source.reference);
  if (origin?.kind === 'aws') return refresh?.requestedAt !== undefined || { action: 'refresh', isOptional: true };
  if (!origin || !isKubernetes(origin)) return true;
  const present = presentVersionOf(origin, seen);
  if (typeof present === 'object' && present !== null) return present;
  // If the operator may not look, the watch is trusted: it is quicker than a person.
  return present === null || present === (source.version ?? 'none');
}

export interface Prospect {
  /** The newest set was rejected, so the pod will stay behind. */
  readonly isHopeless: boolean;
  readonly needs: readonly Need[];
}

export function prospectOf(seen: SeenBundle, requirements: readonly Requirement[]): Prospect {
  const { conditions = [], sources, held } = seen.bundle;
  const mayChange =
    !rejectionOf(seen.bundle) ||
    (held !== undefined && seen.forced?.includes(held.set)) ||
    conditions.some(({ type, status }) => (type === 'Read' || type === 'Accepted') && status !== 'True') ||
    requirements.some((one) => one.awaitsLaterVersion?.(seen));
  if (mayChange) return { isHopeless: false, needs: [] };
  const results = sources.map((source) => hasReadNewest(source, seen));
  return {
    isHopeless: results.every((result) => result === true),
    needs: results.filter((result) => typeof result === 'object'),
  };
}

export function checkForceable({ bundle: { held } }: SeenBundle): Finding | undefined {
  if (!held || held.forceable) return undefined;
  const message = 'it holds back a set, and its sidecar cannot see certferry/force. Delete the pod to end the hold';
  return finding('NotForceable', message);
}
