// A pod whose sidecar is in trouble is behind, and `fleet` says why.
import { rootCertificates } from 'node:tls';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { byPod, fleetScene } from '../support/fleet-scene.ts';
import { needs } from '../support/needs.ts';
import { reply } from '../support/proxy.ts';

needs('kube-apiserver')('fleet', () => {
  it('is behind while a Secret is deleted or forbidden, and says why', async () => {
    const { namespace, proxy, route, start, addPod, fleet, reasons } = await fleetScene();
    await namespace.putSecret('web-tls', { a: '1' });
    await addPod('a', (await start({ source: 'secret://web-tls' })).port);
    expect((await fleet('--refresh', '--wait')).code).toBe(0);
    await namespace.deleteSecret('web-tls');
    await expect.poll(reasons).toEqual({ a: expect.stringMatching(/web-tls.*(not exist|deleted)/) });
    await namespace.putSecret('web-tls', { a: '1' });
    expect((await fleet('--wait')).code).toBe(0);
    route.otherwise = ({ url }, response) => url.includes('/secrets') && reply(response, 403);
    proxy.cut();
    await expect.poll(reasons).toEqual({ a: expect.stringMatching(/web-tls.*may not/) });
  });

  it('is behind while an edit of the config is refused', async () => {
    const { stage, start, addPod, fleet, reasons } = await fleetScene();
    const tls = { source: stage.folder({ a: '1' }).reference };
    await addPod('a', (await start({ config: stage.config({ tls }) })).port);
    stage.config({ tls: { ...tls, proces: 'nginx' } });
    await expect.poll(reasons).toEqual({ a: expect.stringContaining('proces') });
    stage.config({ tls });
    expect((await fleet('--wait')).code).toBe(0);
  });

  it('is behind once its leaf has expired, unless that is allowed', async () => {
    const { holding, addPod, reasons } = await fleetScene();
    const sidecar = await holding(tlsFields(issue()));
    const allowed = await holding(tlsFields(issue({ to: Date.now() - 5000 })), { allowExpired: true });
    await Promise.all([addPod('a', sidecar.port), addPod('allowed', allowed.port)]);
    const leaf = issue({ to: Date.now() + 5000 });
    sidecar.source.set(tlsFields(leaf));
    await expect.poll(async () => (await sidecar.bundle()).certificates[0].serial).toBe(leaf.serial);
    await expect.poll(reasons).toEqual({ a: expect.stringContaining('expired'), allowed: null });
  });

  it('is behind while it keeps the CAs of a ca.crt that has become blank, and says so once', async () => {
    const { holding, addPod, fleet } = await fleetScene();
    const root = newCa();
    const fields = tlsFields(issue({ issuer: root }), root);
    const sidecar = await holding(fields);
    await addPod('a', sidecar.port);
    sidecar.source.set({ ...fields, 'ca.crt': '\n' });
    const { code, stdout } = await fleet('--wait', '--timeout', '2s', '--allow-unverified');
    expect([code, stdout.match(/CaKept/g)]).toEqual([1, ['CaKept']]);
    sidecar.source.set(fields);
    expect((await fleet('--wait')).code).toBe(0);
  });

  it('passes --distrusts only on CAs that it has seen', async () => {
    const { holding, addPod, file, codes } = await fleetScene();
    const [old, next] = [newCa('old'), newCa('new')];
    const leaf = issue({ issuer: old });
    const pods = {
      moved: { 'ca.crt': next.cert },
      'no-cas': tlsFields(issue({ issuer: next })),
      elsewhere: { ...tlsFields(issue({ issuer: next })), 'roots.pem': old.cert },
      chain: { 'ca.crt': next.cert, 'tls.crt': leaf.cert + old.cert, 'tls.key': leaf.key },
      beside: { 'ca.crt': next.cert, 'roots.pem': old.cert },
    };
    for (const [name, fields] of Object.entries(pods)) await addPod(name, (await holding(fields)).port);
    const found = 'CaStillTrusted';
    expect(await codes('--distrusts', file('old.crt', old.cert))).toEqual({
      moved: null,
      'no-cas': 'NothingToJudge',
      elsewhere: found,
      beside: found,
      chain: 'CaStillTrusted',
    });
  });

  it("does not take one hostNetwork pod's answer for another's", async () => {
    const { namespace, holding, addPod, codes } = await fleetScene();
    const { port } = await holding({ a: '1' }, { env: { POD_NAME: 'first', POD_NAMESPACE: namespace.name } });
    await addPod('first', port, { spec: { hostNetwork: true } });
    expect(await codes()).toEqual({ first: null });
    await addPod('second', port, { spec: { hostNetwork: true } });
    expect(await codes()).toEqual({ first: null, second: 'WrongPodAnswered' });
  });

  it('reads a status of over 4 MiB to its last bundle', async () => {
    const { stage, start, addPod, file, report } = await fleetScene();
    const old = newCa('old');
    const source = stage.folder({ 'ca.crt': rootCertificates.join('\n') }).reference;
    const bundles = Object.fromEntries(Array.from({ length: 90 }, (_, index) => [`team-${index}`, { source }]));
    bundles.zulu = { source: stage.folder({ 'ca.crt': old.cert }, 'last').reference };
    const sidecar = await start({ config: stage.config(bundles) });
    await addPod('a', sidecar.port);
    const all = await report('--wait');
    expect([all.taken, all.pods[0].bundles.length]).toEqual([true, 91]);
    expect(JSON.stringify(all.pods[0].bundles).length).toBeGreaterThan(4 * 2 ** 20);
    expect(byPod(await report('--distrusts', file('old.crt', old.cert)), 'reason')).toEqual({
      a: 'bundle zulu: it still trusts "CN=old"',
    });
  });
});
