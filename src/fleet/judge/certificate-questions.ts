// `--serves`, `--issued-by`, `--trusts` and `--distrusts`.
import type { X509Certificate } from 'node:crypto';
import type { BundleStatus, CertificateStatus, CopiedLeaf } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { certificatesFromPem, describeCertificate, isIssuedBy, nameOf } from '../../pki/certificate.ts';
import { orderChain } from '../../pki/chain.ts';
import { doubt, finding, no, someOf, unknown, yes, type Answer, type Requirement } from './answer.ts';
import { closedFiles, filesOf, filesWith, hasCas, hasLeaf, ofKind, opaqueFileAnswers } from './bundle-contents.ts';
import type { SeenBundle } from './observation.ts';
import { fileChanges, mayHideCas, mayHideLeaf, olderCaAnswers, olderLeafAnswers } from './older-sidecars.ts';

/** With no file, it is the leaf that certferry has checked. */
type Leaf = Partial<CopiedLeaf> & Pick<CopiedLeaf, 'chain'>;

const find = (held: readonly CertificateStatus[], wanted: X509Certificate): CertificateStatus | undefined =>
  held.find(({ fingerprint }) => fingerprint === wanted.fingerprint256);

const leavesOf = (bundle: BundleStatus): Leaf[] => [
  ...(hasLeaf(bundle) ? [{ chain: [...ofKind(bundle, 'leaf'), ...ofKind(bundle, 'chain')] }] : []),
  ...(bundle.inventory?.leaves ?? []),
];

const nameLeaf = ({ file }: Leaf): string => (file ? `the leaf in ${quote(file)}` : 'its leaf');

/** A certificate that arrived shows that its source is new, but says nothing of another source. */
const speaksForSoleSource = (concerns: Requirement['concerns']): Requirement['speaksFor'] => {
  return (_, seen) => seen.bundle.sources.length === 1 && concerns(seen);
};

function aboutLeaves(
  flag: string,
  choose: (bundle: BundleStatus) => Leaf[],
  answer: (leaf: Leaf, bundle: BundleStatus) => Answer,
): Requirement {
  const concerns = ({ bundle }: SeenBundle): boolean =>
    choose(bundle).length > 0 || closedFiles(bundle).length > 0 || mayHideLeaf(bundle);
  const identityFiles = (bundle: BundleStatus): string[] => {
    const names = fileChanges(bundle).flatMap((file) => (file.isIdentity ? file.name : []));
    return names.length > 0 ? names : [...bundle.files];
  };
  return {
    flag,
    subject: 'a leaf',
    concerns,
    ask: ({ bundle }) => [
      ...choose(bundle).map((leaf) => answer(leaf, bundle)),
      ...opaqueFileAnswers(bundle),
      ...olderLeafAnswers(bundle),
    ],
    filesInQuestion: ({ bundle }) =>
      choose(bundle).flatMap(({ file, chain: [leaf] }) => [
        ...(file ? [] : identityFiles(bundle)),
        ...filesWith(bundle, leaf?.fingerprint ?? ''),
      ]),
    speaksFor: speaksForSoleSource(concerns),
  };
}

export function serves(leaves: readonly X509Certificate[]): Requirement {
  const wanted = leaves.map((leaf) => describeCertificate(leaf, 'leaf'));
  const isNamedAlike = (a: CertificateStatus, b: CertificateStatus): boolean =>
    (a.subject !== '' && a.subject === b.subject) || a.names.some((name) => b.names.includes(name));
  // Beside the pod's own leaf, one with other names and no key is a peer's.
  function ownLeaves(bundle: BundleStatus): Leaf[] {
    const all = leavesOf(bundle);
    const alike = [...wanted, ...ofKind(bundle, 'leaf')];
    const own = all.filter(
      ({ file, hasKey, chain: [leaf] }) => !file || hasKey || alike.some((one) => leaf && isNamedAlike(one, leaf)),
    );
    return own.length > 0 && closedFiles(bundle).length === 0 ? own : all;
  }
  return aboutLeaves('--serves', ownLeaves, (leaf) => {
    const found = wanted.find(({ fingerprint }) => fingerprint === leaf.chain[0]?.fingerprint);
    if (found) return yes('file', `${nameLeaf(leaf)} has the serial ${found.serial}`);
    return no(finding('OtherLeaf', `it has another leaf${leaf.file ? ` in ${quote(leaf.file)}` : ''}`));
  });
}

/** The chain does not reach the wanted CAs. That shows another issuer only if it is known where the chain leads. */
function answerOtherIssuer(leaf: Leaf, bundle: BundleStatus, issuers: readonly CertificateStatus[]): Answer {
  const top = leaf.chain.at(-1);
  const cas = ofKind(bundle, 'ca');
  const roots = [...issuers, ...cas.filter(({ subject, issuer }) => subject === issuer)];
  const other = `${nameLeaf(leaf)} has another issuer`;
  if (!top || top.subject === top.issuer || roots.some(({ subject }) => subject === top.issuer))
    return no(finding('OtherIssuer', other));
  const [chain, missing] = [`the chain of ${nameLeaf(leaf)}`, quote(top.issuer)];
  if (
    !leaf.file &&
    bundle.warnings?.some(({ reason }) => reason === 'ChainIncomplete' || reason === 'IntermediatesLost')
  )
    return unknown(finding('ChainIncomplete', `${chain} is incomplete: it lacks ${missing}`));
  // A leaf that another root has issued looks like one that lacks its intermediate.
  if (cas.length === 0) return no(finding('OtherIssuer', `${other}, ${missing}, or its chain is incomplete`));
  return unknown(
    finding('IssuerUnknown', `${chain} is incomplete, or leads to another root: it ends below ${missing}`),
  );
}

export function issuedBy(issuers: readonly X509Certificate[]): Requirement {
  const described = issuers.map((issuer) => describeCertificate(issuer, 'ca'));
  // Replicas share a chain, and checking its signatures costs more than asking a pod.
  const known = new Map<string, X509Certificate | undefined>();
  function anchorOf(pem: string): X509Certificate | undefined {
    const [leaf, ...others] = certificatesFromPem(pem);
    // By signature, since an old and a new root often share a name. Only a CA can pass trust on.
    const cas = others.filter(({ ca }) => ca);
    const path = leaf ? orderChain(leaf, cas) : [];
    return issuers.find((issuer) => path.some((link) => isIssuedBy(link, issuer)));
  }
  return {
    ...aboutLeaves('--issued-by', leavesOf, (leaf, bundle) => {
      const chain = leaf.chain.map(({ pem }) => pem).join('');
      if (!known.has(chain)) known.set(chain, anchorOf(chain));
      const anchor = known.get(chain);
      if (!anchor) return answerOtherIssuer(leaf, bundle, described);
      return yes('file', `${nameLeaf(leaf)} descends by signature from ${quote(nameOf(anchor))}`);
    }),
    // A client that holds only CAs has nothing to reissue.
    exempts: (bundles) => bundles.some(({ bundle }) => hasCas(bundle)),
  };
}

const holdsCas = ({ bundle }: SeenBundle): boolean =>
  hasCas(bundle) || closedFiles(bundle).length > 0 || mayHideCas(bundle);

/** The files other than the chain that hold any of these. */
const filesWithAny = (bundle: BundleStatus, cas: readonly CertificateStatus[]): string[] => {
  const wanted = new Set(cas.map(({ fingerprint }) => fingerprint));
  const leaves = new Set(leavesOf(bundle).map(({ chain }) => chain[0]?.fingerprint));
  return filesOf(bundle)
    .filter(({ fingerprints }) => fingerprints.some((one) => wanted.has(one) && !leaves.has(one)))
    .filter(({ fingerprints, isIdentity }) => !isIdentity && !fingerprints.some((one) => leaves.has(one)))
    .map(({ name }) => name);
};

function answerTrusted(ca: X509Certificate, bundle: BundleStatus): Answer {
  const all = ofKind(bundle, 'ca');
  // Where there is a CA file, that is what the application reads.
  const inCaFile = all.filter(({ file }) => file === undefined);
  const held = inCaFile.length > 0 ? inCaFile : all;
  const [found, name] = [find(held, ca), quote(nameOf(ca))];
  if (!found) return no(finding('CaNotTrusted', `it does not trust ${name}`));
  if (found.retiringSince) return no(finding('CaNotTrusted', `it trusts ${name} only until CA_OVERLAP ends`));
  // Or it reads a copy that was left behind, such as a truststore with only the old root.
  const having = filesWith(bundle, found.fingerprint);
  const stale = filesWithAny(bundle, held).filter((file) => !having.includes(file));
  if (stale.length > 0) return doubt(finding('CaNotTrusted', `it has CAs without ${name} in ${someOf(stale)}`));
  return yes('file', `${name} is in ${someOf(having) || (found.file ?? 'its CA file')}`);
}

export const trusts = (cas: readonly X509Certificate[]): Requirement => ({
  flag: '--trusts',
  subject: 'CAs',
  concerns: holdsCas,
  ask: ({ bundle }) => [
    ...(hasCas(bundle) ? cas.map((ca) => answerTrusted(ca, bundle)) : []),
    ...opaqueFileAnswers(bundle),
    ...olderCaAnswers(bundle),
  ],
  filesInQuestion: ({ bundle }) => {
    if (!hasCas(bundle)) return [];
    const held = cas.flatMap((ca) => find(ofKind(bundle, 'ca'), ca) ?? []);
    const files = filesWithAny(bundle, held);
    return files.length > 0 ? files : 'all';
  },
  speaksFor: speaksForSoleSource(holdsCas),
});

export function distrusts(cas: readonly X509Certificate[]): Requirement {
  function whereKept(ca: X509Certificate, bundle: BundleStatus): string | undefined {
    const kept = find(ofKind(bundle, 'ca'), ca);
    const where = kept?.file ? ` in ${kept.file}` : kept?.retiringSince ? ' until CA_OVERLAP ends' : '';
    if (kept) return `it still trusts ${quote(nameOf(ca))}${where}`;
    // An application that is given one file for both trusts the CAs of its own chain.
    if (find(ofKind(bundle, 'chain'), ca)) return `it still has ${quote(nameOf(ca))} in the chain of its leaf`;
    const files = filesWith(bundle, ca.fingerprint256);
    return files.length > 0 ? `it still has ${quote(nameOf(ca))} in ${someOf(files)}` : undefined;
  }
  const keptIn = (bundle: BundleStatus): string[] => cas.flatMap((ca) => whereKept(ca, bundle) ?? []);
  const concerns = (seen: SeenBundle): boolean => holdsCas(seen) || keptIn(seen.bundle).length > 0;
  return {
    flag: '--distrusts',
    subject: 'CAs',
    concerns,
    ask: ({ bundle }) => [
      ...keptIn(bundle).map((message) => no(finding('CaStillTrusted', message))),
      ...opaqueFileAnswers(bundle),
      ...olderCaAnswers(bundle),
      yes('file', `none of those CAs is in ${someOf(bundle.files, 10)}`),
    ],
    // Nothing shows which file had the CA before.
    filesInQuestion: () => 'all-but-leaf',
    speaksFor: speaksForSoleSource(concerns),
  };
}
