// For each serial on its input, shakes hands with a port until that leaf is served, and prints the time.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { servedSerial } from '../support/handshake.ts';

const port = Number(process.argv[2]);
for await (const serial of createInterface(process.stdin)) {
  while ((await servedSerial(port).catch(() => undefined)) !== serial) await sleep(1);
  console.log(Number(process.hrtime.bigint()) / 1e6);
}
