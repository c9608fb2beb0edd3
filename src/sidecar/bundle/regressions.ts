// The warnings that need no setting: ways in which a set is worse than the one that it replaces.
import { hash, type X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import { USAGES, type BundleSpec } from '../../config/spec.ts';
import { PEM_FILES, type Fields } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { isAmong, isIssuedBy, isSelfIssued, nameOf } from '../../pki/certificate.ts';
import { anchorsOf } from '../../pki/chain.ts';
import { isValidFor, namesOf } from '../../pki/names.ts';
import { keyKindOf } from '../../pki/strength.ts';
import { usageProblem } from '../../pki/usage.ts';
import { showNames, type Readings } from './inputs.ts';
import { changedKeyType, changedRoot, issuerIdOf, missingIntermediate } from './issuer-changes.ts';
import type { VolumeContents } from './plan-types.ts';
import type { Provenance, Regression, SourceRecord } from './provenance.ts';

type Certificates = readonly X509Certificate[];

/** OpenSSL reads all of a certificate's names for each question, so more than these are compared by their text. */
const MOST_NAMES = 250;

interface NewSet {
  readonly chain: Certificates;
  readonly cas: Certificates;
  readonly profile: string;
  readonly copies: Fields;
  readonly sources: readonly SourceRecord[];
}

const usagesOf = (chain: Certificates): string[] => USAGES.filter((usage) => !usageProblem(chain, usage));

/** All of a chain that a plain renewal keeps. While it stays the same, the old chain need not be read back. */
export function profileOf(chain: Certificates): string {
  const issuers = chain.slice(1).map(({ fingerprint256 }) => fingerprint256);
  const leaf = chain.slice(0, 1).map((one) => [one.subjectAltName, issuerIdOf(one), keyKindOf(one).type]);
  return hash('sha256', JSON.stringify([leaf, usagesOf(chain), issuers])).slice(0, 16);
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

function lostIntermediates(held: Certificates, { chain, cas }: NewSet): Warning[] {
  const top = chain.at(-1);
  const gone = held.slice(1).filter((issuer) => !isSelfIssued(issuer) && !isAmong(issuer, chain));
  if (!top || gone.length === 0 || isSelfIssued(top)) return [];
  // A chain that reaches a root needs no more, as after a move to a CA that has no intermediate.
  if (anchorsOf(chain, cas.filter(isSelfIssued)).length > 0) return [];
  if (chain.length > 1 && !gone.some((issuer) => isIssuedBy(top, issuer))) return [];
  const message = `the new chain has lost ${showNames(gone.map(nameOf))}, so peers may find no way to the root. EXPECT_ISSUER would have refused it if they cannot`;
  return [{ reason: 'IntermediatesLost', message }];
}

function lostTrust(previous: VolumeContents, set: NewSet, carried: readonly Warning[]): Warning[] {
  const { chain, cas } = set;
  if (!chain[0] || cas.length === 0 || anchorsOf(chain, cas).length > 0) return [];
  // The CAs often differ from the leaf's on purpose, so only the change is worth a word.
  if (!carried.some(({ reason }) => reason === 'TrustLost') && anchorsOf(previous.chain(), previous.cas()).length === 0)
    return [];
  const message = `the certificate ${quote(nameOf(chain[0]))} no longer leads to the bundle's own CAs. EXPECT_ISSUER, set to their source, would have refused it`;
  return [{ reason: 'TrustLost', message }];
}

function lostFields(readings: Readings, before: Provenance, after: readonly SourceRecord[]): Regression[] {
  return after.flatMap(({ label, fields, blank }) => {
    const [had, reading] = [before.sources.find((record) => record.label === label), readings.get(label)];
    if (!had || reading?.state !== 'present') return [];
    const filled = new Set(had.fields);
    for (const name of had.blank) filled.delete(name);
    const present = new Set(fields.map((name) => `${label}#${name}`));
    const isUndone = undoes(before.regressions, 'FieldLost', (field) => present.has(field));
    // A field that the source still has was left out by an edit of the settings. A blank ca.crt has its own warning.
    const changes = [
      ['FieldLost', 'no longer has', [...filled].filter((name) => !isUndone && !reading.fields.has(name))],
      ['FieldEmptied', 'now has nothing in', blank.filter((name) => filled.has(name) && !PEM_FILES.includes(name))],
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

function hasSameFields({ rename }: BundleSpec, previous: VolumeContents, before: Provenance, set: NewSet): boolean {
  return (
    JSON.stringify(before.sources) === JSON.stringify(set.sources) &&
    [...set.copies].every(([name, bytes]) => previous.read(rename.get(name) ?? name)?.equals(bytes))
  );
}

/** A warning stays until what it is about is replaced, so neither a restart nor a change to the CAs hides it. */
export function regressionsOf(
  spec: BundleSpec,
  readings: Readings,
  { previous, before }: { previous: VolumeContents; before?: Provenance },
  set: NewSet,
): Regression[] {
  const earlier = before?.regressions ?? [];
  const carry = (...reasons: Warning['reason'][]): Regression[] =>
    earlier.filter(({ reason }) => reasons.includes(reason));
  const { chain } = set;
  if (before?.profile === set.profile && earlier.length === 0)
    return [...lostTrust(previous, set, []), ...lostFields(readings, before, set.sources)];

  const held = chain.length > 0 ? previous.chain() : [];
  const isSameChain = chain.length === held.length && chain.every((certificate) => isAmong(certificate, held));
  const warnings: Regression[] = [];

  if (held[0] && chain[0]) {
    const isSameLeaf = held[0].raw.equals(chain[0].raw);
    warnings.push(
      ...(isSameLeaf
        ? carry('NameLost', 'KeyTypeChanged')
        : [...lostNames(held[0], chain[0], earlier), ...changedKeyType(held[0], chain[0], earlier)]),
      ...(isSameChain
        ? carry('UsageLost', 'IntermediatesLost', 'RootChanged')
        : [
            ...lostUsages(held, chain, earlier),
            ...lostIntermediates(held, set),
            ...changedRoot(held, () => previous.cas(), set, earlier),
          ]),
      ...lostTrust(previous, set, isSameLeaf ? earlier : []),
      ...missingIntermediate(held, set, earlier),
    );
  }
  if (before) {
    const carried = carry('FieldLost', 'FieldEmptied');
    const stays = carried.length > 0 && isSameChain && hasSameFields(spec, previous, before, set);
    warnings.push(...(stays ? carried : lostFields(readings, before, set.sources)));
  }
  return warnings;
}
