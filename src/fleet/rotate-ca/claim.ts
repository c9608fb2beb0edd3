// Which run of `rotate-ca` may edit a trust object.
//
// Two runs in opposite directions could each remove the root from which the other is reissuing. So a run first writes
// its name into an annotation, and makes each later edit only if that is still there. The newest run takes over, so that
// one that was killed holds nothing up. Only while `--reissue` runs can no opposite run take over: its leaves may be on
// their way.
import * as v from 'valibot';
import { Fault } from '../../lib/errors.ts';

export const CLAIM_ANNOTATION = 'certferry/rotation';

export interface Claim {
  /** Random, for each run. */
  readonly run: string;
  /** The fingerprint of the root that the run moves to. */
  readonly to: string;
  readonly isReissuing?: boolean;
}

const StoredClaim = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ run: v.string(), to: v.string(), isReissuing: v.optional(v.boolean()) }),
);

/** An annotation that does not parse is nobody's claim. */
export function parseClaim(text: string | undefined): Claim | undefined {
  const { success, output } = v.safeParse(StoredClaim, text);
  return success ? output : undefined;
}

/** Throws if `own` may not replace the stored claim. `removal` is the command that removes the annotation. */
export function checkTakeover(stored: Claim | undefined, own: Claim, removal: string): void {
  if (!stored?.isReissuing || stored.to === own.to) return;
  throw new Fault(
    'failed',
    `a rotation to another root is running its --reissue. Wait for that to end. If it was killed, run: ${removal}`,
  );
}

/** Throws if the stored claim is no longer this run's. */
export function checkStillOwn(stored: Claim | undefined, own: Claim): void {
  if (stored?.run === own.run) return;
  if (!stored)
    throw new Fault('failed', `another run has ended, or something has removed ${CLAIM_ANNOTATION}. This run stops`);
  const other = stored.to === own.to ? 'a later run of this rotation' : 'a rotation to another root';
  throw new Fault('failed', `${other} has taken over. This run stops; reissue nothing more for it`);
}
