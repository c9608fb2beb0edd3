// A small node cannot hold 200 pods. So a relay in front of `kubectl proxy` lists a few real ones many times over.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { reply } from '../../support/proxy.ts';

/** `port` is that of `kubectl proxy`. Set `firewall` of the result to `drop` or `refuse` to block the pods' proxy. */
export async function startRelay(port, pods) {
  const agent = new Agent({ keepAlive: true });
  const server = createServer(({ url, method, headers }, response) => {
    if (url.includes('/pods?')) return reply(response, 200, { items: pods });
    const firewall = url.includes('/proxy/') ? relay.firewall : undefined;
    if (firewall === 'drop') return;
    if (firewall === 'refuse') return reply(response, 503);
    const pass = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request({ host: '127.0.0.1', port, path: url, method, headers, agent }, pass).end();
  });
  server.on('upgrade', ({ url, headers }, client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${url} HTTP/1.1\r\n${lines.join('')}\r\n`);
    pipeline(client, upstream, client, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
  return relay;
}
