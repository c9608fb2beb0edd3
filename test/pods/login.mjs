// Reads its password at the start and on SIGHUP. It is ready while that is one of those in ACCEPTED.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';

let password;
const load = () => (password = readFileSync('/etc/login/password', 'utf8'));
load();
process.on('SIGHUP', load);
process.title = 'login';

createServer(({ url, headers }, response) => {
  if (url !== '/ready' || headers['x-probe'] !== 'yes') return response.writeHead(404).end();
  response.writeHead(process.env.ACCEPTED.split(' ').includes(password) ? 200 : 503).end();
}).listen(8080);
