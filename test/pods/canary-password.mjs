// Reads its password for each request, and is ready unless that starts with "wrong". So its pod's spec holds no password.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';

createServer((_, response) => {
  response.writeHead(readFileSync('/etc/db/password', 'utf8').startsWith('wrong') ? 503 : 200).end();
}).listen(8080);
process.on('SIGTERM', () => process.exit());
