// What the plan step takes and gives.
import type { X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { Retiring } from '../../lib/data.ts';
import type { PlannedFile } from './files.ts';

/** The last good set. Before the first one, it has no files. The functions parse, so call them only when needed. */
export interface VolumeContents {
  /** Their names, after RENAME. */
  readonly files: readonly string[];
  /** Nothing for a file that is missing or damaged. */
  read(name: string): Buffer | undefined;
  /** The leaf first. */
  chain(): readonly X509Certificate[];
  cas(): readonly X509Certificate[];
  readonly retiring: Retiring;
  /** The source whose tls.crt gave the leaf, if one in SOURCE did. */
  readonly leafSource?: string;
  /** That set's `provenance`, as the state file gives it back: absent for an older volume, and not yet validated. */
  readonly provenance?: unknown;
}

export const EMPTY_VOLUME: VolumeContents = {
  files: [],
  read: () => undefined,
  chain: () => [],
  cas: () => [],
  retiring: {},
};

interface PlanNotes {
  /** For an accepted plan, all that concern its set, for as long as that set stays. */
  readonly warnings: readonly Warning[];
  /** When the same readings would give another plan. */
  readonly requeueAt?: number;
}

export interface AcceptedPlan extends PlanNotes {
  readonly verdict: 'accepted';
  readonly files: readonly PlannedFile[];
  readonly retiring: Retiring;
  readonly leafSource?: string;
  /** What the next plan needs to know of this one, as JSON for the state file. It holds no secret value. */
  readonly provenance?: object;
  /** The certificates of the set, so that nobody parses them again. */
  readonly certificates?: { readonly chain: readonly X509Certificate[]; readonly cas: readonly X509Certificate[] };
  /** With PUBLISH_CA: the CAs to publish, and those of them that the leaf leads to. */
  readonly trust?: { readonly cas: readonly X509Certificate[]; readonly issuers: readonly X509Certificate[] };
}

export interface RefusedPlan extends PlanNotes {
  readonly verdict: 'refused';
  readonly reason: Reason;
  readonly message: string;
}

export type Plan = AcceptedPlan | RefusedPlan;
