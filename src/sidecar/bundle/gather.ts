// Decides which fields are the certificate, the key and the CAs, and which are copied.
import type { KeyObject, X509Certificate } from 'node:crypto';
import type { BundleSettings, BundleSpec } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE, PEM_FILES } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { isKeyOf } from '../../pki/key.ts';
import type { History } from './adopted.ts';
import { caNotReady, publicSource, trustedField, trustedIn, type CaSource } from './ca-sources.ts';
import { FieldDecoder, remember, type Examined } from './decoder.ts';
import { decoded, refuse, refusedIn, storedFields, type Field, type Readings } from './inputs.ts';

export interface Gathered {
  readonly certificates: readonly X509Certificate[];
  readonly keys: readonly KeyObject[];
  readonly caSources: readonly CaSource[];
  /** What EXPECT_ISSUER allows. */
  readonly issuerSources: readonly CaSource[];
  /** All that SOURCE gives, and those of them that are copied. */
  readonly fields: readonly Field[];
  readonly copies: readonly Field[];
  readonly checked: readonly Examined[];
  readonly leafSource?: string;
}

/** With `laterWins`, as in a projected volume. */
function byName(fields: readonly Field[], laterWins: boolean): Map<string, Field> {
  const named = new Map<string, Field>();
  for (const field of fields) {
    const twin = named.get(field.name);
    if (twin && !laterWins) {
      throw refuse(
        `${twin.reference.label} and ${field.reference.label} both have a field ${quote(field.name)}. Pick fields with #FIELD`,
        'NameConflict',
      );
    }
    named.set(field.name, field);
  }
  return named;
}

async function keysOf(decoder: FieldDecoder, { key, cert }: BundleSettings, field?: Field): Promise<KeyObject[]> {
  if (key.length > 0) return decoder.find('keys', key, true);
  if (cert.length === 0) return field ? (await decoder.take('keys', field)).keys : [];
  const wholeSources = cert.map((reference) => ({ ...reference, field: undefined, match: undefined }));
  return decoder.find('keys', wholeSources, false);
}

async function allowedIssuers(decoder: FieldDecoder, { expectIssuer }: BundleSettings): Promise<CaSource[]> {
  const sources: CaSource[] = [];
  const checkedBefore = decoder.checked.length;
  try {
    for (const reference of expectIssuer)
      if (reference !== 'public') sources.push(...(await trustedIn(decoder, reference)));
    for (const { blank, mayBeBlank } of sources) if (blank && !mayBeBlank) throw caNotReady(blank);
    decoder.checked.slice(checkedBefore).forEach(remember);
    return sources;
  } catch (error) {
    throw refusedIn('EXPECT_ISSUER', error);
  }
}

/** A field that is copied keeps every leaf of its key. The application serves the first, so that one is judged. */
function withFirstLeaf(certificates: readonly X509Certificate[], keys: readonly KeyObject[]): X509Certificate[] {
  const [, ...later] = certificates.filter((certificate) => keys[0] && isKeyOf(keys[0], certificate));
  return certificates.filter((certificate) => !later.includes(certificate));
}

export async function gather(spec: BundleSpec, readings: Readings, history: History): Promise<Gathered> {
  const decoder = new FieldDecoder(spec, readings);
  const [hasCert, hasKey, hasCa] = [spec.cert.length > 0, spec.key.length > 0, spec.ca.length > 0];
  const replaced = [hasCert && CERT_FILE, (hasCert || hasKey) && KEY_FILE, hasCa && CA_FILE];
  // The application of an adopted volume has always had the passphrase's file.
  const stored = spec.source.flatMap((one) => (spec.adopted ? storedFields(one, readings) : decoder.stored(one)));
  const source = byName(
    stored.filter(({ name }) => !replaced.includes(name)),
    spec.adopted,
  );
  const adopted = spec.adopted
    ? await (await import('./adopted.ts')).adoptPem(spec, source, decoder, history)
    : undefined;
  const [certField, keyField = certField] = adopted?.isUnpaired ? [] : [source.get(CERT_FILE), source.get(KEY_FILE)];
  const caField = source.get(CA_FILE);

  const found = certField
    ? (await decoder.take('certificates', certField)).certificates
    : await decoder.find('certificates', spec.cert, true);
  const keys = await keysOf(decoder, spec, keyField);
  const certificates = certField && adopted?.verbatim.includes(certField) ? withFirstLeaf(found, keys) : found;
  const caSources = caField ? [await trustedField(decoder, caField, true)] : [];
  for (const reference of spec.ca)
    caSources.push(...(reference === 'public' ? [await publicSource()] : await trustedIn(decoder, reference)));
  // An optional leaf that does not exist yet needs no issuer.
  const issuerSources = certificates.length > 0 ? await allowedIssuers(decoder, spec) : [];

  const fields = [...source.values()];
  const copies = fields
    .filter((field) => !PEM_FILES.includes(field.name) || adopted?.verbatim.includes(field))
    .map(decoded);
  const leafSource = certField?.reference.label;
  return { certificates, keys, caSources, issuerSources, fields, copies, checked: decoder.checked, leafSource };
}
