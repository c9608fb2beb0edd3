// Just enough of each protocol to log in and get an answer. None of it is shared with the probe that it judges.
// Each function takes a dialler, and gives a connection: its socket, and `ask`, which makes one round trip.
import { once } from 'node:events';
import tls from 'node:tls';

/** Gives a function that waits until what has arrived matches, and consumes it. */
function reader(socket) {
  let text = '';
  let wake = () => {};
  const onData = (chunk) => ((text += chunk.toString('latin1')), wake());
  socket.on('data', onData).on('close', () => wake());
  socket.on('error', (error) => (socket.failure = error));
  return async (pattern) => {
    while (!pattern.test(text)) {
      if (socket.destroyed)
        throw socket.failure ?? new Error(`closed while waiting for ${pattern}, after ${JSON.stringify(text)}`);
      await new Promise((resolve) => (wake = resolve));
    }
    const seen = text;
    text = '';
    return seen;
  };
}

/** `open` gives a socket, and `before` speaks on it in plain text. The handshake checks the server's chain and name. */
export const dialler = (open, options) => async (before) => {
  const plain = await open();
  await before?.(plain, reader(plain));
  plain.removeAllListeners('data');
  const socket = tls.connect({ socket: plain, servername: 'localhost', ...options });
  const read = reader(socket);
  await once(socket, 'secureConnect');
  const serial = socket.getPeerCertificate().serialNumber;
  const exchange = (request, reply) => (socket.write(request), read(reply));
  return { socket, serial, read, exchange };
};

const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const uint32 = (number) => hex(number.toString(16).padStart(8, '0'));

/** A proxy may close an idle connection when it reloads, so a connection here is one response that never ends. */
export async function stream(dial) {
  const link = await dial();
  await link.exchange('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n', /^HTTP\/1.1 200[^]*tick/);
  return { ...link, ask: () => link.read(/tick/) };
}

export const http = (path, reply) => async (dial) => {
  const link = await dial();
  return { ...link, ask: () => link.exchange(`GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`, reply) };
};

export async function postgres(dial, { password, database = 'postgres', query = 'SELECT 1' }) {
  const message = (type, text) => bytes(type, uint32(Buffer.byteLength(text) + 4), text);
  const link = await dial((plain, read) => (plain.write(bytes(uint32(8), uint32(80877103))), read(/^S$/)));
  await link.exchange(message('', `\0\x03\0\0user\0test\0database\0${database}\0\0`), /^R/);
  await link.exchange(message('p', `${password}\0`), /Z\0\0\0.I$/);
  return { ...link, ask: () => link.exchange(message('Q', `${query}\0`), /D\0\0[^]*Z\0\0\0.I$/) };
}

/** As the user `load`, who has no password. */
export async function mysql(dial) {
  const packet = (sequence, body) => bytes([body.length, 0, 0, sequence], body);
  const capabilities = bytes(hex('018a0800 00000001 2d'), Buffer.alloc(23));
  let plugin;
  const link = await dial(async (plain, read) => {
    [plugin] = /(mysql_native|caching_sha2)_password\0/.exec(await read(/_password\0$/));
    plain.write(packet(1, capabilities));
  });
  const ok = /^[^]{4}\0/;
  await link.exchange(packet(2, bytes(capabilities, `load\0\0${plugin}`)), ok);
  return { ...link, ask: () => link.exchange(packet(0, [0x0e]), ok) };
}

/** The X protocol: it asks for the capability `tls`, and then for the list of capabilities. */
export async function mysqlX(dial) {
  const setTls = bytes(hex('14000000 02 0a11 0a0f 0a03'), 'tls', hex('1208 0801 1204 0807 4001'));
  const link = await dial((plain, read) => (plain.write(setTls), read(/\0\0\0\0$/)));
  return { ...link, ask: () => link.exchange(hex('01000000 01'), /authentication/) };
}

export async function redis(dial, { password }) {
  const link = await dial();
  await link.exchange(`*2\r\n$4\r\nAUTH\r\n$${Buffer.byteLength(password)}\r\n${password}\r\n`, /^\+OK/);
  return { ...link, ask: () => link.exchange('PING\r\n', /^\+PONG/) };
}

export async function mongodb(dial) {
  const link = await dial();
  const ping = bytes(hex('1e000000 10'), 'ping\0', hex('01000000 02'), '$db\0', hex('06000000'), 'admin\0\0');
  const message = bytes(hex('33000000 01000000 00000000 dd070000 00000000 00'), ping);
  return { ...link, ask: () => link.exchange(message, /ok\0\0{6}\xf0\x3f/) };
}

export async function nats(dial, { password }) {
  const link = await dial((_, read) => read(/^INFO .*\r\n/));
  link.socket.write(`CONNECT ${JSON.stringify({ verbose: false, user: 'test', pass: password })}\r\n`);
  return { ...link, ask: () => link.exchange('PING\r\n', /PONG/) };
}

export async function mqtt(dial, { password }) {
  const link = await dial();
  const text = (value) => bytes([0, Buffer.byteLength(value)], value);
  const body = bytes(text('MQTT'), hex('04 c2 0258'), text(''), text('test'), text(password));
  await link.exchange(bytes([0x10, body.length], body), /^ .\0\0/);
  return { ...link, ask: () => link.exchange(hex('c000'), /^\xd0\0/) };
}

/** As `guest`, who may log in from loopback. Each round trip opens a channel and closes it. */
export async function amqp(dial) {
  const link = await dial();
  const call = (channel, method, fields, reply) => {
    const body = bytes(hex(method), ...fields);
    const frame = bytes([1, 0, channel], uint32(body.length), body, [0xce]);
    return link.exchange(frame, new RegExp(reply.replace(/(..) ?/g, '\\x$1')));
  };
  await link.exchange('AMQP\0\0\x09\x01', /en_US\xce/);
  await call(0, '000a 000b', [uint32(0), '\x05PLAIN', uint32(12), '\0guest\0guest', '\x05en_US'], '000a 001e');
  link.socket.write(hex('01 0000 0000000c 000a 001f 0001 00020000 0000 ce'));
  await call(0, '000a 0028', ['\x01/\0\0'], '000a 0029');
  const ask = async () => {
    await call(1, '0014 000a', [[0]], '0014 000b');
    await call(1, '0014 0028', [hex('00c8 00 0000 0000')], '0014 0029');
  };
  return { ...link, ask };
}
