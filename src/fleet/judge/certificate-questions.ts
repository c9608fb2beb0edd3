// `--serves`, `--issued-by`, `--trusts` and `--distrusts`.
import type { X509Certificate } from 'node:crypto';
import type { BundleStatus, CertificateStatus, CopiedLeaf, FileStatus } from '../../api/status-schema.ts';
import { quote } from '../../lib/errors.ts';
import { certificatesFromPem, describeCertificate, isIssuedBy, nameOf } from '../../pki/certificate.ts';
import { orderChain } from '../../pki/chain.ts';
import { unverified, finding, no, someOf, unknown, yes, type Answer, type Question, FILE_LIST } from './answer.ts';
import { closedFiles, filesOf, filesWith, hasCas, ofKind, opaqueFileAnswers } from './bundle-contents.ts';
import type { SeenBundle } from './observation.ts';

const SERVER_AUTH = '1.3.6.1.5.5.7.3.1';

/** With no file, it is the leaf that certferry has checked. */
type Leaf = Partial<CopiedLeaf> & Pick<CopiedLeaf, 'chain'>;

const find = (held: readonly CertificateStatus[], wanted: X509Certificate): CertificateStatus | undefined =>
  held.find(({ fingerprint }) => fingerprint === wanted.fingerprint256);

const leavesOf = (bundle: BundleStatus): Leaf[] => [
  ...ofKind(bundle, 'leaf').map((leaf) => ({ chain: [leaf, ...issuersOf(leaf, ofKind(bundle, 'chain'))] })),
  ...(bundle.inventory?.leaves ?? []),
];

/** A bundle may have several leaves, whose chains are listed together. */
function issuersOf({ issuer }: CertificateStatus, links: readonly CertificateStatus[]): CertificateStatus[] {
  const direct = links.filter(({ subject }) => subject === issuer);
  const others = links.filter((link) => !direct.includes(link));
  return [...new Set([...direct, ...direct.flatMap((link) => issuersOf(link, others))])];
}

const nameLeaf = ({ file }: Leaf): string => (file ? `the leaf in ${quote(file)}` : 'its leaf');

/** A certificate that arrived shows that its source is new, but says nothing of another source. */
const speaksForSoleSource = (concerns: Question['concerns']): Question['speaksFor'] => {
  return (_, seen) => seen.bundle.sources.length === 1 && concerns(seen);
};

function aboutLeaves(
  flag: string,
  choose: (seen: SeenBundle) => Leaf[],
  answer: (leaf: Leaf, seen: SeenBundle) => Answer,
): Question {
  const concerns = (seen: SeenBundle): boolean =>
    choose(seen).length > 0 || closedFiles(seen.bundle, 'a leaf').length > 0;
  return {
    flag,
    subject: 'a leaf',
    concerns,
    ask: (seen) => [...choose(seen).map((leaf) => answer(leaf, seen)), ...opaqueFileAnswers(seen.bundle, 'a leaf')],
    filesInQuestion: (seen) =>
      choose(seen).flatMap(({ chain: [leaf] }) => filesWith(seen.bundle, leaf?.fingerprint ?? '')),
    speaksFor: speaksForSoleSource(concerns),
  };
}

const bundlesOfPod = ({ replies }: SeenBundle): BundleStatus[] =>
  replies.flatMap(({ status }) => status?.bundles ?? []);

const isNamedAlike = (a: CertificateStatus, b: CertificateStatus): boolean =>
  (a.subject !== '' && a.subject === b.subject) || a.names.some((name) => b.names.includes(name));

/** Whether the two could be one leaf before and after a renewal, and not a pair that serves side by side. */
function hasSamePurpose(wanted: X509Certificate, { pem = '' }: CertificateStatus): boolean {
  const [held] = certificatesFromPem(pem);
  if (!held) return true;
  const isForServers = ({ keyUsage }: X509Certificate): boolean => keyUsage?.includes(SERVER_AUTH) ?? true;
  return (
    held.publicKey.asymmetricKeyType === wanted.publicKey.asymmetricKeyType &&
    isForServers(held) === isForServers(wanted)
  );
}

export function serves(leaves: readonly X509Certificate[]): Question {
  const wanted = leaves.map((leaf) => ({ leaf, described: describeCertificate(leaf, 'leaf') }));
  const findWanted = ({ chain: [held] }: Leaf): CertificateStatus | undefined =>
    wanted.find(({ described }) => described.fingerprint === held?.fingerprint)?.described;
  const mayPrecedeWanted = ({ chain: [held] }: Leaf): boolean =>
    wanted.some(({ leaf, described }) => held && isNamedAlike(described, held) && hasSamePurpose(leaf, held));

  function leavesInQuestion(seen: SeenBundle): Leaf[] {
    const all = leavesOf(seen.bundle);
    if (!bundlesOfPod(seen).flatMap(leavesOf).some(findWanted)) return all;
    // The pod has the leaf, so another that certferry has checked is a second identity, such as a client's. One in
    // some other file may be a copy that was left behind, unless it has other names and no key, as a peer's has.
    const isLeftBehind = ({ file, hasKey, chain: [held] }: Leaf): boolean =>
      file !== undefined && (hasKey || wanted.some(({ described }) => held && isNamedAlike(described, held)));
    return all.filter((leaf) => findWanted(leaf) ?? (mayPrecedeWanted(leaf) || isLeftBehind(leaf)));
  }

  return aboutLeaves('--serves', leavesInQuestion, (leaf) => {
    const found = findWanted(leaf);
    if (found) return yes('file', `${nameLeaf(leaf)} has the serial ${found.serial}`);
    return no(finding('OtherLeaf', `it has another leaf${leaf.file ? ` in ${quote(leaf.file)}` : ''}`));
  });
}

/** The chain does not reach the wanted CAs. That shows another issuer only if it is known where the chain leads. */
function answerOtherIssuer(leaf: Leaf, seen: SeenBundle, issuers: readonly CertificateStatus[]): Answer {
  const { bundle } = seen;
  const top = leaf.chain.at(-1);
  const cas = bundlesOfPod(seen).flatMap((one) => ofKind(one, 'ca'));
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

/** The first of the issuers from which the leaf descends. It goes by signature, since two roots often share a name. */
export function issuerAmong(
  issuers: readonly X509Certificate[],
  leaf: X509Certificate,
  others: readonly X509Certificate[],
): X509Certificate | undefined {
  // Only a CA can pass trust on.
  const cas = others.filter(({ ca }) => ca);
  const path = orderChain(leaf, cas);
  return issuers.find((issuer) => path.some((link) => isIssuedBy(link, issuer)));
}

export function issuedBy(issuers: readonly X509Certificate[]): Question {
  const described = issuers.map((issuer) => describeCertificate(issuer, 'ca'));
  // Replicas share a chain, and checking its signatures costs more than asking a pod.
  const known = new Map<string, X509Certificate | undefined>();
  function anchorOf(pem: string): X509Certificate | undefined {
    const [leaf, ...others] = certificatesFromPem(pem);
    return leaf && issuerAmong(issuers, leaf, others);
  }
  return {
    ...aboutLeaves(
      '--issued-by',
      ({ bundle }) => leavesOf(bundle),
      (leaf, seen) => {
        const chain = leaf.chain.map(({ pem }) => pem).join('');
        if (!known.has(chain)) known.set(chain, anchorOf(chain));
        const anchor = known.get(chain);
        if (!anchor) return answerOtherIssuer(leaf, seen, described);
        return yes('file', `${nameLeaf(leaf)} descends by signature from ${quote(nameOf(anchor))}`);
      },
    ),
    // A client that holds only CAs has nothing to reissue.
    exempts: (bundles) => bundles.some(({ bundle }) => hasCas(bundle)),
  };
}

const holdsCas = ({ bundle }: SeenBundle): boolean => hasCas(bundle) || closedFiles(bundle).length > 0;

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
  if (stale.length > 0) return unverified(finding('CaNotTrusted', `it has CAs without ${name} in ${someOf(stale)}`));
  return yes('file', `${name} is in ${someOf(having) || (found.file ?? 'its CA file')}`);
}

export const trusts = (cas: readonly X509Certificate[]): Question => ({
  flag: '--trusts',
  subject: 'CAs',
  concerns: holdsCas,
  ask: ({ bundle }) => [
    ...(hasCas(bundle) ? cas.map((ca) => answerTrusted(ca, bundle)) : []),
    ...opaqueFileAnswers(bundle),
  ],
  filesInQuestion: ({ bundle }) => {
    if (!hasCas(bundle)) return [];
    const held = cas.flatMap((ca) => find(ofKind(bundle, 'ca'), ca) ?? []);
    const files = filesWithAny(bundle, held);
    return files.length > 0 ? files : 'all';
  },
  speaksFor: speaksForSoleSource(holdsCas),
});

/** Nothing shows which file had a CA before. One that has no certificate now counts if it is named as if it had. */
const mayHaveHeldCas = ({ name, fingerprints, opaque, isIdentity }: FileStatus): boolean =>
  !isIdentity && (fingerprints.length > 0 || opaque !== undefined || /^ca|root|trust|\.(crt|cer|pem|der)$/i.test(name));

export function distrusts(cas: readonly X509Certificate[]): Question {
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

      yes('file', `none of those CAs is in ${someOf(bundle.files, 10)}`),
    ],
    filesInQuestion: ({ bundle }) => [
      FILE_LIST,
      ...filesOf(bundle)
        .filter(mayHaveHeldCas)
        .map(({ name }) => name),
    ],
    speaksFor: speaksForSoleSource(concerns),
  };
}
