// Whether the certificates and keys in a set of files belong together.
//
// Content decides what a file is. Names only say which files the application is likely to use together: server.crt
// goes with server.key, and cert-manager's keystore.p12 with tls.crt.
import type { KeyObject, X509Certificate } from 'node:crypto';
import { CERT_FILE } from '../lib/data.ts';
import { Fault, quote } from '../lib/errors.ts';
import { nameOf } from './certificate.ts';
import type { Material } from './material.ts';
import { keyKindOf } from './strength.ts';

const ROLE_WORDS = new Set([
  ...['cer', 'cert', 'certificate', 'crt', 'fullchain', 'pub', 'public'],
  ...['key', 'private', 'privatekey', 'privkey'],
  ...['bundle', 'combined', 'keystore'],
  ...['der', 'jks', 'p12', 'p7b', 'p7c', 'pem', 'pfx', 'pk8', 'pkcs8', 'pkcs12'],
]);
const TRUST_WORD = /^(cas?|ca(cert|chain|bundle)s?|root(ca|cert)?s?|trust\w*|issu(er|ing))$/;

/** cert-manager's names for further forms of tls.crt and tls.key. */
const FORMS_OF_TLS = ['keystore.p12', 'keystore.jks', 'key.der'];

const wordsOf = (name: string): string[] =>
  name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);

/** What a name says apart from the file's role and form: "server" for server-key.pem, and nothing for cert.pem. */
export function stemOf(name: string, names: readonly string[]): string {
  if (FORMS_OF_TLS.includes(name) && names.includes(CERT_FILE)) return stemOf(CERT_FILE, []);
  return wordsOf(name)
    .filter((word) => !ROLE_WORDS.has(word))
    .join(' ');
}

export const isNamedForTrust = (name: string): boolean => wordsOf(name).some((word) => TRUST_WORD.test(word));

export interface PairedFile {
  readonly name: string;
  readonly stem: string;
  readonly material: Material;
  readonly isPem: boolean;
  /** The keys, from any file, that belong to a certificate in this one. */
  readonly matchingKeys: ReadonlySet<KeyObject>;
  /** Its certificates that an application would present, and whose keys the set has. */
  readonly leaves: readonly X509Certificate[];
  /** A certificate that is plainly a leaf, though the set lacks its key. */
  readonly keylessLeaf?: X509Certificate;
  /** It holds a leaf, or one certificate that may be one: `openssl req -x509` marks a server's own as a CA. */
  readonly mayHoldLeaf: boolean;
  /** Such as "pem", "pem with key" or "pkcs12". */
  readonly form: string;
}

export const holdsKey = ({ material }: Pick<PairedFile, 'material'>): boolean =>
  material.keys.length + material.lockedKeys.length > 0;

export const holdsCertificate = ({ material }: Pick<PairedFile, 'material'>): boolean =>
  material.certificates.length > 0;

function wrongKey(keyFile: PairedFile, certFile: PairedFile, advice: string): Fault {
  const certificate = keyFile === certFile ? 'that file' : quote(certFile.name);
  return new Fault(
    'refused',
    `the private key in ${quote(keyFile.name)} matches no certificate in ${certificate}. ${advice}`,
    'KeyMismatch',
  );
}

const UPDATED_APART = 'If they are updated one after the other, the pair is taken once both are';

/** The files in which an application would look for the certificate of this file's key. */
function certificateFilesFor(keyFile: PairedFile, files: readonly PairedFile[]): PairedFile[] {
  const namesakes = files.filter((file) => file.stem === keyFile.stem && holdsCertificate(file));
  const withoutKeys = namesakes.filter((file) => !holdsKey(file));
  // From a file such as tls.key an application takes only the key, whatever else is in it.
  const isReadForKey = withoutKeys.length > 0 && wordsOf(keyFile.name).some((word) => word.endsWith('key'));
  if (holdsCertificate(keyFile) && !isReadForKey) return [keyFile];
  return withoutKeys.length > 0 ? withoutKeys : namesakes;
}

function keyBesideWrongCertificate(keyFile: PairedFile, files: readonly PairedFile[]): Fault | undefined {
  const partners = certificateFilesFor(keyFile, files);
  const [isOneFile, isNamedAlike] = [partners[0] === keyFile, partners[0] !== keyFile && keyFile.stem !== ''];
  for (const key of keyFile.material.keys) {
    if (partners.some(({ matchingKeys }) => matchingKeys.has(key))) continue;
    const isUsedElsewhere = files.some(({ matchingKeys }) => matchingKeys.has(key));
    // Names such as key.pem and cert.pem say too little to overrule a match elsewhere.
    if (isUsedElsewhere && !isOneFile && !isNamedAlike) continue;
    // Beside a list of CAs, a key is wrong only if it is named after that list and belongs to nothing else.
    const partner = partners.find(({ mayHoldLeaf }) => mayHoldLeaf || (isNamedAlike && !isUsedElsewhere));
    if (partner) return wrongKey(keyFile, partner, UPDATED_APART);
  }
  return undefined;
}

function leafBesideWrongKey(certFile: PairedFile, files: readonly PairedFile[]): Fault | undefined {
  if (!certFile.keylessLeaf || certFile.stem === '') return undefined;
  const keyFiles = files.filter((file) => file.stem === certFile.stem && holdsKey(file));
  const mayBeEncrypted = keyFiles.some((file) => file.material.lock && !file.material.keystore);
  const keyFile = keyFiles.find(({ material }) => material.keys.length > 0);
  return keyFile && !mayBeEncrypted ? wrongKey(keyFile, certFile, UPDATED_APART) : undefined;
}

/**
 * A key alone may sign tokens, and a leaf alone may be a peer's. One of each is taken for a broken pair, whatever the
 * names. A half counts as alone even if another form has its partner, since the application may read this form.
 */
function unmatchedHalves(files: readonly PairedFile[]): Fault | undefined {
  const halves = files.filter((file) => holdsKey(file) !== holdsCertificate(file) && !file.material.keystore);
  if (halves.some(({ material }) => material.lock)) return undefined;
  const isPair = (one: PairedFile, other: PairedFile): boolean =>
    one.material.keys.some((key) => other.matchingKeys.has(key)) ||
    other.material.keys.some((key) => one.matchingKeys.has(key));
  const partnersOf = (half: PairedFile): PairedFile[] => halves.filter((other) => isPair(half, other));
  const keyFiles = halves.filter(holdsKey).map((file) => ({
    file,
    partners: partnersOf(file),
    isStray: !files.some((other) => isPair(file, other)),
  }));

  for (const certFile of halves.filter(({ keylessLeaf, leaves }) => keylessLeaf ?? leaves[0])) {
    const ownPartners = partnersOf(certFile);
    for (const { file, partners, isStray } of keyFiles) {
      if (!isStray && !certFile.keylessLeaf) continue;
      const counts = (partner: PairedFile): boolean => file.isPem !== certFile.isPem || partner.isPem === file.isPem;
      if (partners.some(counts) || ownPartners.some(counts)) continue;
      const advice =
        'Store the matching pair. If the two have nothing to do with each other, put them in separate volumes';
      return wrongKey(file, certFile, advice);
    }
  }
  return undefined;
}

/** All that a renewal keeps. */
const purposeOf = (leaf: X509Certificate): string =>
  JSON.stringify([leaf.subject, leaf.subjectAltName, leaf.keyUsage, keyKindOf(leaf).type]);

export function formsDisagree(one: string, other: string, leaf: X509Certificate): Fault {
  return new Fault(
    'refused',
    `${quote(one)} and ${quote(other)} should hold the same certificate, and differ: only the first has ` +
      `${quote(nameOf(leaf))} with the serial ${leaf.serialNumber}. Store both from one certificate`,
    'FormsDisagree',
  );
}

export interface PairedLeaf {
  readonly certificate: X509Certificate;
  /** The files that hold the certificate. */
  readonly holders: readonly PairedFile[];
}

/**
 * Two leaves in the same form are two leaves, such as an old pair beside a new one. In different forms they are meant
 * to be one, if their files are named alike or one reads as a renewal of the other.
 */
function disagreement(leaves: readonly PairedLeaf[]): Fault | undefined {
  const purposes = leaves.length > 1 ? leaves.map(({ certificate }) => purposeOf(certificate)) : [];
  for (const [index, one] of leaves.entries()) {
    for (const [otherIndex, other] of leaves.slice(0, index).entries()) {
      const pairs = other.holders.flatMap((first) => one.holders.map((second) => [first, second] as const));
      if (pairs.some(([first, second]) => first.form === second.form)) continue;
      const namedAlike = pairs.find(([first, second]) => first.stem !== '' && first.stem === second.stem);
      const [first, second] = namedAlike ?? (purposes[index] === purposes[otherIndex] ? pairs[0] : undefined) ?? [];
      if (first && second) return formsDisagree(first.name, second.name, other.certificate);
    }
  }
  return undefined;
}

export function pairingProblem(files: readonly PairedFile[], leaves: readonly PairedLeaf[]): Fault | undefined {
  for (const file of files) {
    const problem = holdsKey(file) ? keyBesideWrongCertificate(file, files) : leafBesideWrongKey(file, files);
    if (problem) return problem;
  }
  return unmatchedHalves(files) ?? disagreement(leaves);
}
