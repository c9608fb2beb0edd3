// Finding out how to ask a port, against small servers on loopback.
import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { expect, it, onTestFinished } from 'vitest';
import { askAcceptableCas } from '../../../src/lib/net/tls-handshake.ts';
import { findCertificates } from '../../../src/lib/net/tls-probe.ts';
import { showName } from '../../../src/sidecar/verify/ca-lists.ts';
import { issue, newCa } from '../../support/certs.ts';

const leaf = issue();
const secureContext = tls.createSecureContext({ cert: leaf.cert, key: leaf.key });
const startTls = (socket) =>
  new tls.TLSSocket(socket, { isServer: true, secureContext }).on('error', () => {}).resume();

async function listening(server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const address = { host: '127.0.0.1', port: server.address().port };
  async function open() {
    const socket = net.connect(address);
    await once(socket, 'connect');
    return socket;
  }
  return { address, sockets, find: (options) => findCertificates(open, options) };
}

const serialsIn = ({ chains }) => chains.map(([first]) => first.serialNumber).sort();

/** A server that reads exactly these bytes before it goes on, and hangs up on any others. */
const expecting = (bytes, next) => (socket) =>
  socket.once('readable', () => (socket.read(bytes.length)?.equals(bytes) ? next(socket) : socket.destroy()));

const SSL_REQUEST = Buffer.from('0000000804d2162f', 'hex');

it.each([
  ['postgres', expecting(SSL_REQUEST, (socket) => socket.write('S', () => startTls(socket)))],
  ['proxy', expecting(Buffer.from('PROXY UNKNOWN\r\n'), startTls)],
  ['nats', (socket) => socket.write('INFO {"tls_required":true}\r\n', () => startTls(socket))],
])('finds the leaf after the %s preamble', async (protocol, onConnection) => {
  const found = await (await listening(net.createServer(onConnection))).find();
  expect([found.protocol, serialsIn(found)]).toEqual([protocol, [leaf.serial]]);
});

it.each([
  ['answers in HTTP', (socket) => socket.resume().end('HTTP/1.1 400 Bad Request\r\n\r\n'), 'plain', 1],
  ['is PostgreSQL without TLS', expecting(SSL_REQUEST, (socket) => socket.end('N')), 'plain', 2],
  ['is NATS without TLS', (socket) => socket.resume().write('INFO {"port":4222}\r\n'), 'plain', 2],
  ['hangs up', (socket) => socket.destroy(), 'plain', 3],
  ['never answers', () => {}, 'silent', 1],
])('gives up on a port that %s', async (_, onConnection, state, connections) => {
  const server = await listening(net.createServer(onConnection));
  const found = await server.find({ names: ['a.test', 'b.test'], timeout: state === 'silent' ? 300 : 30_000 });
  expect([found, server.sockets.length]).toEqual([{ state }, connections]);
});

it('finds the leaves of each name, below a wildcard and for each type of key', async () => {
  const [rsa, named, wildcard] = [issue({ type: 'rsa' }), issue(), issue()];
  const server = tls.createServer({ cert: [leaf.cert, rsa.cert], key: [leaf.key, rsa.key] }, (socket) => socket.end());
  server.addContext('b.test', { cert: named.cert, key: named.key });
  server.addContext('*.shop.test', { cert: wildcard.cert, key: wildcard.key });
  const found = await (await listening(server)).find({ names: ['a.test', 'b.test', '*.shop.test'] });
  expect(serialsIn(found)).toEqual([leaf, rsa, named, wildcard].map(({ serial }) => serial).sort());
});

it('reads a list of acceptable CAs that fills several records, from a server that refuses the client', async () => {
  const cas = Array.from({ length: 250 }, (_, index) => newCa(`${index}`.padStart(60, 'x'), { key: leaf.key }));
  const options = { cert: leaf.cert, key: leaf.key, ca: cas.map(({ cert }) => cert), requestCert: true };
  const { address } = await listening(tls.createServer(options));
  const names = await askAcceptableCas(address, { protocol: 'tls' }, AbortSignal.timeout(30_000));
  expect(names.map(showName)).toEqual(cas.map(({ name }) => `CN=${name}`));
});
