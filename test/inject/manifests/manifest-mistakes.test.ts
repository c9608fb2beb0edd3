import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { LIMITS } from '../../../src/lib/limits.ts';
import { filterManifests } from '../../../src/inject/manifests/filter.ts';
import { objectsIn } from '../../support/helm.ts';
import { IMAGE, deploymentOf, injected, webPod } from '../../support/injection.ts';

const filter = async (text) => filterManifests([{ text }], { image: IMAGE, grant: false });
const web = stringify(deploymentOf(webPod({ volume: 'tls' }, { serviceAccountName: 'web' })));
const nested = (depth, inner = '0') => `extra: ${'['.repeat(depth)}${inner}${']'.repeat(depth)}\n`;
const lineOf = (text) => web.slice(0, web.indexOf(text)).split('\n').length;

it('names a bare CR between documents', () =>
  expect(filter(`${web}---\n${web}`.replaceAll('\n', '\r'))).rejects.toThrow(/bare CR; save it with LF or CRLF/));

it.each([
  ['        certferry/volume', `${'\u00a0'.repeat(8)}certferry/volume`],
  [' certferry/volume', '\u00a0certferry/volume'],
  ['certferry/volume: ', 'certferry/volume:\u00a0'],
  ['kind: ', 'kind:\u00a0'],
  ['- name: nginx', '-\u00a0name: nginx'],
  ['image: ', 'image: \u00a0'],
])('names the line of a no-break space in place of a space in %j', (plain, pasted) =>
  expect(filter(web.replace(plain, pasted))).rejects.toThrow(`line ${lineOf(plain)}: it has a no-break space`),
);

it('keeps a no-break space that is part of a text', async () => {
  const { text } = await filter(`${web}page: |\n  \u00a0a:\u00a0b\nnote: 5\u00a0km\n`);
  expect(objectsIn(text).at(-1)).toMatchObject({ page: '\u00a0a:\u00a0b\n', note: '5\u00a0km' });
});

it('reads a directive that a million spaces follow', async () => {
  const { text } = await filter(`%YAML 1.1${' '.repeat(1_000_000)}\n---\n${web}`);
  expect(text).toContain('certferry/injected');
  await expect(filter(`%YAML 1.1${' '.repeat(100_000)}\n${web}`)).rejects.toThrow(/not valid YAML/);
});

it('holds a document that it rewrites to the limit of nesting, and passes a deeper one through', async () => {
  const { most } = LIMITS.nesting;
  expect((await filter(web + nested(most - 1))).text).toContain('certferry/injected');
  await expect(filter(web + nested(most))).rejects.toThrow(/document 1 \(line 1\).*32 levels of nesting/);
  const definition = `kind: CustomResourceDefinition\n${nested(88)}`;
  expect((await filter(definition)).text).toBe(definition);
});

it('refuses to rewrite a document of more values than its limit', () =>
  expect(filter(web + nested(1, '0,'.repeat(LIMITS.rewrittenValues.most)))).rejects.toThrow(
    /document 1 .*values in one document that inject rewrites/,
  ));

it('refuses to write more than its limit, however many documents share it', async () => {
  const wide = `---\n${web}text: &text ${'x'.repeat(2 ** 21)}\ncopies: [${Array(9).fill('*text')}]\n`;
  await expect(filter(wide.repeat(4))).rejects.toThrow(/document 4 .*bytes in the documents that inject rewrites/);
});

it('says how to write a path with a space, and that works', async () => {
  const withAnnotations = (annotations) => filter(stringify(deploymentOf(webPod(annotations))));
  const { message } = await withAnnotations({ source: 'file:///etc/tls/my certs' }).catch((error) => error);
  expect(message).toMatch(/certferry\/source: a space or a comma ends a reference.*under bundles as an item of a list/);
  const { warnings } = await withAnnotations({ bundles: 'web: { source: ["file:///opt/my certs"] }' });
  expect(warnings).toContainEqual(expect.stringContaining('"/opt/my certs"'));
});

// The webhook admits no other pod meanwhile. In quadratic time, each of these would take longer than a test may.
describe('a very large pod', () => {
  const many = (length, make) => Array.from({ length }, (_, index) => make(index));
  const tls = { name: 'tls', mountPath: '/etc/tls' };
  const withContainer = (annotations, container) =>
    injected(webPod(annotations, { containers: [{ name: 'nginx', volumeMounts: [tls], ...container }] }));

  it('has mounts inside an adopted one', async () => {
    const inside = many(60_000, (index) => ({
      name: 'other',
      mountPath: `/etc/tls/${index >> 1}${index % 2 ? '/a' : ''}`,
    }));
    const { app } = await withContainer({ volume: 'tls' }, { volumeMounts: [tls, ...inside] });
    expect(app.volumeMounts).toHaveLength(1 + 60_000 + 30_000);
  });

  it('has variables beside a watched Secret', async () => {
    const env = many(100_000, (index) => ({ name: `V${index}`, value: `$(V${index + 1})` }));
    const annotations = { 'watch-env': 'true', process: 'nginx', signal: 'SIGTERM' };
    const { variables } = await withContainer(annotations, { env, envFrom: [{ secretRef: { name: 'db' } }] });
    expect(variables.CERTFERRY_WATCH_VARIABLES).toBe('secret://db except V0');
  });

  it('has a path of slashes', async () => {
    const volumeMounts = [tls, { name: 'other', mountPath: `${'/'.repeat(1_000_000)}a` }];
    const { sidecar } = await withContainer({ source: 'file:///etc/tls' }, { volumeMounts });
    expect(sidecar.volumeMounts).toContainEqual({ ...tls, readOnly: true });
  });

  it('has a long selector', async () => {
    const { variables } = await withContainer({ selector: `${'a,'.repeat(500_000)}b in (c, d)` });
    expect(variables.CERTFERRY_SELECTOR).toMatch(/^a,a,/);
  });

  it('has a line of dashes, and a no-break space elsewhere', async () => {
    const { text } = await filter(`${web}note: |\n  5\u00a0km\n  ${'-'.repeat(1_000_000)}\n`);
    expect(text).toContain('certferry/injected');
  });
});
