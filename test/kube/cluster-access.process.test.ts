// Reaching the API server as clusters and networks really are.
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/build.ts';
import { issue, newCa } from '../support/certs.ts';
import { adminCall } from '../support/kube.ts';
import { asInCluster } from '../support/mounts.ts';
import { needs, needsNamespaces } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { until } from '../support/processes.ts';
import { reply } from '../support/proxy.ts';

const settings = { source: 'secret://web-tls', timeout: '20s' };

async function withSecret(options) {
  const place = await kubeScene(options);
  await place.namespace.putSecret('web-tls', { a: 'b' });
  /** The files that `init` gets without one failed try, or what it says. */
  async function read(extra) {
    const { code, all } = await place.stage.once('init', { ...settings, ...extra });
    return code === 0 && !/"level":"(warn|error)"/.test(all) ? place.stage.files() : all;
  }
  return { ...place, read };
}

/** A TLS front for the API server's lists, with a certificate of the test's choosing. */
async function front({ stage, account }, { cert, key }) {
  const server = createServer({ cert, key }, ({ url }, response) => {
    if (url.includes('watch=')) response.flushHeaders();
    else void adminCall(account, 'GET', url).then((list) => reply(response, 200, list));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close().closeAllConnections());
  return `https://127.0.0.1:${server.address().port}`;
}

const RELAY = `const net = require('node:net');
  const server = net.createServer((client) =>
    require('node:stream').pipeline(client, net.connect(process.argv[1], '127.0.0.1'), client, () => {}));
  server.listen({ host: '127.0.0.1', port: 0, backlog: 1 }, () => console.log(server.address().port));`;

// Node 24.17 to 24.19 put the host through domainToASCII, which gives nothing for an IPv6 address.
const BROKEN_CHECK = `import tls from 'node:tls'; import { domainToASCII } from 'node:url';
  const check = tls.checkServerIdentity;
  tls.checkServerIdentity = (host, certificate) => check(domainToASCII(host), certificate);`;

needs('kube-apiserver')('the API server', () => {
  it('is trusted through a CA that is an intermediate, but not through its sibling', async () => {
    const place = await withSecret();
    const root = newCa();
    const [intermediate, sibling] = ['one', 'other'].map((name) => newCa(name, { issuer: root }));
    const leaf = issue({ issuer: intermediate });
    const server = await front(place, { cert: leaf.cert + intermediate.cert, key: leaf.key });
    place.connectAs({ server, ca: intermediate.cert });
    expect(await place.read()).toEqual({ a: 'b' });
    place.connectAs({ server, ca: sibling.cert });
    const sidecar = await place.stage.run(settings);
    await expect.poll(() => sidecar.error()).toContain('UNABLE_TO_GET_ISSUER_CERT_LOCALLY');
  });

  it('is reached at an IPv6 address on a Node whose own check matches none', async () => {
    const { read } = await withSecret({ host: '::1' });
    const nodeFlags = ['--import', `data:text/javascript,${encodeURIComponent(BROKEN_CHECK)}`];
    expect(await read({ nodeFlags })).toEqual({ a: 'b' });
  });

  it('is refused at an address that its certificate does not name', async () => {
    const { stage } = await withSecret({ host: '127.0.0.2' });
    const sidecar = await stage.run(settings);
    await expect.poll(() => sidecar.error()).toContain('ERR_TLS_CERT_ALTNAME_INVALID');
  });

  it('is reached when the first of its addresses takes a second to answer', async () => {
    const { stage, proxy, connectAs, read } = await withSecret();
    const relay = stage.launch(process.execPath, ['-e', RELAY, new URL(proxy.url).port], {}, 'SIGKILL');
    const port = await until('the relay', () => relay.lines[0]);
    relay.child.kill('SIGSTOP');
    await until('the relay to stop', () => /\) T /.test(fs.readFileSync(`/proc/${relay.pid}/stat`, 'utf8')));
    // With the queue full, the kernel drops a SYN, and the client sends the next a second later.
    for (let queued = 0; queued < 2; queued++) {
      const socket = connect(port, '127.0.0.1').on('error', () => {});
      stage.after(() => socket.destroy());
      await once(socket, 'connect');
    }
    connectAs({ server: `https://localhost:${port}` });
    const nodeFlags = ['--import', join(ROOT, 'test/support/slow-link.mjs')];
    expect(await read({ nodeFlags, env: { STOPPED_SERVER: relay.pid } })).toEqual({ a: 'b' });
  });

  it('is found through a KUBECONFIG with stray white space', async () => {
    const { stage, read } = await withSecret();
    expect(await read({ env: { KUBECONFIG: ` ${stage.env.KUBECONFIG}\r\n` } })).toEqual({ a: 'b' });
  });

  needsNamespaces()('in a pod', () => {
    it('is found through variables and files with stray white space', async () => {
      const { stage, account, read } = await withSecret();
      const padded = { ...account, token: `${account.token}\r\n`, namespace: `${account.namespace}\n` };
      const { wrapper, env } = await asInCluster(stage, padded);
      const variables = {
        KUBECONFIG: ' \n',
        KUBERNETES_SERVICE_HOST: ` ${env.KUBERNETES_SERVICE_HOST}\n`,
        KUBERNETES_SERVICE_PORT: `${env.KUBERNETES_SERVICE_PORT} \r\n`,
      };
      expect(await read({ wrapper, env: variables })).toEqual({ a: 'b' });
    });

    it("is never the pod's own when --context names one", async () => {
      const { stage, account, proxy, connectAs } = await withSecret();
      const own = await stage.proxy(account.server, { ca: account.ca });
      const inPod = await asInCluster(stage, { ...account, server: own.url, ca: own.ca });
      const fleet = (context) => stage.once('fleet', { ...inPod, args: ['-l', 'app=web', '--context', context] });

      expect(await fleet('test')).toMatchObject({ code: 1, all: expect.stringContaining('leave out --context') });
      fs.mkdirSync(stage.path('.kube'));
      fs.renameSync(connectAs(), stage.path('.kube/config'));
      expect((await fleet('other')).all).toContain('no cluster for the context "other"');
      await fleet('test');
      expect([proxy.requests.length > 0, own.requests]).toEqual([true, []]);
    });
  });
});
