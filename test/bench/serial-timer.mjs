// For each serial on its input, shakes hands with a port until that leaf is served, and prints the time.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';

const options = { host: '127.0.0.1', port: Number(process.argv[2]), rejectUnauthorized: false };

const servedSerial = () =>
  new Promise((resolve) => {
    const socket = connect(options, () => {
      resolve(socket.getPeerCertificate().serialNumber);
      socket.end();
    });
    socket.on('error', resolve).resume();
  });

for await (const serial of createInterface(process.stdin)) {
  while ((await servedSerial()) !== serial) await sleep(1);
  console.log(Number(process.hrtime.bigint()) / 1e6);
}
