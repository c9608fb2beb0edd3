import { expect, it } from 'vitest';
import { HOUR, issue, newCa, tlsFields } from '../../support/certs.ts';
import { generationOf } from '../../support/folders.ts';
import { mayRead } from '../../support/kube.ts';
import { asInCluster } from '../../support/mounts.ts';
import { needs, needsNamespaces } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';
import { secretValue } from '../../support/secrets.ts';

const source = 'secret://web-tls';

needs('kube-apiserver')('a Secret, under a Role for that one name', () => {
  it('keeps the last good set through a wrong key, an expired leaf and a deletion, and takes the next good one', async () => {
    const { stage, namespace } = await kubeScene();
    const ca = newCa();
    const [first, second] = [issue({ issuer: ca }), issue({ issuer: ca })];
    await namespace.putSecret('web-tls', tlsFields(first, ca));
    await stage.once('init', { source });
    const app = await stage.app();
    const sidecar = await stage.run({ source, process: app.title });
    await sidecar.settled();

    const wrongKey = { ...tlsFields(second, ca), 'tls.key': first.key };
    for (const [change, reason] of [
      [() => namespace.putSecret('web-tls', wrongKey), /matches no certificate/],
      [() => namespace.putSecret('web-tls', tlsFields(issue({ from: 0, to: Date.now() - HOUR }))), /expired at/],
      [() => namespace.putSecret('web-tls', { 'tls.crt': '', 'tls.key': second.key }), /not ready/],
      [() => namespace.deleteSecret('web-tls'), /was deleted/],
    ]) {
      await change();
      await expect.poll(() => sidecar.error()).toMatch(reason);
      // The same refusal again is not said again.
      await namespace.annotate('web-tls').catch(() => {});
      expect(stage.files()).toEqual(tlsFields(first, ca));
      expect((await sidecar.get('/readyz')).code).toBe(200);
    }
    expect(app.signals()).toBe(0);

    await namespace.putSecret('web-tls', tlsFields(second, ca));
    await expect.poll(app.signals).toBe(1);
    expect(stage.files()).toEqual(tlsFields(second, ca));
    expect(sidecar.logged(/^refused/)).toHaveLength(4);
    expect(await sidecar.stop()).toBe(0);
  });

  it('neither writes nor signals for an annotation or a restart', async () => {
    const { stage, namespace } = await kubeScene();
    await namespace.putSecret('web-tls', tlsFields(issue()));
    const app = await stage.app();
    const settings = { source, process: app.title };
    const sidecar = await stage.run(settings);
    await sidecar.settled();
    const generation = generationOf(stage.dir);

    const version = await namespace.annotate('web-tls');
    await expect.poll(async () => (await sidecar.bundle()).sources[0].appliedVersion).toBe(version);
    await sidecar.stop('SIGINT');
    await (await stage.run(settings)).caughtUp();
    expect(generationOf(stage.dir)).toBe(generation);
    expect(await app.allSignals()).toBe(1);
  });

  it('waits for a Secret that is created late', async () => {
    const { stage, namespace } = await kubeScene();
    const sidecar = await stage.run({ source });
    await expect.poll(() => sidecar.error()).toMatch(/does not exist/);
    expect([(await sidecar.get('/readyz')).code, (await sidecar.get('/healthz')).code]).toEqual([503, 200]);
    const fields = { password: secretValue('\n'), blob: Buffer.from([0, 255, 128]).toString('latin1') };
    await namespace.putSecret('web-tls', { ...fields, blob: Buffer.from(fields.blob, 'latin1') });
    await expect.poll(async () => (await sidecar.get('/readyz')).code).toBe(200);
    expect(stage.files('', 'latin1')).toEqual(fields);
  });

  it('holds a new certificate until its key arrives in another Secret, and merges CAs from ConfigMaps', async () => {
    const rules = [mayRead('secrets', 'cert', 'key'), mayRead('configmaps', 'old', 'new')];
    const { stage, namespace } = await kubeScene({ rules });
    const [oldRoot, newRoot, first, second] = [newCa(), newCa(), issue(), issue()];
    await namespace.putSecret('cert', { anything: first.cert });
    await namespace.putSecret('key', { other: first.key });
    await namespace.putConfigMap('old', { 'ca.crt': oldRoot.cert });
    await namespace.putConfigMap('new', { again: oldRoot.cert }, { 'root.der': newRoot.der });
    const ca = `configmap://old configmap://${namespace.name}/new?optional`;
    const sidecar = await stage.run({ cert: 'secret://cert', key: 'secret://key', ca });
    await sidecar.settled();
    expect(stage.files()).toEqual({ ...tlsFields(first), 'ca.crt': oldRoot.cert + newRoot.cert });

    await namespace.putSecret('cert', { anything: second.cert });
    await expect.poll(() => sidecar.error()).toMatch(/matches no certificate/);
    expect(stage.files()).toMatchObject(tlsFields(first));
    await namespace.putSecret('key', { other: second.key });
    await namespace.call('DELETE', `${namespace.core}/configmaps/new`);
    await expect.poll(stage.files).toEqual(tlsFields(second, oldRoot));
  });

  it('names the missing verb, and does not let ?optional forgive it', async () => {
    const { stage, namespace } = await kubeScene({ rules: [] });
    await namespace.putSecret('web-tls', { a: 'b' });
    const sidecar = await stage.run({ source: `${source}?optional` });
    const denial = (verb) =>
      `cannot read Secret ${namespace.name}/web-tls: the service account ${namespace.name}/web may not "${verb}" it`;
    await expect.poll(() => sidecar.error()).toContain(denial('list'));
    expect((await sidecar.get('/readyz')).code).toBe(503);

    await namespace.grant('web', [{ ...mayRead('secrets', 'web-tls'), verbs: ['list'] }]);
    await expect.poll(() => sidecar.error()).toContain(denial('watch'));
    await namespace.grant('web', [{ ...mayRead('secrets', 'web-tls'), verbs: ['watch'] }]);
    sidecar.child.kill('SIGHUP');
    await expect.poll(() => sidecar.error()).toBe('');
  });

  needsNamespaces()('inside a cluster', () => {
    it.each(['127.0.0.1', '::1'])('uses the mounted token, with the API server at %s', async (host) => {
      const { stage, namespace, account, proxy } = await kubeScene({ host });
      const inPod = await asInCluster(stage, { ...account, server: proxy.url, ca: proxy.ca });
      await namespace.putSecret('web-tls', { a: 'b' });
      expect(await stage.once('init', { source, ...inPod, timeout: '20s' })).toMatchObject({ code: 0 });
      expect(stage.files()).toEqual({ a: 'b' });
    });
  });
});
