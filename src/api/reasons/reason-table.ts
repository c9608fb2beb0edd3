// The table of reason codes. Codes are public and stable; the troubleshooting page is generated from here.
import { ACCEPTED_REASONS } from './accepted-reasons.ts';
import { VERIFIED_REASONS } from './evidence-reasons.ts';
import { FLEET_REASONS } from './fleet-reasons.ts';
import { CANARY_REASONS, PUBLISHED_REASONS, UPSTREAM_REASONS } from './gate-reasons.ts';
import { COMPANION_REASONS, NOTIFIED_REASONS, VARIABLE_REASONS } from './notify-reasons.ts';
import type { ReasonEntry } from './reason-entry.ts';
import { SCAN_REASONS } from './scan-reasons.ts';
import { PROCESS_REASONS, TRIAL_REASONS, WRITTEN_REASONS } from './reconcile-reasons.ts';
import { AWS_REASONS, DISCOVERY_REASONS, READ_REASONS } from './source-reasons.ts';
import { WARNING_REASONS } from './warning-reasons.ts';

export const REASON_GROUPS = {
  'Reading a source': READ_REASONS,
  'Reading from AWS': AWS_REASONS,
  'Checking the values': ACCEPTED_REASONS,
  'Warnings about the values': WARNING_REASONS,
  'Publishing the CA': PUBLISHED_REASONS,
  "Trying a client's servers": UPSTREAM_REASONS,
  'The canary': CANARY_REASONS,
  'Writing the volume': WRITTEN_REASONS,
  'Notifying the application': { ...NOTIFIED_REASONS, ...COMPANION_REASONS },
  'Verifying what it serves': VERIFIED_REASONS,
  Variables: VARIABLE_REASONS,
  Trials: TRIAL_REASONS,
  'The sidecar': PROCESS_REASONS,
  Discovery: DISCOVERY_REASONS,
  'The fleet': FLEET_REASONS,
  'A scan': SCAN_REASONS,
} as const;

type Groups = typeof REASON_GROUPS;
export type Reason = { [Title in keyof Groups]: keyof Groups[Title] }[keyof Groups];

export const REASONS = Object.assign({}, ...Object.values(REASON_GROUPS)) as Readonly<Record<Reason, ReasonEntry>>;
