// Stores as keytool makes them today: the key under AES-256 and PBKDF2, the whole under an HMAC-SHA-256.
import { createCipheriv, hash, pbkdf2, randomBytes, type X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import { TAG, encode, encodeInteger as integer, encodeOid as oid } from './der.ts';
import { bmpPassword, macOf } from './encryption.ts';
import { OID } from './oids.ts';

const ROUNDS = 10_000;
const KEY_ALIAS = 'tls';

const sequence = (...items: Buffer[]): Buffer => encode(TAG.sequence, ...items);
const set = (...items: Buffer[]): Buffer => encode(TAG.set, ...items);
const explicit = (item: Buffer): Buffer => encode(TAG.context0, item);
const octets = (bytes: Buffer): Buffer => encode(TAG.octets, bytes);
const bmpString = (text: string): Buffer => encode(TAG.bmpString, Buffer.from(text, 'utf16le').swap16());
const nothing = (): Buffer => encode(TAG.null);

const attribute = (id: string, value: Buffer): Buffer => sequence(oid(id), set(value));

const bag = (type: string, value: Buffer, attributes: Buffer[]): Buffer =>
  sequence(oid(type), explicit(value), ...(attributes.length > 0 ? [set(...attributes)] : []));

const certificateBag = (certificate: X509Certificate, attributes: Buffer[]): Buffer =>
  bag(OID.certBag, sequence(oid(OID.x509Certificate), explicit(octets(certificate.raw))), attributes);

const data = (bytes: Buffer): Buffer => sequence(oid(OID.data), explicit(octets(bytes)));

async function encryptKey(pkcs8: Buffer, password: string): Promise<Buffer> {
  const [salt, iv] = [randomBytes(20), randomBytes(16)];
  const cipher = createCipheriv('aes-256-cbc', await promisify(pbkdf2)(password, salt, ROUNDS, 32, 'sha256'), iv);
  const derivation = sequence(octets(salt), integer(ROUNDS), integer(32), sequence(oid(OID.hmacSha256), nothing()));
  return sequence(
    sequence(oid(OID.pbes2), sequence(sequence(oid(OID.pbkdf2), derivation), sequence(oid(OID.aes256), octets(iv)))),
    octets(Buffer.concat([cipher.update(pkcs8), cipher.final()])),
  );
}

async function seal(safes: Buffer[][], password: string): Promise<Buffer> {
  const content = sequence(...safes.map((bags) => data(sequence(...bags))));
  const salt = randomBytes(20);
  const mac = await macOf({ digest: 'sha256', password: bmpPassword(password), salt, rounds: ROUNDS }, content);
  const macData = sequence(sequence(sequence(oid(OID.sha256), nothing()), octets(mac)), octets(salt), integer(ROUNDS));
  return sequence(integer(3), data(content), macData);
}

export async function writeKeystore(
  pkcs8: Buffer,
  chain: readonly X509Certificate[],
  password: string,
): Promise<Buffer> {
  const keyId = hash('sha1', chain[0]?.raw ?? '', 'buffer');
  const entry = [attribute(OID.friendlyName, bmpString(KEY_ALIAS)), attribute(OID.localKeyId, octets(keyId))];
  const key = bag(OID.shroudedKeyBag, await encryptKey(pkcs8, password), entry);
  return seal(
    [[key], chain.map((certificate, index) => certificateBag(certificate, index === 0 ? entry : []))],
    password,
  );
}

export function writeTruststore(cas: readonly X509Certificate[], password: string): Promise<Buffer> {
  // Aliases come from fingerprints: two CAs may share a subject, and Java keeps only one entry for an alias.
  const bags = cas.map((ca) =>
    certificateBag(ca, [
      attribute(OID.friendlyName, bmpString(`ca-${ca.fingerprint256.replaceAll(':', '').slice(0, 32).toLowerCase()}`)),
      attribute(OID.javaTrustedUsage, oid(OID.anyUsage)),
    ]),
  );
  return seal([bags], password);
}
