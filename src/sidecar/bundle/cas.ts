// The CAs of ca.crt: what each reference gives to trust, which CAs stay from the volume, and in what order.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec, Reference } from '../../config/spec.ts';
import { CA_FILE, PEM_FILES, type Retiring } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import { certificatesToPem, distinct } from '../../pki/certificate.ts';
import { revocationIssuerBytes, subjectBytes } from '../../pki/extensions.ts';
import { isKeyOf } from '../../pki/key.ts';
import { pace, type Material } from '../../pki/material.ts';
import { pemBlocks, toPem } from '../../pki/pem.ts';
import { FORMS, obstacleIn, type FieldDecoder } from './decoder.ts';
import { isBlank, placeOf, refuse, type Field, type Readings } from './inputs.ts';
import type { Remarks, VolumeContents } from './plan-types.ts';
import { idOf, nameInVolume, type CaRecord, type Provenance } from './provenance.ts';

export interface CaSource {
  /** The reference, with its field if it names one or matches several. */
  readonly id: string;
  readonly cas: readonly X509Certificate[];
  /** As DER. They stay with the CAs, or the application would trust what they revoke. */
  readonly revocationLists?: readonly Buffer[];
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
  return { id, cas: cas.length > 0 ? cas : material.certificates, revocationLists: material.revocationLists };
}

async function searchForCas(decoder: FieldDecoder, reference: Reference, fields: readonly Field[]): Promise<CaSource> {
  const id = sourceIdOf(reference);
  const searched = await decoder.search(fields);
  if (searched.some(({ material }) => material.keys.length > 0 && !material.keystore)) {
    if (reference.optional) return { id, cas: [] };
    throw refuse(
      `${reference.label} has a private key and no ca.crt, and trust is not inferred from a chain. Name a #FIELD`,
      'CaMissing',
    );
  }
  const cas = (await Promise.all(searched.map(({ material }) => withoutLeaf(material)))).flat();
  const obstacle = obstacleIn(searched);
  if (obstacle) throw obstacle;
  const hasKey = searched.some(({ material }) => material.keys.length > 0);
  if (cas.length === 0 && !(hasKey && reference.optional)) {
    const missing = hasKey ? 'its keystore holds no CA' : `no field holds a certificate ${FORMS}`;
    throw refuse(`${reference.label} is not ready: ${missing}`, 'CaMissing');
  }
  decoder.markChecked(searched);
  return { id, cas, revocationLists: searched.flatMap(({ material }) => material.revocationLists) };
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
  if (!caField) return [await searchForCas(decoder, reference, fields)];
  const passedOver = fields.filter(({ name }) => !PEM_FILES.includes(name));
  return [{ ...(await trustedField(decoder, caField, optional)), passedOver }];
}

interface CasInFile {
  readonly cas: readonly X509Certificate[];
  readonly retiring: Retiring;
}

/** The wanted CAs, plus those of the previous set that were removed less than `overlap` ago. */
export function withOverlap(
  wanted: readonly X509Certificate[],
  previous: CasInFile,
  overlap: number,
  now: number,
): CasInFile {
  const wantedPrints = new Set(wanted.map((ca) => ca.fingerprint256));
  // A removal in the future means that the clock was set back, which must not prolong the trust.
  const removedAt = (ca: X509Certificate): number => Math.min(previous.retiring[ca.fingerprint256] ?? now, now);
  const isRetiring = (ca: X509Certificate): boolean =>
    !wantedPrints.has(ca.fingerprint256) && removedAt(ca) + overlap > now;
  // The previous order is kept, so that the mere start of an overlap changes no file.
  const kept = previous.cas.filter((ca) => wantedPrints.has(ca.fingerprint256) || isRetiring(ca));
  return {
    cas: distinct([...kept, ...wanted]),
    retiring: Object.fromEntries(kept.filter(isRetiring).map((ca) => [ca.fingerprint256, removedAt(ca)])),
  };
}

/** A removal in the future means that the clock was set back, and the record needs correcting. */
export const isAnyOverlapOver = (retiring: Retiring, overlap: number, now: number): boolean =>
  Object.values(retiring).some((removedAt) => removedAt + overlap <= now || removedAt > now);

export function noteOverlapEnds(retiring: Retiring, overlap: number, now: number, remarks: Remarks): void {
  for (const removedAt of Object.values(retiring)) remarks.changesAt(Math.min(removedAt, now) + overlap);
}

/** The advice must be one that the plan then accepts: it refuses a source with no fields, and a named field that is gone. */
export function warnOfKeptCas(blank: Field, mayBeBlank: boolean, readings: Readings, remarks: Remarks): void {
  const { label, field, match, optional } = blank.reference;
  const reading = readings.get(label);
  const hasOtherFields = reading?.state === 'present' && reading.fields.size > 1;
  const mayBeDeleted = optional || (mayBeBlank && hasOtherFields && (field ?? match) === undefined);
  const toTrustNone = mayBeDeleted
    ? 'delete the field'
    : mayBeBlank
      ? 'replace the pod'
      : 'add ?optional and delete the field';
  remarks.warn(
    'CaKept',
    `${placeOf(blank)} has become blank, so its CAs stay. To remove them, store the CAs to trust in it, or ${toTrustNone}`,
  );
}

/** The volume's revocation lists for those of its CAs that stay although their source no longer has them. */
export function heldRevocationLists(caFile: Buffer | undefined, kept: readonly X509Certificate[]): Buffer[] {
  const names = new Set(kept.map((ca) => subjectBytes(ca)?.toString('hex')));
  try {
    const lists = [...pemBlocks(caFile?.toString() ?? '')].filter(({ type }) => type === 'X509CRL');
    return lists.map(({ der }) => der).filter((der) => names.has(revocationIssuerBytes(der)?.toString('hex')));
  } catch (error) {
    if (error instanceof Fault) return [];
    throw error;
  }
}

/** The text of ca.crt. */
export function casToPem(cas: readonly X509Certificate[], revocationLists: readonly Buffer[]): Buffer {
  const lists = new Set(revocationLists.map((der) => toPem('X509 CRL', der)));
  return Buffer.concat([certificatesToPem(cas), Buffer.from([...lists].sort().join(''))]);
}

export interface SettledCas extends CasInFile {
  /** Those of the sources. `cas` also has the retiring ones. */
  readonly wanted: readonly X509Certificate[];
  readonly revocationLists: readonly Buffer[];
  readonly records: readonly CaRecord[];
}

export interface History {
  readonly previous: VolumeContents;
  readonly before?: Provenance;
}

type HeldCas = () => readonly X509Certificate[];

/** The CAs in the volume that came from a reference. */
function formerCas(
  id: string,
  isSole: boolean,
  heldCas: HeldCas,
  { previous, before }: History,
): X509Certificate[] | 'lost' {
  const unretired = (): X509Certificate[] => heldCas().filter((ca) => !(ca.fingerprint256 in previous.retiring));
  if (!before) return isSole ? unretired() : [];
  const ids = new Set(before.cas.find(({ from }) => from === id)?.ids);
  const found = ids.size > 0 ? heldCas().filter((ca) => ids.has(idOf(ca))) : [];
  return found.length < ids.size ? 'lost' : found;
}

/** CAs that only change their order change no file. */
function inHeldOrder(
  wanted: readonly X509Certificate[],
  heldCas: HeldCas,
  before?: Provenance,
): readonly X509Certificate[] {
  if (wanted.length < 2) return wanted;
  const order = new Set(before?.caOrder ?? heldCas().map(idOf));
  const byId = new Map(wanted.map((ca) => [idOf(ca), ca]));
  const ordered = [...order].flatMap((id) => byId.get(id) ?? []);
  return order.size === wanted.length && ordered.length === wanted.length ? ordered : wanted;
}

export function settleCas(
  spec: BundleSpec,
  sources: readonly CaSource[],
  context: History & { readonly readings: Readings; readonly now: number },
  remarks: Remarks,
): SettledCas {
  const { previous, before, readings, now } = context;
  const stored = distinct(sources.flatMap(({ cas }) => cas));
  const caFile = nameInVolume(CA_FILE, spec, before);
  let held: readonly X509Certificate[] | undefined;
  const heldCas: HeldCas = () => (held ??= previous.casIn(caFile, stored));

  // Issuers blank the field by accident, and an application with no CAs would turn every peer away.
  const filled = sources.map(({ id, cas, blank, mayBeBlank = false }) => {
    if (!blank) return { id, cas };
    const kept = formerCas(id, sources.length === 1, heldCas, context);
    if (kept === 'lost' || (kept.length === 0 && !mayBeBlank)) throw caNotReady(blank);
    if (kept.length > 0) warnOfKeptCas(blank, mayBeBlank, readings, remarks);
    return { id, cas: kept };
  });
  const records = filled
    .filter(({ cas }) => cas.length > 0)
    .map(({ id, cas }) => ({ from: id, ids: [...new Set(cas.map(idOf))].sort() }));
  const wanted = distinct(filled.flatMap(({ cas }) => cas));
  const { cas, retiring } =
    spec.caOverlap === 0
      ? { cas: inHeldOrder(wanted, heldCas, before), retiring: {} }
      : withOverlap(wanted, { cas: heldCas(), retiring: previous.retiring }, spec.caOverlap, now);

  const storedIds = new Set(stored.map(idOf));
  const keptFromVolume = cas.filter((ca) => !storedIds.has(idOf(ca)));
  const revocationLists = [
    ...sources.flatMap((source) => source.revocationLists ?? []),
    ...(keptFromVolume.length > 0 ? heldRevocationLists(previous.read(caFile), keptFromVolume) : []),
  ];
  return { wanted, cas, retiring, revocationLists, records };
}
