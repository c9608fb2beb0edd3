import { once } from 'node:events';
import { createSecureContext, createServer } from 'node:tls';
import { expect, it } from 'vitest';
import { issue, tlsFields } from '../../support/certs.ts';
import { needs } from '../../support/needs.ts';
import { secretValue } from '../../support/secrets.ts';
import { numbered, putMany, teamsScene } from '../../support/teams.ts';

const value = () => ({ value: secretValue() });

/** An application with a reload hook, which notes the folders that it finds at each call that it accepts. */
async function withHook() {
  const place = await teamsScene();
  const app = { loads: [], code: 200 };
  const { url, calls } = await place.stage.server((_, response) => {
    const names = place.folders().filter((name) => !name.startsWith('..'));
    if (app.code === 200) app.loads.push(Object.fromEntries(names.map((name) => [name, place.stage.files(name)])));
    response.writeHead(app.code).end();
  });
  return { ...place, app, calls, reloadUrl: url };
}

needs('kube-apiserver')('the application, with SELECTOR', () => {
  it('hears of a burst a few times, and always after the last change, even a removal', async () => {
    const { team, app, calls, reloadUrl, folders, run } = await withHook();
    const sidecar = await run({ reloadUrl });
    await sidecar.ready();
    const names = numbered(40);
    await putMany(team, names, (name) => ({ name }));
    await expect
      .poll(() => app.loads.at(-1))
      .toEqual(Object.fromEntries(names.map((name) => [team.bundle(name), { name }])));
    const gaps = calls.slice(1).map(({ at }, index) => at - calls[index].at);
    expect(gaps.filter((gap) => gap < 490)).toEqual([]);

    for (const name of names) await team.label(name, false);
    await expect.poll(() => sidecar.error(team.bundle(names.at(-1)))).toMatch(/no longer matches/);
    const before = calls.length;
    await sidecar.listed();
    await expect.poll(sidecar.problems).toEqual([]);
    expect([app.loads.at(-1), calls.length - before, folders()]).toEqual([{}, 1, []]);
  });

  it('hears of a removal after a crash, and the pod is behind until it has', async () => {
    const { team, app, reloadUrl, folders, run } = await withHook();
    await team.put('web', value());
    const first = await run({ reloadUrl });
    await first.ready();
    await first.settled(team.bundle('web'));
    app.code = 500;
    await team.deleteSecret('web');
    await expect.poll(() => first.error(team.bundle('web'))).toMatch(/was deleted/);
    await first.listed();
    await expect
      .poll(async () => (await first.status()).problems)
      .toEqual([{ reason: 'RemovalPending', message: expect.stringContaining('500') }]);
    await first.stop('SIGKILL');

    app.code = 200;
    await run({ reloadUrl });
    await expect.poll(() => [app.loads.at(-1), folders()]).toEqual([{}, []]);
  });

  it("is asked at VERIFY_ADDRESS for each leaf by that leaf's own name", async () => {
    const { stage, team, selector, run } = await teamsScene();
    const leaves = {
      'a.example.com': issue({ names: ['*.a.example.com', 'a.example.com'] }),
      'certferry.b.example.com': issue({ names: ['*.b.example.com'] }),
    };
    const { cert, key } = issue();
    const SNICallback = (name, done) =>
      done(null, leaves[name] && createSecureContext({ cert: leaves[name].cert, key: leaves[name].key }));
    const server = createServer({ cert, key, SNICallback }, (socket) => socket.on('error', () => {}).end());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    stage.after(() => server.close());
    for (const [index, leaf] of Object.values(leaves).entries()) await team.put(`served${index}`, tlsFields(leaf));
    await team.put('password', value());
    await team.put('unserved', tlsFields(issue({ names: ['c.example.com'] })));

    const verifyAddress = `127.0.0.1:${server.address().port}`;
    const sidecar = await run({ verifyAddress });
    for (const name of ['served0', 'served1', 'password']) await sidecar.settled(team.bundle(name));
    expect((await sidecar.bundle(team.bundle('served1'))).stage).toBe('verified');
    await expect.poll(() => sidecar.error(team.bundle('unserved'))).toMatch(/presents another certificate/);
    const { stdout } = await stage.once('check', { selector, verifyAddress });
    expect(stdout).toMatch(/ok +\w+_served1 +verify[^]*warn +\w+_unserved +verify/);
  });
});
