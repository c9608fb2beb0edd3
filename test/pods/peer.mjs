// Serves mutual TLS, and calls every address in the bundle "peers" without pause. It prints a JSON line for each event.
import { once } from 'node:events';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext, createServer } from 'node:tls';

const CERTS = '/var/run/certferry/certs';

function load() {
  const generation = realpathSync(`${CERTS}/tls/..data`);
  const [cert, key, ca] = ['tls.crt', 'tls.key', 'ca.crt'].map((name) => readFileSync(`${generation}/${name}`));
  return { cert, key, ca };
}
const say = (details) => console.log(JSON.stringify(details));

let secureContext = createSecureContext(load());
const server = createServer({ ...load(), requestCert: true }, (socket) =>
  socket.on('error', () => {}).end('hello'),
).listen(8443);

process.title = 'peer';
// To a caller, dying between the handshake and the greeting would look like a rejected certificate.
process.on('SIGTERM', () => server.close(() => process.exit()));
process.on('SIGHUP', () => {
  if (process.env.DEAF && !existsSync('/tmp/listen')) return;
  const files = load();
  server.setSecureContext(files);
  secureContext = createSecureContext(files);
});

const calling = new Set();
const peers = () =>
  existsSync(`${CERTS}/peers`) ? readFileSync(`${CERTS}/peers/addresses`, 'utf8').split(' ').filter(Boolean) : [];

async function keepCalling(host) {
  let issuerSeen;
  for (let calls = 1; peers().includes(host); calls++) {
    const socket = connect({ host, port: 8443, servername: 'localhost', secureContext });
    socket.setTimeout(10_000, () => socket.destroy(Object.assign(new Error(), { code: 'ETIMEDOUT' })));
    try {
      await once(socket, 'secureConnect');
      const issuer = socket.getPeerCertificate().issuer.CN;
      // Only the greeting shows that the server accepted this end's certificate too.
      const [greeting] = await Promise.race([once(socket, 'data'), once(socket, 'end')]);
      if (!greeting) throw Object.assign(new Error(), { code: 'REJECTED' });
      if (issuer !== issuerSeen || calls % 20 === 0) say({ host, issuer, calls });
      issuerSeen = issuer;
    } catch (error) {
      say({ host, failure: error.code });
    }
    socket.on('error', () => {}).destroy();
    await sleep(50);
  }
  calling.delete(host);
}

setInterval(() => peers().forEach((host) => calling.has(host) || (calling.add(host), keepCalling(host))), 100);
