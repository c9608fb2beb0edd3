// Decides which fields are rewritten as tls.crt, tls.key and ca.crt, and which are copied as they are.
//
// With ADOPTED, SOURCE stands in for a mounted volume. Every field is then copied, unless a setting asks for more.
import type { KeyObject, X509Certificate } from 'node:crypto';
import type { BundleSettings, BundleSpec } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE, PEM_FILES } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { storedForms } from '../../pki/key.ts';
import { publicSource, trustedField, trustedIn, type CaSource, type History } from './cas.ts';
import type { FieldDecoder } from './decoder.ts';
import { decoded, isBlank, refuse, storedFields, type Field, type Readings } from './inputs.ts';
import { nameInVolume } from './provenance.ts';

export interface Gathered {
  /** What tls.crt, tls.key and ca.crt are to be made of. */
  readonly certificates: readonly X509Certificate[];
  readonly keys: readonly KeyObject[];
  readonly caSources: readonly CaSource[];
  /** All that SOURCE gives, and those of them that are copied. */
  readonly fields: readonly Field[];
  readonly copies: readonly Field[];
}

/** Makes optional each source that has been empty so far, as a Secret that the application fills once it runs. */
export function allowEmptySources(
  spec: BundleSpec,
  given: Readings,
  { previous, before }: History,
): { spec: BundleSpec; readings: Readings } {
  const readings = new Map(given);
  const source = spec.source.map((reference) => {
    const { label, origin, field, optional } = reference;
    const record = before?.sources.find((one) => one.label === label);
    const wasFilled = record?.fields.some((name) => !record.blank.includes(name)) ?? previous.leafSource === label;
    if (optional || field !== undefined || wasFilled) return reference;
    // An empty Secret is mounted as an empty folder, which reads as absent.
    if (origin.kind === 'file' && readings.get(label)?.state === 'absent')
      readings.set(label, { state: 'present', version: '', fields: new Map() });
    const reading = readings.get(label);
    return reading?.state === 'present' && reading.fields.size === 0 ? { ...reference, optional: true } : reference;
  });
  return { spec: { ...spec, source }, readings };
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

/** KEY_FORMAT asks for an adopted tls.key to be rewritten, and so does PASSPHRASE_FROM if the key is encrypted. */
async function adoptedKeyToRewrite(spec: BundleSpec, decoder: FieldDecoder, field?: Field): Promise<Field | undefined> {
  if (!field || (spec.keyFormat !== 'pkcs8' && !spec.passphraseFrom)) return undefined;
  const { material } = await decoder.lookAt(field.name, field.bytes, []);
  // With no passphrase, only the application can open it.
  if (material.lock) return spec.passphraseFrom && field;
  const wasEncrypted = material.keys.some((key) => !storedForms.get(key)?.der);
  return wasEncrypted || (spec.keyFormat === 'pkcs8' && material.keys.length > 0) ? field : undefined;
}

/** CA_OVERLAP adds to an adopted ca.crt, so that file is certferry's own once it has had CAs. */
async function adoptedCasToRewrite(
  spec: BundleSpec,
  decoder: FieldDecoder,
  hadCas: boolean,
  field?: Field,
): Promise<Field | undefined> {
  if (!field || spec.caOverlap === 0) return undefined;
  if (hadCas) return field;
  const holdsCas =
    !isBlank(field) && (await decoder.lookAt(field.name, field.bytes, [])).material.certificates.length > 0;
  return holdsCas ? field : undefined;
}

export async function gather(
  spec: BundleSpec,
  readings: Readings,
  decoder: FieldDecoder,
  { previous, before }: History,
): Promise<Gathered> {
  const [hasCert, hasKey, hasCa] = [spec.cert.length > 0, spec.key.length > 0, spec.ca.length > 0];
  const replaced = [hasCert && CERT_FILE, (hasCert || hasKey) && KEY_FILE, hasCa && CA_FILE];
  // The application of an adopted volume has always had the passphrase's file.
  const stored = spec.source.flatMap((one) => (spec.adopted ? storedFields(one, readings) : decoder.stored(one)));
  const source = byName(
    stored.filter(({ name }) => !replaced.includes(name)),
    spec.adopted,
  );
  const [storedCert, storedKey, storedCa] = PEM_FILES.map((name) => source.get(name));
  const hadCas = previous.caFiles.includes(nameInVolume(CA_FILE, spec, before));
  const certField = spec.adopted ? undefined : storedCert;
  const keyField = spec.adopted ? await adoptedKeyToRewrite(spec, decoder, storedKey) : (storedKey ?? storedCert);
  const caField = spec.adopted ? await adoptedCasToRewrite(spec, decoder, hadCas, storedCa) : storedCa;

  const certificates = certField
    ? (await decoder.take('certificates', certField)).certificates
    : await decoder.find('certificates', spec.cert, true);
  const keys = await keysOf(decoder, spec, keyField);
  const caSources = caField ? [await trustedField(decoder, caField, true)] : [];
  for (const reference of spec.ca)
    caSources.push(...(reference === 'public' ? [await publicSource()] : await trustedIn(decoder, reference)));

  const fields = [...source.values()];
  const copies = fields.filter((field) => ![certField, keyField, caField].includes(field)).map(decoded);
  return { certificates, keys, caSources, fields, copies };
}
