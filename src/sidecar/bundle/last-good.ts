// Refusals that depend on what the volume holds: values that would be fine in a new pod, but here would take files away.
import { sourcesOf, type BundleSpec, type Reference } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, type Replicated } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { isAmong, isIssuedBy } from '../../pki/certificate.ts';
import type { DecodedFile, FoundLeaf } from '../../pki/contents.ts';
import { isKeyOf } from '../../pki/key.ts';
import { holdsCertificate, holdsKey } from '../../pki/pairing.ts';
import type { History } from './cas.ts';
import { isBlank, matches, placeOf, refuse, refusedIn, storedFields, type Field, type Readings } from './inputs.ts';
import type { PlannedFile, Remarks, VolumeContents } from './plan-types.ts';
import type { LeafRecord, Provenance, ReplicatedRecord, SourceRecord } from './provenance.ts';

interface WholeValue {
  readonly label: string;
  readonly name: string;
  readonly likelyMistake?: string;
}

/** The sources in SOURCE that could be a JSON object of fields, and are not. */
function wholeValues({ source }: BundleSpec, readings: Readings): WholeValue[] {
  return source.flatMap(({ label }) => {
    const reading = readings.get(label);
    if (reading?.state !== 'present' || !reading.unstructured) return [];
    return [...reading.fields.keys()].map((name) => ({ label, name, ...reading.unstructured }));
  });
}

const notJson = ({ label, likelyMistake }: WholeValue): Error =>
  refuse(
    `${label} is no longer a JSON object${likelyMistake ? `: ${likelyMistake}` : ''}. ` +
      'To take the value as one file, add ?raw',
    'SourceNotJson',
  );

export function refuseLostStructure(spec: BundleSpec, readings: Readings, before: Provenance | undefined): void {
  for (const value of wholeValues(spec, readings))
    if (before?.sources.some(({ label, structured }) => label === value.label && structured)) throw notJson(value);
}

export function warnOfLikelyMistakes(spec: BundleSpec, readings: Readings, remarks: Remarks): void {
  for (const { label, likelyMistake } of wholeValues(spec, readings)) {
    if (!likelyMistake) continue;
    remarks.warn(
      'SourceLooksWrong',
      `${label} is written as one file, but ${likelyMistake}. If that is meant, add ?raw`,
    );
  }
}

/** What programs store where a value is missing. */
const isNoValue = (bytes: Buffer): boolean =>
  isBlank({ bytes }) ||
  (bytes.length < 16 && /^(null|undefined|None|\[object Object\])$/.test(bytes.toString().trim()));

/** JSON's null is a missing field, and a secret that is only `null` is a missing value. Neither replaces a value. */
export function refuseNulls(spec: BundleSpec, readings: Readings, { previous, before }: History): void {
  const hadValue = (label: string, name: string): boolean => {
    const wasTaken = before?.sources.some((record) => record.label === label && record.fields.includes(name)) ?? true;
    const bytes = wasTaken ? previous.read(spec.rename.get(name) ?? name) : undefined;
    return bytes !== undefined && !isNoValue(bytes);
  };
  for (const { label } of spec.source) {
    const reading = readings.get(label);
    if (reading?.state !== 'present') continue;
    const nulled = reading.nullFields?.find((name) => hadValue(label, name));
    if (nulled !== undefined)
      throw refuse(
        `${label} has null for the field ${quote(nulled)}, which had a value. Store one, or delete the key`,
        'FieldEmpty',
      );
    for (const [name, bytes] of reading.unstructured ? reading.fields : []) {
      if (!isNoValue(bytes) || !hadValue(label, name)) continue;
      throw refuse(
        `${label} had a value, and now ${reading.unstructured?.likelyMistake ?? 'it is empty'}. Store one`,
        'FieldEmpty',
      );
    }
  }
}

/** The leaves and the lists of CAs in the volume, with their files named as before RENAME. */
export interface HeldFiles {
  readonly leaves: readonly Pick<LeafRecord, 'files' | 'hasKey' | 'certFile' | 'keyFile'>[];
  readonly caFiles: readonly string[];
}

export function heldFilesOf(spec: BundleSpec, { previous, before }: History): HeldFiles {
  const fieldNames = new Map([...(before?.rename ?? spec.rename)].map(([field, file]) => [file, field]));
  const asField = (file: string): string => fieldNames.get(file) ?? file;
  const leaves =
    before?.contents?.leaves ??
    previous.leaves().map((leaf) => ({ ...leaf, hasKey: previous.leafSource !== undefined }));
  return {
    leaves: leaves.map(({ files, hasKey, certFile, keyFile }) => ({
      files: files.map(asField),
      hasKey,
      certFile: certFile && asField(certFile),
      keyFile: keyFile && asField(keyFile),
    })),
    caFiles: previous.caFiles.map(asField),
  };
}

/** A copied field that gave a leaf, a key or CAs must still hold something of the kind. */
export function refuseSpoiltField(field: Field, file: DecodedFile, held: HeldFiles): void {
  const wasInUse = [...held.leaves.flatMap(({ files }) => files), ...held.caFiles].includes(field.name);
  if (!wasInUse || holdsCertificate(file) || holdsKey(file) || file.material.lock) return;
  if (file.damage) throw refusedIn(placeOf(field), file.damage);
  if (isBlank(field)) throw refuse(`${placeOf(field)} is empty, and it held a certificate or a key`, 'FieldEmpty');
  throw refuse(
    `${placeOf(field)} no longer holds a certificate or a key. Restore it, or delete the field`,
    'CertificateMissing',
  );
}

/** A whole leaf may go from a set that has another. Half of one may not. */
export function refuseLostHalf(leaves: readonly FoundLeaf[], files: readonly DecodedFile[], held: HeldFiles): void {
  for (const old of held.leaves.filter(({ hasKey }) => hasKey)) {
    const left = files.filter(({ name }) => old.files.includes(name));
    const isWhole = leaves.some((leaf) => leaf.hasKey && left.some(({ name }) => leaf.files.includes(name)));
    if (left.length === 0 || isWhole) continue;
    const lock = left.find(({ material }) => material.lock);
    if (lock?.material.lock) throw refusedIn(`the field ${quote(lock.name)}`, lock.material.lock);
    const names = old.files.map(quote).join(' and ');
    if (!left.some(holdsKey))
      throw refuse(`${names} gave a pair, and its private key is gone. Restore it`, 'KeyMissing');
    if (!left.some(holdsCertificate))
      throw refuse(`${names} gave a pair, and its certificate is gone. Restore it`, 'LeafLost');
    throw refuse(`${names} gave a pair, and now the private key matches no certificate`, 'KeyMismatch');
  }
}

/** The application goes on reading the two files that gave it a pair, whatever other files now have one. */
export function refusePartedPair(leaves: readonly FoundLeaf[], files: readonly DecodedFile[], held: HeldFiles): void {
  for (const old of held.leaves) {
    const [certFile, keyFile] = [old.certFile, old.keyFile].map((wanted) => files.find(({ name }) => name === wanted));
    if (!certFile || !keyFile) continue;
    const { keys, lock } = keyFile.material;
    if (keys.length === 0 && lock) throw refusedIn(`the field ${quote(keyFile.name)}`, lock);
    // A server takes the first certificate for its own. A chain that is out of order is still that leaf's.
    const [first] = certFile.material.certificates;
    const isPair = ({ certificate, chain }: FoundLeaf): boolean =>
      first !== undefined &&
      isAmong(certificate, certFile.material.certificates) &&
      (isAmong(first, chain) || chain.some((link) => isIssuedBy(link, first))) &&
      keys.some((key) => isKeyOf(key, certificate));
    if (leaves.some(isPair)) continue;
    throw refuse(
      `${quote(certFile.name)} and ${quote(keyFile.name)} gave a pair. Now the first does not begin with the certificate of a key in the second`,
      'KeyMismatch',
    );
  }
}

/** Whether SOURCE gives a leaf depends on its fields, so a source that lost them would otherwise take the leaf away. */
export function refuseLostLeaf(
  { source, cert }: BundleSpec,
  readings: Readings,
  leafSource: string | undefined,
  held: HeldFiles,
): void {
  const [file = CERT_FILE] = held.leaves[0]?.files ?? [];
  const reference = source.find(
    ({ label, field, match = '*' }) => label === leafSource && field === undefined && matches(match, file),
  );
  if (reference && cert.length === 0 && storedFields(reference, readings).length > 0) {
    throw refuse(
      `${leafSource} no longer has ${file}. Restore it; to go on without a leaf, recreate the pod`,
      'LeafLost',
    );
  }
}

export function recordSources({ source }: BundleSpec, readings: Readings, taken: readonly Field[]): SourceRecord[] {
  return [...new Set(source.map(({ label }) => label))].flatMap((label) => {
    const reading = readings.get(label);
    if (reading?.state !== 'present') return [];
    const own = taken.filter(({ reference }) => reference.label === label);
    const [fields, blank] = [own.map(({ name }) => name), own.filter(isBlank).map(({ name }) => name)];
    return { label, fields, blank, structured: !reading.unstructured };
  });
}

const givesNothing = ({ label }: Reference): Error =>
  refuse(`${label} had files, and would now give none. Restore its fields, or add ?optional`, 'SourceEmpty');

/** The fields that became files. A blank ca.crt is the only one that may not. */
const filesOf = (record: SourceRecord | undefined): string[] =>
  record?.fields.filter((name) => name !== CA_FILE || !record.blank.includes(name)) ?? [];

export function refuseLostFiles(spec: BundleSpec, readings: Readings, before: Provenance, after: Provenance): void {
  for (const reference of spec.source.filter(({ optional }) => !optional)) {
    const [had, has] = [before, after].map(({ sources }) => sources.find(({ label }) => label === reference.label));
    const keepsItsCas = spec.ca.length === 0 && has?.fields.includes(CA_FILE) && after.contents?.cas.length;
    if (filesOf(has).length > 0 || keepsItsCas) continue;
    // If the fields are all still there, it was an edit of the settings that left them out.
    const reading = readings.get(reference.label);
    if (reading?.state === 'present' && filesOf(had).some((name) => !reading.fields.has(name)))
      throw givesNothing(reference);
  }
}

/** With no record of where the files came from, only the plain cases can be told from an edit of the settings. */
export function refuseLostFilesUnrecorded(
  spec: BundleSpec,
  readings: Readings,
  previous: VolumeContents,
  files: readonly PlannedFile[],
): void {
  const names = new Set(files.map(({ name }) => name));
  if (previous.files.every((name) => names.has(name))) return;
  for (const value of wholeValues(spec, readings))
    if (value.likelyMistake && !previous.files.includes(spec.rename.get(value.name) ?? value.name))
      throw notJson(value);
  const required = spec.source.find(({ optional }) => !optional);
  if (required && files.length === 0) throw givesNothing(required);
}

function replicatedIn(spec: BundleSpec, readings: Readings): (Replicated & { label: string })[] {
  return sourcesOf(spec).flatMap(({ label }) => {
    const reading = readings.get(label);
    return reading?.state === 'present' && reading.replicated ? { label, ...reading.replicated } : [];
  });
}

export const recordReplicated = (spec: BundleSpec, readings: Readings): ReplicatedRecord[] =>
  replicatedIn(spec, readings).map(({ label, createdAt, fromReplica }) => ({ label, createdAt, fromReplica }));

/** A source keeps its two regions from taking a secret back, but forgets at a restart. The volume does not. */
export function refuseOlderVersions(spec: BundleSpec, readings: Readings, before: Provenance | undefined): void {
  for (const { label, createdAt, fromReplica, isRollback } of replicatedIn(spec, readings)) {
    const held = before?.replicated?.find((record) => record.label === label);
    if (!held || createdAt >= held.createdAt || isRollback || !(fromReplica || held.fromReplica)) continue;
    throw refuse(
      `${label}: ${fromReplica ? 'the replica' : 'its own region'} gives an older version than the one in the files. ` +
        'If it was rolled back, store that value anew or recreate the pod',
      'AwsVersionBehind',
    );
  }
}
