// Whether a new leaf cannot work where the present one does. Such a set is held, with no setting.
import type { X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import { quote } from '../../lib/errors.ts';
import { issuerNameOf, nameOf } from '../../pki/certificate.ts';
import { anchorsOf } from '../../pki/chain.ts';
import { usageProblem } from '../../pki/usage.ts';
import type { Leaf, OtherCas, SetContents } from './plan-types.ts';

type Certificates = Pick<SetContents, 'leaves' | 'cas' | 'hasOnlyWorkableLeaves'>;

export interface PodFacts {
  readonly otherCas: Pick<OtherCas, 'read'>;
  /** Whether a listener presents this leaf of the present set. */
  readonly isServed: (leaf: Leaf) => boolean;
  /** EXPECT_ISSUER says where a leaf must lead, in place of the pod's CAs. */
  readonly expectsIssuer: boolean;
}

/** The leaf that this one replaces: the one that had its files, or else the only one. */
export function predecessorOf<Old extends Pick<Leaf, 'files'>>(
  leaf: Pick<Leaf, 'files'>,
  leaves: readonly unknown[],
  earlier: readonly Old[],
): Old | undefined {
  const inSameFiles = earlier.find(({ files }) => files.some((file) => leaf.files.includes(file)));
  return inSameFiles ?? (leaves.length === 1 && earlier.length === 1 ? earlier[0] : undefined);
}

function lostServerUse(old: Leaf, leaf: Leaf, { isServed }: PodFacts): Warning | undefined {
  const problem = usageProblem(leaf.chain, 'server');
  if (!problem || usageProblem(old.chain, 'server') || !isServed(old)) return undefined;
  return {
    reason: 'LeafNotForServers',
    message: `the new certificate ${quote(nameOf(leaf.certificate))} may not be used by a server, since ${problem}. Reissue it for servers`,
  };
}

function notTrusted({ certificate, chain }: Leaf): Warning {
  const issuer = issuerNameOf(chain.at(-1) ?? certificate);
  return {
    reason: 'LeafNotTrusted',
    message:
      `the new certificate ${quote(nameOf(certificate))} does not lead to the pod's CAs, and the present one does. ` +
      `Its chain ends at ${quote(issuer)}. Add that CA, store the whole chain, or reissue it`,
  };
}

/** A change to the CAs alone is never held: removing a CA must not wait for anything. */
export function whyUnworkable(present: Certificates, candidate: Certificates, pod: PodFacts): Warning | undefined {
  // The usual renewal parses and verifies nothing here.
  if (candidate.hasOnlyWorkableLeaves) return undefined;
  const [earlier, leaves] = [present.leaves(), candidate.leaves()];
  const podCas = (set: Certificates): X509Certificate[] => [...set.cas(), ...pod.otherCas.read()];
  for (const leaf of leaves) {
    const old = predecessorOf(leaf, leaves, earlier);
    if (!old) continue;
    const isSameChain =
      old.chain.length === leaf.chain.length && old.chain.every(({ raw }, index) => leaf.chain[index]?.raw.equals(raw));
    if (isSameChain) continue;
    const lostUse = lostServerUse(old, leaf, pod);
    if (lostUse) return lostUse;
    if (pod.expectsIssuer) continue;
    const cas = podCas(candidate);
    // A pod with no CAs says nothing of whom its peers trust.
    if (cas.length === 0 || anchorsOf(leaf.chain, cas).length > 0) continue;
    if (anchorsOf(old.chain, podCas(present)).length > 0) return notTrusted(leaf);
  }
  return undefined;
}
