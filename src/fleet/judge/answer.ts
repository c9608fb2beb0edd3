// The answers that a pod can give, and the shape of a question.
import type { Warning } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { SourceStatus } from '../../api/status-schema.ts';
import type { KubernetesOrigin } from '../../config/reference.ts';
import { Fault, explain } from '../../lib/errors.ts';
import type { Observation, SeenBundle } from './observation.ts';

/** Why something is behind, or what is worth a warning. */
export type Finding = Warning;

export const finding = (reason: Reason, message: string): Finding => ({ reason, message });

export const findingOf = (error: unknown, fallback: Reason): Finding =>
  finding((error instanceof Fault && error.reason) || fallback, explain(error));

/** "a, b, c and 4 more". */
export const someOf = (names: readonly string[], most = 3): string =>
  `${names.slice(0, most).join(', ')}${names.length > most ? ` and ${names.length - most} more` : ''}`;

/** One ground for a yes, as `--json` lists it. */
export interface Proof {
  readonly kind:
    | 'settled'
    | 'file'
    | 'version'
    | 'refresh'
    | 'mount'
    | 'process'
    | 'handshake'
    | 'ca-list'
    | 'reload'
    | 'hook'
    | 'command';
  readonly detail: string;
}

/** What the collector could do to turn `unknown` into an answer. */
export type Need =
  | { readonly action: 'look-up'; readonly object: KubernetesOrigin }
  | {
      readonly action: 'ask-again';
      /** The sidecar awaits a source or a port, and not its own work. */
      readonly mayLast?: boolean;
    }
  | {
      readonly action: 'refresh';
      /** The kubelet must update the pod's volumes too. */
      readonly touchesPod?: boolean;
    };

export type Answer =
  | { readonly answer: 'yes'; readonly evidence: readonly Proof[] }
  /** Something is seen or known to be old. */
  | { readonly answer: 'no'; readonly finding: Finding }
  /** A step is under way, or could not be seen. It never passes. */
  | { readonly answer: 'unknown'; readonly finding: Finding; readonly need?: Need }
  /** All was done, and nothing shows the result. Only `--allow-unverified` passes it. */
  | { readonly answer: 'unverified'; readonly finding: Finding };

export type Objection = Exclude<Answer, { answer: 'yes' }>;

export const yes = (kind: Proof['kind'], detail: string): Answer => ({ answer: 'yes', evidence: [{ kind, detail }] });
export const no = (finding: Finding): Objection => ({ answer: 'no', finding });
export const unknown = (finding: Finding, need?: Need): Objection => ({ answer: 'unknown', finding, need });
export const unverified = (finding: Finding): Objection => ({ answer: 'unverified', finding });

const WORST_FIRST = ['no', 'unknown', 'unverified'] as const;

export function worstOf(answers: readonly Answer[]): Objection | undefined {
  for (const kind of WORST_FIRST) {
    const found = answers.find((one): one is Objection => one.answer === kind);
    if (found) return found;
  }
  return undefined;
}

/** The answer to "are they all so?". With no parts there is no evidence, and so no answer. */
export function allOf(parts: readonly Answer[]): Answer | undefined {
  if (parts.length <= 1) return parts[0];
  return (
    worstOf(parts) ?? { answer: 'yes', evidence: parts.flatMap((part) => ('evidence' in part ? part.evidence : [])) }
  );
}

/** The files of a bundle that its consumers must be shown to use. */
export type FileChoice = 'all' | readonly string[];

/** Among the names of files, this stands for their list, which changes when one is removed. */
export const FILE_LIST = '.';

/** What the operator can ask of a pod, beyond that it is healthy. */
export interface Question {
  readonly flag: string;
  /** What a bundle must have for this to concern it. A pod needs such a bundle, unless it is exempt. */
  readonly subject: string;
  concerns(seen: SeenBundle): boolean;
  /** The parts of the answer about the files. Even a bundle that it does not concern may have an unreadable file. */
  ask(seen: SeenBundle): Answer[];
  filesInQuestion(seen: SeenBundle): FileChoice;
  exempts?(bundles: readonly SeenBundle[], seen: Observation): boolean;
  /** What the pod's spec says against it, whatever its sidecars hold. */
  unmetByPod?(bundles: readonly SeenBundle[], seen: Observation): Finding | undefined;
  /** Whether the answer also shows how new this source is. */
  speaksFor?(source: SourceStatus, seen: SeenBundle): boolean;
  /** Whether it asks for a version that the sidecar has yet to read. */
  awaitsLaterVersion?(seen: SeenBundle): boolean;
}
