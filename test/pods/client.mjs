// Makes one verified handshake after another with TARGET, and prints each new serial number and each failure.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';

for (let last, handshakes = 1; ; handshakes++) {
  const socket = connect({ host: process.env.TARGET, port: 8443, servername: 'localhost', ca: process.env.CA });
  try {
    await once(socket, 'secureConnect');
    const serial = socket.getPeerCertificate().serialNumber;
    if (serial !== last) console.log(JSON.stringify({ serial, handshakes, at: Date.now() }));
    last = serial;
  } catch (error) {
    console.log(JSON.stringify({ failure: error.code }));
  }
  socket
    .on('error', () => {})
    .end()
    .resume();
  await sleep(10);
}
