// Which certificates issued a leaf, and in what order they follow it.
import type { X509Certificate } from 'node:crypto';
import { yieldToEventLoop } from '../lib/clock.ts';
import { enforce } from '../lib/limits.ts';
import { isIssuedBy, isSelfIssued, isSignedBy, notAfter } from './certificate.ts';

/** A fixed order, so that the order of the input never shows in the output. */
export function byLatestExpiry(a: X509Certificate, b: X509Certificate): number {
  return notAfter(b) - notAfter(a) || Buffer.compare(a.raw, b.raw);
}

const isRoot = (certificate: X509Certificate): number => Number(isSelfIssued(certificate));

/** Whether one issuer comes in two forms, each signed by another CA. */
function hasAlternatives(chain: readonly X509Certificate[]): boolean {
  const signed = chain.slice(1).filter((certificate) => !isSelfIssued(certificate));
  return signed.some((a) => signed.some((b) => a.subject === b.subject && a.issuer !== b.issuer));
}

/** As near to the supplied order as it can be, with each issuer after something that it issued. */
function inSuppliedOrder(leaf: X509Certificate, supplied: readonly X509Certificate[]): X509Certificate[] {
  const chain = [leaf];
  for (;;) {
    const next = supplied.find((issuer) => !chain.includes(issuer) && chain.some((link) => isIssuedBy(link, issuer)));
    if (!next) return chain;
    chain.push(next);
  }
}

/** The leaf, then each issuer after what it issued. Of two issuers, a cross-signed one and its path come first. */
export function orderChain(leaf: X509Certificate, others: readonly X509Certificate[]): X509Certificate[] {
  const candidates = others.toSorted((a, b) => isRoot(a) - isRoot(b) || byLatestExpiry(a, b));
  const chain = new Set<X509Certificate>();
  const follow = (certificate: X509Certificate): void => {
    enforce('chain', chain.add(certificate).size);
    for (const issuer of candidates) if (!chain.has(issuer) && isIssuedBy(certificate, issuer)) follow(issuer);
  };
  follow(leaf);
  // Simple clients take the first form that fits, so whoever stored both chose which that is.
  if (!hasAlternatives([...chain])) return [...chain];
  return inSuppliedOrder(
    leaf,
    others.filter((certificate) => chain.has(certificate)),
  );
}

/** Those of the CAs that a chain leads to by signature. Each is enough, alone, for a peer that is shown that chain. */
export function anchorsOf(chain: readonly X509Certificate[], cas: readonly X509Certificate[]): X509Certificate[] {
  return cas.filter((ca) => chain.some((link) => link.raw.equals(ca.raw) || isIssuedBy(link, ca)));
}

/** A usual chain has fewer links, and so never waits. */
const SIGNATURES_WITHOUT_PAUSE = 8;

/** Checks each signature that a path from the leaf could use, yielding between them. `isSignedBy` then answers at once. */
export async function learnSignatures(
  leaf: X509Certificate,
  supplied: readonly X509Certificate[],
  cas: readonly X509Certificate[],
): Promise<void> {
  const reached = new Set([leaf]);
  let checked = 0;
  for (const link of reached) {
    enforce('chain', reached.size);
    const issuers = supplied.filter((one) => link.checkIssued(one) || one.subject === link.issuer);
    for (const issuer of [...issuers, ...cas.filter((ca) => link.checkIssued(ca))]) {
      if (++checked > SIGNATURES_WITHOUT_PAUSE) await yieldToEventLoop();
      if (isSignedBy(link, issuer) && issuers.includes(issuer) && link.checkIssued(issuer)) reached.add(issuer);
    }
  }
}
