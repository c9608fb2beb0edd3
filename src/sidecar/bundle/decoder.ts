// Finds the certificates and keys in the fields of one bundle, and remembers where it looked.
import type { BundleSettings, Reference } from '../../config/spec.ts';
import { CA_FILE } from '../../lib/data.ts';
import { within } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { decodeFile, onlyQuotesPem, type DecodedFile } from '../../pki/contents.ts';
import { readMaterial } from '../../pki/decode.ts';
import { STRAY_BASE64, noMaterial, type Material } from '../../pki/material.ts';
import { looksLikePem } from '../../pki/pem.ts';
import {
  decoded,
  isBlank,
  placeOf,
  refuse,
  refusedIn,
  soleField,
  storedFields,
  withoutLineEnd,
  type Field,
  type Readings,
} from './inputs.ts';

type Kind = 'certificates' | 'keys';

export interface DecodedField {
  readonly field: Field;
  readonly material: Material;
  /** Set if the field is encrypted and could not be opened. It then has no material. */
  readonly lock?: Error;
}

const NOUNS = { certificates: 'certificate', keys: 'private key' } as const;
const MISSING = { certificates: 'CertificateMissing', keys: 'KeyMissing' } as const;
export const FORMS = 'as PEM, DER, PKCS#7, PKCS#12 or JKS';

/** Why nothing was found in some fields, if one of them could not be read. */
export const obstacleIn = (found: readonly DecodedField[]): Error | undefined => found.find(({ lock }) => lock)?.lock;

/** What a value holds beside certificates and keys, in words. */
export const otherThingsIn = ({ unread, revocationLists }: Material): string[] => [
  ...new Set(unread),
  ...(revocationLists.length > 0 ? ['a revocation list'] : []),
];

function instead(found: readonly DecodedField[]): string {
  const [unread] = found.flatMap(({ material }) => otherThingsIn(material));
  return unread ? `. There is ${unread}` : '';
}

const MOST_REMEMBERED = 16;
const byReading = new WeakMap<Buffer, Material>();
/** Most renewals bring the same ca.crt again. One is kept for all bundles, since parsed certificates are large. */
let lastCaFile: { readonly bytes: Buffer; readonly material: Material } | undefined;

const isWorthKeeping = ({ certificates, keys, keystore, lock }: Material): boolean =>
  certificates.length > 0 && certificates.length <= MOST_REMEMBERED && keys.length === 0 && !keystore && !lock;

/** Keeps a few plain certificates parsed for as long as their reading lives, for a source that outlasts many leaves. */
export function remember({ field, material }: DecodedField): void {
  if (isWorthKeeping(material)) byReading.set(field.bytes, material);
}

function rememberCaFile(name: string, bytes: Buffer, material: Material): void {
  if (name === CA_FILE && isWorthKeeping(material)) lastCaFile = { bytes, material };
}

const recall = (bytes: Buffer): Material | undefined =>
  byReading.get(bytes) ?? (lastCaFile?.bytes.equals(bytes) ? lastCaFile.material : undefined);

export class FieldDecoder {
  /** The fields that count as checked: whatever the set leaves out of them deserves a word. */
  readonly checked: DecodedField[] = [];
  readonly #readings: Readings;
  readonly #passphrase?: Field;
  readonly #passphrases: Buffer[] = [];
  readonly #budget = new Budget();
  // CERT and KEY often look at one field, and opening a PKCS#12 file twice would be slow.
  readonly #decoded = new Map<Buffer, Material>();

  constructor(spec: BundleSettings, readings: Readings) {
    this.#readings = readings;
    this.#passphrase = soleField(spec.passphraseFrom, readings);
    if (!this.#passphrase) return;
    const { bytes } = decoded(this.#passphrase);
    const trimmed = withoutLineEnd(bytes);
    this.#passphrases = trimmed.length < bytes.length ? [trimmed, bytes] : [bytes];
  }

  /** The passphrase is known by name and value, since one source can go by two spellings. */
  stored(reference: Reference): Field[] {
    const secret = this.#passphrase;
    return storedFields(reference, this.#readings).filter(
      ({ name, bytes }) => !(name === secret?.name && bytes.equals(secret.bytes)),
    );
  }

  /** Base64 is recognised by the decoder, so `?base64` needs no handling here. */
  async #decode(field: Field): Promise<DecodedField> {
    const { name, bytes } = field;
    try {
      const options = { passphrases: this.#passphrases, budget: this.#budget };
      const found = this.#decoded.get(bytes) ?? recall(bytes) ?? (await readMaterial(bytes, options));
      this.#decoded.set(bytes, found);
      rememberCaFile(name, bytes, found);
      // A locked field, such as a keystore beside the PEM files, matters only if nothing else will do.
      return found.lock
        ? { field, material: noMaterial(), lock: within(placeOf(field), found.lock) }
        : { field, material: found };
    } catch (error) {
      throw refusedIn(placeOf(field), error);
    }
  }

  /** What a field holds that is written as it is. `likelyPasswords` are tried too, and nothing in it is refused. */
  async lookAt(name: string, bytes: Buffer, likelyPasswords: readonly Buffer[]): Promise<DecodedFile> {
    const known = this.#decoded.get(bytes) ?? (onlyQuotesPem(bytes) ? undefined : recall(bytes));
    if (known && !known.lock) return { name, material: known, isPem: looksLikePem(bytes) };
    const passphrases = [...this.#passphrases, ...likelyPasswords];
    const file = await decodeFile(name, bytes, { passphrases, budget: this.#budget });
    rememberCaFile(name, bytes, file.material);
    return file;
  }

  /** Notes fields whose content is rewritten. A block that only lacks its markers would be lost, so it is refused. */
  markChecked(found: readonly DecodedField[]): void {
    const withStray = found.find(({ material }) => material.unread.includes(STRAY_BASE64));
    if (withStray) throw refuse(`${placeOf(withStray.field)} holds ${STRAY_BASE64}. Correct them`, 'ValueDamaged');
    this.checked.push(...found);
  }

  /** What a field holds that was named, and so must hold what is wanted. */
  async take(kind: Kind, field: Field): Promise<Material> {
    if (isBlank(field)) throw refuse(`${placeOf(field)} is empty: the ${NOUNS[kind]} is not ready`, 'FieldEmpty');
    const found = await this.#decode(field);
    const { material } = found;
    if (material[kind].length === 0) {
      throw (
        obstacleIn([found]) ??
        refuse(`${placeOf(field)}: it holds no ${NOUNS[kind]} ${FORMS}${instead([found])}`, MISSING[kind])
      );
    }
    this.markChecked([found]);
    return material;
  }

  async search(fields: readonly Field[]): Promise<DecodedField[]> {
    const found: DecodedField[] = [];
    for (const field of fields) found.push(await this.#decode(field));
    return found;
  }

  /** What CERT or KEY refers to. With `each`, every reference must yield something. */
  async find<Wanted extends Kind>(
    kind: Wanted,
    references: readonly Reference[],
    each: boolean,
  ): Promise<Material[Wanted][number][]> {
    const found: Material[Wanted][number][] = [];
    let obstacle: Error | undefined;
    for (const reference of references) {
      const fields = this.stored(reference);
      if (reference.field !== undefined) {
        for (const field of fields) found.push(...(await this.take(kind, field))[kind]);
        continue;
      }
      const searched = await this.search(fields.filter(({ name }) => name !== CA_FILE));
      const yielding = searched.filter(({ material }) => material[kind].length > 0);
      if (each && yielding.length === 0 && !(reference.optional && fields.length === 0)) {
        throw (
          obstacleIn(searched) ??
          refuse(
            `${reference.label} is not ready: no field holds a ${NOUNS[kind]} ${FORMS}${instead(searched)}`,
            MISSING[kind],
          )
        );
      }
      obstacle ??= obstacleIn(searched);
      // The search for a key passes through fields that nobody asked for.
      this.markChecked(yielding);
      if (kind !== 'keys') this.checked.push(...searched.filter((one) => !yielding.includes(one)));
      for (const { material } of yielding) found.push(...material[kind]);
    }
    if (found.length === 0 && obstacle) throw obstacle;
    return found;
  }
}
