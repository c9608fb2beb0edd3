// The verdict on one bundle: whether it is settled, its answers to the questions, and whether waiting can still help.
import type { Condition } from '../../api/conditions.ts';
import type { BundleStatus } from '../../api/status-schema.ts';
import {
  allOf,
  finding,
  no,
  unknown,
  worstOf,
  yes,
  type Answer,
  type Finding,
  type Need,
  type Objection,
  type Question,
} from './answer.ts';
import { opaqueFileAnswers } from './bundle-contents.ts';
import { answerInUse, sidecarTooOld } from './consumers.ts';
import type { SeenBundle } from './observation.ts';
import { answerMounted, hasReadNewest, isMounted, isWaitingForKubelet } from './source-questions.ts';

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

const REJECTIONS = ['RolledBack', 'CanaryFailed'];

export interface BundleCriteria {
  readonly questions: readonly Question[];
  readonly strict?: boolean;
  readonly allowUnverified?: boolean;
  /** Each pod is made to read its sources again. */
  readonly refresh?: boolean;
  /** The report lists certificates, and should say where it may miss some. */
  readonly listsCertificates?: boolean;
}

export interface Answered {
  /** A flag, `settled`, `mount` or `in use`. */
  readonly question: string;
  readonly answer: Answer;
}

export interface BundleVerdict {
  readonly answers: readonly Answered[];
  /** What keeps the bundle from passing. */
  readonly objection?: Objection;
  /** The newest set was rejected, so the pod will stay behind. */
  readonly isHopeless: boolean;
  readonly warnings: readonly Finding[];
  readonly needs: readonly Need[];
}

const isAboutPresentSet = ({ reason }: Finding): boolean => !NOT_ABOUT_THE_PRESENT_SET.has(reason);

const rejectionOf = ({ conditions }: BundleStatus): Condition | undefined =>
  conditions?.find(({ status, reason }) => status === 'False' && REJECTIONS.includes(reason));

/** Whether the sidecar reports what every question needs. */
export const reportsEnough = ({ conditions, inventory, stage }: BundleStatus): boolean =>
  conditions !== undefined && (inventory !== undefined || stage === 'waiting');

function answerSettled(seen: SeenBundle): Answer {
  const { bundle } = seen;
  if (!reportsEnough(bundle)) return unknown(sidecarTooOld(seen, 'inventory of its files'));
  const open = bundle.conditions?.filter(({ status }) => status !== 'True') ?? [];
  // A step that has failed says more than one that is under way.
  const failure = rejectionOf(bundle) ?? open.find(({ status }) => status === 'False');
  if (failure) return no(finding(failure.reason, failure.message));
  // The set was accepted, so that a renewal goes in, but it has CAs that its source no longer has.
  const keptCas = bundle.warnings?.find(({ reason }) => reason === 'CaKept');
  if (keptCas) return no(keptCas);
  if (open[0]) {
    const { reason, message } = open[0];
    const isRefreshing = open.every((one) => one.reason === 'Refreshing');
    return unknown(finding(reason, message), isRefreshing ? { action: 'ask-again', mayLast: true } : undefined);
  }
  if (!bundle.settled) return unknown(finding('AwaitingRefresh', 'its files may not reflect the newest values'));
  return yes('settled', `its newest values have reached the stage "${bundle.stage}"`);
}

/** For the mounted sources whose freshness no question shows, if the operator wants to know it. */
function answerMounts(seen: SeenBundle, { questions, refresh, strict }: BundleCriteria): Answer[] {
  const isWanted = refresh === true || (strict === true && questions.length === 0);
  return seen.bundle.sources
    .filter((source) => isMounted(source, seen))
    .filter(
      (source) =>
        isWaitingForKubelet(source, seen) || (isWanted && !questions.some((one) => one.speaksFor?.(source, seen))),
    )
    .map((source) => answerMounted(source, seen));
}

/** The parts of each answer about a bundle that has files. */
function askOfFiles(seen: SeenBundle, criteria: BundleCriteria): [question: string, parts: Answer[]][] {
  const { questions, strict } = criteria;
  return [
    ...questions.map((one): [string, Answer[]] => [
      one.flag,
      [...one.ask(seen), ...answerInUse(one.filesInQuestion(seen), seen)],
    ]),
    ['mount', answerMounts(seen, criteria)],
    ['in use', questions.length === 0 ? answerInUse('all', seen) : []],
    ['--strict', strict ? (seen.bundle.warnings ?? []).filter(isAboutPresentSet).map(no) : []],
  ];
}

/** A bundle's own trouble is what to fix, and often the cause of a wrong answer, so the two are told together. */
function objectionOf(settled: Answer, others: readonly Answer[], { bundle }: SeenBundle): Objection | undefined {
  const worst = worstOf(others);
  if (settled.answer === 'yes') return worst;
  if (worst?.answer !== 'no') return settled;
  const { reason, message } = settled.finding;
  if (worst.finding.reason !== 'OldValueInUse') return no(finding(reason, `${worst.finding.message}; ${message}`));
  // Both tell of the same listener, and the consumer's answer also names its container.
  const isSameCause = bundle.conditions?.some((one) => one.type === 'Verified' && one.reason === reason);
  return isSameCause ? no(finding(reason, worst.finding.message)) : settled;
}

/** Whether a rejection is the last word, or what it takes to find out. */
function isRejectionFinal(seen: SeenBundle, questions: readonly Question[]): boolean | Need[] {
  const { conditions = [], sources, held } = seen.bundle;
  const mayChange =
    !rejectionOf(seen.bundle) ||
    (held !== undefined && seen.forced?.includes(held.set)) ||
    conditions.some(({ type, status }) => (type === 'Read' || type === 'Accepted') && status !== 'True') ||
    questions.some((one) => one.awaitsLaterVersion?.(seen));
  if (mayChange) return false;
  const results = sources.map((source) => hasReadNewest(source, seen));
  return results.every((result) => result === true) || results.filter((result) => typeof result === 'object');
}

export function judgeBundle(seen: SeenBundle, criteria: BundleCriteria): BundleVerdict {
  const { bundle } = seen;
  const { questions, allowUnverified, listsCertificates, refresh } = criteria;
  const settled = answerSettled(seen);
  const asked = bundle.stage !== 'waiting' && reportsEnough(bundle) ? askOfFiles(seen, criteria) : [];
  const parts = asked.flatMap(([, answers]) => answers);
  const isAllowed = ({ answer }: Answer): boolean => allowUnverified === true && answer === 'unverified';
  const objection = objectionOf(
    settled,
    parts.filter((part) => !isAllowed(part)),
    seen,
  );
  const unlisted = listsCertificates && questions.length === 0 ? opaqueFileAnswers(bundle) : [];
  const isFinal = isRejectionFinal(seen, questions);
  // A restart for variables waits for the kubelet's next update of the pod, which an annotation brings forward.
  const awaitsKubelet = refresh && bundle.conditions?.some(({ reason }) => reason === 'KubeletBehind');
  return {
    answers: [
      { question: 'settled', answer: settled },
      ...asked.flatMap(([question, answers]) => {
        const answer = allOf(answers);
        return answer ? { question, answer } : [];
      }),
    ],
    objection,
    isHopeless: isFinal === true,
    warnings: [
      // What makes the pod behind is not said again as a warning.
      ...(bundle.warnings ?? []).filter(({ message }) => !objection?.finding.message.includes(message)),
      ...[...parts.filter(isAllowed), ...unlisted].flatMap((part) => ('finding' in part ? part.finding : [])),
    ],
    needs: [
      ...[settled, ...parts, ...unlisted].flatMap((part) => (part.answer === 'unknown' ? (part.need ?? []) : [])),
      ...(Array.isArray(isFinal) ? isFinal : []),
      ...(awaitsKubelet ? [{ action: 'refresh', touchesPod: true } as const] : []),
    ],
  };
}

export function checkForceable({ bundle: { held } }: SeenBundle): Finding | undefined {
  if (!held || held.forceable) return undefined;
  const message = 'it holds back a set, and its sidecar cannot see certferry/force. Delete the pod to end the hold';
  return finding('NotForceable', message);
}
