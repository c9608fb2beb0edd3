import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:tls';
import { expect, it } from 'vitest';
import { issue } from '../../support/certs.ts';
import { recipe } from '../../support/docs.ts';
import { injected, webPod } from '../../support/injection.ts';
import { needs } from '../../support/needs.ts';
import { output } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';
import { tool } from '../../support/tools.ts';

needs('openssl')('the recipe for an existing keystore', () => {
  it('keeps its files, verifies its leaf, and refuses one that its password does not open', async () => {
    const stage = scene();
    const password = secretValue();
    async function keystoreOf({ cert, key }, pass = password) {
      fs.writeFileSync(stage.path('pair.pem'), cert + key);
      const words = ['pkcs12', '-export', '-in', 'pair.pem', '-out', 'made.p12', '-passout', 'env:PASS'];
      await output(tool('openssl'), words, { cwd: stage.path(), env: { PASS: pass } });
      return { 'keystore.p12': fs.readFileSync(stage.path('made.p12')), password };
    }
    const first = await keystoreOf(issue());
    const source = stage.folder(first);
    const inVolume = () => ({ pfx: fs.readFileSync(`${stage.dir}/keystore.p12`), passphrase: stage.files().password });
    const server = createServer((socket) => socket.on('error', () => {}).end());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    stage.after(() => server.close());
    const hook = await stage.server((_, response) => (server.setSecureContext(inVolume()), response.end()));

    const { spec } = webPod({}, { volumes: [{ name: 'tls', secret: { secretName: 'app-tls' } }] });
    const { variables } = await injected(
      { metadata: { annotations: recipe('An existing keystore') }, spec },
      { workload: { kind: 'deployment', name: 'app' } },
    );
    const settings = Object.entries(variables).filter(([name]) => /^CERTFERRY_(?!LISTEN)/.test(name));
    const env = {
      ...Object.fromEntries(
        settings.map(([name, value]) => [name, value.replaceAll('secret://app-tls', source.reference)]),
      ),
      // With no cluster here, a hook stands in for the rollout.
      CERTFERRY_ROLLOUT: '',
      CERTFERRY_RELOAD_URL: hook.url,
      CERTFERRY_VERIFY_ADDRESS: `:${server.address().port}`,
    };
    const sidecar = await stage.run({ env });
    await sidecar.settled();
    expect(inVolume()).toEqual({ pfx: first['keystore.p12'], passphrase: password });

    const leaf = issue();
    const second = await keystoreOf(leaf);
    source.set(second);
    await expect
      .poll(() => sidecar.bundle())
      .toMatchObject({ stage: 'verified', certificates: [{ serial: leaf.serial }] });
    source.set(await keystoreOf(issue(), 'another'));
    await expect.poll(() => sidecar.unmet()).toHaveProperty('Accepted');
    expect(inVolume().pfx).toEqual(second['keystore.p12']);
  });
});
