// An application for the oracle's pods. PLAN says which files it loads, when it loads them again, and which it serves.
// Its plain port says what it has loaded, and is its reload hook.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';

const { title, caFile, identities, plainPort, behaviour } = JSON.parse(process.env.PLAN);
process.title = title;

const read = () =>
  identities.map(({ folder }) => ({
    cert: readFileSync(`${folder}/tls.crt`, 'utf8'),
    key: readFileSync(`${folder}/tls.key`, 'utf8'),
    ca: readFileSync(caFile, 'utf8'),
  }));

let loaded = read();
const servers = identities.map(({ port }, index) => {
  const options = { ...loaded[index], requestCert: true, rejectUnauthorized: false };
  const answer = ({ socket }, response) => response.writeHead(socket.authorized ? 200 : 400).end();
  return port && https.createServer(options, answer).listen(port);
});

const isCurrent = () => JSON.stringify(read()) === JSON.stringify(loaded);

function reload() {
  const files = read();
  for (const [index, server] of servers.entries()) if (server) server.setSecureContext(files[index]);
  loaded = files;
}

// One that reads its files once has no handler, and is never signalled.
if (behaviour !== 'reads once') process.on('SIGHUP', () => behaviour === 'reloads' && reload());
if (behaviour === 'watches')
  setInterval(() => {
    try {
      if (!isCurrent()) reload();
    } catch {
      // It has read half of each set, and tries again.
    }
  }, 500);

http
  .createServer(({ url }, response) => {
    if (url !== '/reload') return response.end(loaded.map(({ cert, ca }) => cert + ca).join(''));
    if (behaviour === 'reloads') reload();
    response.writeHead(isCurrent() ? 200 : 500).end();
  })
  .listen(plainPort);
