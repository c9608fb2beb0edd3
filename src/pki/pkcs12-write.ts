// Stores as keytool makes them today: the key under AES-256 and PBKDF2, the whole under an HMAC-SHA-256.
import { createCipheriv, pbkdf2, randomBytes, type X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import { bmpString, encode, explicit, integer, nothing, octets, oid, sequence, set, type Element } from './asn1.ts';
import { OID } from './oids.ts';
import { bmpPassword, macOf } from './pkcs12-kdf.ts';

const ROUNDS = 10_000;
const KEY_ALIAS = 'tls';

const attribute = (id: string, value: Element): Element => sequence(oid(id), set(value));

const bag = (type: string, value: Element, attributes: Element[]): Element =>
  sequence(oid(type), explicit(value), ...(attributes.length > 0 ? [set(...attributes)] : []));

const certificateBag = (certificate: X509Certificate, attributes: Element[]): Element =>
  bag(OID.certBag, sequence(oid(OID.x509Certificate), explicit(octets(certificate.raw))), attributes);

const data = (bytes: Buffer): Element => sequence(oid(OID.data), explicit(octets(bytes)));

async function encryptKey(pkcs8: Buffer, password: string): Promise<Element> {
  const [salt, iv] = [randomBytes(20), randomBytes(16)];
  const cipher = createCipheriv('aes-256-cbc', await promisify(pbkdf2)(password, salt, ROUNDS, 32, 'sha256'), iv);
  const derivation = sequence(octets(salt), integer(ROUNDS), integer(32), sequence(oid(OID.hmacSha256), nothing()));
  return sequence(
    sequence(oid(OID.pbes2), sequence(sequence(oid(OID.pbkdf2), derivation), sequence(oid(OID.aes256), octets(iv)))),
    octets(Buffer.concat([cipher.update(pkcs8), cipher.final()])),
  );
}

async function seal(safes: Element[][], password: string): Promise<Buffer> {
  const content = encode(sequence(...safes.map((bags) => data(encode(sequence(...bags))))));
  const salt = randomBytes(20);
  const mac = await macOf({ digest: 'sha256', password: bmpPassword(password), salt, rounds: ROUNDS }, content);
  const macData = sequence(sequence(sequence(oid(OID.sha256), nothing()), octets(mac)), octets(salt), integer(ROUNDS));
  return encode(sequence(integer(3), data(content), macData));
}

export async function writeKeystore(
  pkcs8: Buffer,
  chain: readonly X509Certificate[],
  password: string,
): Promise<Buffer> {
  const entry = [attribute(OID.friendlyName, bmpString(KEY_ALIAS)), attribute(OID.localKeyId, octets(randomBytes(20)))];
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
