import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { readOptions } from '../../src/config/options.ts';
import { filterManifests } from '../../src/inject/manifests/filter.ts';
import { IMAGE, deploymentOf, grantedBy, injected, webPod } from '../support/injection.ts';

const SETTINGS = { source: 'secret://web-tls', verifyAddress: '127.0.0.1:443', trial: '10s', canary: 'web' };
const ANNOTATIONS = { volume: 'tls', process: 'nginx', 'verify-address': ':8443', trial: '10s', canary: 'web' };

it.each([
  [{ trial: '0s' }, /also set CERTFERRY_TRIAL/],
  [{ source: 'file:///etc/tls' }, /is a file.*replicas cannot agree/],
  [{ ca: '/etc/ca.crt' }, /is a file/],
  [{ source: 'secret://{pod}-tls' }, /\{pod\} in CERTFERRY_SOURCE/],
  [{ rollout: 'deployment/web' }, /with CERTFERRY_ROLLOUT/],
  [{ source: 'secret://certferry-web' }, /certferry-web, which is also a source/],
  [{ canary: 'a'.repeat(244) }, /at most 243 characters/],
  [{ canary: 'lease/Web' }, /the name of a Lease/],
])('refuses a canary with %o', (change, message) => {
  const read = (flags) => readOptions({ POD_NAME: 'web-0', POD_ROLLED_AT: '' }, flags);
  expect(read(SETTINGS).bundles.spec.canary).toBe('web');
  expect(() => read({ ...SETTINGS, ...change })).toThrow(message);
});

it('refuses a canary with mount access', async () => {
  await expect(injected(webPod({ ...ANNOTATIONS, access: 'mount' }))).rejects.toThrow(
    /^certferry\/canary: .*with watch access and not mount/,
  );
});

it('makes the Lease and its Role once, with no --grant, and never lets it create a Secret', async () => {
  const inject = async (text) => filterManifests([{ text }], { image: IMAGE, grant: false }).text;
  const objectsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
  const manifest = (more) =>
    JSON.stringify(
      deploymentOf(webPod({ ...ANNOTATIONS, ...more }, { serviceAccountName: 'web' }), { namespace: 'shop' }),
    );

  const once = await inject(manifest());
  expect(objectsIn(once).filter(({ kind }) => kind === 'Lease')).toEqual([
    { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'web', namespace: 'shop' } },
  ]);
  expect(grantedBy(objectsIn(once))).toEqual([
    'shop: create,patch /events *',
    'shop: get,list,watch /secrets web-tls',
    'shop: get,list,watch,patch,create coordination.k8s.io/leases web',
    'shop: get,patch /secrets certferry-web',
  ]);
  expect(await inject(once)).toBe(once);
  // An init container starts on the kept set too.
  expect(grantedBy(objectsIn(await inject(manifest({ mode: 'init' }))))).toEqual(grantedBy(objectsIn(once)));
});

it.each([
  ['secret://shop/roots', []],
  ['aws-sm://roots', []],
  ['aws-ssm:///roots', []],
  ['configmap://pki/roots', ['configmap://pki/roots']],
  ['aws-ssm:///roots/', ['aws-ssm:///roots/']],
])('says whether nothing is kept of %s', async (ca, labels) => {
  const { warnings } = await injected(webPod({ ...ANNOTATIONS, ca, 'expect-issuer': 'configmap://pki/issuer' }));
  expect(warnings.map((warning) => /keeps nothing of (\S+),/.exec(warning)?.[1])).toEqual(labels);
});
