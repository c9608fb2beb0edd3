// The build leaves out modules that dependencies import. Here each is a trap, and the code around it is exercised.
import fs from 'node:fs';
import { build } from 'esbuild';
import { expect, it } from 'vitest';
import { bundle } from '../../.config/build/bundle.mjs';
import { STUBS, stubs } from '../../.config/build/stubs.mjs';
import { ROOT } from '../support/build.ts';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { toData } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { launch } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

/** Any use of the value ends the process, so that no `catch` can hide it. */
const trap = (name) => `new Proxy(function () {}, new Proxy({}, { get() {
  process.stderr.write(${JSON.stringify(`reached ${name}`)});
  process.exit(99);
} }))`;

const KUBECONFIG = `import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ name: 'c', server: 'https://127.0.0.1:1' }, { name: 'u' });`;

/** A program that does reach each stub. */
const REACHES = {
  'node-fetch': `${KUBECONFIG} config.applyToFetchOptions({});`,
  './gen/index.js': `${KUBECONFIG} config.makeApiClient(Object);`,
  'openid-client': `${KUBECONFIG}
    const old = { 'id-token': 'old', 'client-id': 'a', 'refresh-token': 'b', 'idp-issuer-url': 'https://127.0.0.1:1' };
    config.users[0].authProvider = { name: 'oidc', config: old };
    config.applyToHTTPSOptions({});`,
};

it.each(Object.keys(STUBS))('the trap for %s springs when it is reached', async (name) => {
  const outfile = scene().path('reaches.cjs');
  const stdin = { contents: REACHES[name], resolveDir: ROOT };
  await build({ stdin, outfile, bundle: true, platform: 'node', plugins: [stubs(trap)] });
  const program = launch(process.execPath, [outfile], { env: {} });
  expect([await program.exited, program.stderr]).toEqual([99, `reached ${name}`]);
});

needs('kube-apiserver')('certferry reaches no stub', () => {
  it('with any kind of kubeconfig user, in any command that connects', async () => {
    const { stage, namespace, account, connectAs } = await kubeScene();
    await bundle(stage.path('dist'), trap);
    const settings = { script: stage.path('dist/certferry.js'), source: 'secret://web-tls', timeout: '20s' };
    await namespace.putSecret('web-tls', tlsFields(issue()));

    const credential = JSON.stringify({ kind: 'ExecCredential', status: { token: account.token } });
    fs.writeFileSync(stage.path('plugin'), `#!/bin/sh\necho '${credential}'`, { mode: 0o755 });
    const issuer = newCa('cluster', { key: account.caKey });
    const { cert, key } = issue({ name: `system:serviceaccount:${namespace.name}:web`, issuer });
    for (const user of [
      toData({ 'client-certificate-data': cert, 'client-key-data': key }),
      { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: './plugin' } },
      { 'auth-provider': { name: 'gcp', config: { 'access-token': account.token, expiry: '2999-01-01' } } },
      { 'auth-provider': { name: 'oidc', config: { 'id-token': account.token } } },
      { token: account.token },
    ]) {
      connectAs({ server: account.server, ca: account.ca, user });
      expect(await stage.once('init', settings)).toMatchObject({ code: 0, stderr: '' });
    }
    for (const command of ['check', 'status'])
      expect(await stage.once(command, settings)).toMatchObject({ code: 0, stderr: '' });
    const fleet = await stage.once('fleet', { ...settings, args: ['-l', 'app=web'] });
    expect(fleet).toMatchObject({ code: 1, all: expect.stringContaining('pods') });

    const sidecar = await stage.run(settings);
    await sidecar.settled();
    await namespace.putSecret('web-tls', { 'tls.crt': 'junk', 'tls.key': 'junk' });
    await expect.poll(() => sidecar.error()).not.toBe('');
    expect([await sidecar.stop(), sidecar.stderr]).toEqual([0, '']);
  });
});
