// `scan` against a real API server that has no node. test/pods/scan.test.ts has the handshakes.
import { expect, it } from 'vitest';
import { issue, tlsFields } from '../../support/certs.ts';
import { needs } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';
import { reply } from '../../support/proxy.ts';

const KINDS = ['pods', 'services', 'deployments', 'statefulsets', 'daemonsets', 'cronjobs', 'jobs'];
const rulesFor = (resources) => [
  { apiGroups: ['', 'apps', 'batch'], resources, verbs: ['list'] },
  { resources: ['secrets'], verbs: ['get'] },
];

async function scanScene(kinds = KINDS) {
  const scene = await kubeScene({ rules: rulesFor(kinds) });
  const { namespace, stage } = scene;
  await namespace.putSecret('web-tls', tlsFields(issue()));
  function addDeployment(name, { annotations, secretName = 'web-tls', spec } = {}) {
    const container = {
      name: 'web',
      image: 'nginx:1.28',
      ports: [{ containerPort: 443 }],
      volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
    };
    const volumes = [{ name: 'tls', secret: { secretName } }];
    const labels = { app: name.slice(0, 9) };
    const template = {
      metadata: { labels, annotations },
      spec: { securityContext: { runAsUser: 101 }, containers: [container], volumes, ...spec },
    };
    const body = { metadata: { name }, spec: { replicas: 0, selector: { matchLabels: labels }, template } };
    return namespace.call('POST', `/apis/apps/v1/namespaces/${namespace.name}/deployments`, body);
  }
  const scan = (...args) => stage.once('scan', { args });
  return {
    ...scene,
    addDeployment,
    scan,
    rows: async (...args) => JSON.parse((await scan('--json', ...args)).stdout).workloads,
  };
}

needs('kube-apiserver')('scan', () => {
  it('only reads, fetches no Secret that nothing uses, and fails on unknown only with --strict', async () => {
    const { namespace, proxy, addDeployment, scan, rows } = await scanScene();
    await Promise.all([addDeployment('web'), namespace.putSecret('unused', tlsFields(issue()))]);
    expect(await rows()).toEqual([
      {
        cluster: 'test',
        namespace: namespace.name,
        kind: 'deployment',
        name: 'web',
        state: 'unknown',
        reason: 'NoRunningPod',
        message: 'it has no pod now',
        secrets: [
          { namespace: namespace.name, name: 'web-tls', certificate: expect.objectContaining({ subject: 'CN=web' }) },
        ],
        pods: [],
        annotations: { 'certferry/volume': 'tls', 'certferry/app': 'nginx' },
        refusal: null,
      },
    ]);
    expect(await scan()).toMatchObject({
      code: 0,
      stderr: '',
      stdout: expect.stringMatching(/\n0 stale, 0 expiring, 1 unknown, 0 current\n$/),
    });
    expect([(await scan('--strict')).code, (await scan('--expiring', '2d')).code]).toEqual([1, 1]);
    expect(await rows('-l', 'app=other')).toEqual([]);
    expect(proxy.requests.filter(({ method, url }) => method !== 'GET' || /secrets(?!\/web-tls)/.test(url))).toEqual(
      [],
    );
  });

  it('names a workload that this release would refuse, even with no certificate', async () => {
    const { namespace, addDeployment, scan, rows } = await scanScene();
    await namespace.putSecret('login', { user: 'web' });
    const annotations = { 'certferry/volume': 'tls', 'certferry/process': 'nginx' };
    await addDeployment('refused', { annotations, secretName: 'login', spec: { shareProcessNamespace: false } });
    await addDeployment('accepted', { annotations, secretName: 'login' });
    expect(await rows()).toMatchObject([{ name: 'refused', reason: 'InjectionRefused' }]);
    expect((await scan()).stdout).toMatch(/would refuse deployment\/refused as it is:\n[^]*shareProcessNamespace/);
  });

  it('suggests nothing that injection refuses', async () => {
    const { addDeployment, rows } = await scanScene();
    await addDeployment('web', { spec: { shareProcessNamespace: false } });
    expect((await rows())[0].annotations).not.toHaveProperty('certferry/app');
  });

  it('loses only the kind or the namespace that it may not list, and exits 1', async () => {
    const { namespace, addDeployment, scan } = await scanScene(KINDS.filter((kind) => kind !== 'cronjobs'));
    await addDeployment('web');
    const { code, stdout, stderr } = await scan('-n', namespace.name, '-n', 'default');
    expect([code, stdout]).toEqual([1, expect.stringContaining('deployment/web')]);
    expect(stderr).toMatch(new RegExp(`${namespace.name}: cannot list the cronjobs: .*"list" on cronjobs`));
    expect(stderr).toMatch(/default: cannot list the pods: .*"list" on pods/);
  });

  it('waits for an API server that throttles it, and loses only the row of a Secret that fails', async () => {
    const { proxy, addDeployment, rows } = await scanScene();
    await Promise.all([addDeployment('web'), addDeployment('broken', { secretName: 'broken' })]);
    const throttled = new Set();
    proxy.fault = ({ url }, response) => {
      if (url.includes('/secrets/broken')) return reply(response, 500);
      return !throttled.has(url) && throttled.add(url) && reply(response, 429, '', { 'retry-after': '1' });
    };
    expect(await rows()).toMatchObject([
      { name: 'web', secrets: [{ certificate: { subject: 'CN=web' } }] },
      { name: 'broken', state: 'unknown', message: expect.stringContaining('answered 500') },
    ]);
  });

  it('fits the longest names into 120 columns', async () => {
    const { namespace, addDeployment, scan } = await scanScene();
    await namespace.putSecret('s'.repeat(253), tlsFields(issue()));
    await addDeployment('d'.repeat(200), { secretName: 's'.repeat(253) });
    const { stdout } = await scan();
    expect(stdout).toMatch(/deployment\/d+…d+ +s+…s+ +unknown .*\n {2}it has no pod now\n/);
    expect(Math.max(...stdout.split('\n').map((line) => line.length))).toBeLessThanOrEqual(120);
  });
});
