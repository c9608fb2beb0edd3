// The warnings that need no setting: ways in which a set is worse than the one that it replaces.
import { hash, type X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import { USAGES, type BundleSpec } from '../../config/spec.ts';
import { PEM_FILES, type Fields } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { isAmong, isIssuedBy, isSelfIssued, issuerNameOf, nameOf } from '../../pki/certificate.ts';
import { anchorsOf } from '../../pki/chain.ts';
import { issuerKeyId } from '../../pki/extensions.ts';
import { isValidFor, namesOf } from '../../pki/names.ts';
import { keyKindOf } from '../../pki/strength.ts';
import { usageProblem } from '../../pki/usage.ts';
import type { History } from './cas.ts';
import { isBlank, showNames, type Readings } from './inputs.ts';
import { chainIncomplete } from './leaves.ts';
import type { Leaf } from './plan-types.ts';
import type { Provenance, Regression, SourceRecord } from './provenance.ts';
import { predecessorOf } from './unworkable.ts';

type Certificates = readonly X509Certificate[];

/** OpenSSL reads all of a certificate's names for each question, so more than these are compared by their text. */
const MOST_NAMES = 250;

export interface JudgedLeaf extends Pick<Leaf, 'certificate' | 'chain' | 'files'> {
  /** The pod's CAs, and whether the chain leads to one of them. */
  readonly cas: Certificates;
  readonly isAnchored: boolean;
}

interface NewSet {
  readonly leaves: readonly JudgedLeaf[];
  readonly profile: string;
  readonly copies: Fields;
  readonly sources: readonly SourceRecord[];
}

/** An issuer as the certificates below it name it, so it is known even where the chain leaves it out. */
const issuerIdOf = (certificate: X509Certificate): string =>
  `${issuerKeyId(certificate) ?? ''} ${issuerNameOf(certificate)}`;

/** Whether two such IDs can mean one CA. A certificate need not name its issuer's key. */
function isSameIssuer(a: string, b: string): boolean {
  const nameIn = (id: string): string => id.slice(id.indexOf(' '));
  return a === b || a === nameIn(b) || b === nameIn(a);
}

const baselineOf = (earlier: readonly Regression[], kind: Regression['reason']): readonly string[] =>
  earlier.find(({ reason }) => reason === kind)?.baseline ?? [];

function changedRoot(
  held: Certificates,
  wasAnchored: boolean,
  { chain, cas, isAnchored }: JudgedLeaf,
  earlier: readonly Regression[],
): Regression[] {
  const [oldTop, top] = [held.at(-1), chain.at(-1)];
  // A leaf that signs itself has no root to leave.
  if (!oldTop || !top || (held.length === 1 && isSelfIssued(oldTop))) return [];
  const baseline = held.map(issuerIdOf);
  const known = [...baseline, ...baselineOf(earlier, 'RootChanged')];
  if (chain.map(issuerIdOf).some((id) => known.some((other) => isSameIssuer(id, other)))) return [];
  // Where the pod's CAs vouch for either leaf, this is a rotation, or TrustLost speaks.
  if (isAnchored || (cas.length > 0 && wasAnchored)) return [];
  const former = top.issuer === oldTop.issuer ? 'another key of that name' : quote(issuerNameOf(oldTop));
  const message = `the new chain ends at ${quote(issuerNameOf(top))}, and the last one ended at ${former}, so peers may not trust it. EXPECT_ISSUER would have refused it`;
  return [{ reason: 'RootChanged', message, baseline }];
}

function changedKeyType(old: X509Certificate, leaf: X509Certificate, earlier: readonly Regression[]): Regression[] {
  const [was, is] = [keyKindOf(old).type, keyKindOf(leaf).type];
  if (was === is || baselineOf(earlier, 'KeyTypeChanged').includes(is)) return [];
  const message = `the new key is ${is} and the last one was ${was}, so a peer or a list of ciphers that allows only ${was} will fail`;
  return [{ reason: 'KeyTypeChanged', message, baseline: [was] }];
}

/** Once an issuer is known to be an intermediate, each chain that stops below it is incomplete. */
function missingIntermediate(
  held: Certificates,
  { chain, cas, isAnchored }: JudgedLeaf,
  earlier: readonly Regression[],
): Regression[] {
  const top = chain.at(-1);
  if (!top || isSelfIssued(top)) return [];
  // Above an intermediate, what is gone may be a cross-signed root that peers trust by now.
  if (chain.length > 1 && cas.length === 0) return [];
  const isKnown =
    baselineOf(earlier, 'ChainIncomplete').includes(issuerIdOf(top)) ||
    held.slice(1).some((issuer) => !isSelfIssued(issuer) && isIssuedBy(top, issuer));
  if (!isKnown || isAnchored) return [];
  return [{ reason: 'ChainIncomplete', message: chainIncomplete(top), baseline: [issuerIdOf(top)] }];
}

const usagesOf = (chain: Certificates): string[] => USAGES.filter((usage) => !usageProblem(chain, usage));

/** All of some chains that a plain renewal keeps. While it stays the same, the old chains need not be read back. */
export function profileOf(chains: readonly Certificates[]): string {
  const parts = chains.flatMap((chain) => [
    chain.slice(0, 1).map((leaf) => [leaf.subjectAltName, issuerIdOf(leaf), keyKindOf(leaf).type]),
    usagesOf(chain),
    chain.slice(1).map(({ fingerprint256 }) => fingerprint256),
  ]);
  return hash('sha256', JSON.stringify(parts)).slice(0, 16);
}

/** Whether the new set has all that was there before the last loss, as when a mistake is taken back. */
const undoes = (earlier: readonly Regression[], kind: Warning['reason'], has: (item: string) => boolean): boolean =>
  earlier.some(({ reason, baseline }) => reason === kind && baseline?.every(has));

function lostNames(old: X509Certificate, leaf: X509Certificate, earlier: readonly Regression[]): Regression[] {
  if (old.subjectAltName === leaf.subjectAltName) return [];
  const [baseline, names] = [namesOf(old), namesOf(leaf)];
  const kept = new Set(names.map((name) => name.toLowerCase()));
  const isLong = Math.max(names.length, baseline.length) > MOST_NAMES;
  const has = (name: string): boolean => {
    const text = name.toLowerCase();
    if (isLong) return kept.has(text) || kept.has(text.replace(/^[^.]+/, '*'));
    // The same text is no longer the same name if an address has become a DNS name.
    return isValidFor(leaf, name) || (names.includes(name) && !isValidFor(old, name));
  };
  const lost = baseline.filter((name) => !has(name));
  if (lost.length === 0 || undoes(earlier, 'NameLost', has)) return [];
  const message = `the new certificate is no longer valid for ${showNames(lost)}. EXPECT_NAMES would have refused it`;
  return [{ reason: 'NameLost', message, baseline }];
}

function lostUsages(held: Certificates, chain: Certificates, earlier: readonly Regression[]): Regression[] {
  if (undoes(earlier, 'UsageLost', (usage) => usagesOf(chain).includes(usage))) return [];
  return USAGES.flatMap((usage) => {
    const problem = usageProblem(chain, usage);
    if (!problem || usageProblem(held, usage)) return [];
    const message = `the new certificate is no longer for a ${usage}: ${problem}. EXPECT_USAGE would have refused it`;
    return { reason: 'UsageLost', message, baseline: usagesOf(held) };
  });
}

function lostIntermediates(held: Certificates, { chain, cas }: JudgedLeaf): Warning[] {
  const top = chain.at(-1);
  const gone = held.slice(1).filter((issuer) => !isSelfIssued(issuer) && !isAmong(issuer, chain));
  if (!top || gone.length === 0 || isSelfIssued(top)) return [];
  // A chain that reaches a root needs no more, as after a move to a CA that has no intermediate.
  if (anchorsOf(chain, cas.filter(isSelfIssued)).length > 0) return [];
  if (chain.length > 1 && !gone.some((issuer) => isIssuedBy(top, issuer))) return [];
  const message = `the new chain has lost ${showNames(gone.map(nameOf))}, so peers may find no way to the root. EXPECT_ISSUER would have refused it if they cannot`;
  return [{ reason: 'IntermediatesLost', message }];
}

/** The CAs often differ from the leaf's on purpose, so only the change is worth a word. */
function lostTrust({ certificate, cas, isAnchored }: JudgedLeaf, wasAnchored: boolean): Warning[] {
  if (cas.length === 0 || isAnchored || !wasAnchored) return [];
  const message = `the certificate ${quote(nameOf(certificate))} no longer leads to the pod's CAs. EXPECT_ISSUER, set to their source, would have refused it`;
  return [{ reason: 'TrustLost', message }];
}

const withReasons = (regressions: readonly Regression[], ...reasons: Warning['reason'][]): Regression[] =>
  regressions.filter(({ reason }) => reasons.includes(reason));

const isSameChain = (a: Certificates, b: Certificates): boolean =>
  a.length === b.length && a.every((certificate) => isAmong(certificate, b));

/** `earlier` are the regressions of the old leaf. Each stays until what it is about is replaced. */
function leafRegressions(
  old: Leaf,
  wasAnchored: boolean,
  leaf: JudgedLeaf,
  earlier: readonly Regression[],
): Regression[] {
  const isSameLeaf = old.certificate.raw.equals(leaf.certificate.raw);
  return [
    ...(isSameLeaf
      ? withReasons(earlier, 'NameLost', 'KeyTypeChanged')
      : [
          ...lostNames(old.certificate, leaf.certificate, earlier),
          ...changedKeyType(old.certificate, leaf.certificate, earlier),
        ]),
    ...(isSameChain(leaf.chain, old.chain)
      ? withReasons(earlier, 'UsageLost', 'IntermediatesLost', 'RootChanged')
      : [
          ...lostUsages(old.chain, leaf.chain, earlier),
          ...lostIntermediates(old.chain, leaf),
          ...changedRoot(old.chain, wasAnchored, leaf, earlier),
        ]),
    ...lostTrust(leaf, wasAnchored || (isSameLeaf && withReasons(earlier, 'TrustLost').length > 0)),
    ...missingIntermediate(old.chain, leaf, earlier),
  ];
}

function lostFields(readings: Readings, before: Provenance, { sources, copies }: NewSet): Regression[] {
  // A blank list of CAs keeps its file, and has a warning of its own.
  const isEmptied = (name: string): boolean =>
    !PEM_FILES.includes(name) && isBlank({ bytes: copies.get(name) ?? Buffer.alloc(0) });
  return sources.flatMap(({ label, fields, blank }) => {
    const [had, reading] = [before.sources.find((record) => record.label === label), readings.get(label)];
    if (!had || reading?.state !== 'present') return [];
    const filled = new Set(had.fields);
    for (const name of had.blank) filled.delete(name);
    const present = new Set(fields.map((name) => `${label}#${name}`));
    const isUndone = undoes(before.regressions, 'FieldLost', (field) => present.has(field));
    // A field that the source still has was left out by an edit of the settings.
    const changes = [
      ['FieldLost', 'no longer has', [...filled].filter((name) => !isUndone && !reading.fields.has(name))],
      ['FieldEmptied', 'now has nothing in', blank.filter((name) => filled.has(name) && isEmptied(name))],
    ] as const;
    return changes
      .filter(([, , names]) => names.length > 0)
      .map(([reason, verb, names]) => ({
        reason,
        baseline: [...filled].map((name) => `${label}#${name}`),
        message: `${label} ${verb} ${showNames(names)}. EXPECT_FIELDS would have refused it`,
      }));
  });
}

function hasSameFields({ rename }: BundleSpec, { previous, before }: History, set: NewSet): boolean {
  return (
    JSON.stringify(before?.sources) === JSON.stringify(set.sources) &&
    [...set.copies].every(([name, bytes]) => previous.read(rename.get(name) ?? name)?.equals(bytes))
  );
}

/** A warning stays until what it is about is replaced, so neither a restart nor a change to the CAs hides it. */
export function regressionsOf(spec: BundleSpec, readings: Readings, history: History, set: NewSet): Regression[] {
  const { previous, before } = history;
  const [earlier, recorded] = [before?.regressions ?? [], before?.contents?.leaves];
  const staysAnchored = set.leaves.every(
    ({ isAnchored }, index) => isAnchored || recorded?.[index]?.isAnchored === false,
  );
  if (before?.profile === set.profile && earlier.length === 0 && staysAnchored)
    return lostFields(readings, before, set);

  const held = set.leaves.length > 0 ? previous.leaves() : [];
  const warnings = set.leaves.flatMap((leaf, index) => {
    const old = predecessorOf(leaf, set.leaves, held);
    if (!old) return [];
    const [oldFile, leafFile] = [old === held[0] ? undefined : old.files[0], index === 0 ? undefined : leaf.files[0]];
    const record = recorded?.find(({ files }) => files[0] === old.files[0]);
    const wasAnchored = record?.isAnchored ?? anchorsOf(old.chain, previous.cas(leaf.cas)).length > 0;
    const own = earlier.filter((regression) => regression.leafFile === oldFile);
    return leafRegressions(old, wasAnchored, leaf, own).map((regression) => ({ ...regression, leafFile }));
  });
  if (!before) return warnings;
  const carried = withReasons(earlier, 'FieldLost', 'FieldEmptied');
  const hasSameLeaf = isSameChain(set.leaves[0]?.chain ?? [], held[0]?.chain ?? []);
  const stays = carried.length > 0 && hasSameLeaf && hasSameFields(spec, history, set);
  return [...warnings, ...(stays ? carried : lostFields(readings, before, set))];
}
