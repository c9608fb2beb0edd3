// Refusals that depend on what the volume holds: values that would be fine in a new pod, but here would take files away.
import type { BundleSpec, Reference } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE } from '../../lib/data.ts';
import type { PlannedFile } from './files.ts';
import { isBlank, refuse, storedFields, type Field, type Readings } from './inputs.ts';
import { matches } from './match.ts';
import type { VolumeContents } from './plan-types.ts';
import type { Provenance, SourceRecord } from './provenance.ts';
import type { Remarks } from './remarks.ts';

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

/** Whether SOURCE gives a leaf depends on its fields, so a source that lost them would otherwise take the leaf away. */
export function refuseLostLeaf({ source, cert }: BundleSpec, readings: Readings, { leafSource }: VolumeContents): void {
  const reference = source.find(
    ({ label, field, match = '*' }) => label === leafSource && field === undefined && matches(match, CERT_FILE),
  );
  if (reference && cert.length === 0 && storedFields(reference, readings).length > 0) {
    throw refuse(
      `${leafSource} no longer has tls.crt. Restore it; to go on without a leaf, recreate the pod`,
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

/** The fields that became files. A blank ca.crt is the only one that does not. */
const filesOf = (record: SourceRecord | undefined): string[] =>
  record?.fields.filter((name) => name !== CA_FILE || !record.blank.includes(name)) ?? [];

export function refuseLostFiles(spec: BundleSpec, readings: Readings, before: Provenance, after: Provenance): void {
  for (const reference of spec.source.filter(({ optional }) => !optional)) {
    const [had, has] = [before, after].map(({ sources }) => sources.find(({ label }) => label === reference.label));
    const keepsItsCas = spec.ca.length === 0 && has?.fields.includes(CA_FILE) && after.cas.length > 0;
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
