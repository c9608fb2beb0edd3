// Whether a peer that trusts some CAs would accept a chain. Where Go and OpenSSL differ, the stricter one counts.
import type { X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { isoTime } from '../lib/clock.ts';
import { quote } from '../lib/errors.ts';
import { isAmong, isSelfSigned, isSignedBy, issuerNameOf, nameOf, notAfter, notBefore } from './certificate.ts';
import { hasUnknownCritical, isVersion1, issuerBytes, pathLengthOf, subjectBytes } from './extensions.ts';
import { comparisonsFor, forbiddenName, hasUncheckedConstraints } from './names.ts';
import { weakKey, weakSignature, type KeyRule } from './strength.ts';

export interface PathVerdict {
  /** Why no path leads to an anchor. Absent if one does. */
  readonly problem?: string;
  /** When an issuer that was looked at comes into date or expires, which may change the verdict. */
  readonly changesAt: readonly number[];
}

/** Of a name with a name constraint, in all. Go and OpenSSL bound them too. */
const MOST_COMPARISONS = 250_000;

/** What stops a peer from reading a certificate at all. */
function problemOfForm(certificate: X509Certificate): string | undefined {
  if (certificate.serialNumber.startsWith('-')) return 'has a negative serial number, which Go refuses';
  const isUnknown = hasUnknownCritical(certificate) || hasUncheckedConstraints(certificate);
  return isUnknown ? 'has a critical extension that Go does not know' : undefined;
}

/** Roots from before extensions cannot say that they are CAs. */
export const isCa = (one: X509Certificate): boolean => one.ca || (isVersion1(one) && isSelfSigned(one));

/** `below` is the path from the leaf up to this issuer. */
function problemOfIssuer(issuer: X509Certificate, below: readonly X509Certificate[], now: number): string | undefined {
  if (!isCa(issuer)) return 'is not a CA';
  if (notAfter(issuer) < now) return `expired at ${isoTime(notAfter(issuer))}`;
  if (notBefore(issuer) > now) return `is not valid until ${isoTime(notBefore(issuer))}`;
  // Go also counts a CA that only renews its own key.
  const intermediates = below.length - 1;
  if (intermediates > pathLengthOf(issuer))
    return `has a path length limit of ${pathLengthOf(issuer)}, and the chain needs ${intermediates}`;
  const [name] = below.flatMap((certificate) => forbiddenName(certificate, issuer) ?? []);
  return name === undefined ? problemOfForm(issuer) : `has name constraints that rule out ${quote(name)}`;
}

function problemOfLink(certificate: X509Certificate, issuer: X509Certificate): string | undefined {
  const issued = quote(nameOf(certificate));
  if (!certificate.checkIssued(issuer)) return `does not fit the extensions of ${issued}`;
  if (!isDeepStrictEqual(subjectBytes(issuer), issuerBytes(certificate)))
    return `encodes its name differently from ${issued}, and Go compares the bytes`;
  const weakness = weakSignature(certificate);
  return weakness && `issued ${issued}, which ${weakness}`;
}

/** Tries every way up from the leaf, since a cross-signed chain has several. The leaf's own dates are not judged. */
export function findPath(
  leaf: X509Certificate,
  supplied: readonly X509Certificate[],
  anchors: readonly X509Certificate[],
  now: number,
  problemOfKey: KeyRule = weakKey,
): PathVerdict {
  const unreadable = problemOfForm(leaf);
  if (unreadable) return { problem: `it ${unreadable}`, changesAt: [] };
  const isAnchor = (certificate: X509Certificate): boolean => isAmong(certificate, anchors);
  if (isAnchor(leaf) && isSelfSigned(leaf)) return { changesAt: [] };

  const candidates = [...anchors, ...supplied];
  const fewestBelow = new Map<X509Certificate, number>();
  // A fault in a link says more than a dead end does.
  const [faults, deadEnds]: [string[], string[]] = [[], []];
  let comparisons = 0;

  function problemOfSize(issuer: X509Certificate, below: readonly X509Certificate[]): string | undefined {
    if (comparisons <= MOST_COMPARISONS) comparisons += comparisonsFor(below, issuer);
    return comparisons > MOST_COMPARISONS
      ? 'has too many name constraints for the number of names below it'
      : undefined;
  }

  function climb(certificate: X509Certificate, below: readonly X509Certificate[]): boolean {
    const named = candidates.filter((issuer) => issuer !== certificate && issuer.subject === certificate.issuer);
    if (named.length === 0) deadEnds.push(`its chain ends at the issuer ${quote(issuerNameOf(certificate))}`);
    return named.some((issuer) => {
      if (!isSignedBy(certificate, issuer)) {
        deadEnds.push(`${quote(nameOf(issuer))} has the right name but another key, and did not sign its chain`);
        return false;
      }
      if (below.length >= (fewestBelow.get(issuer) ?? Infinity)) return false;
      fewestBelow.set(issuer, below.length);
      const problem =
        problemOfSize(issuer, below) ??
        problemOfIssuer(issuer, below, now) ??
        problemOfKey(issuer) ??
        problemOfLink(certificate, issuer);
      if (problem) faults.push(`the issuer ${quote(nameOf(issuer))} ${problem}`);
      return !problem && (isAnchor(issuer) || climb(issuer, [...below, issuer]));
    });
  }

  const problem = climb(leaf, [leaf]) ? undefined : (faults[0] ?? deadEnds[0] ?? 'its issuers only sign each other');
  return { problem, changesAt: [...fewestBelow.keys()].flatMap((issuer) => [notBefore(issuer), notAfter(issuer) + 1]) };
}
