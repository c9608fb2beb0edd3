// Runs inside a local pod's network namespace. It opens connections there and hands them to the test, and it is the
// backend of the proxies: each of its responses goes on for ever.
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { clearInterval, setInterval } from 'node:timers';

process.on('message', ({ id, port }) => {
  // Paused, so that a server's greeting is left for the test to read.
  const socket = connect({ host: '127.0.0.1', port }).pause();
  socket.on('connect', () => process.send({ id }, socket));
  socket.on('error', ({ code }) => process.send({ id, code }));
});

createServer((_, response) => {
  const ticks = setInterval(() => response.write('tick\n'), 25);
  response.on('close', () => clearInterval(ticks));
}).listen(Number(process.argv[2]), '127.0.0.1', () => console.log('up'));
