// What a client must say or hear in plain text before a server starts TLS.
import { on } from 'node:events';
import type { Socket } from 'node:net';
import type { VerifyAddress } from '../../config/spec.ts';
import { Fault } from '../errors.ts';

type Preamble = (socket: Socket, signal: AbortSignal) => Promise<void>;

const LONGEST_GREETING = 64 * 1024;

const noTls = (why: string): Fault => new Fault('failed', why);

async function readUntil(socket: Socket, isWhole: (bytes: Buffer) => boolean, signal: AbortSignal): Promise<Buffer> {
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
  if (answer.toString() !== 'S') throw noTls('PostgreSQL does not offer TLS there');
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
  if ((greeting.readUInt16LE(flagsAt) & MYSQL.ssl) === 0) throw noTls('MySQL does not offer TLS there');
  socket.write(mysqlSslRequest());
};

const nats: Preamble = async (socket, signal) => {
  const line = (await readUntil(socket, (bytes) => bytes.includes('\n'), signal)).toString();
  if (!/^INFO\s/i.test(line)) throw noTls('it does not greet as NATS does');
  if (!/"tls_(required|available)"\s*:\s*true/.test(line)) throw noTls('NATS does not offer TLS there');
};

/** Each takes a connected socket, and resolves once the TLS handshake may begin on it. */
export const PREAMBLES: Readonly<Record<VerifyAddress['protocol'], Preamble>> = {
  tls: () => Promise.resolve(),
  postgres,
  mysql,
  nats,
};
