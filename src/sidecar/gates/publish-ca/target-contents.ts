// From a target object to what it trusts, and back to a patch.
import type { X509Certificate } from 'node:crypto';
import type { CaTarget } from '../../../config/spec.ts';
import { isoTime } from '../../../lib/clock.ts';
import { encodeCaBundle, holds, readCaBundle, type CaBundle } from './ca-bundle-field.ts';
import { KINDS, type TargetObject } from './target-kinds.ts';

export interface Contents {
  /** One for each webhook. The other kinds have one in all. */
  readonly bundles: readonly CaBundle[];
  /** Unset if the annotation is missing. */
  readonly leases?: Leases;
}

/** Throws if the object has no place for a CA, or holds something else there. */
export function readContents(kind: CaTarget['kind'], object: TargetObject): Contents {
  // Webhooks mostly share one caBundle, which is then parsed once.
  const parsed = new Map<unknown, CaBundle>();
  const bundles = KINDS[kind].fields(object).map((field) => {
    const bundle = parsed.get(field.value) ?? readCaBundle(field);
    parsed.set(field.value, bundle);
    return bundle;
  });
  return { bundles, leases: parseLeases(object.metadata.annotations?.[LEASES_ANNOTATION]) };
}

/** The CAs that any of the bundles holds, by fingerprint. */
export const casIn = ({ bundles }: Contents): Map<string, X509Certificate> =>
  new Map(
    bundles.flatMap(({ entries }) => entries.map(({ certificate }) => [certificate.fingerprint256, certificate])),
  );

export const isHeld = ({ bundles }: Contents, fingerprint: string): boolean =>
  bundles.every((bundle) => holds(bundle, fingerprint));

/** The fingerprints of the CAs that every bundle holds. */
export const heldCas = (contents: Contents): string[] =>
  [...casIn(contents).keys()].filter((ca) => isHeld(contents, ca));

export const sameBundles = (a: Contents, b: Contents): boolean =>
  a.bundles.every(({ text }, index) => text === b.bundles[index]?.text);

/** A merge patch that the API server applies only to this version of the object. */
export function patchFor(kind: CaTarget['kind'], object: TargetObject, from: Contents, to: Required<Contents>): object {
  return {
    metadata: {
      resourceVersion: object.metadata.resourceVersion,
      annotations: { [LEASES_ANNOTATION]: formatLeases(to.leases) },
    },
    ...(!sameBundles(from, to) && KINDS[kind].patch(to.bundles.map(encodeCaBundle), object)),
  };
}

/** Through it, replicas tell each other which CAs they need. Its times are on the API server's clock. */
export const LEASES_ANNOTATION = 'certferry/ca-leases';

export interface Lease {
  /** Any replica may move this on, and any may remove the CA once it has passed. */
  readonly neededUntil: number;
  /** Since when every caBundle of the target has held the CA. It is written by a replica that has seen it there. */
  readonly heldSince?: number;
}

/** By the CA's SHA-256 fingerprint. */
export type Leases = ReadonlyMap<string, Lease>;

type StoredLease = Partial<Record<keyof Lease, unknown>> | null;

const FINGERPRINT = /^[\dA-F]{2}(:[\dA-F]{2}){31}$/;

const timeOf = (text: unknown): number | undefined => (typeof text === 'string' && Date.parse(text)) || undefined;

/** An annotation or an entry that cannot be read counts as missing, which only ever keeps a CA for longer. */
export function parseLeases(annotation: string | undefined): Leases | undefined {
  let entries: [string, StoredLease][];
  try {
    entries = Object.entries(JSON.parse(annotation ?? '') as Record<string, StoredLease>);
  } catch {
    return undefined;
  }
  const leases = new Map<string, Lease>();
  for (const [fingerprint, entry] of entries) {
    const neededUntil = timeOf(entry?.neededUntil);
    if (neededUntil && FINGERPRINT.test(fingerprint))
      leases.set(fingerprint, { neededUntil, heldSince: timeOf(entry?.heldSince) });
  }
  return leases;
}

export function formatLeases(leases: Leases): string {
  const entries = [...leases].map(([fingerprint, { neededUntil, heldSince }]) => [
    fingerprint,
    { heldSince: heldSince && isoTime(heldSince), neededUntil: isoTime(neededUntil) },
  ]);
  return JSON.stringify(Object.fromEntries(entries));
}
