// One TLS handshake, made only to see what a server presents. No data is sent after it.
import type { X509Certificate } from 'node:crypto';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import type { Address } from '../../config/spec.ts';
import { Fault, codeOf, explain } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { NoTlsOffered, PREAMBLES, protocolOfGreeting } from './preambles.ts';
import {
  HandshakeFault,
  type KeyPair,
  type KeyType,
  type Probe,
  type Question,
  type Reaction,
} from './tls-question.ts';
import { withSocket } from './with-socket.ts';

/** A server that has several leaves presents one whose key can sign as the client allows. */
const SIGNATURES: Readonly<Record<KeyType, string>> = {
  rsa: 'RSA-PSS+SHA256:RSA-PSS+SHA384:RSA-PSS+SHA512:RSA+SHA256:RSA+SHA384:RSA+SHA512',
  ec: 'ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512',
  ed25519: 'ed25519',
};

const RECORD = { header: 5, alert: 21, handshake: 22, majorVersion: 3 };
const MESSAGE = { header: 4, certificateRequest: 13 };
/** Room for a long chain and the longest list of CAs. */
const MOST_BYTES_KEPT = 256 * 1024;

interface Handshake {
  readonly chain: X509Certificate[];
  /** All that the server sent after the preamble. */
  readonly received: Buffer;
}

function newContext(keyType?: KeyType, own?: KeyPair, maxVersion?: tls.SecureVersion): tls.SecureContext {
  // Trust does not matter, since the leaf is compared byte for byte. With no `ca`, Node would load its public roots.
  const options = { ca: [], maxVersion, sigalgs: keyType && SIGNATURES[keyType] };
  try {
    return tls.createSecureContext({ ...options, ...own });
  } catch {
    // A key that this OpenSSL will not use is no reason not to look at the server.
    return tls.createSecureContext(options);
  }
}

// OpenSSL's contexts are large, and are freed only when garbage is next collected. So each is made once for a pair.
const contexts = new WeakMap<object, Map<string, tls.SecureContext>>();
const NO_PAIR = {};

function contextFor({ keyType }: Question, own?: KeyPair, maxVersion?: tls.SecureVersion): tls.SecureContext {
  const ofPair = contexts.get(own ?? NO_PAIR) ?? new Map<string, tls.SecureContext>();
  const key = `${keyType} ${maxVersion}`;
  const context = ofPair.get(key) ?? newContext(keyType, own, maxVersion);
  contexts.set(own ?? NO_PAIR, ofPair.set(key, context));
  return context;
}

/** Node takes a socket over when it starts TLS. Through this stream, what the server sends can still be seen. */
function tapped(stream: Duplex, onData: (chunk: Buffer) => void): Duplex {
  const tap = new Duplex({
    read: () => undefined,
    // A write that fails ends the stream, and what the server sent before that is still read.
    write: (chunk: Buffer, _, done) => void stream.write(chunk, () => done()),
  });
  stream.on('data', (chunk: Buffer) => {
    onData(chunk);
    tap.push(chunk);
  });
  for (const event of ['end', 'close']) stream.on(event, () => tap.push(null));
  stream.resume();
  return tap;
}

function presentedChain(session: tls.TLSSocket): Promise<X509Certificate[]> {
  return new Promise((resolve, reject) => {
    const chain: X509Certificate[] = [];
    const readChain = (): void => {
      // This gives the list as it was sent. getPeerCertificate leaves out whatever does not belong to the leaf.
      let next = chain.length === 0 ? session.getPeerX509Certificate() : undefined;
      for (; next && chain.length <= LIMITS.chain.most; next = next.issuerCertificate) chain.push(next);
    };
    const finish = (error?: Error): void =>
      chain.length > 0 ? resolve(chain) : reject(error ?? new Fault('failed', 'it presents no certificate'));
    // A TLS 1.2 server that refuses the client fails the handshake, but only after keys were derived.
    session.on('keylog', readChain).on('error', finish);
    session.on('close', () => finish());
    session.on('secureConnect', () => {
      readChain();
      session.end(() => finish());
    });
  });
}

function reactionTo(received: Buffer): Reaction {
  if (received.length === 0) return 'hangs up';
  const isRecord = received[0] === RECORD.alert || received[0] === RECORD.handshake;
  if (isRecord && received[1] === RECORD.majorVersion) return 'refuses';
  // PostgreSQL's error message, which poolers send to a client that does not begin with the preamble.
  if (received.toString('latin1', 0, 3) === 'E\0\0') return 'hangs up';
  return protocolOfGreeting(received) ?? 'plain';
}

const failure = (error: unknown, reaction: Reaction): HandshakeFault =>
  new HandshakeFault(`the TLS handshake fails (${explain(error)})`, reaction);

async function handshake(
  stream: Duplex,
  question: Question,
  signal: AbortSignal,
  secureContext: tls.SecureContext,
): Promise<Handshake> {
  try {
    await PREAMBLES[question.protocol](stream, signal);
  } catch (error) {
    throw failure(error, error instanceof NoTlsOffered ? 'plain' : 'hangs up');
  }
  let received = Buffer.alloc(0);
  const socket = tapped(stream, (chunk) => {
    if (received.length < MOST_BYTES_KEPT) received = Buffer.concat([received, chunk]);
  });
  const session = tls.connect({ socket, secureContext, servername: question.serverName, rejectUnauthorized: false });
  try {
    return { chain: await presentedChain(session), received };
  } catch (error) {
    throw failure(error, reactionTo(received));
  } finally {
    session.destroy();
  }
}

/** The chain that the server at the other end of a stream presents. The caller closes the stream. */
export async function chainOver(stream: Duplex, question: Question, signal: AbortSignal): Promise<X509Certificate[]> {
  return (await handshake(stream, question, signal, contextFor(question))).chain;
}

async function handshakeAt(
  address: Address,
  question: Question,
  signal: AbortSignal,
  context: tls.SecureContext,
): Promise<Handshake> {
  try {
    return await withSocket(address, signal, (socket) => handshake(socket, question, signal, context));
  } catch (error) {
    if (error instanceof HandshakeFault) throw error;
    if (codeOf(error) === 'ECONNREFUSED') throw new Fault('waiting', 'nothing listens there', 'NotListening');
    throw failure(error, 'closed');
  }
}

export const probeTls: Probe = async (address, question, signal, own) =>
  (await handshakeAt(address, question, signal, contextFor(question, own))).chain;

/** The handshake messages that a TLS 1.2 server sends in the clear, joined across its records. */
function clearMessages(received: Buffer): Buffer {
  const fragments: Buffer[] = [];
  for (let at = 0; at + RECORD.header <= received.length && received[at] === RECORD.handshake;) {
    const start = at + RECORD.header;
    at = start + received.readUInt16BE(at + 3);
    fragments.push(received.subarray(start, at));
  }
  return Buffer.concat(fragments);
}

/** Splits off a vector: a length of so many bytes, and then its content. It throws if that is cut short. */
function splitVector(bytes: Buffer, lengthBytes: number): [content: Buffer, rest: Buffer] {
  const end = lengthBytes + bytes.readUIntBE(0, lengthBytes);
  if (end > bytes.length) throw new Fault('failed', 'its handshake is cut short');
  return [bytes.subarray(lengthBytes, end), bytes.subarray(end)];
}

/** RFC 5246, section 7.4.4: certificate types, signature algorithms, and then the names. */
function namesInRequest(request: Buffer): Buffer[] {
  const [, afterTypes] = splitVector(request, 1);
  const [, afterAlgorithms] = splitVector(afterTypes, 2);
  const names: Buffer[] = [];
  for (let [rest] = splitVector(afterAlgorithms, 2); rest.length > 0;) {
    const [name, after] = splitVector(rest, 2);
    names.push(name);
    rest = after;
  }
  return names;
}

/**
 * The DER subjects of the CAs whose clients a server accepts. It is empty if the server does not say. Node does not
 * give the list, and only TLS 1.2 sends it in the clear.
 */
export async function askAcceptableCas(
  address: Address,
  question: Question,
  signal: AbortSignal,
  own?: KeyPair,
): Promise<Buffer[]> {
  const { received } = await handshakeAt(address, question, signal, contextFor(question, own, 'TLSv1.2'));
  for (let rest = clearMessages(received); rest.length >= MESSAGE.header;) {
    const [body, after] = splitVector(rest.subarray(1), MESSAGE.header - 1);
    if (rest[0] === MESSAGE.certificateRequest) return namesInRequest(body);
    rest = after;
  }
  return [];
}
