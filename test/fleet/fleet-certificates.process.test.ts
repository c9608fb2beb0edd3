// What `fleet` can be asked about certificates and versions.
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { HOUR, issue, newCa, tlsFields } from '../support/certs.ts';
import { fleetScene } from '../support/fleet-scene.ts';
import { needs } from '../support/needs.ts';
import { freePort } from '../support/processes.ts';
import { reply } from '../support/proxy.ts';

needs('kube-apiserver')('fleet', () => {
  it('passes --issued-by for a client that holds only CAs, unless no pod has a leaf', async () => {
    const { holding, addPod, file, fleet, codes } = await fleetScene();
    const root = newCa();
    const gate = ['--issued-by', file('root.crt', root.cert)];
    await addPod('client', (await holding({ 'ca.crt': root.cert })).port);
    expect(await fleet(...gate)).toMatchObject({ code: 1, stderr: expect.stringContaining('no pod has a leaf') });
    await addPod('server', (await holding(tlsFields(issue({ issuer: root }), root))).port);
    expect((await fleet('--wait', ...gate)).code).toBe(0);

    const old = issue({ issuer: newCa('old') });
    await addPod(
      'hidden',
      (await holding({ 'ca.crt': root.cert, 'server.crt': old.cert, 'server.key': old.key })).port,
    );
    expect(await codes(...gate)).toEqual({ client: null, server: null, hidden: 'IssuerUnknown' });
  });

  it('counts a CA that only CA_OVERLAP keeps neither as trusted nor as gone', async () => {
    const { holding, addPod, file, reasons } = await fleetScene();
    const [old, next] = [newCa('old'), newCa('new')];
    const sidecar = await holding({ 'ca.crt': old.cert }, { caOverlap: '1h' });
    await addPod('a', sidecar.port);
    sidecar.source.set({ 'ca.crt': next.cert });
    await expect.poll(() => reasons('--trusts', file('new.crt', next.cert))).toEqual({ a: null });
    for (const flag of ['--trusts', '--distrusts'])
      expect((await reasons(flag, file('old.crt', old.cert))).a).toMatch(/"CN=old" (only )?until CA_OVERLAP ends/);
  });

  it('lists each certificate once, the soonest expiry first, and fails on those that expire', async () => {
    const { holding, addPod, fleet, report } = await fleetScene();
    const inDays = (days) => ({ to: Date.now() + (days * 24 + 1) * HOUR });
    const root = newCa('root', inDays(300));
    const leaves = {
      web: issue({ issuer: root, ...inDays(60) }),
      db: issue({ name: 'db', issuer: root, ...inDays(3) }),
    };
    const [web, db] = await Promise.all(Object.values(leaves).map((leaf) => holding(tlsFields(leaf, root))));
    await Promise.all([addPod('a', web.port), addPod('b', web.port), addPod('c', db.port)]);

    const { code, stdout } = await fleet('--certificates');
    const rows = stdout.trim().split('\n').slice(1);
    expect([code, ...rows.map((row) => row.split(/ {2,}/))]).toEqual([
      0,
      [expect.stringContaining('(in 3d)'), 'leaf', 'CN=db', 'CN=root', leaves.db.serial, '1', 'c'],
      [expect.stringContaining('(in 60d)'), 'leaf', 'CN=web', 'CN=root', leaves.web.serial, '2', 'a, b'],
      [expect.stringContaining('(in 300d)'), 'ca', 'CN=root', 'CN=root', root.serial, '3', 'a, b, c'],
    ]);
    expect(await fleet('--expiring', '7d')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/1 certificate ends/),
    });
    expect((await report('--expiring', '7d')).certificates).toMatchObject([
      { fingerprint: leaves.db.fingerprint, pods: [{ cluster: 'test', pod: 'c' }] },
    ]);
    expect(await fleet('--expiring', '1d')).toMatchObject({ code: 0, stdout: '' });
    await addPod('silent', await freePort());
    expect(await fleet('--expiring', '1d')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/not known: silent/),
    });
  });

  it('accepts a later write for --source-version, but not a higher version from before a restore of etcd', async () => {
    const { namespace, route, start, addPod, fleet, codes } = await fleetScene();
    const asked = await namespace.putSecret('web-tls', { password: 'a' });
    const later = await namespace.annotate('web-tls');
    const current = await start({ source: 'secret://web-tls' });
    await addPod('current', current.port);
    expect((await current.bundle()).sources[0].appliedVersion).toBe(later);
    expect(await codes('--source-version', `secret://web-tls=${asked}`)).toEqual({ current: null });

    // This sidecar reads a version that the cluster has since lost, and its watch then hears nothing.
    route.otherwise = async ({ action, forward }, response) => {
      if (action === 'watch') return (response.flushHeaders(), true);
      return reply(response, 200, (await text(await forward())).replace(/"resourceVersion":"/g, '$&99'));
    };
    const stale = await start({ source: 'secret://web-tls' });
    await addPod('stale', stale.port);
    route.otherwise = ({ action }, response) => action === 'watch' && (response.flushHeaders(), true);
    const gate = ['--source-version', `secret://web-tls=${await namespace.putSecret('web-tls', { password: 'b' })}`];
    await expect.poll(() => codes(...gate)).toEqual({ current: null, stale: 'OtherSourceVersion' });

    // An operator who may not read the Secret has the pod read it again.
    const stallWatches = route.otherwise;
    route.otherwise = (request, response) =>
      request.headers.accept?.includes('PartialObjectMetadata')
        ? reply(response, 403)
        : stallWatches(request, response);
    expect(await codes(...gate)).toEqual({ current: null, stale: 'SourceVersionUnconfirmed' });
    expect((await fleet('--wait', ...gate)).code).toBe(0);
    expect(`secret://web-tls=${(await stale.bundle()).sources[0].appliedVersion}`).toBe(gate[1]);
  });
});
