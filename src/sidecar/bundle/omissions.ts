// Says what the sources hold and the set leaves out, or passes on without a check.
import type { X509Certificate } from 'node:crypto';
import { explain } from '../../lib/errors.ts';
import { Budget, LIMITS } from '../../lib/limits.ts';
import { isAmong, nameOf } from '../../pki/certificate.ts';
import { decodeFile, type Contents, type DecodedFile } from '../../pki/contents.ts';
import type { CaSource } from './cas.ts';
import { otherThingsIn, type DecodedField } from './decoder.ts';
import type { Gathered } from './gather.ts';
import { placeOf, showNames, type Field } from './inputs.ts';
import type { Remarks } from './plan-types.ts';

const PKI_NAME = /\.(crt|cer|cert|pem|der|p7b|p7c|p12|pfx|key)$/i;

type IsUsed = (certificate: X509Certificate) => boolean;

function leftOutOf({ field, material, lock }: DecodedField, { keys, caSources }: Gathered, isUsed: IsUsed): string[] {
  if (lock) return ['something encrypted that PASSPHRASE_FROM does not open'];
  const kept = caSources.flatMap(({ revocationLists = [] }) => revocationLists);
  const items = otherThingsIn({
    ...material,
    revocationLists: material.revocationLists.filter((one) => !kept.includes(one)),
  });
  if (otherThingsIn(material).length + material.certificates.length + material.keys.length === 0)
    return PKI_NAME.test(field.name) ? ['something other than a certificate or a key'] : [];
  const unused = material.certificates.filter((certificate) => !isUsed(certificate));
  if (unused.length > 0) items.push(`the certificate ${showNames(unused.map(nameOf), 3)}`);
  if (material.keys.some((key) => !keys.some((used) => used === key || used.equals(key)))) items.push('a private key');
  return items;
}

/** The CAs in a field that nobody named. What is wrong with it must not refuse the set, and it is not worth decrypting. */
async function casIn({ name, bytes }: Field, budget: Budget): Promise<X509Certificate[]> {
  const { certificates, keys } = (await decodeFile(name, bytes, { passphrases: [], budget })).material;
  return keys.length === 0 && certificates.every(({ ca }) => ca) ? certificates : [];
}

const isSameField = (a: Field, b: Field): boolean => a.name === b.name && a.reference.label === b.reference.label;

export async function warnOfOmissions(
  gathered: Gathered,
  checked: readonly DecodedField[],
  issuerSources: readonly CaSource[],
  remarks: Remarks,
): Promise<void> {
  const { copies } = gathered;
  const caSources = [...gathered.caSources, ...issuerSources];
  // The check of the leaf speaks for the certificates that were offered to it.
  const used = new Set([...gathered.certificates, ...caSources.flatMap(({ cas }) => cas)]);
  const isUsed: IsUsed = (one) => used.has(one) || isAmong(one, [...used]);

  for (const found of checked) {
    const items = leftOutOf(found, gathered, isUsed);
    if (items.length > 0 && !copies.some((copy) => isSameField(copy, found.field)))
      remarks.warn('ValueIgnored', `${placeOf(found.field)} holds ${items.join(' and ')}, which the set leaves out`);
  }

  const budget = new Budget();
  budget.spend('rounds', LIMITS.rounds.most);
  for (const field of caSources.flatMap(({ passedOver = [] }) => passedOver)) {
    if ((await casIn(field, budget)).every(isUsed)) continue;
    remarks.warn(
      'CaIgnored',
      `${placeOf(field)} holds a CA that is not trusted, since ca.crt stands alone. To trust both, use ?match, as in ?match=*.crt`,
    );
  }
}

/** Where certferry cannot know that a copy is sound, it says so. */
export function warnOfUnchecked(
  copies: readonly Field[],
  files: readonly DecodedFile[],
  { locked }: Contents,
  remarks: Remarks,
): void {
  for (const copy of copies) {
    const { damage, material } = files.find(({ name }) => name === copy.name) ?? {};
    const obstacle = damage ?? (locked.includes(copy.name) ? material?.lock : undefined);
    if (obstacle) remarks.warn('CertificateUnchecked', `${placeOf(copy)} is copied unchecked: ${explain(obstacle)}`);
  }
}
