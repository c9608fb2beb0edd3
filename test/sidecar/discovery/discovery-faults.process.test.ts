import { expect, it } from 'vitest';
import { LIMITS } from '../../../src/lib/limits.ts';
import { needs } from '../../support/needs.ts';
import { reply } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';
import { numbered, putMany, teamsScene } from '../../support/teams.ts';

const value = () => ({ value: secretValue() });
const large = (letter = 'x') => ({ value: letter.repeat(1_000_000) });
const queryOf = ({ url }) => Object.fromEntries(new URLSearchParams(url.split('?')[1]));

needs('kube-apiserver')('SELECTOR, when things go wrong', () => {
  it('lists in pages, starts over when a page has expired, and removes nothing after half a list', async () => {
    const { proxy, team, folders, run } = await teamsScene();
    const names = numbered(130);
    await putMany(team, names, (name) => ({ name }));
    let expiries = 1;
    proxy.fault = (request, response) => queryOf(request).continue && expiries-- > 0 && reply(response, 410);
    const sidecar = await run();
    await sidecar.ready();
    expect(folders()).toEqual(names.map(team.bundle));
    expect(proxy.seen('list').map((request) => 'continue' in queryOf(request))).toEqual([false, true, false, true]);

    await team.deleteSecret(names[0]);
    await expect.poll(() => sidecar.error(team.bundle(names[0]))).toMatch(/was deleted/);
    proxy.fault = (request, response) => queryOf(request).continue && reply(response, 500);
    for (let round = 0; round < 2; round++) await sidecar.listed();
    expect([await sidecar.problems(), folders().length]).toEqual([['DiscoveryFailed'], 130]);
    proxy.fault = undefined;
    await expect.poll(folders).toEqual(names.slice(1).map(team.bundle));
  });

  it('asks again for a smaller page when one is too large, and for larger ones after it', async () => {
    const { proxy, team, folders, run } = await teamsScene();
    await putMany(team, numbered(5, 'a'), () => large());
    await putMany(team, numbered(20, 'b'), value);
    await (await run()).ready();
    expect(folders()).toHaveLength(25);
    expect(team.files('a0004').value).toHaveLength(1_000_000);
    const limits = proxy.seen('list').map((request) => Number(queryOf(request).limit));
    expect(limits.slice(0, 4)).toEqual([100, 25, 6, 1]);
    expect(limits.at(-1)).toBeGreaterThan(4);
  });

  it('lists again without complaint after a 410, and finds what the watch missed', async () => {
    const { proxy, team, run } = await teamsScene();
    const watches = [];
    proxy.fault = ({ action }, response) => action === 'watch' && (response.flushHeaders(), watches.push(response));
    const old = await team.put('gone', value());
    const sidecar = await run();
    await expect.poll(() => watches.length).toBe(1);
    const added = await team.put('added', value());
    await team.deleteSecret('gone');
    watches[0].end(`${JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 410 } })}\n`);
    await expect.poll(() => team.files('added')).toEqual(added);
    await expect.poll(() => sidecar.error(team.bundle('gone'))).toMatch(/was deleted/);
    expect([team.files('gone'), sidecar.lines.filter(({ level }) => level === 'error')]).toEqual([old, []]);
  });

  it.each(['list', 'watch'])(
    'unsettles every bundle while the %s fails, and is ready after a restart',
    async (verb) => {
      const { proxy, team, run } = await teamsScene();
      const [web, bundle] = [await team.put('web', value()), team.bundle('web')];
      let sidecar = await run({ resyncInterval: '1s' });
      await sidecar.ready();
      proxy.fault = ({ action }, response) => action === verb && reply(response, 503);
      for (const restart of [false, true]) {
        if (restart) sidecar = await sidecar.stop('SIGKILL').then(() => run({ resyncInterval: '1s' }));
        await expect.poll(async () => (await sidecar.bundle(bundle))?.conditions[0].reason).toBe('DiscoveryFailed');
        await expect.poll(async () => (await sidecar.bundle(bundle)).sources[0].errors).toBeGreaterThan(2);
        expect(await sidecar.status()).toMatchObject({
          ready: true,
          problems: [{ reason: 'DiscoveryFailed', message: expect.stringContaining(`cannot ${verb} the Secrets`) }],
          bundles: [{ settled: false }],
        });
        expect([team.files('web'), sidecar.logged(/answered 503/).length]).toEqual([web, 1]);
      }
      proxy.fault = undefined;
      await sidecar.settled(bundle);
    },
  );

  it('claims nothing after a refresh until a new list has answered it', async () => {
    const { proxy, team, run } = await teamsScene();
    await team.put('web', value());
    const sidecar = await run();
    await sidecar.ready();
    let release;
    proxy.fault = ({ action }) => action === 'list' && new Promise((resolve) => (release = resolve));
    await sidecar.refresh();
    await expect.poll(() => release).toBeDefined();
    await expect.poll(() => sidecar.unmet(team.bundle('web'))).toEqual({ Read: 'Refreshing' });
    expect(await sidecar.problems()).toEqual(['Refreshing']);
    release(false);
    await sidecar.settled(team.bundle('web'));
    expect(await sidecar.problems()).toEqual([]);
  });

  it.each([
    ['a name that is a path', { namespace: 'a', name: '../../escape' }],
    ['another namespace', { namespace: 'other', name: 'web' }],
  ])('takes a reply with %s for garbled', async (_, metadata) => {
    const { proxy, folders, run } = await teamsScene();
    const items = [{ metadata: { ...metadata, resourceVersion: '1' }, data: { a: 'Yg==' } }];
    proxy.fault = (_, response) => reply(response, 200, { metadata: { resourceVersion: '1' }, items });
    const sidecar = await run();
    await expect.poll(async () => (await sidecar.status()).problems[0].message).toMatch(/garbled/);
    expect(folders()).toEqual([]);
  });

  it("limits a namespace's bytes: what exists stays, the rest is named, and another team is unharmed", async () => {
    const { team, teams, run } = await teamsScene({ teams: 2 });
    await teams[1].allow();
    const fitting = numbered(Math.floor(LIMITS.namespaceBytes.most / 1_000_000));
    for (const name of fitting) await team.put(name, large());
    const small = await team.put('small', value());
    const settings = { namespaces: teams.map(({ name }) => name).join() };
    let sidecar = await run(settings);
    await sidecar.ready();
    await team.put('a-late', large());
    await team.put('small', large());
    await teams[1].put('other', large());
    for (const restart of [false, true]) {
      if (restart) sidecar = await sidecar.stop().then(() => run(settings));
      await expect.poll(() => sidecar.error(team.bundle('small'))).toMatch(/grown past the limit of 16777216 bytes/);
      await expect.poll(() => teams[1].files('other').value?.length).toBe(1_000_000);
      await expect
        .poll(async () => (await sidecar.status()).problems)
        .toEqual([{ reason: 'DiscoveryLimitReached', message: expect.stringContaining(`${team.name}/a-late: over`) }]);
      expect([team.files('small'), team.files('a-late')]).toEqual([small, {}]);
    }

    for (const name of fitting.slice(0, 2)) await team.deleteSecret(name);
    await expect.poll(() => sidecar.error(team.bundle(fitting[1]))).toMatch(/was deleted/);
    await sidecar.refresh();
    await expect.poll(() => ['a-late', 'small'].map((name) => team.files(name).value?.length)).toEqual([1e6, 1e6]);
    await expect.poll(sidecar.problems).toEqual([]);
  });

  it('writes the longest name that a folder can have, and names a Secret with a longer one', async () => {
    const { team, folders, run } = await teamsScene();
    const longest = 'a'.repeat(246 - team.name.length);
    const fields = await team.put(longest, value());
    await team.put(`${longest}b`, value());
    const sidecar = await run();
    await sidecar.ready();
    expect([team.files(longest), await sidecar.problems()]).toEqual([fields, ['BundleNameTooLong']]);
    for (const name of [`${longest}b`, longest]) await team.deleteSecret(name);
    await expect.poll(() => sidecar.error(team.bundle(longest))).toMatch(/was deleted/);
    await sidecar.listed();
    expect([folders(), await sidecar.problems()]).toEqual([[], []]);
  });
});
