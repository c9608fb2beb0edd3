// Every question has one of three answers, and only a yes passes.
import type { Warning } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { SourceStatus } from '../../api/status-schema.ts';
import type { KubernetesOrigin } from '../../config/reference.ts';
import { Fault, explain } from '../../lib/errors.ts';
import type { Pod } from './listed-pod.ts';
import type { SeenBundle } from './observation.ts';

export interface Evidence {
  readonly kind: 'settled' | 'file' | 'version' | 'refresh' | 'mount' | 'handshake' | 'process';
  readonly detail: string;
}

/** What the collector could do to turn "not known" into an answer. */
export type Need =
  | { readonly action: 'look-up'; readonly object: KubernetesOrigin }
  | { readonly action: 'ask-again' }
  | {
      readonly action: 'refresh';
      /** The kubelet must act too. */
      readonly touchesPod?: boolean;
      /** It is worth doing only in a wait, and no failure if the operator lacks the right. */
      readonly isOptional?: boolean;
    };

export type Answer =
  | { readonly answer: 'yes'; readonly evidence: readonly Evidence[] }
  | { readonly answer: 'no'; readonly finding: Finding }
  | {
      readonly answer: 'unknown';
      readonly finding: Finding;
      readonly need?: Need;
      /** Without `--strict` it is a warning, since pods that passed before must not start to fail. */
      readonly isTolerated?: boolean;
    };

export const yes = (kind: Evidence['kind'], detail: string): Answer => ({
  answer: 'yes',
  evidence: [{ kind, detail }],
});
export const no = (finding: Finding): Answer => ({ answer: 'no', finding });
export const unknown = (finding: Finding, need?: Need): Answer => ({ answer: 'unknown', finding, need });
export const doubt = (finding: Finding): Answer => ({ answer: 'unknown', finding, isTolerated: true });

export const asDoubt = (one: Answer): Answer => (one.answer === 'unknown' ? { ...one, isTolerated: true } : one);

export const isDoubt = (one: Answer): boolean => one.answer === 'unknown' && one.isTolerated === true;

/** The answer to "are they all so?". With no parts there is no evidence, and so no answer. */
export function allOf(parts: readonly Answer[]): Answer | undefined {
  if (parts.length <= 1) return parts[0];
  return (
    parts.find(({ answer }) => answer === 'no') ??
    parts.find((part) => part.answer === 'unknown' && !part.isTolerated) ??
    parts.find(isDoubt) ?? {
      answer: 'yes',
      evidence: parts.flatMap((part) => ('evidence' in part ? part.evidence : [])),
    }
  );
}

/** Which files the application must be shown to use, under `--strict`. */
export type FileChoice = 'all' | 'all-but-leaf' | readonly string[];

/** What the operator can ask of a pod, beyond that it is healthy. */
export interface Requirement {
  readonly flag: string;
  /** What a bundle must have for this to concern it. A pod needs such a bundle, unless it is exempt. */
  readonly subject: string;
  concerns(seen: SeenBundle): boolean;
  /** The parts of the answer. Even a bundle that it does not concern may leave a doubt. */
  ask(seen: SeenBundle): Answer[];
  filesInQuestion(seen: SeenBundle): FileChoice;
  exempts?(bundles: readonly SeenBundle[], pod: Pod): boolean;
  /** What the pod's spec says against it, whatever its sidecars hold. */
  unmetByPod?(bundles: readonly SeenBundle[], pod: Pod): Finding | undefined;
  /** Whether the answer speaks for how new this source is. */
  speaksFor?(source: SourceStatus, seen: SeenBundle): boolean;
  /** Whether it asks for a version that the sidecar has yet to read. */
  awaitsLaterVersion?(seen: SeenBundle): boolean;
}

/** Why something is behind, or what is worth a warning. */
export type Finding = Warning;

export const finding = (reason: Reason, message: string): Finding => ({ reason, message });

export const findingOf = (error: unknown, fallback: Reason): Finding =>
  finding((error instanceof Fault && error.reason) || fallback, explain(error));

/** "a, b, c and 4 more". */
export const someOf = (names: readonly string[], most = 3): string =>
  `${names.slice(0, most).join(', ')}${names.length > most ? ` and ${names.length - most} more` : ''}`;
