// The forms of kubeconfig that kubectl accepts. `fleet` and the sidecar load them the same way.
import { once } from 'node:events';
import fs from 'node:fs';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { expect, inject, it } from 'vitest';
import { issue, newCa } from '../support/certs.ts';
import { adminCall, mayRead, toData, uniqueName } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { reply } from '../support/proxy.ts';
import { scene } from '../support/scene.ts';

const source = 'secret://web-tls';

async function withSecret() {
  const place = await kubeScene();
  await place.namespace.putSecret('web-tls', { a: 'b' });
  /** The files that `init` gets with these changes to the kubeconfig, or what it says. */
  async function readAs(overrides) {
    place.connectAs(overrides);
    const { code, stdout } = await place.stage.once('init', { source, timeout: '20s' });
    return code === 0 ? place.stage.files() : stdout;
  }
  return { ...place, readAs };
}

needs('kube-apiserver')('a kubeconfig', () => {
  it('may have a tokenFile, beside the kubeconfig and with a line end', async () => {
    const { stage, account, connectAs } = await withSecret();
    fs.mkdirSync(stage.path('kube'));
    fs.renameSync(connectAs({ user: { token: 'stale', tokenFile: 'token' } }), stage.path('kube/config'));
    const sidecar = await stage.run({ source, env: { KUBECONFIG: 'kube/config' } });
    await expect.poll(() => sidecar.error()).toContain(`cannot read the token file ${stage.path('kube/token')}`);
    fs.writeFileSync(stage.path('kube/token'), `${account.token}\r\n`);
    await expect.poll(stage.files).toEqual({ a: 'b' });
  });

  it('may have a client certificate, which is read again for each connection', async () => {
    const { stage, namespace, account, connectAs } = await withSecret();
    const issuer = newCa('cluster', { key: account.caKey });
    function certify(name) {
      const { cert, key } = issue({ name: `system:serviceaccount:${namespace.name}:${name}`, issuer });
      connectAs({
        server: account.server,
        ca: account.ca,
        user: toData({ 'client-certificate-data': cert, 'client-key-data': key }),
      });
    }
    certify('stranger');
    const sidecar = await stage.run({ source });
    await expect.poll(() => sidecar.error()).toContain('/stranger may not "list" it');
    certify('web');
    await expect.poll(stage.files).toEqual({ a: 'b' });
  });

  it('sends nothing to a server that its CA does not vouch for', async () => {
    const { stage, proxy, connectAs } = await withSecret();
    connectAs({ ca: newCa().cert });
    const sidecar = await stage.run({ source });
    await expect.poll(() => sidecar.error()).toContain('UNABLE_TO_GET_ISSUER_CERT_LOCALLY');
    expect(proxy.requests).toEqual([]);
  });

  it('may impersonate a user and groups', async () => {
    const { namespace, proxy, readAs } = await withSecret();
    const group = uniqueName('group');
    const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace.name}`;
    const metadata = { name: group };
    await namespace.call('POST', `${rbac}/roles`, {
      metadata,
      rules: [{ apiGroups: [''], ...mayRead('secrets', 'web-tls') }],
    });
    await namespace.call('POST', `${rbac}/rolebindings`, {
      metadata,
      roleRef: { kind: 'Role', name: group },
      subjects: [{ kind: 'Group', name: group }],
    });
    const user = { token: inject('cluster').token, as: 'operator', 'as-uid': '7', 'as-groups': ['other', group] };
    expect(await readAs({ user })).toEqual({ a: 'b' });
    expect(proxy.requests[0].headers).toMatchObject({ 'impersonate-user': 'operator', 'impersonate-uid': '7' });
  });

  it('may point at kubectl proxy, and then sends no credentials in the clear', async () => {
    const { stage, account, readAs } = await withSecret();
    const local = await stage.server(({ url }, response) => {
      if (!url.includes('watch=')) void adminCall(account, 'GET', url).then((list) => reply(response, 200, list));
    });
    expect(await readAs({ server: local.url })).toEqual({ a: 'b' });
    expect(local.calls[0].headers).not.toHaveProperty('authorization');
  });

  it("may have no user, and still trusts the cluster's CA", async () => {
    const { stage, connectAs } = await withSecret();
    const path = connectAs();
    fs.writeFileSync(path, JSON.stringify({ ...JSON.parse(fs.readFileSync(path, 'utf8')), users: null }));
    const sidecar = await stage.run({ source });
    await expect.poll(() => sidecar.error()).toContain('this user may not "list" it');
  });

  it('may have an HTTP proxy-url', async () => {
    const { stage, proxy, readAs } = await withSecret();
    const tunnelled = [];
    const tunnel = await stage.server();
    tunnel.server.on('connect', ({ url }, client) => {
      tunnelled.push(url);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(client, connect(new URL(proxy.url).port, '127.0.0.1'), client, () => {});
    });
    expect([await readAs({ proxyUrl: tunnel.url }), tunnelled[0]]).toEqual([{ a: 'b' }, new URL(proxy.url).host]);
  });

  it('may have a SOCKS proxy-url, as for ssh -D', async () => {
    const { stage, proxy, readAs } = await withSecret();
    const { port } = new URL(proxy.url);
    const asked = [];
    const tunnel = createServer((client) =>
      client.once('data', () => {
        client.write(Buffer.from([5, 0]));
        client.once('data', (request) => {
          asked.push(String(request.readUInt16BE(request.length - 2)));
          client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
          pipeline(client, connect(port, '127.0.0.1'), client, () => {});
        });
      }),
    );
    await once(tunnel.listen(0, '127.0.0.1'), 'listening');
    stage.after(() => tunnel.close());
    const proxyUrl = `socks5://127.0.0.1:${tunnel.address().port}`;
    expect([await readAs({ proxyUrl }), asked[0]]).toEqual([{ a: 'b' }, port]);
  });
});

it('says that there is neither a token nor a kubeconfig, and tries no default address', async () => {
  const sidecar = await scene().run({ source });
  await expect.poll(() => sidecar.error()).toMatch(/neither a service-account token nor a kubeconfig/);
});
