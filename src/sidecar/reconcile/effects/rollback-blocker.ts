// Whether the proven set may be put back.
import type { Warning } from '../../../api/conditions.ts';
import type { OutputFile } from '../../../lib/data.ts';
import { unmetExpectation } from '../../bundle/expectations.ts';
import type { Readings } from '../../bundle/inputs.ts';
import type { SetContents } from '../../bundle/plan-types.ts';
import type { BundleState } from '../bundle-state.ts';
import { lifetimeOf, type Lifetime } from '../expiry.ts';
import { endedByExpiry, holdEndFor } from '../holds.ts';
import { contentsOfRevision } from '../volume-contents.ts';
import { firstToEnd } from './planner.ts';

export function lifetimeIn(contents: SetContents, now: number): Lifetime | undefined {
  const lifetimes = contents.leaves().map(({ certificate }) => lifetimeOf(certificate));
  return firstToEnd(lifetimes, now);
}

/** Why the set that failed must stay, if it must. `files` are the proven ones, and absent if they are damaged. */
export async function rollbackBlocker(
  { spec, ledger, disk, jitter }: BundleState,
  files: readonly OutputFile[] | undefined,
  readings: Readings,
  now: number,
): Promise<Warning | undefined> {
  const { current, proven, comparison, rejected } = ledger;
  const stays = (why: string): Warning => ({
    reason: 'NoWayBack',
    message: `the files failed a check (${(rejected ?? comparison?.failure)?.cause}), but stay, since ${why}`,
  });
  if (!files || !proven) return stays('the proven ones are damaged');

  const contents = contentsOfRevision(proven, files);
  const lifetime = lifetimeIn(contents, now);
  if (lifetime && now > lifetime.end && !spec.allowExpired) return stays('the proven leaf has expired');
  if (lifetime && now >= (holdEndFor(lifetime, disk.leaf, jitter) ?? Infinity)) return endedByExpiry(lifetime.end);

  // A field that gives no file of its own leaves nothing to judge.
  const expectFields = spec.expectFields.filter((field) => current?.files.includes(spec.rename.get(field) ?? field));
  const unmet = await unmetExpectation({ ...spec, expectFields }, contents, readings, now);
  return unmet === undefined ? undefined : stays(`the proven ones break an expectation: ${unmet}`);
}
