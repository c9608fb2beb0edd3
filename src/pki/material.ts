// The certificates and keys in one value, and what the decoders of each form share.
import { X509Certificate, createPrivateKey, type KeyObject } from 'node:crypto';
import { yieldToEventLoop } from '../lib/clock.ts';
import { Fault } from '../lib/errors.ts';
import { Budget, LIMITS, enforce } from '../lib/limits.ts';
import { notAfter, notBefore } from './certificate.ts';
import { storedForms, type StoredForm } from './key.ts';

export interface Material {
  readonly certificates: X509Certificate[];
  readonly keys: KeyObject[];
  /** As DER. */
  readonly revocationLists: Buffer[];
  /** What else the value holds, in words of certferry's own. */
  readonly unread: string[];
  keystore?: 'pkcs12' | 'jks';
  /** Set if no passphrase opens some part of the value. The other parts have been read. */
  lock?: Fault;
  /** One for each private key that stays encrypted: its ID, if the keystore shows one. Most use the leaf's SHA-1. */
  readonly lockedKeys: (Buffer | undefined)[];
}

export const STRAY_BASE64 = 'a certificate or key whose BEGIN and END lines are missing or misspelt';

export const isJavaKeystore = (bytes: Buffer): boolean =>
  ['feedfeed', 'cececece'].includes(bytes.toString('hex', 0, 4));

/** An RSA key of 16,384 bits has under 10,000. */
const KEY_BYTES = 16_384;
/** The OIDs of DSA and Diffie-Hellman. Loading such a key computes its public half, in time that is cubic in its size. */
const FINITE_FIELD_KEYS = ['06072a8648ce380401', '06092a864886f70d010301', '06072a8648ce3e0201'];
const FINITE_FIELD_KEY_BYTES = 1300;
const QUICK_BYTES = 16_384;
const ITEMS_PER_TURN = 8;

export const noMaterial = (): Material => ({
  certificates: [],
  keys: [],
  revocationLists: [],
  unread: [],
  lockedKeys: [],
});

const ROUNDS_FOR_A_LOOK = 1_000_000;

/** For files that are only looked at and never refused: a tenth of the key derivation that a bundle may cost. */
export function smallBudget(): Budget {
  const budget = new Budget();
  budget.spend('rounds', LIMITS.rounds.most - ROUNDS_FOR_A_LOOK);
  return budget;
}

/** What a decoder may use. */
export interface DecodeOptions {
  /** The passphrases to try. That of PASSPHRASE_FROM, and for a keystore some likely ones. */
  readonly passphrases: readonly Buffer[];
  readonly budget: Budget;
}

/** The work on one value. */
export interface Decoding extends DecodeOptions {
  readonly found: Material;
  /** How many parts of the value have been looked at. */
  parts: number;
}

/** Call it before each item of a list that may be long, so that other bundles get the CPU. A short list never waits. */
export async function pace(index: number): Promise<void> {
  if (index > 0 && index % ITEMS_PER_TURN === 0) await yieldToEventLoop();
}

/** Call it before each part of a value, with its size if it is still to be parsed. Keys are the slower to load. */
export const paceDecoding = (decoding: Decoding, size = 0): Promise<void> =>
  decoding.found.keys.length > 1 || size > QUICK_BYTES ? yieldToEventLoop() : pace(decoding.parts++);

/** Nothing if it is damaged, or is something else. */
export function certificateFrom(der: Buffer): X509Certificate | undefined {
  try {
    const certificate = new X509Certificate(der);
    // OpenSSL loads a certificate whose dates it cannot read; every later use would trip over it.
    return Number.isNaN(notBefore(certificate) + notAfter(certificate)) ? undefined : certificate;
  } catch {
    return undefined;
  }
}

export function addCertificate(der: Buffer, { found, budget }: Decoding): void {
  budget.spend('certificates', 1);
  enforce('certificateBytes', der.length);
  const certificate = certificateFrom(der);
  if (!certificate) throw new Fault('refused', 'a certificate in it is damaged', 'ValueDamaged');
  found.certificates.push(certificate);
}

/** The size past which this key would take too long to load. */
export const mostBytesOfKey = (der: Buffer): number =>
  FINITE_FIELD_KEYS.some((oid) => der.includes(oid, 0, 'hex')) ? FINITE_FIELD_KEY_BYTES : KEY_BYTES;

/** `isPlain` says that these are the bytes as they were stored, outside any keystore or cipher. */
export function addKey(der: Buffer, type: StoredForm['type'], { found, budget }: Decoding, isPlain = true): void {
  budget.spend('certificates', 1);
  const most = mostBytesOfKey(der);
  if (der.length > most) throw new Fault('refused', `a private key in it is over the limit of ${most} bytes`);
  try {
    const key = createPrivateKey({ key: der, format: 'der', type });
    storedForms.set(key, { type, der: isPlain ? der : undefined });
    found.keys.push(key);
  } catch {
    throw new Fault('refused', 'a private key in it is damaged or of an unknown type', 'ValueDamaged');
  }
}

export function locked({ passphrases }: DecodeOptions): Fault {
  return new Fault(
    'locked',
    passphrases.length === 0
      ? 'it is encrypted. Set PASSPHRASE_FROM to the reference of its passphrase'
      : 'the passphrase that was tried does not open it, or it is damaged. Set PASSPHRASE_FROM to the reference of the right one',
    'ValueEncrypted',
  );
}
