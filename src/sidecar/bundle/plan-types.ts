// What the plan step takes and gives.
import type { X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { WARNING_REASONS } from '../../api/reasons/warning-reasons.ts';
import type { OutputFile, Retiring } from '../../lib/data.ts';

/** A keystore differs each time that it is made, so a change is judged by its password and the files beside it. */
export interface SaltedFile extends Omit<OutputFile, 'bytes'> {
  readonly password: string;
  readonly make: () => Promise<Buffer>;
}

export type PlannedFile = OutputFile | SaltedFile;

/** A certificate that the application can present, in however many forms the set holds it. */
export interface Leaf {
  readonly certificate: X509Certificate;
  /** The leaf first, and then its issuers. */
  readonly chain: readonly X509Certificate[];
  /** Every file that holds the leaf or its key. */
  readonly files: readonly string[];
  /** PEM files to hand to a client. They may be one file, and are unset if only DER or a keystore has the leaf. */
  readonly certFile?: string;
  readonly keyFile?: string;
  /** The private key as PEM, unless it is encrypted with a password that is not at hand. */
  key(): Buffer | undefined;
}

/** What a set of files holds. Names are those in the volume. The functions parse, so call them only when needed. */
export interface SetContents {
  readonly files: readonly string[];
  /** Nothing for a file that is missing or damaged. */
  read(name: string): Buffer | undefined;
  /** The leaf of tls.crt comes first, and servers' leaves come before clients'. */
  leaves(): readonly Leaf[];
  /** The IDs of those leaves, which are known without parsing. */
  readonly leafIds: readonly string[];
  /** The chain of the first leaf. */
  chain(): readonly X509Certificate[];
  /** Known without parsing: when the set was planned, each leaf could serve and led to the pod's CAs, if it had any. */
  readonly hasOnlyWorkableLeaves?: boolean;
  /** The files that are lists of CAs. */
  readonly caFiles: readonly string[];
  /** The CAs in all of those files. One that is among `parsed` is not parsed again. */
  cas(parsed?: readonly X509Certificate[]): readonly X509Certificate[];
  casIn(file: string, parsed?: readonly X509Certificate[]): readonly X509Certificate[];
}

/** The CAs in the pod's other bundles. */
export interface OtherCas {
  /** It changes when CAs that `read` has given do. */
  readonly version: number;
  /** A CA that several files hold may come more than once. */
  read(): readonly X509Certificate[];
}

export const NO_OTHER_CAS: OtherCas = { version: 0, read: () => [] };

/** The last good set. Before the first one, it has no files. */
export interface VolumeContents extends SetContents {
  readonly retiring: Retiring;
  /** The source that gave the first leaf, if one in SOURCE did. */
  readonly leafSource?: string;
  /** That set's `provenance` as the state file gives it back, not yet validated. */
  readonly provenance?: unknown;
}

export const EMPTY_VOLUME: VolumeContents = {
  files: [],
  read: () => undefined,
  leaves: () => [],
  leafIds: [],
  chain: () => [],
  caFiles: [],
  cas: () => [],
  casIn: () => [],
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
  readonly certificates?: {
    readonly chains: readonly (readonly X509Certificate[])[];
    readonly cas: readonly X509Certificate[];
  };
  /** As PEM, by the ID of their leaf: the keys that the files hold only under a password. */
  readonly openedKeys?: ReadonlyMap<string, Buffer>;
  /** With PUBLISH_CA: the CAs to publish, and those of them that the leaf leads to. */
  readonly trust?: { readonly cas: readonly X509Certificate[]; readonly issuers: readonly X509Certificate[] };
}

export interface RefusedPlan extends PlanNotes {
  readonly verdict: 'refused';
  readonly reason: Reason;
  readonly message: string;
}

export type Plan = AcceptedPlan | RefusedPlan;

/** Collects the notes on the way to a plan, whether or not the set is refused. */
export class Remarks {
  readonly #warnings: Warning[] = [];
  readonly #now: number;
  #requeueAt?: number;

  constructor(now: number) {
    this.#now = now;
  }

  warn(reason: keyof typeof WARNING_REASONS, message: string): void {
    this.add([{ reason, message }]);
  }

  add(warnings: readonly Warning[]): void {
    for (const { reason, message } of warnings)
      if (!this.#warnings.some((known) => known.message === message)) this.#warnings.push({ reason, message });
  }

  /** Notes a wall time at which the same inputs may give another result. */
  changesAt(time: number): void {
    if (time > this.#now) this.#requeueAt = Math.min(time, this.#requeueAt ?? time);
  }

  get notes(): PlanNotes {
    return { warnings: this.#warnings, requeueAt: this.#requeueAt };
  }
}
