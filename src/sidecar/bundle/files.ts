// The files of a set: the copies, the PEM files that certferry makes, the further formats, and their names and modes.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec, Format } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, fileNameProblem, type Fields, type OutputFile } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { certificatesToPem } from '../../pki/certificate.ts';
import type { EncodedKey } from '../../pki/key.ts';
import { isInherited } from './expectations.ts';
import { refuse, refusedIn } from './inputs.ts';
import type { PlannedFile, Remarks, SetContents } from './plan-types.ts';
import { renderEnv, renderTemplate } from './render-text.ts';

export interface Ingredients {
  /** Fields as they are stored. */
  readonly copies: Fields;
  /** Those of tls.crt, tls.key and ca.crt that certferry has made. */
  readonly pem: Fields;
  /** The names of those that hold a private key, in any form. */
  readonly keyHolders: ReadonlySet<string>;
  /** In an adopted volume: the modes of the fields that are files on a disk. */
  readonly sourceModes?: ReadonlyMap<string, number>;
  /** What the further formats hold. The chain is empty for a key that has no certificate. */
  readonly chain: readonly X509Certificate[];
  readonly key?: EncodedKey;
  readonly cas: readonly X509Certificate[];
  readonly storePassword: () => string;
}

export const COMBINED_FILE = 'tls-combined.pem';
export const TRUSTSTORE_FILE = 'truststore.p12';

export const FORMAT_FILES: Readonly<Record<Format, readonly string[]>> = {
  combined: [COMBINED_FILE],
  der: ['tls.der', 'tls-key.der'],
  pkcs12: ['keystore.p12', TRUSTSTORE_FILE],
  env: ['secrets.env'],
};

export const keyFormatOf = ({ keyFormat, adopted }: BundleSpec): 'pkcs8' | 'stored' =>
  keyFormat ?? (adopted ? 'stored' : 'pkcs8');

const pkcs12 = (): Promise<typeof import('../../pki/pkcs12-write.ts')> => import('../../pki/pkcs12-write.ts');

/** cert-manager can store this file. A known server whose adopted Secret has one by another name is reading that. */
function hasCombinedFile({ adopted, app }: BundleSpec, copies: Fields): boolean {
  const isCombined = (bytes: Buffer): boolean => bytes.includes('PRIVATE KEY') && bytes.includes('BEGIN CERTIFICATE');
  const mayHaveOwn = adopted && app !== undefined && !copies.has(CERT_FILE);
  return copies.has(COMBINED_FILE) || (mayHaveOwn && [...copies.values()].some(isCombined));
}

function leafFormats(spec: BundleSpec, ingredients: Ingredients): PlannedFile[] {
  const { fileMode: mode, certMode, formats } = spec;
  const { chain, key, copies } = ingredients;
  const [leaf] = chain;
  if (!key) return [];
  const files: PlannedFile[] = [];
  if (leaf && formats.includes('combined') && !hasCombinedFile(spec, copies))
    files.push({ name: COMBINED_FILE, mode, bytes: Buffer.concat([certificatesToPem(chain), key.pem]) });
  if (leaf && formats.includes('der')) files.push({ name: 'tls.der', mode: certMode, bytes: leaf.raw });
  if (formats.includes('der')) files.push({ name: 'tls-key.der', mode, bytes: key.pkcs8 });
  if (leaf && formats.includes('pkcs12')) {
    const password = ingredients.storePassword();
    const make = async (): Promise<Buffer> => (await pkcs12()).writeKeystore(key.pkcs8, chain, password);
    files.push({ name: 'keystore.p12', mode, password, make });
  }
  return files;
}

function caFormats({ formats, certMode }: BundleSpec, { cas, storePassword }: Ingredients): PlannedFile[] {
  if (cas.length === 0 || !formats.includes('pkcs12')) return [];
  const password = storePassword();
  const make = async (): Promise<Buffer> => (await pkcs12()).writeTruststore(cas, password);
  return [{ name: TRUSTSTORE_FILE, mode: certMode, password, make }];
}

function textFiles(spec: BundleSpec, fields: Fields, budget: Budget): PlannedFile[] {
  const files = [...spec.templates].map(([name, template]) => {
    try {
      return { name, mode: spec.fileMode, bytes: renderTemplate(template, fields, budget) };
    } catch (error) {
      throw refusedIn(`template ${quote(name)}`, error);
    }
  });
  if (!spec.formats.includes('env')) return files;
  const bytes = renderEnv(fields);
  budget.spend('bundleBytes', bytes.length);
  return [...files, { name: 'secrets.env', mode: spec.fileMode, bytes }];
}

function renamed(files: readonly PlannedFile[], rename: BundleSpec['rename']): PlannedFile[] {
  const taken = new Set<string>();
  return files.map((file) => {
    const name = rename.get(file.name) ?? file.name;
    const problem = fileNameProblem(name);
    if (problem)
      throw refuse(
        `the field ${quote(name)} cannot be a file, as ${problem}. Change its name, or use RENAME`,
        'FileNameInvalid',
      );
    if (taken.has(name))
      throw refuse(`two files would be named ${quote(name)}. Change one of the names`, 'NameConflict');
    taken.add(name);
    return { ...file, name };
  });
}

function plainFiles({ fileMode, certMode }: BundleSpec, fields: Fields, keyHolders: ReadonlySet<string>): OutputFile[] {
  return [...fields].map(([name, bytes]) => {
    const isPublic =
      (name === CERT_FILE || name === CA_FILE) && !keyHolders.has(name) && !bytes.includes('PRIVATE KEY');
    return { name, mode: isPublic ? certMode : fileMode, bytes };
  });
}

const GROUP_AND_OTHERS_READ = 0o044;

/** No file is more readable than its source. One that certferry makes may hold any field, so the strictest counts. */
function noMoreReadable(files: readonly PlannedFile[], { sourceModes, copies }: Ingredients): readonly PlannedFile[] {
  if (!sourceModes?.size) return files;
  const strictest = [...sourceModes.values()].reduce((a, b) => a & b);
  return files.map((file) => {
    const isMadeOfCertificates = [TRUSTSTORE_FILE, 'tls.der', CERT_FILE, CA_FILE].includes(file.name);
    const sourceMode =
      sourceModes.get(file.name) ?? (copies.has(file.name) || isMadeOfCertificates ? file.mode : strictest);
    return { ...file, mode: file.mode & ~(GROUP_AND_OTHERS_READ & ~sourceMode) };
  });
}

function warnOfUnusedSettings(spec: BundleSpec, files: readonly PlannedFile[], remarks: Remarks): void {
  const names = new Set(files.map(({ name }) => name));
  // A known server's row gives formats too.
  for (const format of isInherited(spec, 'formats') || isInherited(spec, 'app') ? [] : spec.formats) {
    if (FORMAT_FILES[format].some((name) => names.has(name))) continue;
    remarks.warn(
      'FormatUnused',
      `the format "${format}" gives no file, since the bundle has no certificate with a key that can be read`,
    );
  }
  for (const name of isInherited(spec, 'rename') ? [] : spec.rename.keys())
    if (!names.has(name)) remarks.warn('RenameUnused', `RENAME names ${quote(name)}, but there is no such file`);
}

export interface PlannedFiles {
  readonly files: PlannedFile[];
  /** The further formats of the first leaf and of the CAs, by their names before RENAME. */
  readonly leafFormats: readonly string[];
  readonly caFormats: readonly string[];
}

export function planFiles(given: BundleSpec, ingredients: Ingredients, remarks: Remarks): PlannedFiles {
  const { copies, pem, key, keyHolders } = ingredients;
  // An adopted volume's mode was chosen for a key that nobody could read without its password.
  const spec = given.adopted && key?.wasEncrypted ? { ...given, fileMode: given.fileMode & ~0o007 } : given;
  const [ofLeaf, ofCas] = [leafFormats(spec, ingredients), caFormats(spec, ingredients)];
  const files = [...plainFiles(spec, pem, keyHolders), ...ofLeaf, ...ofCas, ...plainFiles(given, copies, keyHolders)];
  const budget = new Budget();
  for (const file of files) if ('bytes' in file) budget.spend('bundleBytes', file.bytes.length);
  files.push(...textFiles(spec, new Map([...copies, ...pem]), budget));
  warnOfUnusedSettings(spec, files, remarks);
  return {
    files: renamed(noMoreReadable(files, ingredients), spec.rename),
    leafFormats: ofLeaf.map(({ name }) => name),
    caFormats: ofCas.map(({ name }) => name),
  };
}

/** A keystore is made only when it is written, and so cannot be read from a plan. */
export function readerOf(files: readonly PlannedFile[]): SetContents['read'] {
  return (name) => {
    const file = files.find((one) => one.name === name);
    return file && 'bytes' in file ? file.bytes : undefined;
  };
}

export async function makeFiles(files: readonly PlannedFile[]): Promise<OutputFile[]> {
  return Promise.all(
    files.map(async (file) => ('make' in file ? { name: file.name, mode: file.mode, bytes: await file.make() } : file)),
  );
}
