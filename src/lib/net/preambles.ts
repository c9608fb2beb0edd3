// What a client must say or hear in plain text before a server starts TLS.
import { on } from 'node:events';
import type { Duplex } from 'node:stream';
import type { VerifyAddress } from '../../config/spec.ts';
import { Fault } from '../errors.ts';

/** `mysqlx` is MySQL's X Protocol, and `proxy` is TLS after a PROXY header. */
export type Protocol = VerifyAddress['protocol'] | 'mysqlx' | 'proxy';

type Preamble = (socket: Duplex, signal: AbortSignal) => Promise<void>;

const LONGEST_GREETING = 64 * 1024;

/** The server speaks the protocol, and has TLS turned off. */
export class NoTlsOffered extends Fault {
  constructor(server: string) {
    super('failed', `${server} does not offer TLS there`);
  }
}

const noTls = (why: string): Fault => new Fault('failed', why);

async function readUntil(socket: Duplex, isWhole: (bytes: Buffer) => boolean, signal: AbortSignal): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  for await (const [chunk] of on(socket, 'data', { signal, close: ['end', 'close'] })) {
    bytes = Buffer.concat([bytes, chunk as Buffer]);
    if (isWhole(bytes)) return bytes;
    if (bytes.length > LONGEST_GREETING) throw noTls('it speaks another protocol');
  }
  throw noTls('it closes the connection before TLS starts');
}

const POSTGRES_SSL_REQUEST = Buffer.from('0000000804d2162f', 'hex');

const postgres: Preamble = async (socket, signal) => {
  socket.write(POSTGRES_SSL_REQUEST);
  const answer = await readUntil(socket, () => true, signal);
  if (answer.toString() === 'N') throw new NoTlsOffered('PostgreSQL');
  if (answer.toString() !== 'S') throw noTls('it does not answer as PostgreSQL does');
};

const MYSQL = { header: 4, version: 10, error: 0xff, longPassword: 0x1, protocol41: 0x200, ssl: 0x800, utf8mb4: 45 };

function mysqlSslRequest(): Buffer {
  const packet = Buffer.alloc(MYSQL.header + 32);
  packet.writeUIntLE(32, 0, 3);
  packet.writeUInt8(1, 3);
  packet.writeUInt32LE(MYSQL.longPassword | MYSQL.protocol41 | MYSQL.ssl, 4);
  packet.writeUInt32LE(1 << 24, 8);
  packet.writeUInt8(MYSQL.utf8mb4, 12);
  return packet;
}

const mysql: Preamble = async (socket, signal) => {
  const isWhole = (bytes: Buffer): boolean =>
    bytes.length > MYSQL.header && (bytes[3] !== 0 || bytes.length >= MYSQL.header + bytes.readUIntLE(0, 3));
  const greeting = (await readUntil(socket, isWhole, signal)).subarray(MYSQL.header);
  if (greeting[0] === MYSQL.error && greeting.length >= 3)
    throw noTls(`MySQL refuses the connection with error ${greeting.readUInt16LE(1)}`);
  // After the server's version come a connection ID of 4 bytes, a salt of 8 and a filler.
  const flagsAt = greeting.indexOf(0) + 14;
  if (greeting[0] !== MYSQL.version || greeting.length < flagsAt + 2) throw noTls('it does not greet as MySQL does');
  if ((greeting.readUInt16LE(flagsAt) & MYSQL.ssl) === 0) throw new NoTlsOffered('MySQL');
  socket.write(mysqlSslRequest());
};

// An X Protocol message is a length of 4 bytes, a type and a protobuf.
const MYSQLX = { header: 4, ok: 0, notice: 11 };
/** CapabilitiesSet, with the capability "tls" as true. */
const MYSQLX_TLS_REQUEST = Buffer.from('14000000020a110a0f0a03746c7312080801120408074001', 'hex');

/** The type of the first whole message that is not a notice. */
function mysqlxReplyIn(bytes: Buffer): number | undefined {
  for (let at = 0; at + MYSQLX.header < bytes.length;) {
    const type = bytes[at + MYSQLX.header];
    at += MYSQLX.header + bytes.readUInt32LE(at);
    if (at <= bytes.length && type !== MYSQLX.notice) return type;
  }
  return undefined;
}

const mysqlx: Preamble = async (socket, signal) => {
  socket.write(MYSQLX_TLS_REQUEST);
  const replies = await readUntil(socket, (bytes) => mysqlxReplyIn(bytes) !== undefined, signal);
  if (mysqlxReplyIn(replies) !== MYSQLX.ok) throw new NoTlsOffered("MySQL's X plugin");
};

/** It claims no address, so the server takes the connection's own. */
const proxy: Preamble = (socket) => {
  socket.write('PROXY UNKNOWN\r\n');
  return Promise.resolve();
};

const nats: Preamble = async (socket, signal) => {
  const line = (await readUntil(socket, (bytes) => bytes.includes('\n'), signal)).toString();
  if (!/^INFO\s/i.test(line)) throw noTls('it does not greet as NATS does');
  if (!/"tls_(required|available)"\s*:\s*true/.test(line)) throw new NoTlsOffered('NATS');
};

/** Each takes a connected socket, and resolves once the TLS handshake may begin on it. */
export const PREAMBLES: Readonly<Record<Protocol, Preamble>> = {
  tls: () => Promise.resolve(),
  postgres,
  mysql,
  mysqlx,
  nats,
  proxy,
};

/** The protocol of a server that speaks first, from what it sent. */
export function protocolOfGreeting(bytes: Buffer): Protocol | undefined {
  if (/^INFO\s*\{/i.test(bytes.toString('latin1', 0, 8))) return 'nats';
  // Both of MySQL's protocols begin with a short length in little-endian order.
  if (bytes.length <= MYSQL.header || bytes.readUInt16LE(2) !== 0) return undefined;
  if (bytes[MYSQL.header] === MYSQL.version) return 'mysql';
  return bytes[MYSQLX.header] === MYSQLX.notice ? 'mysqlx' : undefined;
}
