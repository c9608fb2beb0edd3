import fs from 'node:fs';
import { expect, inject, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { mayRead, uniqueName } from '../support/kube.ts';
import { awsAccount } from '../support/moto.ts';
import { needs } from '../support/needs.ts';
import { awsScene, kubeScene } from '../support/places.ts';
import { freePort } from '../support/processes.ts';
import { scene } from '../support/scene.ts';
import { secretValue } from '../support/secrets.ts';

async function check(stage, settings) {
  const { code, stdout } = await stage.once('check', { ...settings, args: ['--json'] });
  return {
    code,
    lines: JSON.parse(stdout)
      .findings.map(({ result, check: name, detail }) => `${result} ${name}: ${detail}`)
      .join('\n'),
  };
}

it('status prints an aligned table with no colour in a pipe, and JSON', async () => {
  const stage = scene();
  expect(await stage.once('status')).toMatchObject({ code: 1, stderr: expect.stringContaining('holds no files') });
  const ca = newCa('root\x1b[31m');
  const leaf = issue({ issuer: ca });
  const source = stage.folder({ ...tlsFields(leaf, ca), token: secretValue() }).reference;
  await stage.once('init', {
    source,
    config: stage.config({ web: {}, 'longer-name': { rename: 'tls.crt=cert.pem' } }),
  });

  const { stdout } = await stage.once('status');
  const [heading, ...rows] = stdout.split('\n\n')[1].split('\n');
  expect(rows.filter((row) => row.includes('leaf')).map((row) => row.indexOf('CN=web'))).toEqual([
    heading.indexOf('SUBJECT'),
    heading.indexOf('SUBJECT'),
  ]);
  expect(stdout).toMatch(/\(in 23h\) +DNS:localhost/);
  expect(stdout).not.toContain('\x1b');
  expect(JSON.parse((await stage.once('status', { args: ['--json'] })).stdout).bundles[1]).toMatchObject({
    name: 'web',
    pending: false,
    certificates: [{ serial: leaf.serial }, { kind: 'ca' }],
    sources: [{ reference: source, appliedVersion: expect.any(String) }],
  });
});

it.each(['127.0.0.1:0', 'off'])(
  "status shows the running sidecar's conditions, refusal and warnings, with LISTEN=%s",
  async (listen) => {
    const stage = scene();
    const source = stage.folder(tlsFields(issue()));
    const sidecar = await stage.run({ source: source.reference, rename: 'none=other', listen });
    await expect.poll(() => sidecar.logged(/^wrote/)).toHaveLength(1);
    source.set({ ...tlsFields(issue()), 'tls.key': issue().key });
    await expect.poll(() => sidecar.logged(/^refused/)).toHaveLength(1);
    const { code, stdout } = await stage.once('status');
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(/Accepted +False +KeyMismatch +.*matches no certificate/),
    ]);
    expect(stdout).toMatch(/Written +True +FilesWritten[^]*Warning +- +RenameUnused/);
    const { bundles } = JSON.parse((await stage.once('status', { args: ['--json'] })).stdout);
    expect(bundles).toMatchObject([{ name: 'default', settled: false, warnings: [{ reason: 'RenameUnused' }] }]);
  },
);

it('status says why a running sidecar has no files', async () => {
  const stage = scene();
  const sidecar = await stage.run({ source: `file://${stage.path('missing')}` });
  await expect.poll(() => sidecar.error()).toMatch(/does not exist/);
  expect(await stage.once('status')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Accepted +False +SourceMissing/),
  });
});

it('check passes a sound set-up, and neither writes nor notifies', async () => {
  const stage = scene();
  const [app, hook] = [await stage.app(), await stage.server()];
  const settings = {
    source: stage.folder(tlsFields(issue())).reference,
    process: app.title,
    reloadUrl: hook.url,
    reloadCommand: 'true',
  };
  const { code, stdout } = await stage.once('check', settings);
  expect(
    stdout
      .trim()
      .split('\n')
      .slice(1)
      .map((line) => line.split(/ +/, 3).join(' ')),
  ).toEqual([
    'ok - settings',
    ...['source', 'content', 'folder', 'signal', 'hook', 'command'].map((name) => `ok default ${name}`),
  ]);
  expect([code, fs.existsSync(stage.path('volume')), app.signals(), hook.calls]).toEqual([0, false, 0, []]);
});

it('check says what to fix', async () => {
  const stage = scene();
  fs.mkdirSync(`${stage.dir}/sticky`, { recursive: true });
  fs.chmodSync(`${stage.dir}/sticky`, 0o1777);
  const jvm = { pidFile: stage.path('java.pid') };
  await stage.app({ title: 'java', ...jvm });
  const config = stage.config({
    sticky: {},
    mismatch: { source: stage.folder({ ...tlsFields(issue()), 'tls.key': issue().key }, 'bad').reference },
    absent: { process: uniqueName() },
    deaf: { process: (await stage.app({ late: true })).title },
    jvm,
    closed: { verifyAddress: `:${await freePort()}`, reloadCommand: uniqueName() },
  });
  const { code, lines } = await check(stage, { config, source: stage.folder({ 'extra.pem': issue().cert }).reference });
  for (const line of [
    /warn folder: .*sticky .* Set DIR to a subfolder/,
    /fail content: the private key matches no certificate/,
    /fail signal: no process is named/,
    /fail signal: .* no handler for SIGHUP/,
    /warn signal: a JVM exits on SIGHUP/,
    /fail verify: .* Check VERIFY_ADDRESS/,
    /fail command: cannot start/,
  ]) {
    expect(lines).toMatch(line);
  }
  expect(code).toBe(1);
});

it('check judges a source against the files in the volume, as the sidecar does', async () => {
  const stage = scene();
  const source = stage.folder(tlsFields(issue()));
  await stage.once('init', { source: source.reference });
  source.set({ note: secretValue() });
  const { code, lines } = await check(stage, { source: source.reference });
  expect([code, lines]).toEqual([1, expect.stringMatching(/fail content: .* no longer has tls.crt/)]);
});

needs('kube-apiserver', 'moto_server')('check, with servers', () => {
  it('names each missing Kubernetes verb', async () => {
    const { stage, namespace } = await kubeScene({ rules: [{ ...mayRead('secrets', 'web-tls'), verbs: ['list'] }] });
    const { code, lines } = await check(stage, {
      source: 'secret://web-tls',
      rollout: 'deployment/web',
      env: { POD_ROLLED_AT: '' },
    });
    expect(lines).toContain(`fail permissions: may not get, watch secrets ${namespace.name}/web-tls`);
    expect(lines).toContain(`fail permissions: may not get, patch deployments ${namespace.name}/web`);
    expect(code).toBe(1);
  });

  it('names the AWS identity that reads', async () => {
    const { stage, own } = await awsScene();
    const declared = await awsAccount(inject('moto'));
    await Promise.all([own, declared].map((account) => account.put('db', secretValue())));
    const config = stage.config({ own: {}, declared: { roleArn: declared.roleArn } });
    const { code, lines } = await check(stage, { config, source: 'aws-sm://db', env: own.keys });
    expect(lines).toContain(`ok identity: db is read as arn:aws:sts::${own.id}:assumed-role/pod/`);
    expect(lines).toContain(`ok identity: db is read as ${declared.roleArn} (assumed from arn:aws:sts::${own.id}:`);
    expect(code).toBe(0);
  });
});
