import { once } from 'node:events';
import { connect } from 'node:tls';

/** The serial number of the leaf that a port on loopback presents. */
export async function servedSerial(port, options = { rejectUnauthorized: false }) {
  const socket = connect({ host: '127.0.0.1', port, ...options });
  try {
    await once(socket, 'secureConnect');
    return socket.getPeerCertificate().serialNumber;
  } finally {
    socket.on('error', () => {}).end();
  }
}
