// What a target should hold next. Pure; all times are on the API server's clock.
import type { X509Certificate } from 'node:crypto';
import { editCaBundle } from './ca-bundle-field.ts';
import { casIn, isHeld, sameBundles, type Contents, type Lease, type Leases } from './target-contents.ts';
import type { Timing } from './timing.ts';

/** What a replica saw in the target before, in case that has been reset since. */
export interface Memory {
  readonly leases: Leases;
  readonly cas: ReadonlyMap<string, X509Certificate>;
}

export interface MergeInput {
  readonly needed: readonly X509Certificate[];
  readonly memory: Memory;
  /** Since when this replica has known each CA to be held. */
  readonly heldSince: ReadonlyMap<string, number>;
  /** False until every replica has had time to renew. */
  readonly mayRemove: boolean;
  readonly now: number;
}

export interface Merge extends Required<Contents> {
  /** Why a patch is due, if one is: a caBundle lacks a CA, a lease needs writing, or something has run out. */
  readonly due?: 'add' | 'renew' | 'remove';
}

/**
 * 1. Take the leases from the annotation, or from memory if the annotation is gone.
 * 2. Give a new lease to each of certferry's CAs that has none, since some replica may need it.
 * 3. Renew the lease of each CA that this replica needs.
 * 4. Drop the leases that have run out.
 * 5. Add each CA with a live lease wherever it is missing, and remove certferry's own CAs that have no lease.
 */
export function merge(contents: Contents, input: MergeInput, timing: Pick<Timing, 'lease' | 'renewBelow'>): Merge {
  const { needed, memory, heldSince, mayRemove, now } = input;
  const isLive = (lease: Lease | undefined): boolean => lease !== undefined && lease.neededUntil > now;
  const recalled = [...memory.leases].filter(([, lease]) => isLive(lease));
  const leases = new Map<string, Lease>(
    contents.leases ?? recalled.map(([fingerprint, { neededUntil }]) => [fingerprint, { neededUntil }]),
  );
  let renews = !contents.leases;

  for (const { addedByCertferry, certificate } of contents.bundles.flatMap(({ entries }) => entries)) {
    if (!addedByCertferry || leases.has(certificate.fingerprint256)) continue;
    leases.set(certificate.fingerprint256, { neededUntil: now + timing.lease });
    renews = true;
  }

  for (const { fingerprint256: fingerprint } of needed) {
    const lease = leases.get(fingerprint) ?? { neededUntil: 0 };
    renews ||= lease.neededUntil < now + timing.renewBelow || lease.heldSince === undefined;
    leases.set(fingerprint, {
      neededUntil: Math.max(lease.neededUntil, now + timing.lease),
      heldSince: lease.heldSince ?? heldSince.get(fingerprint),
    });
  }

  const ended = mayRemove ? [...leases].filter(([, lease]) => !isLive(lease)) : [];
  for (const [fingerprint] of ended) leases.delete(fingerprint);

  const known = new Map([...memory.cas, ...casIn(contents), ...needed.map((ca) => [ca.fingerprint256, ca] as const)]);
  const live = [...known.values()].filter(({ fingerprint256 }) => isLive(leases.get(fingerprint256)));
  const adds = live.some(({ fingerprint256 }) => !isHeld(contents, fingerprint256));
  const bundles = contents.bundles.map((bundle) => editCaBundle(bundle, live, (ca) => leases.has(ca)));
  for (const [fingerprint, { neededUntil }] of leases)
    if (!isHeld(contents, fingerprint)) leases.set(fingerprint, { neededUntil });

  const removes = ended.length > 0 || !sameBundles(contents, { bundles });
  return { bundles, leases, due: adds ? 'add' : renews ? 'renew' : removes ? 'remove' : undefined };
}
