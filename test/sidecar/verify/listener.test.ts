// What a port is asked, and how often, with a clock and ports that the test controls.
import { describe, expect, it } from 'vitest';
import { HandshakeFault } from '../../../src/lib/net/tls-question.ts';
import { MOST_FAILED_EXPLORATIONS } from '../../../src/sidecar/verify/listener.ts';
import { PodListeners } from '../../../src/sidecar/verify/pod-listeners.ts';
import { containerInMounts, listeningIn, withoutMesh } from '../../../src/sidecar/verify/sockets.ts';
import { HOUR } from '../../support/certs.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

const AUTO = { verifyAddress: 'auto' };
const socket = (port, more) => ({ host: '0.0.0.0', port, uid: 1000, inode: `${port}`, ...more });

/** `react` gives a reaction for each connection, or nothing for a handshake that works. */
function podOf(sockets, react) {
  const [clock, connections] = [virtualClock(), []];
  const probe = (address, question) => {
    connections.push(`${address.host} ${question.protocol}`);
    const reaction = react(question, address);
    if (reaction === 'silent') return new Promise(() => {});
    return reaction ? Promise.reject(new HandshakeFault('no', reaction)) : Promise.resolve([]);
  };
  const network = { whyNotAPod() {}, sockets: () => sockets, containersOf: () => new Map() };
  const listeners = new PodListeners({ clock, probe, network });
  async function askAll(pause = 60_000) {
    listeners.scan();
    const asked = listeners.for(AUTO).flatMap((listener) => [listener.ask({}), listener.ask({})]);
    await clock.advance(pause);
    await Promise.all(asked);
  }
  return { listeners, connections, askAll, states: () => listeners.status([AUTO]).map(({ state }) => state) };
}

describe('a port that is not TLS', () => {
  it.each([
    ['plain', 1],
    ['silent', MOST_FAILED_EXPLORATIONS],
    ['hangs up', 3 * MOST_FAILED_EXPLORATIONS],
  ])('gets a bounded number of connections in a month if it is %s', async (reaction, most) => {
    const pod = podOf([socket(7000)], () => reaction);
    for (let hour = 0; hour < 30 * 24; hour++) await pod.askAll(HOUR);
    expect(pod.connections).toHaveLength(most);
  });

  it('gets no more for closing and opening again', async () => {
    const sockets = [];
    const pod = podOf(sockets, () => 'plain');
    for (let inode = 0; inode < 50; inode++) {
      sockets.push(socket(8080, { inode: `${inode}` }));
      await pod.askAll();
      sockets.pop();
      await pod.askAll();
    }
    expect(pod.connections).toHaveLength(MOST_FAILED_EXPLORATIONS);
  });

  it('is asked in its own protocol first, if it is the usual port of a database', async () => {
    const pod = podOf([socket(5432)], () => 'plain');
    await pod.askAll();
    expect([pod.connections, pod.states()]).toEqual([['127.0.0.1 postgres'], ['plain']]);
  });
});

it('asks again for a server that is too busy to answer, however often it starts', async () => {
  let isBusy;
  const sockets = [];
  const pod = podOf(sockets, () => (isBusy ? 'silent' : undefined));
  for (let start = 0; start < 10; start++) {
    [isBusy, sockets[0]] = [true, socket(8443, { inode: `start ${start}` })];
    await pod.askAll();
    expect(pod.states()).toEqual(['silent']);
    const { generation } = pod.listeners;
    isBusy = false;
    await pod.askAll();
    expect([pod.states(), pod.listeners.generation]).toEqual([['tls'], generation + 1]);
  }
});

it('remembers the protocol that worked, also when the server restarts', async () => {
  const sockets = [socket(8443)];
  const pod = podOf(sockets, ({ protocol }) => (protocol === 'proxy' ? undefined : 'hangs up'));
  await pod.askAll();
  pod.connections.length = 0;
  sockets[0] = socket(8443, { inode: 'new' });
  await pod.askAll();
  expect(pod.connections).toEqual(['127.0.0.1 proxy', '127.0.0.1 proxy']);
});

it('takes 0.0.0.0 and :: as one listener, and reaches one that is only for IPv6', async () => {
  const sockets = [socket(443), socket(443, { host: '::', inode: 'b' }), socket(444, { host: '::' })];
  const pod = podOf(sockets, (_, { host, port }) => (port === 444 && host !== '::1' ? 'closed' : undefined));
  await pod.askAll();
  expect(pod.listeners.status([AUTO]).map(({ address }) => address)).toEqual(['127.0.0.1:443', '[::1]:444']);
});

it('says so when there are more ports than it looks at', () => {
  const pod = podOf(Array.from({ length: 101 }, (_, index) => socket(20_000 + index)));
  pod.listeners.scan();
  expect([pod.listeners.for(AUTO).length, pod.listeners.problem?.reason]).toEqual([100, 'ListenersUnknown']);
});

it("leaves out a mesh's ports only where that mesh runs", () => {
  const portsOf = (sockets) => withoutMesh(sockets).map(({ port }) => port);
  const linkerd = [4140, 4143, 4191].map((port) => socket(port, { uid: 2102 }));
  expect(portsOf([...linkerd, socket(8443), socket(4190), socket(15021)])).toEqual([8443, 4190, 15021]);
  expect(portsOf([socket(20000), socket(4143)])).toEqual([20000, 4143]);
});

it("reads the listening sockets in the kernel's tables", () => {
  const row = (local, state, inode) => `   0: ${local} 00000000:0000 ${state} 0:0 00:0 0   101   0 ${inode} 1 0 100`;
  const table = [
    '  sl  local_address rem_address   st',
    row('0100007F:20FB', '0A', 1),
    row('00000000000000000000000001000000:01BB', '0A', 2),
    row('0000000000000000FFFF00000500000A:0050', '0A', 3),
    row('0100007F:20FB', '01', 4),
    '',
  ].join('\n');
  expect(listeningIn(table)).toEqual([
    { host: '127.0.0.1', port: 8443, uid: 101, inode: '1' },
    { host: '::1', port: 443, uid: 101, inode: '2' },
    { host: '10.0.0.5', port: 80, uid: 101, inode: '3' },
  ]);
});

it("knows a container by its termination log, and not by the runtime's own folders", () => {
  const runtime = `20 1 8:1 /var/lib/docker/containers/${'a'.repeat(64)}/hostname /etc/hostname rw - ext4 /dev/sda1 rw`;
  const log =
    '21 1 8:1 /var/lib/kubelet/pods/6f1d2c3e-0000-4000-8000-0123456789ab/containers/web-2/9c0ffee1 /dev/termination-log rw';
  expect([containerInMounts(`${runtime}\n${log}\n`), containerInMounts(runtime)]).toEqual(['web-2', undefined]);
});
