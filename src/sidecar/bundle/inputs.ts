// The fields that a bundle's references pick from what its sources last held.
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { BundleSpec, Reference } from '../../config/spec.ts';
import { fromBase64 } from '../../lib/base64.ts';
import type { Reading } from '../../lib/data.ts';
import { Fault, quote, within } from '../../lib/errors.ts';

export type Readings = ReadonlyMap<string, Reading>;

export interface Field {
  readonly reference: Reference;
  readonly name: string;
  readonly bytes: Buffer;
}

export const refuse = (message: string, reason: Reason): Fault => new Fault('refused', message, reason);

/** Says where a refusal arose. Any other error is a bug, and stays what it is. */
export const refusedIn = (place: string, error: unknown): unknown =>
  error instanceof Fault ? within(place, error) : error;

export const placeOf = ({ reference, name }: Field): string => `${reference.label}, field ${quote(name)}`;

/** A few names, for a message. */
export function showNames(names: readonly string[], most = 10): string {
  const more = names.length > most ? ` and ${names.length - most} more` : '';
  return names.slice(0, most).map(quote).join(', ') + more || 'none';
}

const NULL = Buffer.from('null');
const SPACES = Buffer.from(' \t\r\n\u00a0\ufeff');

/** White space, or the word that `jq` prints for a missing value. The first byte settles it for nearly every value, so no secret is copied into a string. */
export const isBlank = ({ bytes }: Pick<Field, 'bytes'>): boolean =>
  bytes.equals(NULL) || (SPACES.includes(bytes[0] ?? 0x20) && bytes.toString().trim() === '');

/** Whether a name fits a pattern with * and ?. A regular expression could take exponential time on several stars. */
export function matches(pattern: string, name: string): boolean {
  const [wanted, given] = [[...pattern], [...name]];
  let [at, star, resume] = [0, -1, 0];
  for (let index = 0; index < given.length;) {
    if (wanted[at] === '*') {
      star = ++at;
      resume = index;
    } else if (wanted[at] === '?' || wanted[at] === given[index]) {
      at++;
      index++;
    } else if (star >= 0) {
      // The last star takes one character more.
      at = star;
      index = ++resume;
    } else return false;
  }
  return wanted.slice(at).every((character) => character === '*');
}

function whatItHas({ fields, unstructured }: Reading & { state: 'present' }): string {
  const mistake = unstructured?.likelyMistake;
  return mistake ? `It is not a JSON object: ${mistake}` : `It has ${showNames([...fields.keys()], 20)}`;
}

/** The fields that a reference picks, as they are stored. */
export function storedFields(reference: Reference, readings: Readings): Field[] {
  const { label, field, optional, match } = reference;
  const reading = readings.get(label);
  if (reading?.state === 'unusable') throw refuse(`${label}: ${reading.reason}`, 'ValueUnusable');
  if (reading?.state !== 'present') {
    if (optional) return [];
    const advice = reading?.advice ?? 'does not exist, or was deleted. Create it';
    throw refuse(`${label} ${advice}${reading?.hasNoReference ? '' : ', or add ?optional'}`, 'SourceMissing');
  }
  // A placeholder, or a Secret that was emptied by mistake, must not pass for a set of no files.
  if (reading.fields.size === 0 && !optional) throw refuse(`${label} is not ready: it has no fields`, 'SourceEmpty');
  if (field === undefined) {
    const fields = [...reading.fields].map(([name, bytes]) => ({ reference, name, bytes }));
    if (match === undefined) return fields;
    const picked = fields.filter(({ name }) => matches(match, name));
    if (picked.length > 0 || optional) return picked;
    throw refuse(`${label} has no field that matches ${quote(match)}. ${whatItHas(reading)}`, 'FieldMissing');
  }
  const bytes = reading.fields.get(field);
  if (bytes) return [{ reference, name: field, bytes }];
  if (optional) return [];
  if (reading.nullFields?.includes(field))
    throw refuse(`${label} has null for the field ${quote(field)}. Store its value`, 'FieldMissing');
  const hint = field.includes('?') ? 'Options go before the "#"' : whatItHas(reading);
  throw refuse(`${label} has no field ${quote(field)}. ${hint}`, 'FieldMissing');
}

export function decoded(field: Field): Field {
  if (!field.reference.base64) return field;
  const bytes = fromBase64(field.bytes.toString());
  if (!bytes)
    throw refuse(`${placeOf(field)}: it is not base64. Remove ?base64, or pick a field with #`, 'ValueNotBase64');
  return { ...field, bytes };
}

/** The one field that a password's reference names, as it is stored. */
export function soleField(reference: Reference | undefined, readings: Readings): Field | undefined {
  const [field, another] = reference ? storedFields(reference, readings) : [];
  if (another)
    throw refuse(`${another.reference.label} has several fields. Name the password's with #FIELD`, 'FieldAmbiguous');
  return field;
}

/** What `echo` and editors add at the end of a password, and at its start. */
export function withoutLineEnd(bytes: Buffer): Buffer {
  let end = bytes.length;
  while (bytes[end - 1] === 0x0a || bytes[end - 1] === 0x0d) end--;
  return bytes.subarray(bytes.subarray(0, 3).toString() === '\uFEFF' ? 3 : 0, end);
}

/** The password of the PKCS#12 outputs. */
export function storePassword(spec: BundleSpec, readings: Readings): string {
  const field = soleField(spec.keystorePasswordFrom, readings);
  if (!field) return 'changeit';
  const password = withoutLineEnd(decoded(field).bytes).toString();
  if (!/^[ -~]{1,1024}$/.test(password)) {
    throw refuse(
      `${placeOf(field)}: Java cannot open a store unless its password is 1 to 1024 printable ASCII characters`,
      'KeystorePasswordInvalid',
    );
  }
  return password;
}
