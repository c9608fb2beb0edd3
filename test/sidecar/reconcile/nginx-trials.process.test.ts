// Trials under a real nginx, which refuses a reload that it cannot use and goes on with its old files.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { servedSerial } from '../../support/handshake.ts';
import { needs, needsNamespaces } from '../../support/needs.ts';
import { temporaryPaths } from '../../support/nginx.ts';
import { freePort, output, until } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { tool } from '../../support/tools.ts';

const ROLLED_BACK = { Written: 'SetHeld', Proven: 'RolledBack' };

async function emptyCrl(stage, ca) {
  const [pair, index, config] = ['ca.pem', 'index', 'ca.cnf'].map((name) => stage.path(name));
  fs.writeFileSync(pair, ca.cert + ca.key);
  fs.writeFileSync(index, '');
  fs.writeFileSync(config, `[ca]\ndefault_ca = own\n[own]\ndatabase = ${index}\ndefault_md = sha256\n`);
  const args = ['ca', '-gencrl', '-crldays', '1', '-config', config, '-cert', pair, '-keyfile', pair];
  return String(await output(tool('openssl'), args));
}

/** nginx has proven a pair, its clients' CA and a revocation list. */
async function nginxScene() {
  const [stage, ca, port] = [scene(), newCa(), await freePort()];
  const leaf = issue({ issuer: ca });
  const fields = { ...tlsFields(leaf, ca), 'revoked.crl': await emptyCrl(stage, ca) };
  const source = stage.folder(fields);
  await stage.once('init', { source: source.reference });

  const { dir, path } = stage;
  const tls = `ssl_certificate ${dir}/tls.crt; ssl_certificate_key ${dir}/tls.key; ssl_verify_client optional;
    ssl_client_certificate ${dir}/ca.crt; ssl_crl ${dir}/revoked.crl;`;
  const http = `access_log off; ${temporaryPaths(path('nginx-tmp'))} server { listen 127.0.0.1:${port} ssl; ${tls} }`;
  const config = `daemon off; pid ${path('pid')}; events {} http { ${http} }`;
  fs.writeFileSync(path('nginx.conf'), config);
  async function startNginx() {
    // As root, its workers would become a user who cannot enter the scene's folder.
    const args = ['--map-user=65534', '--map-group=65534', tool('nginx'), '-e', 'stderr', '-c', path('nginx.conf')];
    const nginx = stage.launch('unshare', args);
    await until(
      () => `nginx: ${nginx.stderr}`,
      () => servedSerial(port),
    );
    return nginx;
  }
  const nginx = await startNginx();

  let blipUntil = 0;
  const health = await stage.server((_, response) => response.writeHead(Date.now() < blipUntil ? 503 : 200).end());
  const checks = { verifyAddress: `:${port}`, healthUrl: health.url, trial: '5s' };
  const sidecar = await stage.run({ source: source.reference, app: 'nginx', pidFile: path('pid'), ...checks });
  await sidecar.settled();

  async function store(next) {
    // The kubelet also removes the link of a field that is gone.
    source.set(next);
    for (const field of Object.keys(fields)) if (!(field in next)) fs.rmSync(`${source.path}/${field}`);
    await expect.poll(async () => (await sidecar.bundle()).swaps).toBeGreaterThan(0);
  }
  return {
    stage,
    sidecar,
    nginx,
    startNginx,
    fields,
    leaf,
    store,
    served: () => servedSerial(port),
    blip: (time) => (blipUntil = Date.now() + time),
    setConfig: (change) => fs.writeFileSync(path('nginx.conf'), change(config)),
    async renew(options) {
      const next = issue({ issuer: ca, ...options });
      await store({ ...fields, ...tlsFields(next) });
      return next;
    },
  };
}

needs('nginx')('a trial under nginx', () =>
  needsNamespaces()('in a user namespace', () => {
    it('keeps a good set through four seconds of 503', async () => {
      const { sidecar, renew, blip, served } = await nginxScene();
      const next = await renew();
      blip(4000);
      await sidecar.settled();
      expect([await served(), (await sidecar.bundle()).rollbacks]).toEqual([next.serial, 0]);
    });

    it('keeps a good set when somebody restarts nginx', async () => {
      const { sidecar, nginx, startNginx, renew, served } = await nginxScene();
      const next = await renew();
      await expect.poll(served).toBe(next.serial);
      await sleep(3000);
      await nginx.stop();
      await startNginx();
      await sidecar.settled();
      expect([await served(), (await sidecar.bundle()).rollbacks]).toEqual([next.serial, 0]);
    });

    it('takes back a pair that nginx refuses, though it arrives during a blip', async () => {
      const { stage, sidecar, renew, blip, fields, leaf, served } = await nginxScene();
      const key = newKey('rsa', { modulusLength: 1024 });
      blip(3000);
      await renew({ key });
      await sidecar.behind(ROLLED_BACK);
      expect([stage.files(), await served()]).toEqual([fields, leaf.serial]);
      expect(sidecar.logged(/serves the/).at(-1)).toMatchObject({
        msg: 'the application serves the proven leaf',
        seen: expect.stringContaining(leaf.serial),
      });
    });

    it.each([
      [
        'ca.crt is deleted',
        (fields) => Object.fromEntries(Object.entries(fields).filter(([name]) => name !== 'ca.crt')),
      ],
      [
        'the revocation list is cut short',
        (fields) => ({ ...fields, 'revoked.crl': fields['revoked.crl'].slice(0, 90) }),
      ],
    ])('takes back a set with the same leaf, in which %s', async (_, change) => {
      const { stage, sidecar, nginx, startNginx, store, fields } = await nginxScene();
      await store(change(fields));
      await sidecar.behind(ROLLED_BACK);
      expect([stage.files(), nginx.stderr]).toEqual([fields, expect.stringContaining('[emerg]')]);
      await nginx.stop();
      await startNginx();
    });

    it("does not blame a good set for nginx's broken config", async () => {
      const { stage, sidecar, renew, setConfig, served } = await nginxScene();
      setConfig((config) => `${config} nonsense;`);
      const next = await renew();
      await expect.poll(() => sidecar.warnings()).toContain('TrialInconclusive');
      await expect.poll(() => stage.files()['tls.crt']).toBe(next.cert);
      setConfig((config) => config);
      await sidecar.settled();
      expect([await served(), (await sidecar.bundle()).rollbacks]).toEqual([next.serial, 0]);
    });
  }),
);
