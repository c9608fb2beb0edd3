import fs from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { needs } from '../../support/needs.ts';
import { secretValue } from '../../support/secrets.ts';
import { teamsScene } from '../../support/teams.ts';

const value = () => ({ value: secretValue() });
const mismatched = () => ({ ...tlsFields(issue()), 'tls.key': issue().key });

needs('kube-apiserver')('SELECTOR', () => {
  it("makes a bundle of each labelled Secret in the pod's namespace, with one list and one watch", async () => {
    const { proxy, team, teams, folders, run } = await teamsScene({ teams: 2 });
    const [web, api] = [await team.put('web', tlsFields(issue())), await team.put('api.v2', value())];
    await team.putSecret('unlabelled', value());
    await teams[1].put('elsewhere', value());
    const sidecar = await run();
    await sidecar.ready();
    expect([team.files('web'), team.files('api.v2')]).toEqual([web, api]);

    const [renewed, added] = [await team.put('web', tlsFields(issue())), await team.put('added', value())];
    await expect.poll(() => [team.files('web'), team.files('added')]).toEqual([renewed, added]);
    await sidecar.settled(team.bundle('web'));
    expect(folders()).toEqual(['added', 'api.v2', 'web'].map(team.bundle));
    expect(await sidecar.problems()).toEqual([]);
    expect(proxy.requests.map(({ action }) => action)).toEqual(['list', 'watch']);
    const [source] = (await sidecar.bundle(team.bundle('web'))).sources;
    expect(source).toMatchObject({ reference: `secret://${team.name}/web`, appliedVersion: source.version });
  });

  it('looks in all namespaces with one watch, and gives each bundle the other settings, but not PUBLISH_CA', async () => {
    const { stage, proxy, teams, run } = await teamsScene({ teams: 2, clusterWide: true });
    const [ca, leaf] = [newCa(), issue()];
    for (const team of teams) await team.put('web', tlsFields(leaf));
    const sidecar = await run({
      namespaces: '*',
      ca: stage.folder({ 'ca.crt': ca.cert }).reference,
      rename: 'tls.crt=cert.pem',
      publishCa: 'validatingwebhookconfiguration/web',
    });
    await sidecar.ready();
    for (const team of teams)
      expect(team.files('web')).toEqual({ 'cert.pem': leaf.cert, 'tls.key': leaf.key, 'ca.crt': ca.cert });
    await expect
      .poll(() => proxy.requests.map(({ url }) => url.split('?')[0]))
      .toEqual(Array(2).fill('/api/v1/secrets'));
    expect(sidecar.logged(/PUBLISH_CA has no effect/)).toHaveLength(1);
  });

  it("lets neither a broken Secret nor a forbidden namespace hold up readiness, init or another team's bundle", async () => {
    const { stage, team, teams, selector, run } = await teamsScene({ teams: 2 });
    const [good, late] = [await team.put('good', value()), await teams[1].put('late', value())];
    await team.put('broken', mismatched());
    await team.put('empty', {});
    const namespaces = teams.map(({ name }) => name).join(', ');
    expect(await stage.once('init', { selector, namespaces })).toMatchObject({ code: 0 });
    expect([team.files('good'), team.files('broken')]).toEqual([good, {}]);

    fs.rmSync(stage.dir, { recursive: true });
    const sidecar = await run({ namespaces });
    await sidecar.ready();
    expect(team.files('good')).toEqual(good);
    await sidecar.settled(team.bundle('good'));
    expect(await sidecar.unmet(team.bundle('broken'))).toMatchObject({ Accepted: 'KeyMismatch' });
    expect((await sidecar.status()).problems).toEqual([
      { reason: 'DiscoveryForbidden', message: expect.stringContaining(`${teams[1].name}: the service account`) },
    ]);

    await teams[1].allow();
    await expect.poll(() => teams[1].files('late')).toEqual(late);
    await expect.poll(sidecar.problems).toEqual([]);
  });

  it('is ready with no Secret at all, but not without a list', async () => {
    const { stage, teams, selector, run } = await teamsScene({ teams: 2 });
    const namespaces = teams[1].name;
    const init = await stage.once('init', { selector, namespaces, timeout: '3s' });
    expect(init).toMatchObject({ code: 1, all: expect.stringMatching(/giving up: cannot list.*DiscoveryForbidden/) });
    expect(await stage.once('init', { selector, namespaces, required: 'false' })).toMatchObject({ code: 0 });

    const sidecar = await run({ namespaces });
    await expect.poll(sidecar.problems).toEqual(['DiscoveryForbidden']);
    expect((await sidecar.get('/readyz')).code).toBe(503);
    await teams[1].allow();
    await sidecar.ready();
    expect((await sidecar.status()).bundles).toEqual([]);
  });

  it('keeps the files through a delete-and-recreate and a relabelling, and removes them after a later list', async () => {
    const { team, folders, run } = await teamsScene();
    const [first, bundle] = [await team.put('web', value()), team.bundle('web')];
    const sidecar = await run();
    await sidecar.ready();
    for (const [lose, restore] of [
      [() => team.deleteSecret('web'), () => team.put('web', first)],
      [() => team.label('web', false), () => team.label('web', true)],
    ]) {
      await lose();
      await expect.poll(() => sidecar.error(bundle)).toMatch(/was deleted, or no longer matches SELECTOR/);
      expect(team.files('web')).toEqual(first);
      await restore();
      await sidecar.settled(bundle);
      await sidecar.listed();
      expect((await sidecar.bundle(bundle)).swaps).toBe(1);
    }
    await team.label('web', false);
    await expect.poll(() => sidecar.error(bundle)).toMatch(/no longer matches/);
    await sidecar.listed();
    expect([folders(), (await sidecar.status()).bundles]).toEqual([[], []]);
  });

  it('removes a folder at a resync, with nobody asking', async () => {
    const { team, folders, run } = await teamsScene();
    await team.put('web', value());
    await (await run({ resyncInterval: '1s' })).ready();
    await team.deleteSecret('web');
    await expect.poll(folders).toEqual([]);
  });

  it('needs two lists to remove a folder whose Secret went while it was down, and shows it until then', async () => {
    const { stage, team, selector, folders, run } = await teamsScene();
    const [gone] = [await team.put('gone', value()), await team.put('kept', value())];
    await stage.once('init', { selector });
    await team.deleteSecret('gone');
    expect(await stage.once('init', { selector })).toMatchObject({ code: 0 });
    const sidecar = await run();
    await expect.poll(() => sidecar.error(team.bundle('gone'))).toMatch(/was deleted/);
    expect(team.files('gone')).toEqual(gone);
    await sidecar.listed();
    expect(folders()).toEqual([team.bundle('kept')]);
  });

  it('works beside a config file, whose bundles keep their names', async () => {
    const { stage, team, folders, run } = await teamsScene();
    const own = value();
    const source = stage.folder(own).reference;
    const [web, clashing] = [await team.put('web', value()), await team.put('clash', value())];
    const config = stage.config({ own: { source }, [team.bundle('clash')]: { source } });
    const sidecar = await run({ config });
    await sidecar.ready();
    expect([stage.files('own'), team.files('clash'), team.files('web')]).toEqual([own, own, web]);
    expect((await sidecar.status()).problems).toEqual([
      { reason: 'BundleNameTaken', message: expect.stringContaining(`${team.name}/clash`) },
    ]);

    stage.config({ [team.bundle('web')]: { source } });
    await expect.poll(() => [team.files('clash'), team.files('web')]).toEqual([clashing, own]);
    expect(folders()).toEqual(['clash', 'web'].map(team.bundle));
    await expect
      .poll(async () => (await sidecar.status()).problems)
      .toEqual([{ reason: 'BundleNameTaken', message: expect.stringContaining(`${team.name}/web`) }]);
  });

  it('stays ready and removes nothing when it restarts over a refused config and a broken Secret', async () => {
    const { stage, team, selector, folders, run } = await teamsScene();
    await team.put('web', value());
    await team.put('broken', mismatched());
    const config = stage.config({ own: { source: stage.folder(value()).reference } });
    await stage.once('init', { selector, config });
    const before = folders();
    stage.config('bundles: [');
    const sidecar = await run({ config });
    await expect.poll(sidecar.problems).toEqual(['ConfigRefused', 'DiscoveryPending']);
    expect([(await sidecar.get('/readyz')).code, folders()]).toEqual([200, before]);
  });

  it('is tried by check, which writes nothing', async () => {
    const { stage, team, teams, selector, folders } = await teamsScene({ teams: 2 });
    const check = async (settings) => {
      const { code, stdout } = await stage.once('check', { selector, args: ['--json'], ...settings });
      return [code, ...JSON.parse(stdout).findings.map((found) => `${found.result} ${found.bundle} ${found.detail}`)];
    };
    expect(await check()).toEqual(expect.arrayContaining([0, expect.stringMatching(/^warn null .* matches none/)]));
    await team.put('web', value());
    expect(await check()).toEqual(
      expect.arrayContaining([
        0,
        `ok null may list, watch secrets in ${team.name}`,
        `ok ${team.bundle('web')} gives value`,
      ]),
    );
    await team.put('broken', mismatched());
    const bundles = JSON.stringify({ [team.bundle('web')]: { source: stage.folder(value()).reference } });
    expect(await check({ bundles, namespaces: `${team.name},${teams[1].name}` })).toEqual(
      expect.arrayContaining([
        1,
        expect.stringMatching(`^fail ${team.bundle('broken')} .*key matches no certificate`),
        expect.stringMatching(`^fail null may not list, watch secrets in ${teams[1].name}.*without resourceNames`),
        expect.stringMatching(`^fail null no bundle for the Secret ${team.name}/web`),
      ]),
    );
    expect(folders()).toEqual([]);
  });
});
