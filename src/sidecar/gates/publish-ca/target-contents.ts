// From a target object to what it trusts, and back to a patch.
import type { X509Certificate } from 'node:crypto';
import type { CaTarget } from '../../../config/spec.ts';
import { encodeCaBundle, holds, readCaBundle, type CaBundle } from './ca-bundle-field.ts';
import { LEASES_ANNOTATION, formatLeases, parseLeases, type Leases } from './ca-leases.ts';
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
