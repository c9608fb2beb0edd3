import type { X509Certificate } from 'node:crypto';
import type { BundleSpec, Format } from '../../config/spec.ts';
import {
  CA_FILE,
  CERT_FILE,
  KEY_FILE,
  PEM_FILES,
  fileNameProblem,
  type Fields,
  type OutputFile,
} from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { certificatesToPem } from '../../pki/certificate.ts';
import type { EncodedKey } from '../../pki/key.ts';
import { refuse, refusedIn } from './inputs.ts';
import type { Identity } from './leaf-and-key.ts';
import type { Remarks } from './remarks.ts';
import { renderEnv, renderTemplate } from './render-text.ts';

/** A keystore differs each time that it is made, so a change is judged by its password and the files beside it. */
export interface SaltedFile extends Omit<OutputFile, 'bytes'> {
  readonly password: string;
  readonly make: () => Promise<Buffer>;
}

export type PlannedFile = OutputFile | SaltedFile;

export interface Contents {
  readonly identity?: Identity;
  /** A key that has no certificate. */
  readonly loneKey?: EncodedKey;
  readonly cas: readonly X509Certificate[];
  /** In an adopted volume, one of them may stand in for tls.crt, tls.key or ca.crt. */
  readonly copies: Fields;
  readonly storePassword: () => string;
}

export const TRUSTSTORE_FILE = 'truststore.p12';

export const FORMAT_FILES: Readonly<Record<Format, readonly string[]>> = {
  combined: ['tls-combined.pem'],
  der: ['tls.der', 'tls-key.der'],
  pkcs12: ['keystore.p12', TRUSTSTORE_FILE],
  env: ['secrets.env'],
};

const pkcs12 = (): Promise<typeof import('../../pki/pkcs12-write.ts')> => import('../../pki/pkcs12-write.ts');

function identityFiles(spec: BundleSpec, { leaf, chain, key }: Identity, contents: Contents): PlannedFile[] {
  const { fileMode: mode, certMode, formats } = spec;
  const { pem: keyPem, pkcs8 } = key;
  const chainPem = certificatesToPem(chain);
  const files: PlannedFile[] = [
    { name: CERT_FILE, mode: certMode, bytes: chainPem },
    { name: KEY_FILE, mode, bytes: keyPem },
  ];
  if (formats.includes('combined'))
    files.push({ name: 'tls-combined.pem', mode, bytes: Buffer.concat([chainPem, keyPem]) });
  if (formats.includes('der')) {
    files.push({ name: 'tls.der', mode: certMode, bytes: leaf.raw }, { name: 'tls-key.der', mode, bytes: pkcs8 });
  }
  if (formats.includes('pkcs12')) {
    const password = contents.storePassword();
    const make = async (): Promise<Buffer> => (await pkcs12()).writeKeystore(pkcs8, chain, password);
    files.push({ name: 'keystore.p12', mode, password, make });
  }
  return files;
}

function loneKeyFiles({ fileMode: mode, formats }: BundleSpec, { pem: bytes, pkcs8 }: EncodedKey): PlannedFile[] {
  const pem = { name: KEY_FILE, mode, bytes };
  return formats.includes('der') ? [pem, { name: 'tls-key.der', mode, bytes: pkcs8 }] : [pem];
}

function trustFiles({ formats, certMode }: BundleSpec, { cas, storePassword }: Contents): PlannedFile[] {
  const files: PlannedFile[] = [{ name: CA_FILE, mode: certMode, bytes: certificatesToPem(cas) }];
  if (formats.includes('pkcs12')) {
    const password = storePassword();
    const make = async (): Promise<Buffer> => (await pkcs12()).writeTruststore(cas, password);
    files.push({ name: TRUSTSTORE_FILE, mode: certMode, password, make });
  }
  return files;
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

function copiedFiles({ fileMode, certMode }: BundleSpec, copies: Fields): OutputFile[] {
  return [...copies].map(([name, bytes]) => {
    const isPublic = (name === CERT_FILE || name === CA_FILE) && !bytes.includes('PRIVATE KEY');
    return { name, mode: isPublic ? certMode : fileMode, bytes };
  });
}

export function planFiles(given: BundleSpec, contents: Contents, remarks: Remarks): PlannedFile[] {
  const { identity, loneKey, cas, copies } = contents;
  // An adopted volume's mode was chosen for a key that nobody could read without its password.
  const hidesKey = given.adopted && (identity?.key ?? loneKey)?.wasEncrypted;
  const spec = hidesKey ? { ...given, fileMode: given.fileMode & ~0o007 } : given;
  const parsed = [
    ...(identity ? identityFiles(spec, identity, contents) : []),
    ...(loneKey ? loneKeyFiles(spec, loneKey) : []),
    ...(cas.length > 0 ? trustFiles(spec, contents) : []),
  ];
  // cert-manager can store a tls-combined.pem, and the application of an adopted volume has been reading that one.
  const mayBeStored = [...PEM_FILES, ...(given.adopted ? FORMAT_FILES.combined : [])];
  const isCopied = ({ name }: PlannedFile): boolean => mayBeStored.includes(name) && copies.has(name);
  const made = parsed.filter((file) => !isCopied(file));
  // Elsewhere the checked pair takes the place of that stored file.
  const isReplaced = ({ name }: PlannedFile): boolean =>
    FORMAT_FILES.combined.includes(name) && made.some((file) => file.name === name);
  const files = [...made, ...copiedFiles(given, copies).filter((file) => !isReplaced(file))];
  const budget = new Budget();
  for (const file of files) if ('bytes' in file) budget.spend('bundleBytes', file.bytes.length);

  const cleanPem = parsed.filter((file): file is OutputFile => PEM_FILES.includes(file.name));
  files.push(
    ...textFiles(spec, new Map([...copies, ...cleanPem.map(({ name, bytes }) => [name, bytes] as const)]), budget),
  );

  for (const format of spec.formats) {
    if (format !== 'env' && !parsed.some(({ name }) => FORMAT_FILES[format].includes(name))) {
      remarks.warn('FormatUnused', `the format "${format}" gives no file, since the bundle has no certificate`);
    }
  }
  const names = new Set(files.map(({ name }) => name));
  for (const name of spec.rename.keys())
    if (!names.has(name)) remarks.warn('RenameUnused', `RENAME names ${quote(name)}, but there is no such file`);
  return renamed(files, spec.rename);
}

export async function makeFiles(files: readonly PlannedFile[]): Promise<OutputFile[]> {
  return Promise.all(
    files.map(async (file) => ('make' in file ? { name: file.name, mode: file.mode, bytes: await file.make() } : file)),
  );
}
