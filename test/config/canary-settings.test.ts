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

it('makes the Lease and its Role once, with no --grant, and neither for an init container', async () => {
  const inject = async (text) => filterManifests([{ text }], { image: IMAGE, grant: false }).text;
  const objectsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
  const manifest = (more) => JSON.stringify(deploymentOf(webPod({ ...ANNOTATIONS, ...more }), { namespace: 'shop' }));

  const once = await inject(manifest());
  expect(objectsIn(once).filter(({ kind }) => kind === 'Lease')).toEqual([
    { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'web', namespace: 'shop' } },
  ]);
  expect(grantedBy(objectsIn(once))).toContain('shop: get,list,watch,patch coordination.k8s.io/leases web');
  expect(await inject(once)).toBe(once);
  expect(await inject(manifest({ mode: 'init' }))).not.toMatch(/kind"?: "?Lease|leases/);
});
