import type { X509Certificate } from 'node:crypto';
import type { StepResult } from '../../../api/conditions.ts';
import type { BundleSpec } from '../../../config/spec.ts';
import type { Environment, Runtime } from '../../../lib/runtime.ts';

/** What one replica asks of the targets. */
export interface CaNeeds {
  /** Of the newest good set: its CAs, and those of them that its leaf leads to. Absent while there is none. */
  readonly wanted?: { readonly cas: readonly X509Certificate[]; readonly issuers: readonly X509Certificate[] };
  /** The issuers of the leaf in the volume, and of each earlier leaf that the application may still serve. */
  readonly inUse: readonly X509Certificate[];
}

/** The Published condition, and whether the wanted leaf may be written now. */
export interface Publication extends StepResult {
  readonly mayWrite: boolean;
}

/** Keeps one bundle's CAs in the targets of PUBLISH_CA. */
export interface CaPublisher {
  /** Answers at once from what it has seen, and goes on working towards these needs. */
  publish(needs: CaNeeds): Publication;
  /** Reads the targets again now. */
  refresh(): void;
  stop(): void;
}

export interface PublisherContext extends Runtime {
  readonly environment: Environment;
  readonly resyncInterval: number;
}

export type PublisherSettings = Pick<BundleSpec, 'publishCa' | 'publishDelay' | 'caOverlap'>;
