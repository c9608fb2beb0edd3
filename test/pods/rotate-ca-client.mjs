// Calls HAProxy, PostgreSQL and Redis under mutual TLS without pause, each time on a new connection. It reloads its
// files on a request to port 8080, and prints a JSON line for each failure and for each issuer that it meets.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';

const SSL_REQUEST = Buffer.from('0000000804d2162f', 'hex');
const LOGIN = Buffer.from('\0\0\0\x17\0\x03\0\0user\0postgres\0\0');

/** What to send once the handshake is done, and how the answer starts if the server has accepted this client. */
const SERVERS = {
  haproxy: { port: 8443, send: 'GET / HTTP/1.0\r\n\r\n', answer: /^HTTP\/1.. 200/ },
  postgres: { port: 5432, before: SSL_REQUEST, send: LOGIN, answer: /^R/ },
  redis: { port: 6379, send: 'PING\r\n', answer: /^\+PONG/ },
};

const load = () =>
  tls.createSecureContext({
    cert: readFileSync('/tls/tls.crt'),
    key: readFileSync('/tls/tls.key'),
    ca: readFileSync('/roots/ca.crt'),
  });

let secureContext = load();
createServer((_, response) => {
  secureContext = load();
  response.end();
}).listen(8080);

async function call(host, { port, before, send, answer }) {
  const plain = net.connect({ host, port }).on('error', () => {});
  const signal = globalThis.AbortSignal.timeout(20_000);
  try {
    await once(plain, 'connect', { signal });
    if (before) await once((plain.write(before), plain), 'data', { signal });
    const socket = tls.connect({ socket: plain, servername: 'localhost', secureContext }).on('error', () => {});
    await once(socket, 'secureConnect', { signal });
    const issuer = socket.getPeerCertificate().issuer.CN;
    socket.write(send);
    const [reply] = await Promise.race([once(socket, 'data', { signal }), once(socket, 'end')]);
    if (!answer.test(reply?.toString('latin1'))) throw new Error(`it answers ${reply}`);
    return issuer;
  } finally {
    plain.destroy();
  }
}

async function keepCalling(server, host) {
  let issuerSeen;
  for (let calls = 1; ; calls++) {
    try {
      const issuer = await call(host, SERVERS[server]);
      if (issuer !== issuerSeen) console.log(JSON.stringify({ server, issuer, calls }));
      issuerSeen = issuer;
    } catch (error) {
      console.log(JSON.stringify({ server, failure: error.message }));
    }
    await sleep(100);
  }
}

for (const [server, host] of Object.entries(JSON.parse(process.env.HOSTS))) void keepCalling(server, host);
