// The files that come straight from the sources, and what they hold. Whatever a field's name, a set that would break a
// pair, or take one away, is refused here.
import type { KeyObject, X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE, type Fields } from '../../lib/data.ts';
import { certificatesToPem } from '../../pki/certificate.ts';
import {
  contentsOfFiles,
  inReadingOrder,
  likelyPasswords,
  type Contents,
  type DecodedFile,
  type FoundLeaf,
} from '../../pki/contents.ts';
import { encodeKey, type EncodedKey } from '../../pki/key.ts';
import { noMaterial, pace } from '../../pki/material.ts';
import { holdsCertificate, holdsKey, stemOf } from '../../pki/pairing.ts';
import { caNotReady, casToPem, settleCas, warnOfKeptCas, type History, type SettledCas } from './cas.ts';
import type { FieldDecoder } from './decoder.ts';
import { COMBINED_FILE, keyFormatOf } from './files.ts';
import type { Gathered } from './gather.ts';
import { isBlank, placeOf, refuse, refusedIn, type Field, type Readings } from './inputs.ts';
import {
  heldFilesOf,
  refuseLostHalf,
  refuseLostLeaf,
  refusePartedPair,
  refuseSpoiltField,
  type HeldFiles,
} from './last-good.ts';
import { checkLoneKey, choosePair } from './leaves.ts';
import type { Remarks } from './plan-types.ts';
import { nameInVolume } from './provenance.ts';

/** What every step of one plan works with. */
export interface Planning extends History {
  readonly spec: BundleSpec;
  readonly readings: Readings;
  readonly now: number;
  readonly decoder: FieldDecoder;
  readonly remarks: Remarks;
}

/** Names are those before RENAME. */
export interface CheckedSet {
  /** Those of tls.crt, tls.key and ca.crt that certferry has made. */
  readonly pem: Fields;
  readonly copies: Fields;
  readonly decoded: readonly DecodedFile[];
  readonly contents: Contents;
  /** The leaves that are the application's own. */
  readonly leaves: readonly FoundLeaf[];
  /** The key of the first leaf, or else one that has no certificate. */
  readonly key?: EncodedKey;
  readonly settled: SettledCas;
}

function encoded(key: KeyObject, { spec, previous, before }: Planning): EncodedKey {
  const keyFile = nameInVolume(KEY_FILE, spec, before);
  const heldKey = previous.files.includes(keyFile) ? () => previous.read(keyFile) : undefined;
  return encodeKey(key, keyFormatOf(spec), heldKey);
}

async function pairToWrite(
  gathered: Gathered,
  { spec, now, remarks }: Planning,
): Promise<{ readonly chain: readonly X509Certificate[]; readonly key?: KeyObject }> {
  const { certificates, keys, copies } = gathered;
  if (certificates.length > 0) return choosePair(gathered, { now, allowExpired: spec.allowExpired }, remarks);
  if (keys.length === 0) return { chain: [] };
  const awaitsCertificate = spec.cert.length > 0 || (spec.source.length > 0 && !spec.adopted);
  if (awaitsCertificate && !copies.some(({ bytes }) => bytes.includes('CERTIFICATE-----')))
    throw refuse('there is a private key but no certificate yet', 'CertificateMissing');
  return { chain: [], key: await checkLoneKey(keys) };
}

/** Issuers blank a list of CAs by accident, and an application with none would turn every peer away. */
function withKeptCas(field: Field, held: HeldFiles, { spec, readings, previous, before, remarks }: Planning): Field {
  const isCaList = held.caFiles.includes(field.name) && !held.leaves.some(({ files }) => files.includes(field.name));
  const cameFromHere = before?.sources.some(
    ({ label, fields }) => label === field.reference.label && fields.includes(field.name),
  );
  if (!isCaList || !isBlank(field) || cameFromHere === false) return field;
  const bytes = previous.read(nameInVolume(field.name, spec, before));
  if (!bytes) throw caNotReady(field);
  warnOfKeptCas(field, true, readings, remarks);
  return { ...field, bytes };
}

/** A file that cannot be read is delivered as it is, unless it is named as the other half of a certificate or key. */
function refuseDamagedHalf(field: Field, { damage }: DecodedFile, files: readonly DecodedFile[]): void {
  if (damage?.reason !== 'ValueDamaged') return;
  const names = files.map(({ name }) => name);
  const stem = stemOf(field.name, names);
  const namesakes = files.filter(({ name }) => stemOf(name, names) === stem);
  if (namesakes.some(holdsKey) !== namesakes.some(holdsCertificate)) throw refusedIn(placeOf(field), damage);
}

async function decodeCopies(copies: Fields, decoder: FieldDecoder): Promise<DecodedFile[]> {
  const passwords = likelyPasswords(copies);
  const files: DecodedFile[] = [];
  for (const [name, bytes] of inReadingOrder(copies)) {
    await pace(files.length);
    files.push(await decoder.lookAt(name, bytes, passwords));
  }
  return files;
}

export async function checkSet(gathered: Gathered, planning: Planning): Promise<CheckedSet> {
  const { spec, readings, previous, decoder, remarks } = planning;
  const { chain, key } = await pairToWrite(gathered, planning);
  const settled = settleCas(spec, gathered.caSources, planning, remarks);
  const madeKey = key && encoded(key, planning);

  // What certferry makes is known already, and is not parsed again.
  const pem = new Map<string, Buffer>();
  const decoded: DecodedFile[] = [];
  const make = (
    name: string,
    bytes: Buffer,
    certificates: readonly X509Certificate[],
    keys: KeyObject[] = [],
  ): void => {
    pem.set(name, bytes);
    decoded.push({ name, isPem: true, material: { ...noMaterial(), certificates: [...certificates], keys } });
  };
  if (chain.length > 0) make(CERT_FILE, certificatesToPem(chain), chain);
  if (key && madeKey) make(KEY_FILE, madeKey.pem, [], [key]);
  if (settled.cas.length > 0) make(CA_FILE, casToPem(settled.cas, settled.revocationLists), settled.cas);

  const held = heldFilesOf(spec, planning);
  const makesCombined = !spec.adopted && chain.length > 0 && spec.formats.includes('combined');
  const fields = gathered.copies
    .filter(({ name }) => !(makesCombined && name === COMBINED_FILE))
    .map((field) => withKeptCas(field, held, planning));
  const copies = new Map(fields.map(({ name, bytes }) => [name, bytes]));
  decoded.push(...(await decodeCopies(copies, decoder)));
  const byName = new Map(decoded.map((file) => [file.name, file]));
  for (const field of fields) {
    const file = byName.get(field.name);
    if (!file) continue;
    refuseSpoiltField(field, file, held);
    refuseDamagedHalf(field, file, decoded);
  }

  const contents = await contentsOfFiles(decoded);
  if (contents.problem) throw contents.problem;
  // A certificate with no key may be a peer's. One in tls.crt is the application's, with its key somewhere else.
  const leaves = contents.leaves.filter(({ hasKey, files }) => hasKey || files.includes(CERT_FILE));
  // A leaf that the settings now leave out is no loss.
  const isFromSource = (name: string): boolean => gathered.fields.some((field) => field.name === name);
  const fromSources = decoded.filter(({ name }) => isFromSource(name));
  refuseLostHalf(leaves, fromSources, held);
  refusePartedPair(leaves, fromSources, held);
  if (leaves.length === 0) refuseLostLeaf(spec, readings, previous.leafSource, held);

  const firstKey = leaves[0]?.key;
  const needsKey = firstKey && firstKey !== key && spec.formats.length > 0;
  return { pem, copies, decoded, contents, leaves, key: needsKey ? encoded(firstKey, planning) : madeKey, settled };
}
