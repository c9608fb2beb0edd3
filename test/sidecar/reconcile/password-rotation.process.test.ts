// Both of AWS's ways to rotate a password, against PostgreSQL and the emulator, while an application logs in steadily.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PutSecretValueCommand, UpdateSecretVersionStageCommand } from '@aws-sdk/client-secrets-manager';
import { expect, it } from 'vitest';
import { needs, needsNamespaces } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { freePort, output, until } from '../../support/processes.ts';
import { secretValue } from '../../support/secrets.ts';
import { tool } from '../../support/tools.ts';

const newPassword = () => secretValue().replace(/\W/g, '');

/** Gives a function that runs a statement as a user. The user `admin` needs no password. */
async function startPostgres(stage) {
  const [port, data] = [await freePort(), stage.path('data')];
  // PostgreSQL refuses to run as root, so this user gets another number.
  const asUser = ['--map-user=65534', '--map-group=65534'];
  await output('unshare', [...asUser, tool('initdb'), '--no-sync', '-U', 'admin', data]);
  fs.writeFileSync(
    join(data, 'pg_hba.conf'),
    'host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n',
  );
  const flags = [`--port=${port}`, '--unix_socket_directories=', '--listen_addresses=127.0.0.1'];
  stage.launch('unshare', [...asUser, tool('postgres'), '-D', data, ...flags], {}, 'SIGINT');
  const psql = join(dirname(tool('postgres')), 'psql');
  const sql = (statement, { username = 'admin', password = '' } = {}) =>
    output(psql, ['-Xw', '-c', statement, `host=127.0.0.1 port=${port} user=${username} dbname=postgres`], {
      env: { PGPASSWORD: password },
    });
  await until('PostgreSQL', () => sql('select 1'));
  return sql;
}

/** It reads its files when its hook is called, and is healthy while its last login worked. */
async function startApplication(stage, sql) {
  const logins = [];
  let [credentials, isStopped] = [stage.files(), false];
  async function logIn() {
    const { username, password } = credentials;
    const worked = await sql('select 1', { username, password }).then(
      () => true,
      () => false,
    );
    logins.push({ at: Date.now(), password, worked });
  }
  await logIn();
  const loop = (async () => {
    while (!isStopped) await sleep(200).then(logIn);
  })();
  stage.after(() => ((isStopped = true), loop));
  const { url, calls } = await stage.server((request, response) => {
    if (request.url === '/reload') credentials = stage.files();
    response.writeHead(request.url === '/reload' || logins.at(-1).worked ? 200 : 503).end();
  });
  return { logins, calls, settings: { reloadUrl: `${url}/reload`, healthUrl: `${url}/health` } };
}

async function rotationScene(pollInterval) {
  const { stage, own } = await awsScene();
  Object.assign(stage.env, own.keys, { CERTFERRY_POLL_INTERVAL: pollInterval });
  const sql = await startPostgres(stage);
  const first = { username: 'shop', password: newPassword() };
  await sql(`create user shop password '${first.password}'; create user shop_clone`);
  let { VersionId: current } = await own.put('db', first);
  await stage.once('init', { source: 'aws-sm://db' });
  const app = await startApplication(stage, sql);
  const sidecar = await stage.run({ source: 'aws-sm://db', trial: '2s', ...app.settings });
  await sidecar.settled();

  /** The steps of AWS's rotation function. It ends once the application has proven the new password. */
  async function rotateTo(username) {
    const next = { username, password: newPassword() };
    const pending = { SecretId: 'db', SecretString: JSON.stringify(next), VersionStages: ['AWSPENDING'] };
    const { VersionId } = await own.client.send(new PutSecretValueCommand(pending));
    await sql(`alter user ${username} password '${next.password}'`);
    await sql('select 1', next);
    const move = {
      SecretId: 'db',
      VersionStage: 'AWSCURRENT',
      MoveToVersionId: VersionId,
      RemoveFromVersionId: current,
    };
    await own.client.send(new UpdateSecretVersionStageCommand(move));
    current = VersionId;
    await until('a login with it', () => app.logins.some((one) => one.worked && one.password === next.password));
    await sidecar.settled();
  }
  return { app, sidecar, rotateTo };
}

needs('postgres', 'moto_server')('a password that AWS rotates', () =>
  needsNamespaces()('in a user namespace', () => {
    it('costs alternating users no login', async () => {
      const { app, rotateTo } = await rotationScene('1s');
      await rotateTo('shop_clone');
      await rotateTo('shop');
      expect(app.logins.filter(({ worked }) => !worked)).toEqual([]);
    });

    it('reaches a single user as soon as its health fails, with no poll', async () => {
      const { app, sidecar, rotateTo } = await rotationScene('1h');
      // The worst moment is just after a health check.
      const checks = app.calls.length;
      await until('a health check', () => app.calls.length > checks);
      await rotateTo('shop');
      const failures = app.logins.filter(({ worked }) => !worked);
      console.log(`logins failed for ${failures.at(-1).at - failures[0].at} ms`);
      expect(await sidecar.bundle()).toMatchObject({ swaps: 1, rollbacks: 0 });
    });
  }),
);
