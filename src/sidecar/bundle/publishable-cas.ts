// The CAs that PUBLISH_CA puts into a caBundle, so that the API server trusts the bundle's first leaf.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { quote } from '../../lib/errors.ts';
import { distinct, isSelfSigned, nameOf } from '../../pki/certificate.ts';
import { anchorsOf } from '../../pki/chain.ts';
import { findPath } from '../../pki/path.ts';
import { keyThatGoRefuses } from '../../pki/strength.ts';
import { publicSource } from './cas.ts';
import { refuse } from './inputs.ts';
import type { AcceptedPlan, Leaf, OtherCas, Remarks } from './plan-types.ts';

type Identity = Pick<Leaf, 'certificate' | 'chain'>;

const untrusted = (leaf: X509Certificate, problem: string): Error =>
  refuse(`PUBLISH_CA cannot make the certificate ${quote(nameOf(leaf))} trusted: ${problem}`, 'LeafUntrusted');

/** Of the public roots, a caBundle needs only those that the leaf leads to. */
async function withoutPublicRoots(
  cas: readonly X509Certificate[],
  identity: Identity | undefined,
): Promise<X509Certificate[]> {
  const roots = new Set((await publicSource()).cas.map(({ fingerprint256 }) => fingerprint256));
  const anchors = anchorsOf(identity?.chain ?? [], cas);
  return cas.filter((ca) => !roots.has(ca.fingerprint256) || anchors.includes(ca));
}

/** What PUBLISH_CA publishes. `wanted` come from the sources: a CA that only CA_OVERLAP keeps is not among them. */
export async function trustToPublish(
  spec: BundleSpec,
  identity: Identity | undefined,
  wanted: readonly X509Certificate[],
  otherCas: OtherCas,
): Promise<AcceptedPlan['trust']> {
  if (spec.publishCa.length === 0) return undefined;
  const cas = spec.ca.includes('public') ? await withoutPublicRoots(wanted, identity) : wanted;
  if (!identity) return { cas, issuers: [] };
  const { certificate: leaf, chain } = identity;
  if (cas.length === 0 && isSelfSigned(leaf)) return { cas: [leaf], issuers: [leaf] };
  const issuers = anchorsOf(chain, cas);
  if (issuers.length > 0) return { cas, issuers };
  const elsewhere = distinct(anchorsOf(chain, otherCas.read()));
  if (elsewhere.length > 0) return { cas: [...cas, ...elsewhere], issuers: elsewhere };
  const problem =
    cas.length === 0
      ? 'the bundle has no CA. Add ca.crt to the source, or set CA'
      : "it leads to none of the bundle's CAs. Add its CA to them, or the missing intermediate to its chain";
  throw untrusted(leaf, problem);
}

/** Keeps the issuers under which the API server would take the leaf now, and refuses a leaf that has none. */
export function withValidIssuers(
  trust: AcceptedPlan['trust'],
  identity: Identity | undefined,
  now: number,
  remarks: Remarks,
): AcceptedPlan['trust'] {
  if (!trust || !identity) return trust;
  const { certificate: leaf, chain } = identity;
  const problems: string[] = [];
  const issuers = trust.issuers.filter((ca) => {
    // Go takes a leaf that is itself among the CAs.
    if (ca.raw.equals(leaf.raw)) return true;
    const { problem, changesAt } = findPath(leaf, chain.slice(1), [ca], now, keyThatGoRefuses);
    for (const time of changesAt) remarks.changesAt(time);
    if (problem) problems.push(problem);
    return !problem;
  });
  if (issuers.length === 0) throw untrusted(leaf, `${problems[0]}. Reissue it under a CA that the API server takes`);
  return { ...trust, issuers };
}
