// Serves mutual TLS, and calls every address in the bundle "peers" without pause. It prints a JSON line for each event.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext, createServer } from 'node:tls';

const read = (name) => readFileSync(`/var/run/certferry/certs/${name}`, 'utf8');
const load = () => ({
  cert: read('tls/..data/tls.crt'),
  key: read('tls/..data/tls.key'),
  ca: read('tls/..data/ca.crt'),
});
const say = (details) => console.log(JSON.stringify(details));

let secureContext = createSecureContext(load());
const server = createServer({ ...load(), requestCert: true }, (socket) =>
  socket.on('error', () => {}).end('hello'),
).listen(8443);

process.title = 'peer';
process.on('SIGHUP', () => {
  if (process.env.DEAF && !existsSync('/tmp/listen')) return;
  const files = load();
  server.setSecureContext(files);
  secureContext = createSecureContext(files);
});

const calling = new Set();
const peers = () =>
  existsSync('/var/run/certferry/certs/peers') ? read('peers/addresses').split(' ').filter(Boolean) : [];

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
