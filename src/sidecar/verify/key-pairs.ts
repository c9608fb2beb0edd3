// The certificate and key that the sidecar presents to a server that asks its clients for one.
import type { KeyPair } from '../../lib/net/tls-question.ts';
import { certificatesToPem } from '../../pki/certificate.ts';
import type { Leaf } from '../bundle/plan-types.ts';

// A verification or a trial needs the same pair many times. Only a few are kept for all bundles, since they are large.
const recentPairs = new Map<string, KeyPair | undefined>();
const MOST_PAIRS = 4;

export function keyPairOf(leaf: Leaf | undefined): KeyPair | undefined {
  if (!leaf) return undefined;
  const id = leaf.chain.map(({ fingerprint256 }) => fingerprint256).join();
  if (!recentPairs.has(id)) {
    const key = leaf.key();
    if (recentPairs.size >= MOST_PAIRS) recentPairs.clear();
    recentPairs.set(id, key && { cert: certificatesToPem(leaf.chain), key });
  }
  return recentPairs.get(id);
}
