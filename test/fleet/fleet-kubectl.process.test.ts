// Where kubectl gets through, `fleet` does too.
import { once } from 'node:events';
import fs from 'node:fs';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { expect, inject, it } from 'vitest';
import { WebSocketServer } from 'ws';
import { fleetScene, sidecarContainer, sidecarsOn } from '../support/fleet-scene.ts';
import { writeKubeconfig } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { freePort } from '../support/processes.ts';
import { reply } from '../support/proxy.ts';
import { scene } from '../support/scene.ts';

async function withOnePod() {
  const place = await fleetScene();
  await place.addPod('a', (await place.holding({ a: '1' })).port);
  return place;
}

needs('kube-apiserver')('fleet', () => {
  it('tries again after Retry-After, for the list and for a pod, and gives up in the end', async () => {
    const { proxy, fleet } = await withOnePod();
    const passOn = proxy.fault;
    const refusals = { list: [429, 503], pod: [429] };
    proxy.fault = (request, response) => {
      const code = refusals[request.url.includes('/proxy/') ? 'pod' : 'list'].shift();
      return code
        ? reply(response, code, 'later', { 'retry-after': code === 503 ? '1' : '0' })
        : passOn(request, response);
    };
    expect((await fleet('--wait', '--timeout', '0s')).code).toBe(0);
    const lists = proxy.requests.filter(({ url }) => url.includes('/pods?'));
    expect(lists[2].at - lists[1].at).toBeGreaterThanOrEqual(990);

    proxy.requests.length = 0;
    proxy.fault = (_, response) => reply(response, 429, '', { 'retry-after': '0' });
    expect([(await fleet()).stderr, proxy.requests.length]).toEqual([expect.stringContaining('answered 429'), 11]);
  });

  it("leaves the server's name to a SOCKS proxy", async () => {
    const { stage, proxy, connectAs, fleet } = await withOnePod();
    const { port } = new URL(proxy.url);
    const names = [];
    const tunnel = createServer((client) =>
      client.once('data', () => {
        client.write(Buffer.from([5, 0]));
        client.once('data', (request) => {
          names.push(request[3] === 3 ? request.subarray(5, -2).toString() : 'an address');
          client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
          pipeline(client, connect(port, '127.0.0.1'), client, () => {});
        });
      }),
    );
    await once(tunnel.listen(0, '127.0.0.1'), 'listening');
    stage.after(() => tunnel.close());
    connectAs({ server: `https://localhost:${port}`, proxyUrl: `socks5://127.0.0.1:${tunnel.address().port}` });
    expect([(await fleet('--wait', '--timeout', '0s')).code, names[0]]).toEqual([0, 'localhost']);
  });

  it('shows what a credential plugin prints, and tells it about the cluster', async () => {
    const { stage, account, proxy, connectAs, file, fleet } = await withOnePod();
    const credential = JSON.stringify({ kind: 'ExecCredential', status: { token: account.token } });
    const script = `echo 'enter the code ABCD' >&2; printf %s "$KUBERNETES_EXEC_INFO" >info; echo '${credential}'`;
    fs.chmodSync(file('plugin', `#!/bin/sh\n${script}`), 0o755);
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: './plugin', provideClusterInfo: true };
    const config = JSON.parse(fs.readFileSync(connectAs({ user: { exec } }), 'utf8'));
    config.clusters[0].cluster.extensions = [
      { name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } },
    ];
    file('kubeconfig', JSON.stringify(config));
    expect(await fleet('--wait')).toMatchObject({ code: 0, stderr: 'enter the code ABCD\n' });
    expect(JSON.parse(fs.readFileSync(stage.path('info'), 'utf8')).spec).toEqual({
      interactive: false,
      cluster: { server: proxy.url, 'certificate-authority-data': btoa(proxy.ca), config: { audience: 'a' } },
    });
  });

  it('passes on as-user-extra', async () => {
    const { namespace, proxy, connectAs, fleet } = await withOnePod();
    const as = `system:serviceaccount:${namespace.name}:web`;
    connectAs({ user: { token: inject('cluster').token, as, 'as-user-extra': { 'example.com/ticket': ['1', '2'] } } });
    expect((await fleet('--wait')).code).toBe(0);
    expect(proxy.requests[0].headers['impersonate-extra-example.com%2fticket']).toBe('1, 2');
  });

  it('uses an OIDC token while it lasts, and then says to run kubectl', async () => {
    const { stage, account, connectAs, fleet } = await withOnePod();
    const provider = await stage.server();
    const logIn = (token) => {
      const config = { 'client-id': 'a', 'refresh-token': 'b', 'idp-issuer-url': provider.url, 'id-token': token };
      connectAs({ user: { 'auth-provider': { name: 'oidc', config } } });
    };
    logIn(account.token);
    expect((await fleet('--wait')).code).toBe(0);
    logIn([{}, { exp: 1 }, {}].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.'));
    expect([(await fleet('--wait')).stderr, provider.calls]).toEqual([
      expect.stringContaining('Run any kubectl command once'),
      [],
    ]);
  });
});

// The pod tests forward through a real kubelet. Here a stand-in counts what a firewall costs.
it('finds out once that the proxy does not get through, and then forwards a port to each pod', async () => {
  const stage = scene();
  const sidecar = await sidecarsOn(stage).holding({ a: '1' });
  const pod = (name, port) => ({
    metadata: { name, namespace: 'shop', uid: name },
    spec: { nodeName: 'node', containers: [sidecarContainer(port)] },
    status: { phase: 'Running' },
  });
  const items = [
    ...Array.from({ length: 40 }, (_, index) => pod(`p${index}`, sidecar.port)),
    pod('down', await freePort()),
  ];
  const api = await stage.server(({ url }, response) => url.includes('/proxy/') || reply(response, 200, { items }));
  new WebSocketServer({ server: api.server }).on('connection', (socket, { url }) => {
    const port = Number(/portforward\?ports=(\d+)/.exec(url)[1]);
    for (const channel of [0, 1]) socket.send(Buffer.of(channel, port & 255, port >> 8));
    const inPod = connect(port, '127.0.0.1').on('error', () => socket.send(Buffer.from('\x01refused')));
    inPod.on('data', (data) => socket.send(Buffer.concat([Buffer.of(0), data]))).on('close', () => socket.close());
    socket.on('message', (message) => inPod.write(message.subarray(1))).on('error', () => {});
  });
  stage.env.KUBECONFIG = writeKubeconfig(stage.path('kubeconfig'), { server: api.url, ca: '', namespace: 'shop' });
  const { stdout } = await stage.once('fleet');
  expect(stdout).toMatch(/down +behind .*SidecarUnreachable.*\n\nCLUSTER .*\ntest +41 +40 +1 /);
  expect(api.calls.filter(({ url }) => url.includes('/proxy/')).length).toBeLessThanOrEqual(16);
});
