// The page "Refuse a wrong certificate", followed with the built program.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { settingsIn } from '../../support/docs.ts';
import { followPage } from '../../support/pages.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

const PAGE = 'docs/tasks/refuse-a-wrong-certificate.md';
const [root, next] = [newCa(), newCa('next')];
const leafWith = (options) => issue({ issuer: root, names: ['web.example.com', 'web.shop.svc'], ...options });

it('checks a folder of files as the reference shows, whatever their names', async () => {
  const stage = scene();
  const page = followPage(stage, 'docs/reference/checks.md');
  const { cert, key } = leafWith();
  fs.mkdirSync(page.path('certs'));
  fs.writeFileSync(page.path('certs/server.crt'), cert);
  fs.writeFileSync(page.path('certs/server.key'), key);
  await page.run('What certferry checks');
  fs.writeFileSync(page.path('certs/server.key'), leafWith().key);
  await expect(page.run('What certferry checks')).rejects.toThrow(
    /"server.key" matches no certificate in "server.crt"/,
  );
});

it('keeps out what the annotations rule out, and takes a leaf as soon as its root is allowed', async () => {
  const stage = scene();
  const [good, login] = [tlsFields(leafWith()), { username: 'shop', password: secretValue() }];
  const folders = {
    'secret://web-tls': stage.folder(good, 'web'),
    'configmap://allowed-roots': stage.folder({ 'root.crt': root.cert }, 'roots'),
    'aws-sm://prod/database': stage.folder(login, 'database'),
  };
  const [web, roots, database] = Object.values(folders);
  const page = followPage(stage, PAGE, {
    adapt: (text) => text.replace(/\S+:\/\/\S+/g, (one) => folders[one].reference),
  });
  const example = (index) => settingsIn(parse(page.take('Say what you expect', index)));
  const sidecar = await stage.run({
    config: stage.config({ web: { ...example(0), source: web.reference, adopted: true }, database: example(1) }),
  });
  await Promise.all(['web', 'database'].map(sidecar.settled));

  const shown = /```text\n(.*)/.exec(fs.readFileSync(PAGE, 'utf8'))[1];
  const foreign = leafWith({ issuer: next });
  for (const [leaf, message] of [
    [leafWith({ names: ['web.example.com'] }), shown],
    [leafWith({ usages: ['client'] }), 'EXPECT_USAGE asks for server'],
    [foreign, 'EXPECT_ISSUER asks for a CA'],
  ]) {
    web.set(tlsFields(leaf));
    await expect.poll(() => sidecar.error('web')).toContain(message);
    expect(stage.files('web')).toEqual(good);
  }
  roots.set({ 'root.crt': root.cert, 'next.crt': next.cert });
  await expect.poll(() => stage.files('web')).toEqual(tlsFields(foreign));

  database.set({ username: 'shop', passwd: secretValue() });
  await expect.poll(() => sidecar.error('database')).toContain('EXPECT_FIELDS asks for the field "password"');
  expect([stage.files('database'), (await sidecar.bundle('database')).settled]).toEqual([login, false]);
});

it('tries local files before they are stored', async () => {
  const page = followPage(scene(), PAGE);
  const tryWith = (leaf, login) => {
    const files = { ...tlsFields(leaf), 'root.crt': root.cert, 'database.json': JSON.stringify(login) };
    for (const [name, content] of Object.entries(files)) fs.writeFileSync(page.path(name), content);
    return page.run('Try a certificate before you store it');
  };
  const login = { username: 'shop', password: 'p' };
  expect(await tryWith(leafWith(), login)).toMatch(/gives tls.crt, tls.key[^]*gives username, password/);
  await expect(tryWith(leafWith({ issuer: next }), login)).rejects.toThrow(/ended with 1:[^]*EXPECT_ISSUER/);
  await expect(tryWith(leafWith(), { username: 'shop' })).rejects.toThrow(/ended with 1:[^]*EXPECT_FIELDS/);
  expect(page.unused()).toEqual(['Say what you expect', 'Say what you expect']);
});
