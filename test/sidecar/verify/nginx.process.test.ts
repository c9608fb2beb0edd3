// Real nginx in a pod with APP and VERIFY_ADDRESS=auto, as injection sets them.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { needs, needsNamespaces } from '../../support/needs.ts';
import { podWith } from './pod.ts';

const ca = newCa();
const leafFor = (...names) => issue({ issuer: ca, names });
const pairIn = (dir) => `ssl_certificate ${dir}/tls.crt; ssl_certificate_key ${dir}/tls.key;`;
const REJECTS_UNKNOWN_NAMES = 'server { listen 8443 ssl default_server; ssl_reject_handshake on; }';
const settings = { app: 'nginx', trial: '2s' };

async function renew(pod, sidecar, name, leaf) {
  await sidecar.settled(name);
  pod.sources[name].set(tlsFields(leaf));
  await sidecar.settledOn(name, leaf);
}

needsNamespaces()('in a pod', () => {
  needs('nginx')('nginx', () => {
    it('is verified behind a PROXY header, and a healthy start is quiet', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('web.test')) }, settings);
      const sidecar = await pod.sidecar();
      await expect.poll(async () => (await sidecar.unmet('tls')).Verified).toBe('NotListening');
      await pod.nginx(`server { listen 8443 ssl proxy_protocol; ${pairIn(pod.dirOf('tls'))} }`);
      await sidecar.settled('tls');
      expect(sidecar.lines.filter(({ level, reason }) => level !== 'debug' && reason)).toEqual([]);
      await renew(pod, sidecar, 'tls', leafFor('web.test'));
      expect(await sidecar.evidence('tls')).toEqual(['web 8443 new']);
      expect(await sidecar.listeners()).toMatchObject([{ port: 8443, protocol: 'proxy' }]);
    });

    it('keeps a renewal that puts a name first which it rejects', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('web.test')) }, settings);
      await pod.nginx(
        `${REJECTS_UNKNOWN_NAMES} server { listen 8443 ssl; server_name web.test; ${pairIn(pod.dirOf('tls'))} }`,
      );
      const sidecar = await pod.sidecar();
      await renew(pod, sidecar, 'tls', leafFor('new.test', 'web.test'));
      await pod.end(sidecar);
      const restarted = await pod.sidecar();
      await renew(pod, restarted, 'tls', leafFor('newer.test', 'new.test', 'web.test'));
      expect([await restarted.evidence('tls'), (await restarted.bundle('tls')).rollbacks]).toEqual([
        ['web 8443 new'],
        0,
      ]);
    });

    it('keeps a wildcard that no name reaches, and does not call it served', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('*.shop.test')) }, settings);
      const nginx = await pod.nginx(
        `${REJECTS_UNKNOWN_NAMES} server { listen 8443 ssl; server_name a.shop.test; ${pairIn(pod.dirOf('tls'))} }`,
      );
      const sidecar = await pod.sidecar();
      await renew(pod, sidecar, 'tls', leafFor('*.shop.test'));
      expect([await sidecar.evidence('tls'), nginx.reloads()]).toEqual([['unknown'], 1]);
      expect(await sidecar.bundle('tls')).toMatchObject({ stage: 'notified', rollbacks: 0 });
    });

    it('is verified for each of two leaves that differ by the type of key', async () => {
      const leafOf = (type) => issue({ issuer: ca, type });
      const pod = await podWith({ rsa: tlsFields(leafOf('rsa')), ec: tlsFields(leafOf('ec')) }, settings);
      const nginx = await pod.nginx(
        `server { listen 8443 ssl; ${pairIn(pod.dirOf('rsa'))} ${pairIn(pod.dirOf('ec'))} }`,
      );
      const sidecar = await pod.sidecar();
      for (const type of ['rsa', 'ec']) {
        await renew(pod, sidecar, type, leafOf(type));
        expect(await sidecar.evidence(type)).toEqual(['web 8443 new']);
      }
      expect(nginx.reloads()).toBe(2);
    });

    it('confirms a reload of its CAs by its new workers, and check takes the two bundles as one', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('web.test')), roots: { 'ca.crt': ca.cert } }, settings);
      const trust = `proxy_ssl_trusted_certificate ${pod.dirOf('roots')}/ca.crt;`;
      await pod.nginx(`server { listen 8443 ssl; ${pairIn(pod.dirOf('tls'))} ${trust} }`);
      const sidecar = await pod.sidecar();
      await sidecar.settled('roots');
      pod.sources.roots.set({ 'ca.crt': ca.cert + newCa('next').cert });
      await expect.poll(() => sidecar.evidence('roots', 'reload')).toEqual(['web new']);
      expect(await sidecar.about('roots', 'ca.crt')).toEqual(['new']);

      const { code, stdout } = await pod.once('check', { args: ['--json'] });
      const { findings } = JSON.parse(stdout);
      expect([code, findings.filter(({ result }) => result !== 'ok')]).toEqual([0, []]);
      expect(findings.filter(({ check }) => check === 'verify')).toMatchObject([{ bundle: 'tls' }]);
    });

    it('shows the old leaf when it refuses a pair, with PROCESS in place of APP', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('web.test')) }, { process: 'nginx' });
      await pod.nginx(`ssl_ciphers DEFAULT:@SECLEVEL=2; server { listen 8443 ssl; ${pairIn(pod.dirOf('tls'))} }`);
      const sidecar = await pod.sidecar();
      await sidecar.settled('tls');
      pod.sources.tls.set(tlsFields(issue({ issuer: ca, key: newKey('rsa', { modulusLength: 1024 }) })));
      await expect.poll(() => sidecar.evidence('tls')).toEqual(['web 8443 old']);
      expect((await sidecar.bundle('tls')).taken).toBe(false);
    });

    it('has a set taken back that keeps the leaf and loses ca.crt, and the log names the proven leaf', async () => {
      const leaf = leafFor('web.test');
      const pod = await podWith({ tls: tlsFields(leaf, ca) }, settings);
      const dir = pod.dirOf('tls');
      await pod.nginx(
        `server { listen 8443 ssl; ${pairIn(dir)} ssl_verify_client optional; ssl_client_certificate ${dir}/ca.crt; }`,
      );
      const sidecar = await pod.sidecar();
      await sidecar.settled('tls');
      pod.sources.tls.set(tlsFields(leaf));
      await sidecar.behind({ Written: 'SetHeld', Proven: 'RolledBack' }, 'tls');
      expect(pod.stage.files('tls')['ca.crt']).toBe(ca.cert);
      expect(sidecar.logged(/the application serves/).at(-1).msg).toBe('the application serves the proven leaf');
    });

    it('is asked again on a port that spoke plain HTTP at first', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('web.test')) }, { app: 'nginx', trial: '0s' });
      await pod.nginx('server { listen 8443; }');
      const sidecar = await pod.sidecar();
      await sidecar.behind({ Verified: 'NoLeafServed' }, 'tls');
      // The reload keeps the socket, so nothing shows that the port has changed.
      const config = pod.stage.path('nginx.conf');
      writeFileSync(config, readFileSync(config, 'utf8').replace('8443;', `8443 ssl; ${pairIn(pod.dirOf('tls'))}`));
      const leaf = leafFor('web.test');
      pod.sources.tls.set(tlsFields(leaf));
      await sidecar.settledOn('tls', leaf);
      expect(await sidecar.evidence('tls')).toEqual(['web 8443 new']);
    });

    it('fails verification when it serves none of the leaves', async () => {
      const pod = await podWith({ tls: tlsFields(leafFor('web.test')) }, { app: 'nginx', trial: '0s' });
      const other = pod.stage.folder(tlsFields(issue()), 'elsewhere').path;
      const nginx = await pod.nginx(`server { listen 8443 ssl; ${pairIn(other)} }`);
      const sidecar = await pod.sidecar();
      await sidecar.behind({ Verified: 'NoLeafServed' }, 'tls');
      expect(nginx.reloads()).toBe(0);
    });
  });
});
