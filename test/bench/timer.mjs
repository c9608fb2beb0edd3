// Prints the time of each swap in a folder, or is a bare watch client that prints the time of each event.
import { watch } from 'node:fs';
import { get } from 'node:https';

const [place, ca, token] = process.argv.slice(2);
const stamp = () => console.log(Number(process.hrtime.bigint()) / 1e6);

if (token) {
  get(place, { ca, headers: { authorization: `Bearer ${token}` } }, (reply) =>
    reply.on('data', (chunk) => chunk.at(-1) === 0x0a && stamp()),
  );
} else {
  watch(place, (_, name) => name === '..data' && stamp());
  stamp();
}
