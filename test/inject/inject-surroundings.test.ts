// Injection beside quotas and meshes, and the annotations that steer it.
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { SETTINGS, publicSettings } from '../../src/config/settings.ts';
import { OWN_ANNOTATIONS, POD_KEYS, annotationOf, lookalikeWarnings } from '../../src/api/annotations.ts';
import { injectPod } from '../../src/inject/inject-pod.ts';
import { IMAGE, containersIn, injected } from '../support/injection.ts';
import { listingOf, qosOf, runPod } from '../support/kubelet-model.ts';
import { WORLD, reader, secret, shape } from '../support/pod-shapes.ts';

const tls = (more, spec) => shape({ tls: secret('pair', more) }, spec);

describe("the sidecar's resources", () => {
  const limits = { cpu: '1', memory: '1Gi' };
  const sized = (resources, annotations) =>
    tls({}, { annotations, containers: [reader('app', {}, ['tls'], { resources })] });

  it.each([
    [undefined, 'BestEffort', false],
    [{ requests: { cpu: '1' } }, 'Burstable', false],
    [{ requests: { cpu: '100m' }, limits }, 'Burstable', true],
    [{ limits }, 'Guaranteed', true],
  ])('beside %j keep the pod %s', async (resources, qos, hasCpuLimit) => {
    for (const mode of ['native', 'classic']) {
      const { pod, spec } = await injected(sized(resources, { mode }));
      expect([qosOf(pod), containersIn(spec).every((one) => one.resources?.limits?.cpu)]).toEqual([qos, hasCpuLimit]);
    }
  });

  it("are fitted from the operator's, however a quantity is written", async () => {
    const options = { resources: { requests: { cpu: '300m' }, limits: { memory: '100Mi' } } };
    const { sidecar } = await injected(sized({ requests: { cpu: '1000m', memory: 1073741824 }, limits }), options);
    const amounts = { cpu: '300m', memory: '100Mi' };
    expect(sidecar.resources).toEqual({ requests: amounts, limits: amounts });
  });

  it("are the annotation's only where that is allowed", async () => {
    const pod = sized({ limits }, { resources: '  limits:\r\n    cpu: 0.5\r\n  requests: { memory: 20Mi }\r\n' });
    await expect(injected(pod)).rejects.toThrow(/^certferry\/resources: .*allowResources/);
    expect((await injected(pod, { allowResources: true })).sidecar.resources).toEqual({
      limits: { cpu: '0.5' },
      requests: { memory: '20Mi' },
    });
  });

  it.each([
    ['128Mi', /write requests and limits/],
    ['limit: { cpu: 1 }', /write requests and limits/],
    ['limits: { mem: 1Gi }', /"mem" is not known/],
    ['limits: { memory: 128MB }', /limits.memory is not a quantity/],
    ['{ limits: { cpu: 500m }, requests: { cpu: 1 } }', /above its limit/],
  ])('are not %s', (resources, message) =>
    expect(injected(sized({}, { resources }), { allowResources: true })).rejects.toThrow(message),
  );
});

describe('under a mesh', () => {
  const meshed = ({ spec, ...pod }, first) => ({
    ...pod,
    spec: {
      ...spec,
      initContainers: [reader(first, {}, []), ...(spec.initContainers ?? [])],
      containers: [...spec.containers, reader('istio-proxy', {}, [])],
    },
  });

  it('the sidecar has no probe that the proxy would have to pass on', async () => {
    expect(JSON.stringify((await injected(meshed(tls(), 'istio-init'))).sidecar)).not.toContain('httpGet');
    expect((await injected(tls())).sidecar.startupProbe).not.toHaveProperty('httpGet');
  });

  it.each(['native', 'classic'])(
    'with a CNI, a %s sidecar gets mount access, whichever injector runs first',
    async (mode) => {
      const pod = tls({}, { annotations: { mode } });
      for (const order of [meshed(pod, 'istio-validation'), meshed((await injected(pod)).pod, 'istio-validation')]) {
        const { record, rules, spec, warnings } = await injected(order);
        expect([record.access, rules, warnings]).toEqual(['mount', [], []]);
        expect(JSON.stringify(spec)).not.toContain('secret://');
        expect(listingOf((await runPod({ spec }, WORLD)).app, '/m')).toHaveLength(2);
      }
    },
  );

  it.each([
    [{ access: 'watch' }, /Set certferry\/access: mount/],
    [{ source: 'secret://{pod}' }, /Run the proxy as a native sidecar/],
    [{ canary: 'web', trial: '5s', 'health-url': 'http://127.0.0.1' }, /Run the proxy as a native sidecar/],
    [{ source: 'aws-sm://db' }, /Run the proxy as a native sidecar/],
  ])('with a CNI, %j gets a warning', async (annotations, fix) => {
    expect((await injected(meshed(tls({}, { annotations }), 'istio-validation'))).warnings).toEqual([
      expect.stringMatching(fix),
    ]);
  });
});

it('is turned off by certferry/inject, whatever else is written', async () => {
  for (const off of ['false', ' False\n'])
    expect(injectPod(tls({}, { annotations: { inject: off, nonsense: 'x' } }), { image: IMAGE })).toBeUndefined();
  expect((await injected(tls({}, { annotations: { inject: 'true' } }))).spec).toEqual((await injected(tls())).spec);
  await expect(injected(tls({}, { annotations: { inject: 'flase' } }))).rejects.toThrow(/^certferry\/inject: /);
});

it.each([
  [{ source: 'web-tls' }, /^certferry\/source: this is not a reference/],
  [{ source: 'secret://a', 'external-id': 'id' }, /^certferry\/external-id: also set certferry\/role-arn/],
  [{ source: 'secret://a', trial: '5s', 'verify-address': 'off' }, /^certferry\/trial: .*certferry\/verify-address/],
])('names the annotation that was written in %j, beside an adopted volume', (annotations, message) =>
  expect(injected(tls({}, { annotations }))).rejects.toThrow(message),
);

it('warns of a misspelt prefix, and not of the annotations of others', () => {
  const slips = ['certfery/process', 'cert-ferry/process', 'certfrery/process', 'certferry.io/process'];
  const others = ['cert-manager.io/issuer', 'checksum/config', 'certs/name', 'certferry/volume'];
  const warnings = lookalikeWarnings({
    annotations: Object.fromEntries([...slips, ...others].map((name) => [name, ''])),
  });
  expect(warnings).toEqual(slips.map((name) => expect.stringContaining(`"${name}" does nothing`)));
});

it('has every annotation in the table of the reference', () => {
  const page = readFileSync(new URL('../../docs/reference/annotations.md', import.meta.url), 'utf8');
  const listed = [...page.split('\n## ')[1].matchAll(/^\|([^|]*)/gm)].flatMap(
    ([, cell]) => cell.match(/(?<=`)[a-z-]+(?=`)/g) ?? [],
  );
  const all = [...[...POD_KEYS, ...Object.keys(publicSettings(SETTINGS))].map(annotationOf), ...OWN_ANNOTATIONS];
  expect(listed.map((name) => `certferry/${name}`).sort()).toEqual(all.sort());
});
