import fs from 'node:fs';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { LIMITS } from '../../src/lib/limits.ts';
import { issue, tlsFields } from '../support/certs.ts';
import { helm, objectsIn } from '../support/helm.ts';
import { IMAGE, deploymentOf, injected, webPod } from '../support/injection.ts';
import { needs } from '../support/needs.ts';
import { scene } from '../support/scene.ts';

const web = stringify(
  deploymentOf(webPod({ volume: 'tls', process: 'nginx', ca: 'secret://pki/roots' }, { serviceAccountName: 'web' })),
);

async function inject(stage, input, args = ['--image', IMAGE]) {
  const program = stage.spawn('inject', { args });
  program.child.stdin.on('error', () => {}).end(input);
  return { code: await program.exited, stdout: program.stdout, stderr: program.stderr };
}

it('filters standard input, with its warnings on standard error, however the text was saved', async () => {
  const stage = scene();
  const clean = await inject(stage, web);
  expect(clean).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^certferry: warning: Deployment "web": not granted/),
  });
  expect(objectsIn(clean.stdout).map(({ kind }) => kind)).toEqual(['Role', 'RoleBinding', 'Deployment']);
  const windows = `\ufeff${web.replaceAll('\n', '\r\n')}`;
  for (const encoding of ['utf8', 'utf16le'])
    expect(await inject(stage, Buffer.from(windows, encoding))).toEqual(clean);
});

it('joins several files, and names the one with a mistake', async () => {
  const stage = scene();
  for (const [name, text] of Object.entries({ a: 'kind: ConfigMap', b: 'kind: Secret', web, bad: `${web}---\na: [` }))
    fs.writeFileSync(stage.path(name), text);
  const run = (...files) => inject(stage, '', ['--image', IMAGE, ...files.flatMap((file) => ['-f', file])]);
  expect(
    objectsIn((await run('a', 'b', 'web')).stdout)
      .map(({ kind }) => kind)
      .join(),
  ).toBe('ConfigMap,Secret,Role,RoleBinding,Deployment');
  expect(await run('web', 'bad')).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/^certferry: bad, document 2 .*bracket/),
  });
});

it.each([
  ['no image', web, [], /required option '--image/],
  ['an empty image', web, ['--image', ''], /is not an image/],
  ['a missing file', '', ['--image', IMAGE, '-f', 'absent'], /cannot read "absent": there is no such file/],
  ['a folder', '', ['--image', IMAGE, '-f', '.'], /it is a folder/],
  ['bytes that are no text', Buffer.from([0x61, 0x3a, 0x20, 0xe9]), undefined, /not UTF-8/],
  ['too much', Buffer.alloc(LIMITS.manifestBytes.most + 1, '#'), undefined, /over the limit/],
])('exits 2 on %s, and prints no manifests', async (_, input, args, message) => {
  expect(await inject(scene(), input, args)).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
});

it("gives a sidecar the settings to write an adopted volume's names and modes", async () => {
  const stage = scene();
  const items = [
    { key: 'tls.crt', path: 'web.crt' },
    { key: 'tls.key', path: 'web.key' },
  ];
  const volumes = [{ name: 'tls', secret: { secretName: 'web-tls', defaultMode: 0o440, items } }];
  const { variables } = await injected(webPod({ volume: 'tls' }, { volumes }));
  const { reference } = stage.folder({ ...tlsFields(issue()), unlisted: 'x' });
  const env = { ...variables, CERTFERRY_SOURCE: variables.CERTFERRY_SOURCE.replaceAll('secret://web-tls', reference) };
  expect(await stage.once('init', { env })).toMatchObject({ code: 0 });
  const modes = Object.keys(stage.files()).map((name) => [name, fs.statSync(`${stage.dir}/${name}`).mode & 0o777]);
  expect(Object.fromEntries(modes)).toEqual({ 'web.crt': 0o440, 'web.key': 0o400 });
});

needs('helm')('a document that inject rewrites', () => {
  it('means the same to the YAML parser of Kubernetes and Helm', async () => {
    const stage = scene();
    const plain =
      `no No n Y on OFF oN yEs ~ null Null 0440 0o440 08 0x1F -0x1f 0b11 1_000 _1 +1 -0 1e3 1.5e-7 1e999 .5 1. 1.10 1:30
      2024-01-01 2024-01-01T00:00:00Z 100m 1.2.3 0x = a:b a#b`.split(/\s+/);
    const values = [
      ...plain,
      ...plain.map((text) => `'${text}'`),
      ...[
        '',
        '""',
        '" a "',
        '"a: b"',
        '"a #b"',
        '"\\t\\e\\N\\L\\x7f😀é"',
        '!!str 1',
        '!!binary aGk=',
        '{}',
        '[[], [1]]',
        '{ on: 1, 0440: 2 }',
      ],
      ...['|\n    a\n     b\n', '>-\n    a\n    b', '|+\n    a\n\n', '{ <<: { a: 1, b: 1 }, b: 2 }', '[a,\n  b]'],
    ];
    const input = `${web}values:\n${values.map((value, index) => `  v${index}: ${value}\n`).join('')}`;
    const { stdout, stderr } = await inject(stage, input);
    expect(stdout, stderr).toContain('certferry/injected');
    fs.mkdirSync(stage.path('chart/templates'), { recursive: true });
    const files = {
      'Chart.yaml': 'apiVersion: v2\nname: reader\nversion: 1.0.0',
      before: input,
      after: stdout.split(/^---$/m).at(-1),
      'templates/a.yaml':
        '{{ range list "before" "after" }}\n{{ . }}: {{ ($.Files.Get . | fromYaml).values | toJson | b64enc }}{{ end }}',
    };
    for (const [name, text] of Object.entries(files)) fs.writeFileSync(stage.path('chart', name), text);
    const [read] = objectsIn(await helm(['template', stage.path('chart')]));
    const [before, after] = [read.before, read.after].map((text) => JSON.parse(Buffer.from(text, 'base64')));
    expect(Object.keys(before)).toHaveLength(values.length);
    expect(after).toEqual(before);
  });
});
