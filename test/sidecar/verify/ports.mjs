// A program with several ports, for tests. It prints a line when they are open, for each connection, and for each SIGHUP.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import tls from 'node:tls';

const { title, ports, reloads } = JSON.parse(process.argv[2]);
const say = (line) => console.log(JSON.stringify(line));

const filesOf = ({ dir, ca }) => ({
  cert: readFileSync(`${dir}/tls.crt`),
  key: readFileSync(`${dir}/tls.key`),
  ...(ca && { ca: readFileSync(ca) }),
});

const KINDS = {
  tls: (port) => tls.createServer({ ...filesOf(port), requestCert: Boolean(port.ca) }, (socket) => socket.end()),
  http: () => http.createServer((_, response) => response.end()),
  silent: () => net.createServer(),
  hangsUp: () => net.createServer((socket) => socket.once('data', () => socket.end())),
};

const servers = await Promise.all(
  ports.map(async (port) => {
    const server = KINDS[port.kind ?? 'tls'](port);
    server.on('connection', (socket) => {
      socket.on('error', () => {});
      say({ connection: port.port });
    });
    server.on('secureConnection', (socket) => socket.on('error', () => {}));
    await new Promise((resolve) => server.listen(port.port, port.host ?? '0.0.0.0', resolve));
    return { server, port };
  }),
);

process.on('SIGHUP', () => {
  if (reloads) for (const { server, port } of servers) server.setSecureContext?.(filesOf(port));
  say({ signal: true });
});
if (title) process.title = title;
say({ ready: true });
