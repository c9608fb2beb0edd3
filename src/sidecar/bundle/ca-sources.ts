// What a reference in CA or EXPECT_ISSUER gives to trust.
import type { X509Certificate } from 'node:crypto';
import type { Reference } from '../../config/spec.ts';
import { CA_FILE, PEM_FILES } from '../../lib/data.ts';
import { isKeyOf } from '../../pki/key.ts';
import type { Material } from '../../pki/material.ts';
import { pace } from '../../pki/pace.ts';
import { FORMS, obstacleIn, type FieldDecoder } from './decoder.ts';
import { isBlank, placeOf, refuse, type Field } from './inputs.ts';

export interface CaSource {
  /** The reference, with its field if it names one or matches several. */
  readonly id: string;
  readonly cas: readonly X509Certificate[];
  /** Set if it gives none because this field is blank. */
  readonly blank?: Field;
  readonly mayBeBlank?: boolean;
  /** The fields that were not looked at, since the source has a ca.crt. */
  readonly passedOver?: readonly Field[];
}

export const publicSource = async (): Promise<CaSource> => ({
  id: 'public',
  cas: (await import('../../pki/public-roots.ts')).publicRoots(),
});

export const caNotReady = (blank: Field): Error =>
  refuse(`${placeOf(blank)} is empty: the certificate is not ready`, 'FieldEmpty');

/** A keystore's own leaf is not one of the CAs that it carries. */
async function withoutLeaf({ certificates, keys }: Material): Promise<X509Certificate[]> {
  const cas: X509Certificate[] = [];
  for (const [index, certificate] of certificates.entries()) {
    if (keys.length > 1) await pace(index);
    if (certificate.ca || !keys.some((key) => isKeyOf(key, certificate))) cas.push(certificate);
  }
  return cas;
}

const sourceIdOf = ({ label, field }: Reference, name = field): string => `${label}#${name ?? ''}`;

export async function trustedField(decoder: FieldDecoder, field: Field, mayBeBlank: boolean): Promise<CaSource> {
  const id = sourceIdOf(field.reference, field.name);
  if (isBlank(field)) return { id, cas: [], blank: field, mayBeBlank };
  const material = await decoder.take('certificates', field);
  const cas = await withoutLeaf(material);
  // A leaf with no CA beside it was named in order to be pinned.
  return { id, cas: cas.length > 0 ? cas : material.certificates };
}

async function searchForCas(
  decoder: FieldDecoder,
  reference: Reference,
  fields: readonly Field[],
): Promise<X509Certificate[]> {
  const searched = await decoder.search(fields);
  if (searched.some(({ material }) => material.keys.length > 0 && !material.isKeystore)) {
    if (reference.optional) return [];
    throw refuse(
      `${reference.label} has a private key and no ca.crt, and trust is not inferred from a chain. Name a #FIELD`,
      'CaMissing',
    );
  }
  const cas = (await Promise.all(searched.map(({ material }) => withoutLeaf(material)))).flat();
  const obstacle = obstacleIn(searched);
  if (obstacle && (cas.length === 0 || searched.some(({ lock }) => lock))) throw obstacle;
  const hasKey = searched.some(({ material }) => material.keys.length > 0);
  if (cas.length === 0 && !(hasKey && reference.optional)) {
    const missing = hasKey ? 'its keystore holds no CA' : `no field holds a certificate ${FORMS}`;
    throw refuse(`${reference.label} is not ready: ${missing}`, 'CaMissing');
  }
  decoder.checked.push(...searched);
  return cas;
}

export async function trustedIn(decoder: FieldDecoder, reference: Reference): Promise<CaSource[]> {
  const fields = decoder.stored(reference);
  const { optional } = reference;
  if (optional && fields.length === 0) return [];
  if (fields.length > 0 && (reference.field ?? reference.match) !== undefined) {
    const sources: CaSource[] = [];
    for (const field of fields) sources.push(await trustedField(decoder, field, optional));
    return sources;
  }
  const caField = fields.find(({ name }) => name === CA_FILE);
  if (!caField) return [{ id: sourceIdOf(reference), cas: await searchForCas(decoder, reference, fields) }];
  const passedOver = fields.filter(({ name }) => !PEM_FILES.includes(name));
  return [{ ...(await trustedField(decoder, caField, optional)), passedOver }];
}
