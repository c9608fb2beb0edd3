// What a signal shows, and whom it reaches, with real servers.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { describeServer, revocationList, serverScene } from '../support/servers/running.ts';
import { tool } from '../support/tools.ts';

const ca = newCa();
const client = { ...issue({ issuer: ca, name: 'client' }), ca: ca.cert };
const newFields = () => ({ ...tlsFields(issue({ issuer: ca }), ca), 'crl.pem': revocationList(ca) });

const reloadResult = async (sidecar) => (await sidecar.bundle()).evidence.find(({ kind }) => kind === 'reload')?.result;

for (const app of ['nginx', 'haproxy']) {
  describeServer(app, () => {
    it('shows by its old workers that it refused a revocation list, and by new ones that it took the next', async () => {
      const fields = newFields();
      const scene = await serverScene(app, fields, { trial: '0s' });
      await scene.launch(await scene.argumentsToStart(), client);
      const sidecar = await scene.sidecar();
      await sidecar.settled();

      scene.setFields({ ...fields, 'crl.pem': fields['crl.pem'].slice(0, 120) });
      await expect.poll(sidecar.unmet).toMatchObject({ Notified: 'ReloadRefused' });
      expect(await reloadResult(sidecar)).toBe('old');

      scene.setFields({ ...fields, 'crl.pem': revocationList(ca, [issue({ issuer: ca })]) });
      await expect.poll(() => reloadResult(sidecar)).toBe('new');
    });
  });
}

describeServer('nginx', () => {
  it("is found under OpenResty's name, and its start logs nothing about a signal", async () => {
    const scene = await serverScene('nginx', newFields());
    const sidecar = await scene.sidecar();
    await expect.poll(sidecar.unmet).toMatchObject({ Notified: 'ProcessNotFound' });
    fs.symlinkSync(tool('nginx'), scene.place.path('openresty'));
    await scene.launch(await scene.argumentsToStart(), client, scene.place.path('openresty'));
    await sidecar.settled();
    expect(sidecar.logged(/SIGHUP/).filter(({ level }) => level !== 'debug')).toEqual([]);

    scene.setFields(newFields());
    await expect.poll(async () => (await sidecar.bundle()).notifications).toMatchObject([{ succeeded: 1 }]);
  });
});

describeServer('minio', () => {
  it('is not signalled while it serves no TLS, since the signal would end it', async () => {
    const scene = await serverScene('minio', { 'ca.crt': ca.cert });
    scene.start(await scene.argumentsToStart());
    await expect.poll(() => scene.process().stderr + scene.process().stdout).toContain('API: http://');
    const sidecar = await scene.sidecar();
    await sidecar.settled();
    scene.setFields({ 'ca.crt': ca.cert + newCa('added').cert });
    await expect.poll(() => reloadResult(sidecar)).toBe('old');
    await expect.poll(async () => (await sidecar.bundle()).stage).not.toBe('written');
    expect([(await sidecar.bundle()).notifications[0].succeeded, scene.process().running]).toEqual([0, true]);
  });
});
