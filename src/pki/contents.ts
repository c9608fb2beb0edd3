// What a set of files holds, judged by content and under any names: its leaves, each in all its forms, and its CAs.
import { hash, type KeyObject, type X509Certificate } from 'node:crypto';
import { CERT_FILE, type Fields } from '../lib/data.ts';
import { Fault } from '../lib/errors.ts';
import { distinct, isAmong, isSelfIssued } from './certificate.ts';
import { learnSignatures, orderChain } from './chain.ts';
import { readMaterial } from './decode.ts';
import { publicKeyBytes } from './extensions.ts';
import { isKeyOf } from './key.ts';
import { noMaterial, pace, smallBudget, type DecodeOptions, type Material } from './material.ts';
import { namesOf } from './names.ts';
import {
  formsDisagree,
  holdsCertificate,
  holdsKey,
  isNamedForTrust,
  pairingProblem,
  stemOf,
  type PairedFile,
} from './pairing.ts';
import { looksLikePem } from './pem.ts';
import { usageProblem } from './usage.ts';

export interface FoundLeaf {
  readonly certificate: X509Certificate;
  /** The leaf first, and then the issuers that are stored with it. */
  readonly chain: readonly X509Certificate[];
  /** Every file that holds the leaf or its key. */
  readonly files: readonly string[];
  /** Those of them that a client can read as PEM. */
  readonly certFile?: string;
  readonly keyFile?: string;
  readonly key?: KeyObject;
  /** True also for a key that stays encrypted. A leaf with no key may be a peer's. */
  readonly hasKey: boolean;
}

export interface CaList {
  readonly file: string;
  readonly cas: readonly X509Certificate[];
}

export interface Contents {
  /** The leaf of tls.crt comes first, and servers' leaves come before clients'. */
  readonly leaves: readonly FoundLeaf[];
  readonly cas: readonly X509Certificate[];
  readonly caLists: readonly CaList[];
  readonly caFiles: readonly string[];
  /** The files with a private key that no password opens, and that no other file has in the clear. */
  readonly locked: readonly string[];
  /** A key that belongs to another certificate, or forms of one leaf that disagree. */
  readonly problem?: Fault;
}

export interface DecodedFile {
  readonly name: string;
  readonly material: Material;
  readonly isPem: boolean;
  /** Why the file cannot be read, though it looks like certificates or keys. It then has no material. */
  readonly damage?: Fault;
}

const SHA1_BYTES = 20;
const JAVA_DEFAULT_PASSWORD = Buffer.from('changeit');
const MOST_PASSWORD_FIELDS = 4;
const LONGEST_PASSWORD = 1024;

/** What a keystore among these fields may be sealed with: a field that is named as a password, or Java's default. */
export function likelyPasswords(fields: Fields): Buffer[] {
  const stored = [...fields]
    .filter(([name, bytes]) => /pass(w|phrase|$)|pwd/i.test(name) && bytes.length <= LONGEST_PASSWORD)
    .slice(0, MOST_PASSWORD_FIELDS);
  return [...stored.map(([, bytes]) => Buffer.from(bytes.toString().replace(/\r?\n$/, ''))), JAVA_DEFAULT_PASSWORD];
}

/** A config file or a JSON key that quotes PEM is no certificate file: its markers are indented, or follow other text. */
export const onlyQuotesPem = (bytes: Buffer): boolean =>
  looksLikePem(bytes) && !/^\s*-----(BEGIN|END)|[\r\n]-----(BEGIN|END)/.test(bytes.toString());

/** It never throws on what the file holds. */
export async function decodeFile(name: string, bytes: Buffer, options: DecodeOptions): Promise<DecodedFile> {
  const isPem = looksLikePem(bytes);
  try {
    return { name, isPem, material: onlyQuotesPem(bytes) ? noMaterial() : await readMaterial(bytes, options) };
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    return { name, isPem, material: noMaterial(), damage: error };
  }
}

/** The smallest first, so that a large root store cannot use up the limits before a pair is read. */
export const inReadingOrder = (fields: Fields): [string, Buffer][] =>
  [...fields].sort(([, a], [, b]) => a.length - b.length);

/** For each file, the first of its certificates that each key of the set belongs to. Applications take that one. */
async function matchKeys(files: readonly DecodedFile[]): Promise<Map<KeyObject, X509Certificate>[]> {
  const keys = files.flatMap(({ material }) => material.keys);
  const matches = files.map(() => new Map<KeyObject, X509Certificate>());
  for (const [turn, key] of keys.entries()) {
    await pace(turn);
    for (const [index, { material }] of files.entries()) {
      const certificate = material.certificates.find((one) => isKeyOf(key, one));
      if (certificate) matches[index]?.set(key, certificate);
    }
  }
  return matches;
}

/** Whether a keystore's ID for a key is one of the two hashes that programs use for it. */
const isKeyIdOf = (id: Buffer | undefined, leaf: X509Certificate): boolean =>
  [leaf.raw, publicKeyBytes(leaf) ?? ''].some((bytes) => id?.equals(hash('sha1', bytes, 'buffer')));

interface ClassifiedFile extends PairedFile, DecodedFile {
  readonly matches: ReadonlyMap<KeyObject, X509Certificate>;
}

async function classify(files: readonly DecodedFile[], names: readonly string[]): Promise<ClassifiedFile[]> {
  const allMatches = await matchKeys(files);
  const certificatesIn = (some: readonly DecodedFile[]): X509Certificate[] =>
    some.flatMap(({ material }) => material.certificates);
  const outsideTrustFiles = certificatesIn(files.filter(({ name }) => !isNamedForTrust(name)));
  const issuerNames = new Set(outsideTrustFiles.filter((one) => !isSelfIssued(one)).map(({ issuer }) => issuer));
  const isIssuer = (one: X509Certificate): boolean => one.ca && issuerNames.has(one.subject);

  return files.map((file, index) => {
    const { name, material, isPem } = file;
    const { certificates, lockedKeys, keystore } = material;
    const matches = allMatches[index] ?? new Map<KeyObject, X509Certificate>();
    const isTrustFile = isNamedForTrust(name);
    // A CA's key may lie beside it, and ca.crt may repeat a leaf that signs itself.
    const isLeaf = (one: X509Certificate): boolean =>
      isTrustFile
        ? !one.ca && !isAmong(one, outsideTrustFiles)
        : !isIssuer(one) || (name === CERT_FILE && one === certificates[0]);
    const withLockedKey = lockedKeys.flatMap((id) => certificates.find((one) => isKeyIdOf(id, one)) ?? []);
    const leaves = distinct([...matches.values(), ...withLockedKey]).filter(isLeaf);

    const mayBeKeyless = leaves.length === 0 && !isTrustFile && !(keystore && !holdsKey(file));
    const sole = mayBeKeyless && certificates.length === 1 ? certificates.find(isLeaf) : undefined;
    const issued = mayBeKeyless ? certificates.filter((one) => !one.ca && !isSelfIssued(one)) : [];
    const isOwnIssuer = sole && isSelfIssued(sole) && namesOf(sole).length > 0;
    const keylessLeaf = issued.length === 1 ? issued[0] : isOwnIssuer ? sole : undefined;
    return {
      ...file,
      stem: stemOf(name, names),
      matches,
      matchingKeys: new Set(matches.keys()),
      leaves,
      keylessLeaf,
      mayHoldLeaf: (leaves[0] ?? keylessLeaf ?? sole) !== undefined,
      form: keystore ?? `${isPem ? 'pem' : 'der'}${holdsKey(file) ? ' with key' : ''}`,
    };
  });
}

/** The file with the encrypted key of a certificate that has no other: its own, its namesake, or the only one there is. */
function encryptedKeyFileOf(certFile: ClassifiedFile, files: readonly ClassifiedFile[]): ClassifiedFile | undefined {
  if (certFile.leaves.length > 0 || !certFile.mayHoldLeaf) return undefined;
  const locked = files.filter(({ material }) => material.lockedKeys.length > 0 && !material.keystore);
  const isSoleKeyless = files.every((file) => (file.keylessLeaf !== undefined) === (file === certFile));
  return (
    locked.find((file) => file === certFile) ??
    locked.find(({ stem }) => stem === certFile.stem) ??
    (locked.length === 1 && isSoleKeyless ? locked[0] : undefined)
  );
}

function presentedBy(file: ClassifiedFile, files: readonly ClassifiedFile[]): readonly X509Certificate[] {
  if (file.leaves.length > 0) return file.leaves;
  if (file.keylessLeaf) return [file.keylessLeaf];
  return encryptedKeyFileOf(file, files) ? file.material.certificates.slice(0, 1) : [];
}

/** The file that best shows what is served comes first: tls.crt, or else the PEM file with the longest chain. */
const byFitnessAsChain = (a: ClassifiedFile, b: ClassifiedFile): number =>
  Number(b.name === CERT_FILE) - Number(a.name === CERT_FILE) ||
  Number(b.isPem) - Number(a.isPem) ||
  b.material.certificates.length - a.material.certificates.length ||
  Number(holdsKey(a)) - Number(holdsKey(b));

interface LeafInFiles extends FoundLeaf {
  readonly holders: readonly ClassifiedFile[];
}

async function describeLeaf(
  certificate: X509Certificate,
  holders: readonly ClassifiedFile[],
  files: readonly ClassifiedFile[],
): Promise<LeafInFiles> {
  const [best] = holders;
  const others = distinct(best?.material.certificates ?? []).filter(({ raw }) => !raw.equals(certificate.raw));
  await learnSignatures(certificate, others, []);
  const matches = holders.flatMap((holder) => [...holder.matches]);
  const keys = matches.filter(([, one]) => one.raw.equals(certificate.raw)).map(([key]) => key);
  const openKeyFiles = files.filter(({ material }) => material.keys.some((key) => keys.includes(key)));
  const lockedKeyFiles = [
    ...files.filter(({ material }) => material.lockedKeys.some((id) => isKeyIdOf(id, certificate))),
    ...holders.flatMap((holder) => encryptedKeyFileOf(holder, files) ?? []),
  ];
  // A file with this key and another leaf belongs to that leaf.
  const keyFiles = openKeyFiles.filter((file) => holders.includes(file) || file.leaves.length === 0);
  // One that has a stray certificate beside the key holds more than this leaf.
  const ownKeyFiles = keyFiles.filter(({ keylessLeaf }) => !keylessLeaf);
  const pemKeyFiles = keyFiles.filter(({ isPem }) => isPem);
  const keyFile = pemKeyFiles.find((file) => !holdsCertificate(file)) ?? pemKeyFiles[0];
  return {
    certificate,
    chain: orderChain(certificate, others),
    holders,
    files: [...new Set([...holders, ...ownKeyFiles, ...lockedKeyFiles].map(({ name }) => name))],
    certFile: best?.isPem ? best.name : undefined,
    keyFile: keyFile?.name,
    key: keyFile?.material.keys.find((key) => keys.includes(key)) ?? keys[0],
    hasKey: keys.length + lockedKeyFiles.length > 0,
  };
}

async function leavesIn(files: readonly ClassifiedFile[]): Promise<LeafInFiles[]> {
  const byFingerprint = new Map<string, { certificate: X509Certificate; holders: ClassifiedFile[] }>();
  for (const file of files.toSorted(byFitnessAsChain)) {
    for (const certificate of presentedBy(file, files)) {
      const entry = byFingerprint.get(certificate.fingerprint256) ?? { certificate, holders: [] };
      entry.holders.push(file);
      byFingerprint.set(certificate.fingerprint256, entry);
    }
  }
  const leaves: LeafInFiles[] = [];
  for (const { certificate, holders } of byFingerprint.values()) {
    await pace(leaves.length);
    leaves.push(await describeLeaf(certificate, holders, files));
  }
  const rank = ({ files: [first = ''], hasKey, chain }: FoundLeaf): string =>
    [first !== CERT_FILE, !hasKey, usageProblem(chain, 'server') !== undefined].map(Number).join('') + first;
  return leaves.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

/** A file with no leaf is a list of CAs. A CA beside a leaf counts too, if it is in no chain and no such list. */
function caListsIn(files: readonly ClassifiedFile[], leaves: readonly LeafInFiles[]): CaList[] {
  const holders = new Set(leaves.flatMap((leaf) => leaf.holders));
  const lists = files
    .filter((file) => holdsCertificate(file) && !holders.has(file))
    .map(({ name, material }) => ({ file: name, cas: distinct(material.certificates) }));
  const known = new Set(
    [...lists.flatMap(({ cas }) => cas), ...leaves.flatMap(({ chain }) => chain)].map((one) => one.fingerprint256),
  );
  const besideLeaves = [...holders].map(({ name, material }) => ({
    file: name,
    cas: distinct(material.certificates).filter((one) => one.ca && !known.has(one.fingerprint256)),
  }));
  return [...lists, ...besideLeaves.filter(({ cas }) => cas.length > 0)];
}

/** cert-manager keeps a keystore's password elsewhere, but the ID of the key in it is the SHA-1 of its leaf. */
function lockedKeystoreProblem(files: readonly ClassifiedFile[], leaves: readonly LeafInFiles[]): Fault | undefined {
  const leaf = leaves.find((one) => one.files.includes(CERT_FILE));
  const keystore = files.find(({ name }) => name === 'keystore.p12');
  const [id, another] = keystore?.material.lockedKeys ?? [];
  const namesAnotherLeaf =
    id?.length === SHA1_BYTES && !another && !leaves.some((one) => isKeyIdOf(id, one.certificate));
  return leaf && keystore && namesAnotherLeaf ? formsDisagree(CERT_FILE, keystore.name, leaf.certificate) : undefined;
}

/** It throws only for a longer chain than the limit allows. */
export async function contentsOfFiles(decoded: readonly DecodedFile[]): Promise<Contents> {
  const relevant = decoded.filter((file) => holdsCertificate(file) || holdsKey(file));
  const files = await classify(
    relevant.sort((a, b) => (a.name < b.name ? -1 : 1)),
    decoded.map(({ name }) => name),
  );
  const leaves = await leavesIn(files);
  const caLists = caListsIn(files, leaves);
  const checked = new Set(leaves.flatMap((leaf) => (leaf.key ? leaf.files : [])));
  const withKeys = leaves.filter(({ hasKey }) => hasKey);
  return {
    leaves,
    cas: distinct(caLists.flatMap(({ cas }) => cas)),
    caLists,
    caFiles: caLists.map(({ file }) => file),
    locked: files
      .filter(({ name, material }) => material.lockedKeys.length > 0 && !checked.has(name))
      .map(({ name }) => name),
    problem: pairingProblem(files, withKeys) ?? lockedKeystoreProblem(files, leaves),
  };
}

/** The certificates in the fields of a Secret. It never throws on what they hold. */
export async function readContents(
  fields: Fields,
  { passwords = [] }: { readonly passwords?: readonly Buffer[] } = {},
): Promise<Contents> {
  const passphrases = [...passwords, ...likelyPasswords(fields)];
  const options = { passphrases, budget: smallBudget() };
  const files: DecodedFile[] = [];
  for (const [name, bytes] of inReadingOrder(fields)) {
    await pace(files.length);
    files.push(await decodeFile(name, bytes, options));
  }
  try {
    return await contentsOfFiles(files);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    return { leaves: [], cas: [], caLists: [], caFiles: [], locked: [], problem: error };
  }
}
