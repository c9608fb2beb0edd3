// VERIFY_ADDRESS=auto, with small programs in a network namespace of their own.
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { needsNamespaces } from '../../support/needs.ts';
import { scene } from '../../support/scene.ts';
import { podWith } from './pod.ts';

it.each(['run', 'check'])('%s refuses auto outside a pod', async (command) => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue())).reference;
  const { code, all } = await stage.once(command, { source, verifyAddress: 'auto' });
  expect([code, all]).toEqual([2, expect.stringMatching(/auto, which looks only inside a pod.*Give the addresses/)]);
});

needsNamespaces()('in a pod', () => {
  it('names a second container that keeps the old leaf, also after a restart of the sidecar, and keeps the set', async () => {
    const pod = await podWith({ tls: tlsFields(issue()) }, { process: 'main', trial: '2s' });
    const dir = pod.dirOf('tls');
    const main = await pod.program('app', { title: 'main', reloads: true, ports: [{ port: 8443, dir }] });
    const startAdmin = () => pod.program('admin', { ports: [{ port: 9443, dir, host: '127.0.0.1' }] });
    const admin = await startAdmin();
    const first = await pod.sidecar();
    await first.settled('tls');
    expect(await first.evidence('tls')).toEqual(['admin 9443 new', 'app 8443 new']);

    const leaf = issue();
    pod.sources.tls.set(tlsFields(leaf));
    await first.behind({ Verified: 'ListenerNotReloaded' }, 'tls');
    expect(await first.error('tls')).toMatch(/9443 in the container "admin" does not serve.*restart its container/);
    expect([main.signals(), (await first.bundle('tls')).rollbacks]).toEqual([1, 0]);

    await pod.end(first);
    const second = await pod.sidecar();
    await expect.poll(() => second.evidence('tls')).toEqual(['admin 9443 old', 'app 8443 new']);
    await pod.end(admin);
    await startAdmin();
    await expect.poll(() => second.evidence('tls')).toEqual(['admin 9443 new', 'app 8443 new']);
    await second.settledOn('tls', leaf);
  });

  it('sees a port that opens late, and does not say that all is new meanwhile', async () => {
    const old = tlsFields(issue());
    const pod = await podWith({ tls: old });
    const sidecar = await pod.sidecar();
    await sidecar.settled('tls');
    const leaf = issue();
    pod.sources.tls.set(tlsFields(leaf));
    await sidecar.settledOn('tls', leaf);
    await pod.program('late', { ports: [{ port: 7443, dir: pod.stage.folder(old, 'copy').path }] });
    expect(await sidecar.evidence('tls')).toEqual([expect.stringMatching(/pending|old/)]);
    await expect.poll(() => sidecar.evidence('tls')).toEqual(['late 7443 old']);
  });

  it("passes a client's leaf and a leaf on another port, with one signal for each change", async () => {
    const bundles = { web: tlsFields(issue()), routes: tlsFields(issue()), client: tlsFields(issue()) };
    const pod = await podWith(bundles, { process: 'main', trial: '1s' });
    const other = pod.stage.folder(tlsFields(issue()), 'unrelated').path;
    const ports = [
      { port: 4000, dir: pod.dirOf('web') },
      { port: 6000, dir: pod.dirOf('routes'), host: '::' },
      { port: 9000, dir: other },
    ];
    const main = await pod.program('app', { title: 'main', reloads: true, ports });
    const sidecar = await pod.sidecar();
    for (const name of Object.keys(bundles)) {
      await sidecar.settled(name);
      const leaf = issue();
      pod.sources[name].set(tlsFields(leaf));
      await sidecar.settledOn(name, leaf);
    }
    const evidence = await Promise.all(Object.keys(bundles).map((name) => sidecar.evidence(name)));
    expect(evidence).toEqual([['app 4000 new'], ['app 6000 new'], []]);
    expect([(await sidecar.bundle('client')).stage, main.signals()]).toEqual(['notified', 3]);
    expect(await sidecar.about('client', 'tls.crt', 'signal')).toEqual(['unknown']);
    expect(sidecar.lines.filter(({ level }) => level === 'warn' || level === 'error')).toEqual([]);
  });

  it("leaves alone ports that are not TLS, a mesh's and its own, and swaps while one keeps it waiting", async () => {
    const pod = await podWith({ tls: tlsFields(issue()) }, { process: 'main', trial: '1s' });
    const kinds = { 8080: 'http', 7000: 'silent', 7001: 'hangsUp', 15001: 'http', 15006: 'http', 15021: 'http' };
    const others = Object.entries(kinds).map(([port, kind]) => ({ port: Number(port), kind }));
    const ports = [{ port: 8443, dir: pod.dirOf('tls') }, ...others];
    const main = await pod.program('app', { title: 'main', reloads: true, ports });
    const sidecar = await pod.sidecar();
    const states = async () => (await sidecar.listeners()).map(({ port, state }) => `${port} ${state}`);

    await expect.poll(() => main.connections(7000)).toBe(1);
    const leaf = issue();
    pod.sources.tls.set(tlsFields(leaf));
    await expect.poll(main.signals, { interval: 20 }).toBe(1);
    expect(await states()).toContain('7000 pending');
    await sidecar.settledOn('tls', leaf);
    await sidecar.caughtUp('tls');
    expect(await states()).toEqual(['7000 silent', '7001 plain', '8080 plain', '8443 tls']);
    expect([8080, 15001, 15006, 15021].map(main.connections)).toEqual([1, 0, 0, 0]);
  });

  it("tells from a listener's acceptable CAs whether it has the roots of another bundle", async () => {
    const [oldRoot, newRoot] = [newCa('old root'), newCa('new root')];
    const bundles = { tls: tlsFields(issue({ issuer: oldRoot })), roots: { 'ca.crt': oldRoot.cert } };
    const pod = await podWith(bundles, { process: 'main' });
    const files = { dir: pod.dirOf('tls'), ca: `${pod.dirOf('roots')}/ca.crt` };
    await pod.program('app', { title: 'main', reloads: true, ports: [{ port: 8443, ...files }] });
    await pod.program('store', { ports: [{ port: 2379, ...files }] });
    const sidecar = await pod.sidecar();
    await sidecar.settled('roots');

    pod.sources.roots.set({ 'ca.crt': oldRoot.cert + newRoot.cert });
    await sidecar.behind({ Verified: 'OldCasAccepted' }, 'roots');
    expect(await sidecar.evidence('roots', 'ca-list')).toEqual(['app 8443 new', 'store 2379 old']);
    expect(await sidecar.listeners()).toMatchObject([
      { port: 2379, acceptableCas: ['CN=old root'] },
      { port: 8443, acceptableCas: ['CN=old root', 'CN=new root'] },
    ]);
  });
});
