// A JKS laid out as cert-manager writes one, made with Node alone. The tests with a real JVM show that Java opens it.
import { createHash, createPrivateKey, randomBytes } from 'node:crypto';
import { der } from './certs.ts';

const number = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
const text = (value) => Buffer.concat([Buffer.of(0, value.length), Buffer.from(value)]);
const block = (bytes) => Buffer.concat([number(bytes.length), bytes]);
const sha1 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash('sha1')).digest();

function protect(key, password) {
  const plain = createPrivateKey(key).export({ type: 'pkcs8', format: 'der' });
  const stream = [randomBytes(20)];
  while ((stream.length - 1) * 20 < plain.length) stream.push(sha1(password, stream.at(-1)));
  const mask = Buffer.concat(stream.slice(1));
  const hidden = plain.map((byte, index) => byte ^ mask[index]);
  const algorithm = der(0x30, der(0x06, Buffer.from('2b060104012a02110101', 'hex')), der(0x05));
  return der(0x30, algorithm, der(0x04, stream[0], hidden, sha1(password, plain)));
}

/** The key and its chain go under the alias "certificate", and each CA under "ca", "ca-1" and so on. */
export function jksOf({ key, chain = [], cas = [] }, passphrase) {
  const password = Buffer.from(passphrase, 'utf16le').swap16();
  const certificate = (one) => [text('X509'), block(one.der)];
  const entry = (type, alias, ...rest) => Buffer.concat([number(type), text(alias), Buffer.alloc(8), ...rest]);
  const entries = cas.map((ca, index) => entry(2, index ? `ca-${index}` : 'ca', ...certificate(ca)));
  if (key)
    entries.push(
      entry(1, 'certificate', block(protect(key, password)), number(chain.length), ...chain.flatMap(certificate)),
    );
  const body = Buffer.concat([number(0xfeedfeed), number(2), number(entries.length), ...entries]);
  return Buffer.concat([body, sha1(password, 'Mighty Aphrodite', body)]);
}
