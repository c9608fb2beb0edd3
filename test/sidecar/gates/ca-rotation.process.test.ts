import fs from 'node:fs';
import { expect, it } from 'vitest';
import { allTargets, newRootAndLeaf, startApplication, startLoad, startService } from '../../support/ca-load.ts';
import { ownApiServer } from '../../support/ca-publishers.ts';
import { allowPublishing } from '../../support/ca-targets.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { servedSerial } from '../../support/handshake.ts';
import { mayRead, newNamespace, uniqueName, writeKubeconfig } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { freePort, output, until } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { tool } from '../../support/tools.ts';

/** Leases last seven of these, so it sets how long the test takes. A machine that is very busy needs more. */
const RESYNC = Number(process.env.CA_ROTATION_RESYNC ?? 3000);
const LEASES = { interval: RESYNC / 6, timeout: 20 * RESYNC };
const foreign = newCa('foreign');
const conditionOf = async (sidecar, type) => (await sidecar.bundle()).conditions.find((entry) => entry.type === type);

needs(
  'etcd',
  'kube-apiserver',
  'helm',
)('a webhook whose CA is published', () => {
  const api = ownApiServer();

  /** A Secret, a Service and a target of each kind, which Helm installs with a foreign CA in every caBundle. */
  async function webhook(first) {
    const [stage, service, namespace] = [scene(), await startService(), await newNamespace(api.cluster)];
    stage.after(service.close);
    const targets = await allTargets(api.cluster, service);
    const account = await namespace.account([mayRead('secrets', 'tls')]);
    await allowPublishing(namespace, targets);
    await namespace.putSecret('tls', first.fields);
    stage.env.KUBECONFIG = writeKubeconfig(stage.path('kubeconfig'), account);

    fs.mkdirSync(stage.path('chart/templates'), { recursive: true });
    fs.writeFileSync(stage.path('chart/Chart.yaml'), 'apiVersion: v2\nname: webhook\nversion: 1.0.0\n');
    for (const { kind, manifest } of targets)
      fs.writeFileSync(stage.path(`chart/templates/${kind}.yaml`), JSON.stringify(manifest({ pem: foreign.cert })));
    const admin = writeKubeconfig(stage.path('admin'), { ...api.cluster, namespace: namespace.name });
    const helm = (...args) => output(tool('helm'), args, { env: { HOME: stage.path(), KUBECONFIG: admin } });
    const upgrade = (...flags) => helm('upgrade', '--install', 'webhook', stage.path('chart'), ...flags);
    await upgrade();
    stage.after(() => Promise.all(targets.map(({ path }) => namespace.call('DELETE', path))));

    const publishCa = targets.map(({ setting }) => setting).join();
    const settings = { source: 'secret://tls', publishCa, publishDelay: '3s', logLevel: 'info' };

    /** A pod: its application starts once there are files, and then joins the Service. */
    async function replica() {
      const [dir, port] = [stage.path(uniqueName()), await freePort()];
      const hook = await stage.server((_, response) => (pod.isStuck || pod.application?.reload(), response.end()));
      const start = () =>
        stage.run({
          ...settings,
          dir,
          resyncInterval: `${RESYNC}ms`,
          reloadUrl: hook.url,
          verifyAddress: `127.0.0.1:${port}`,
        });
      const pod = {
        serves: ({ leaf }) =>
          until(
            () => `${leaf.serial}:\n${pod.sidecar.stdout.slice(-3000)}${pod.sidecar.stderr}`,
            async () => (await servedSerial(port)) === leaf.serial,
          ),
        restartSidecar: async () => (await pod.sidecar.stop('SIGKILL'), (pod.sidecar = await start())),
        end: () => (service.endpoints.delete(pod.application), pod.sidecar.stop()),
      };
      pod.sidecar = await start();
      await until('readiness', async () => (await pod.sidecar.get('/readyz')).code === 200, { interval: 100 });
      pod.application = await startApplication(dir, port);
      stage.after(pod.application.close);
      service.endpoints.add(pod.application);
      return pod;
    }

    const held = () => Promise.all(targets.map((target) => target.holds()));
    return {
      stage,
      targets,
      settings,
      replica,
      upgrade,
      store: ({ fields }) => namespace.putSecret('tls', fields),
      allHold: (...names) => expect.poll(held, LEASES).toEqual(targets.map(() => names)),
      allAnswer: () =>
        Promise.all(
          targets.map(({ kind, request }) => until(`a ${kind} that works`, async () => (await request(), true))),
        ),
    };
  }

  it(
    'fails no request through any kind of target while roots change, replicas restart and one is stuck',
    { timeout: 100 * RESYNC },
    async () => {
      const roots = [0, 1, 2, 3, 4].map((number) => newRootAndLeaf(`root${number}`));
      const { stage, targets, replica, upgrade, store, allHold, allAnswer } = await webhook(roots[0]);
      const pods = await Promise.all([replica(), replica()]);
      const allServe = (root) => Promise.all(pods.map((pod) => pod.serves(root)));
      await allAnswer();
      const load = startLoad(targets);
      stage.after(load.stop);

      await store(roots[1]);
      await pods[0].restartSidecar();
      await allServe(roots[1]);
      for (const { sidecar } of pods) await sidecar.settled();

      // The stuck replica's need has to outlive its sidecar, two more roots and every other replica's lease.
      pods[1].isStuck = true;
      await store(roots[2]);
      await pods[0].serves(roots[2]);
      await pods[1].restartSidecar();
      const leaving = pods[0];
      await store(roots[3]);
      pods[0] = await replica();
      await leaving.end();
      await pods[0].serves(roots[3]);
      await expect.poll(targets[0].holds, LEASES).not.toContain('root0');
      const [needed, lease] = [Date.now(), 7 * RESYNC];
      const neededUntil = async () => Date.parse((await targets[0].leaseOf(roots[1].ca)).neededUntil);
      await expect.poll(neededUntil, LEASES).toBeGreaterThan(needed + lease / 2 + lease);
      await pods[1].serves(roots[1]);
      expect(await conditionOf(pods[1].sidecar, 'Verified')).not.toMatchObject({ status: 'True' });

      pods[1].isStuck = false;
      await store(roots[4]);
      await allServe(roots[4]);
      await allHold('foreign', 'root4');
      await load.stop();
      expect(load.failures().slice(0, 3)).toEqual([]);
      for (const { kind } of targets)
        expect(load.outcomes.filter((one) => one.kind === kind).length).toBeGreaterThan(50);
      for (const { application } of pods) expect(application.calls).toBeGreaterThan(50);

      await expect(upgrade()).rejects.toThrow(/conflicts? with "certferry"/);
      await upgrade('--force-conflicts');
      await allHold('foreign', 'root4');
      await allAnswer();
      for (const { sidecar } of pods) await sidecar.settled();

      // With nobody to mend it, the same upgrade breaks every kind: so it did reset them, and the load can fail.
      await Promise.all(pods.map(({ sidecar }) => sidecar.stop()));
      await upgrade('--force-conflicts');
      await allHold('foreign');
      for (const { request } of targets) await expect.poll(() => request().catch(String)).toMatch(/certificate|503/);
    },
  );

  it('publishes from init, takes a self-signed leaf as its own CA, and refuses a leaf from another CA', async () => {
    const own = issue({ name: 'own' });
    const { stage, settings, store, allHold } = await webhook({ fields: tlsFields(own) });
    expect(await stage.once('check', settings)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/may get, list, watch, patch apiservices/),
    });
    await allHold('foreign');
    expect(await stage.once('init', settings)).toMatchObject({ code: 0 });
    expect(stage.files()['tls.crt']).toBe(own.cert);
    await allHold('foreign', 'own');

    const sidecar = await stage.run(settings);
    await sidecar.settled();
    expect(await conditionOf(sidecar, 'Published')).toMatchObject({ status: 'True', reason: 'CaPublished' });
    await store({ fields: tlsFields(issue({ issuer: newCa('hidden') }), newCa('other')) });
    await expect.poll(() => conditionOf(sidecar, 'Accepted')).toMatchObject({ reason: 'LeafUntrusted' });
    expect(stage.files()['tls.crt']).toBe(own.cert);
    await allHold('foreign', 'own');
  });
});
