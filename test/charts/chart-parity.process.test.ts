// The library chart against injection, which uses the sidecar's own parser.
import { expect, it } from 'vitest';
import { version } from '../../package.json';
import { OPTIONS } from '../../src/config/reference-options.ts';
import { BUNDLE_SETTINGS, flagOf, takesReferences } from '../../src/config/settings.ts';
import { CA_TARGET_KINDS } from '../../src/config/spec.ts';
import { renderChart } from '../support/helm.ts';
import { containersIn, grantedBy, injected, permissionsIn, webPod } from '../support/injection.ts';
import { needs } from '../support/needs.ts';

const EXAMPLE = { source: 'secret://web-tls', app: 'nginx' };
const isOurs = ({ name }) => name.startsWith('certferry');

/** The example chart, and its pod without certferry put through injection with the same settings. */
async function bothWays({ settings = {}, mode = 'native', bundles, ...values }) {
  const chart = await renderChart({
    settings,
    mode,
    bundles,
    ...values,
    rbac: { rollout: true, publishCa: true, discovery: true },
  });
  const given = Object.entries({ ...EXAMPLE, ...settings, mode, bundles: bundles && JSON.stringify(bundles) })
    .filter(([, value]) => value !== null && value !== undefined)
    .map(([key, value]) => [flagOf(key).slice(2), String(value)]);
  const [nginx] = chart.pod.containers;
  const plain = webPod(Object.fromEntries(given), {
    securityContext: chart.pod.securityContext,
    // A BestEffort pod's sidecar would get no resources.
    containers: [
      {
        ...nginx,
        resources: { requests: { memory: '8Mi' } },
        volumeMounts: nginx.volumeMounts.filter((mount) => !isOurs(mount)),
      },
    ],
    volumes: chart.pod.volumes.filter((volume) => !isOurs(volume)),
  });
  const { spec, rules } = await injected(plain, {
    image: `certferry:${version}`,
    imagePullPolicy: 'IfNotPresent',
    platformIds: values.runAsUser === 'platform',
  });
  return { chart, spec, granted: grantedBy(chart.objects), needed: permissionsIn(rules, 'shop').sort() };
}

const ADDRESSES = {
  secret: ['secret://NAME', 'Secret://pki/NAME', 'secret://shop/NAME'],
  configmap: ['configmap://NAME', 'CONFIGMAP://pki/NAME'],
  file: ['file:///secret/NAME', '/secret://NAME'],
  'aws-sm': ['aws-sm://secret/NAME', 'arn:aws:secretsmanager:us-east-1:111122223333:secret:NAME-AbCdEf'],
  'aws-ssm': ['aws-ssm:///secret/NAME'],
  'aws-acm': ['aws-acm://arn:aws:acm:us-east-1:111122223333:certificate/12345678-1234-1234-1234-123456789012'],
};
const VALUES = {
  match: '=*.cr?',
  path: '=/secret://a/b',
  region: '=us-east-1',
  stage: '=AWSPENDING',
  failover: '=eu-west-1',
};
const versionOf = (scheme) => (scheme === 'aws-ssm' ? '=3' : `=${'a'.repeat(32)}`);

/** Each form of each kind of source with each of its options, under a name of its own. */
const everyReference = () =>
  Object.entries(OPTIONS)
    .flatMap(([scheme, options]) => {
      const queries = options.map((name) => `?${name}${name === 'version' ? versionOf(scheme) : (VALUES[name] ?? '')}`);
      return ADDRESSES[scheme].flatMap((address) => ['', '#a/b', ...queries].map((rest) => address + rest));
    })
    .map((reference, index) => reference.replace('NAME', `n${index}.a-b`));

needs('helm')('the library chart', () => {
  it.each([
    {},
    { mode: 'classic', settings: { rollout: 'Deployment/web', events: true } },
    { mode: 'init', settings: { rollout: 'deployment/web', events: 'no' } },
    { runAsUser: 'platform' },
    { settings: { trial: '10s', canary: 'web', healthUrl: 'http://127.0.0.1:8080/', healthHeaders: 'Accept: a, b' } },
    { mode: 'classic', settings: { tryUpstream: 'https://api.example.com/', rollout: 'rollout/web' } },
    { settings: { app: null, process: 'nginx', verifyAddress: '127.0.0.1:8443' } },
    { settings: { app: 'etcd', trial: '0s', events: false } },
    { settings: { process: '' } },
    { settings: { app: null, source: null, ca: 'configmap://roots' } },
    { settings: { app: null, source: 'aws-sm://web', events: true } },
    { mode: 'init', settings: { canary: 'web', trial: '10s', healthUrl: 'http://127.0.0.1:8080/' } },
    { settings: { source: null, cert: 'aws-sm://web', reloadUrl: 'http://127.0.0.1/$(A)' } },
    { settings: { source: null, selector: 'a=b' } },
    { settings: { source: null, selector: 'a=b', namespaces: ['shop', 'pki'], ca: 'configmap://roots' } },
    { settings: { source: null, selector: 'a=b', namespaces: '*' } },
    { settings: { config: 'configmap://pki/config#a.yaml' } },
    {
      settings: {
        publishCa: [
          ...CA_TARGET_KINDS.map((kind) => `${kind}/a.b`),
          'CustomResourceDefinitions.apiextensions.k8s.io/c.d',
        ],
      },
    },
  ])('gives the containers, volumes and rules of injection for %j', async (values) => {
    const { chart, spec, granted, needed } = await bothWays(values);
    // The chart has always told its init container the port too, where it means nothing.
    const comparable = (pod) =>
      containersIn(pod).map((container) => ({
        ...container,
        resources: isOurs(container) && container.resources,
        env: container.env?.filter(({ name }) => values.mode !== 'init' || name !== 'CERTFERRY_LISTEN'),
      }));
    expect(comparable(chart.pod)).toEqual(comparable(spec));
    expect([chart.pod.volumes, chart.pod.shareProcessNamespace]).toEqual([spec.volumes, spec.shareProcessNamespace]);
    expect(granted).toEqual(needed);
  });

  it('grants what the parser finds in every form of reference', async () => {
    const bundles = Object.fromEntries(everyReference().map((source, index) => [`b${index}`, { source }]));
    bundles.spaced = {
      source: ' secret://one,\n secret://two?optional secret://three',
      ca: [' secret://four?match=a,secret://none '],
    };
    const { granted, needed } = await bothWays({ bundles, settings: { ca: ['secret://five secret://six'] } });
    expect(needed.length).toBeGreaterThan(30);
    expect(granted).toEqual([...needed, 'shop: get,list,watch /configmaps web-certferry'].sort());
  });

  it('grants no default source or CA target for the bundles of a selector', async () => {
    const bundles = { own: { source: 'secret://own', publishCa: '' } };
    const { granted, needed } = await bothWays({
      bundles,
      settings: { selector: 'a=b', namespaces: 'pki', publishCa: 'crd/a.b' },
    });
    expect(needed).toEqual([
      'pki: list,watch /secrets *',
      'shop: create,patch /events *',
      'shop: get,list,watch /secrets own',
    ]);
    expect(granted).toEqual([...needed, 'shop: get,list,watch /configmaps web-certferry'].sort());
  });

  it('grants what the parser finds in every setting that takes references', async () => {
    const keys = Object.keys(BUNDLE_SETTINGS).filter(takesReferences);
    const { granted, needed } = await bothWays({
      settings: Object.fromEntries(keys.map((key) => [key, `secret://${key.toLowerCase()}#a`])),
    });
    expect([granted, granted.length]).toEqual([needed, keys.length + 1]);
  });
});
