// Volumes that the first release with trials really wrote, at each turn of a trial, opened by this one.
import { expect, inject, it } from 'vitest';
import { allowPublishing, caTarget } from '../../support/ca-targets.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { generationOf, replaceFile } from '../../support/folders.ts';
import { servedSerial } from '../../support/handshake.ts';
import { needs } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';
import { buildCommit } from '../../support/released.ts';
import { secretValue } from '../../support/secrets.ts';

const ON_TRIAL = { Proven: 'OnTrial' };
const ROLLED_BACK = { Written: 'SetHeld', Proven: 'RolledBack' };

/** The release has proven one set, and written a second from another CA. With `isRefused`, that one is unhealthy. */
async function changedByRelease({ trial = '1h', isRefused = false } = {}) {
  const script = buildCommit('013a2c8');
  const { stage, namespace } = await kubeScene();
  const target = caTarget(inject('cluster'), 'validatingwebhookconfiguration');
  await target.create();
  stage.after(() => namespace.call('DELETE', target.path));
  await allowPublishing(namespace, [target]);
  const token = secretValue();
  const [first, second] = [newCa('old'), newCa('next')].map((ca) => {
    const leaf = issue({ issuer: ca });
    return { serial: leaf.serial, fields: { ...tlsFields(leaf, ca), token } };
  });
  await namespace.putSecret('web-tls', first.fields);
  const env = { POD_NAME: 'web-0', POD_NAMESPACE: namespace.name, POD_UID: '1', POD_ROLLED_AT: '' };
  const common = { source: 'secret://web-tls', caOverlap: '1h', publishCa: target.setting, publishDelay: '0s', env };
  expect(await stage.once('init', { ...common, script })).toMatchObject({ code: 0 });

  const app = await stage.app({ dir: stage.dir });
  const health = await stage.server((_, response) => {
    const isSecond = stage.files()['tls.crt'] === second.fields['tls.crt'];
    response.writeHead(isRefused && isSecond ? 503 : 200).end();
  });
  const forceFile = stage.path('force');
  replaceFile(forceFile, '');
  const settings = {
    ...common,
    process: app.title,
    verifyAddress: `:${app.port}`,
    healthUrl: health.url,
    trial,
    forceFile,
  };
  const release = await stage.run({ ...settings, script });
  await release.settled();
  await namespace.putSecret('web-tls', second.fields);
  await expect.poll(async () => (await release.bundle()).swaps).toBeGreaterThan(0);

  /** Stops the release once it is in that state, and expects this build to carry on from there and do nothing. */
  async function upgrade(unmet) {
    await expect.poll(() => release.unmet()).toEqual(unmet);
    await release.stop();
    const snapshot = async () => [generationOf(stage.dir), stage.files(), await app.allSignals()];
    const before = await snapshot();
    const sidecar = await stage.run(settings);
    await sidecar.refresh();
    await expect.poll(() => sidecar.unmet()).toEqual(unmet);
    expect([await snapshot(), (await sidecar.bundle()).swaps]).toEqual([before, 0]);
    return sidecar;
  }
  return { app, release, first, second, upgrade, forceFile, refuse: () => (isRefused = true) };
}

needs('kube-apiserver')('a volume of 013a2c8 opens with no swap and no signal', () => {
  it('on trial, and can still go back', async () => {
    const { app, first, upgrade, refuse } = await changedByRelease();
    const sidecar = await upgrade(ON_TRIAL);
    refuse();
    await sidecar.behind(ROLLED_BACK);
    expect([await servedSerial(app.port), await app.allSignals()]).toEqual([first.serial, 2]);
  });

  it('rolled back', async () => {
    const { app, first, upgrade } = await changedByRelease({ isRefused: true });
    await upgrade(ROLLED_BACK);
    expect(await servedSerial(app.port)).toBe(first.serial);
  });

  it('forced', async () => {
    const { release, upgrade, forceFile } = await changedByRelease({ isRefused: true });
    await release.behind(ROLLED_BACK);
    replaceFile(forceFile, (await release.bundle()).held.set);
    const sidecar = await upgrade({ Proven: 'Unhealthy' });
    expect(await sidecar.warnings()).toContain('HoldForced');
  });

  it('proven', async () => {
    const { app, second, upgrade } = await changedByRelease({ trial: '3s' });
    await upgrade({});
    expect(await servedSerial(app.port)).toBe(second.serial);
  });
});
