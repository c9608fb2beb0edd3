// Secrets that are slow to judge.
import { randomBytes } from 'node:crypto';
import { toPem } from '../../src/pki/pem.ts';
import { der } from './certs.ts';

const oid = (hex) => der(0x06, Buffer.from(hex, 'hex'));
const roundsOf = (rounds) => der(0x02, Buffer.from(rounds.toString(16).padStart(8, '0'), 'hex'));
/** An odd number of that many bytes. */
const largeNumber = (bytes) => der(0x02, [0x7f], randomBytes(bytes - 2), [1]);

/** A PKCS#12 file whose MAC must be derived before anyone can tell that it is wrong. */
export function slowKeystore(rounds) {
  const content = der(0x30, oid('2a864886f70d010701'), der(0xa0, der(0x04, der(0x30))));
  const digest = der(0x30, der(0x30, oid('2b0e03021a'), der(0x05)), der(0x04, Buffer.alloc(20)));
  const count = roundsOf(rounds);
  return der(0x30, der(0x02, [3]), content, der(0x30, digest, der(0x04, Buffer.alloc(8)), count)).toString('base64');
}

/** An encrypted PEM key that no passphrase opens. */
export function slowEncryptedKey(rounds) {
  const derivation = der(0x30, oid('2a864886f70d01050c'), der(0x30, der(0x04, randomBytes(8)), roundsOf(rounds)));
  const cipher = der(0x30, oid('60864801650304012a'), der(0x04, randomBytes(16)));
  const algorithm = der(0x30, oid('2a864886f70d01050d'), der(0x30, derivation, cipher));
  return toPem('ENCRYPTED PRIVATE KEY', der(0x30, algorithm, der(0x04, randomBytes(144))));
}

/** Its numbers are random, since a real one takes minutes to make. Only a signature shows that. */
export function hugeRsaKey(bits) {
  const [whole, halves] = [() => largeNumber(bits / 8), Array.from({ length: 5 }, () => largeNumber(bits / 16))];
  return toPem('RSA PRIVATE KEY', der(0x30, der(0x02, [0]), whole(), der(0x02, [1, 0, 1]), whole(), ...halves));
}

/** Loading it takes time that is cubic in its size. */
export function hugeDsaKey(bytes) {
  const parameters = der(0x30, largeNumber(bytes), largeNumber(32), der(0x02, [0x7f]));
  const algorithm = der(0x30, oid('2a8648ce380401'), parameters);
  return toPem('PRIVATE KEY', der(0x30, der(0x02, [0]), algorithm, der(0x04, largeNumber(bytes))));
}

/** DER with as many elements as fit. */
export const denseAsn1 = (bytes) => der(0x30, Buffer.alloc(bytes, '3000', 'hex'));

/** Copies of a CA that differ only in its signature, which nobody checks. */
export const copiesOf = (ca, count) =>
  Array.from({ length: count }, () =>
    toPem('CERTIFICATE', Buffer.concat([ca.der.subarray(0, -8), randomBytes(8)])),
  ).join('');

/** That many DNS names, which no other call gives. */
export function manyNames(count) {
  const domain = randomBytes(2).toString('hex');
  return Array.from({ length: count }, (_, index) => `${index.toString(36)}.${domain}`);
}
