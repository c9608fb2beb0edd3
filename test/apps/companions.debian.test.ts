// The clients in a companion, against real servers that are set up in the ways that published charts set them up.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { secretValue } from '../support/secrets.ts';
import { describeServer, revocationList, serverScene } from '../support/servers/running.ts';

const ca = newCa();
const client = { ...issue({ issuer: ca, name: 'client' }), ca: ca.cert };
const renewal = () => tlsFields(issue({ issuer: ca }), ca);

async function started(app, { fields = renewal(), moreArguments = [], settings = { trial: '1s' } } = {}) {
  const scene = await serverScene(app, fields, settings);
  const args = [...(await scene.argumentsToStart()), ...moreArguments];
  await scene.launch(args, client);
  return { ...scene, args };
}

async function expectToServe(scene, { serial }, as = client) {
  const served = () => scene.connect(as).then((link) => (link.socket.destroy(), link.serial));
  await expect.poll(served, { interval: 200 }).toBe(serial);
}

async function expectRenewal(scene) {
  const leaf = issue({ issuer: ca });
  scene.setFields({ ...tlsFields(leaf, ca), ...(scene.place.crl && { 'crl.pem': revocationList(ca) }) });
  await expectToServe(scene, leaf);
}

/** Nothing has changed since the pod started. */
async function expectLockedOut(sidecar, cause) {
  await expect.poll(sidecar.unmet).toMatchObject({ Notified: 'CompanionLockedOut' });
  expect(await sidecar.error()).toMatch(cause);
}

describeServer('redis', () => {
  it('reloads a server that has restarted on a password newer than the variable', async () => {
    const scene = await started('redis');
    const secrets = scene.stage.folder({ 'REDIS_PASSWORD.0': scene.place.password }, 'secrets');
    scene.companion({ REDIS_PASSWORD: scene.place.password }, { secrets: secrets.path });
    await (await scene.sidecar()).settled();

    scene.place.password = secretValue();
    secrets.set({ 'REDIS_PASSWORD.0': `${scene.place.password}\n` });
    await scene.ended('SIGKILL');
    await scene.launch(await scene.argumentsToStart(), client);
    await expectRenewal(scene);
  });

  it('finds a client pair under any name beside a leaf that is only for servers, and outlives its CA', async () => {
    const fieldsFrom = (issuer) => {
      const [leaf, pair] = [issue({ issuer, usages: ['server'] }), issue({ issuer, name: 'ops', usages: ['client'] })];
      return { leaf, fields: { ...tlsFields(leaf, issuer), 'ops.cert': pair.cert, 'ops-secret': pair.key } };
    };
    const scene = await started('redis', { fields: fieldsFrom(ca).fields });
    scene.companion();
    await (await scene.sidecar()).settled();
    for (const issuer of [newCa('second'), newCa('third')]) {
      const { leaf, fields } = fieldsFrom(issuer);
      scene.setFields(fields);
      await expectToServe(scene, leaf, { ...issue({ issuer }), ca: issuer.cert });
    }
  });

  it('finds a client pair in another volume, and says so at the start if there is none', async () => {
    const scene = await started('redis', { fields: tlsFields(issue({ issuer: ca, usages: ['server'] }), ca) });
    const other = scene.stage.folder({ note: 'nothing yet' }, 'other volume');
    scene.companion(undefined, { folders: [other.path] });
    await expectLockedOut(await scene.sidecar(), /no TLS handshake worked.*client certificate/);
    other.set({ 'both.pem': client.key + client.cert });
    await expectRenewal(scene);
  });

  it('confirms nothing about CAs that the server reads from a copy', async () => {
    const fields = renewal();
    const scene = await serverScene('redis', fields, { trial: '1s' });
    const copy = scene.place.write('joined.pem', ca.cert + newCa('partner').cert);
    await scene.launch([...(await scene.argumentsToStart()), '--tls-ca-cert-file', copy], client);
    scene.companion();
    const sidecar = await scene.sidecar();
    await sidecar.settled();
    scene.setFields({ ...fields, 'ca.crt': ca.cert + newCa('added').cert });
    await expect.poll(async () => (await sidecar.bundle()).notifications).toMatchObject([{ succeeded: 1 }]);
    await sidecar.settled();
    const aboutCas = (await sidecar.bundle()).evidence.filter(({ files }) => files.includes('ca.crt'));
    expect(aboutCas.map(({ result }) => result)).toEqual(['unknown']);
  });

  it.each([
    ['CONFIG is renamed', ['--rename-command', 'CONFIG', 'other'], undefined, /CONFIG is renamed/],
    ['the password is in no variable', [], {}, /password that is not in REDISCLI_AUTH or REDIS_PASSWORD/],
    ['the password is wrong', [], { REDIS_PASSWORD: 'wrong' }, /password that is not in/],
  ])('says at the start that %s', async (_, moreArguments, variables, cause) => {
    const scene = await started('redis', { moreArguments });
    scene.companion(variables);
    await expectLockedOut(await scene.sidecar(), cause);
  });

  it('says at the start that an ACL denies CONFIG, and passes once it does not', async () => {
    const scene = await started('redis');
    const { exchange, socket } = await scene.connect(client);
    await exchange('ACL SETUSER default -config\r\n', /OK/);
    scene.companion();
    const sidecar = await scene.sidecar();
    await expectLockedOut(sidecar, /an ACL denies it/);
    await exchange('ACL SETUSER default +config\r\n', /OK/);
    socket.destroy();
    await sidecar.settled();
  });
});

describeServer('mariadb', () => {
  it("takes the password of a Bitnami replica, and says at the start when root's is not to be had", async () => {
    const scene = await started('mariadb', { fields: { ...renewal(), 'crl.pem': revocationList(ca) } });
    const first = scene.companion({ MARIADB_RANDOM_ROOT_PASSWORD: 'yes' });
    await expectLockedOut(await scene.sidecar(), /password that is not in MARIADB_ROOT_PASSWORD/);
    process.kill(-first.pid, 'SIGKILL');
    await first.exited;
    scene.companion({ MARIADB_MASTER_ROOT_PASSWORD: scene.place.password });
    await expectRenewal(scene);
  });
});

describeServer('postgres', () => {
  it('sees that a cut revocation list was refused, though the leaf is the same', async () => {
    const fields = { ...renewal(), 'crl.pem': revocationList(ca) };
    const scene = await started('postgres', { fields });
    scene.companion();
    const sidecar = await scene.sidecar();
    await sidecar.settled();
    scene.setFields({ ...fields, 'crl.pem': fields['crl.pem'].slice(0, 120) });
    await expect.poll(sidecar.unmet).toMatchObject({ Proven: 'RolledBack' });
    expect(scene.process().stderr).toContain('SSL configuration was not reloaded');
    expect(scene.stage.files()['crl.pem']).toBe(fields['crl.pem']);
  });

  it('says at the start that pg_hba.conf keeps it out, and gets in by a socket that it can reach', async () => {
    const scene = await serverScene('postgres', renewal(), { trial: '1s' });
    const args = await scene.argumentsToStart();
    const rules = 'local all all trust\nhostssl all all all password clientcert=verify-full\n';
    fs.writeFileSync(scene.place.path('data/pg_hba.conf'), rules);
    const admitted = { ...issue({ issuer: ca, name: 'test' }), ca: ca.cert };
    const sockets = scene.place.path('sockets');
    fs.mkdirSync(sockets);
    await scene.launch([...args, '-k', sockets], admitted);
    const first = scene.companion();
    const sidecar = await scene.sidecar();
    await expectLockedOut(sidecar, /pg_hba\.conf does not let the superuser in/);

    process.kill(-first.pid, 'SIGKILL');
    await first.exited;
    scene.companion({ POSTGRES_USER: 'test', PGHOST: sockets });
    const leaf = issue({ issuer: ca });
    scene.setFields(tlsFields(leaf, ca));
    await expectToServe(scene, leaf, admitted);
  });

  it('reloads by a signal where there is no companion', async () => {
    const scene = await started('postgres', { settings: { trial: '1s', reloadPipes: '' } });
    const sidecar = await scene.sidecar();
    await expectRenewal(scene);
    expect((await sidecar.bundle()).notifications).toMatchObject([{ notifier: 'signal' }]);
  });
});
