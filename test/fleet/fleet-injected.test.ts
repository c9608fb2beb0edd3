// The verdict on pods as injection shapes them. The sidecar's status is made up, and is always settled.
import { describe, expect, it } from 'vitest';
import { VARIABLES_FILE, WATCHED_FILE } from '../../src/config/variables.ts';
import { queryFrom } from '../../src/fleet/fleet-query.ts';
import { toPod } from '../../src/fleet/judge/listed-pod.ts';
import { judge } from '../../src/fleet/judge/pod-verdict.ts';
import { asksForInjection } from '../../src/fleet/judge/sidecar-spec.ts';
import { OWN_ANNOTATIONS } from '../../src/inject/annotations.ts';
import { problemsOf } from '../../src/sidecar/discovery/quota.ts';
import { annotate, injected } from '../support/injection.ts';

const [BEFORE, CHANGE, AFTER] = ['01', '02', '03'].map((hour) => `2030-01-01T${hour}:00:00Z`);
const SIGNAL = { process: 'app', signal: 'SIGTERM', splay: '5s' };
const WATCH = { 'watch-env': 'true', ...SIGNAL };
const FROM_DB = { envFrom: [{ secretRef: { name: 'db' } }] };
const MOUNTS_DB = { volumeMounts: [{ name: 'db', mountPath: '/db' }] };
const container = (name, more) => ({ name, image: 'app', ...more });

async function inject(annotations, spec) {
  const common = { securityContext: { runAsUser: 1000 }, volumes: [{ name: 'db', secret: { secretName: 'db' } }] };
  const pod = { metadata: { annotations: annotate(annotations) }, spec: { ...common, ...spec } };
  return (await injected(pod, { workload: { kind: 'deployment', name: 'web' }, minorVersion: 35 })).pod;
}

const bundleOf = (file, reference = 'secret://db') => ({
  ...{ name: file, required: true, stage: 'notified', taken: true, settled: true, error: null, writtenAt: CHANGE },
  ...{ conditions: [], certificates: [], notifications: [], files: [file] },
  sources: [{ reference, version: '2', appliedVersion: '2' }],
  inventory: { files: [{ name: file, fingerprints: [], changedAt: CHANGE }], cas: [], leaves: [] },
});

/** Why the pod is behind, if it is. Only the `restarted` containers are newer than the change. */
async function behind({ metadata, spec }, bundles, { restarted = [], problems, ...flags } = {}) {
  const statuses = (specs = [], ends) =>
    specs.map(({ name, restartPolicy }) => {
      const startedAt = restarted.includes(name) ? AFTER : BEFORE;
      const state = ends && !restartPolicy ? { terminated: { exitCode: 0, startedAt } } : { running: { startedAt } };
      return { name, state };
    });
  const containerStatuses = statuses(spec.containers);
  const status = { phase: 'Running', containerStatuses, initContainerStatuses: statuses(spec.initContainers, true) };
  const pod = toPod({ metadata: { ...metadata, namespace: 'shop' }, spec, status });
  const refresh = { requestedAt: AFTER };
  const seen = {
    pod,
    listedAt: Date.parse(AFTER),
    replies: pod.sidecars.map((sidecar) => ({ sidecar, refresh, status: { bundles, problems } })),
    presentVersions: new Map([['secret://shop/db', '2']]),
  };
  const found = judge(seen, await queryFrom({ uses: ['secret://db'], timeout: '0s', ...flags })).behind;
  return found && `${found.reason}: ${found.message}`;
}

describe('--uses --strict', () => {
  const strictly = (pod, bundles, ...restarted) => behind(pod, bundles, { strict: true, restarted });

  it.each([
    ['a watched variable', WATCH, FROM_DB, WATCHED_FILE],
    ['a fed variable', { env: 'PASSWORD=secret://db#password', ...SIGNAL }, {}, VARIABLES_FILE],
    ['a file', { volume: 'db', ...SIGNAL }, MOUNTS_DB, 'password'],
  ])('counts an init container that gets %s, since it may have made a copy', async (_, annotations, gets, file) => {
    const spec = { initContainers: [container('render', gets)], containers: [container('app', gets)] };
    const [pod, bundles] = [await inject(annotations, spec), [bundleOf(file)]];
    expect(await strictly(pod, bundles)).toMatch(/^UseUnproven: the container "app"/);
    expect(await strictly(pod, bundles, 'app')).toMatch(/^UseUnproven: the container "render" .* Delete the pod/);
    expect(await strictly(pod, bundles, 'app', 'render')).toBeUndefined();
  });

  it('does not count an init container that gets nothing, or that ends before there are files', async () => {
    const spec = { initContainers: [container('wait')], containers: [container('app', MOUNTS_DB)] };
    const pod = await inject({ volume: 'db', ...SIGNAL }, spec);
    pod.spec.initContainers.unshift(container('chown', { volumeMounts: pod.spec.containers[0].volumeMounts }));
    expect(await strictly(pod, [bundleOf('password')], 'app')).toBeUndefined();
  });

  it('asks a restart for variables only of the containers that have them', async () => {
    const containers = [container('app', FROM_DB), container('proxy', { volumeMounts: MOUNTS_DB.volumeMounts })];
    const volumes = [{ name: 'db', secret: { secretName: 'web-tls' } }];
    const pod = await inject({ ...WATCH, volume: 'db' }, { containers, volumes });
    const bundles = [bundleOf(WATCHED_FILE), bundleOf('tls.crt', 'secret://web-tls')];
    expect(await strictly(pod, bundles, 'proxy')).toMatch(/^UseUnproven: .* the container "app"/);
    expect(await strictly(pod, bundles, 'app')).toBeUndefined();
  });

  it("counts the reload companion's copy of a watched variable, which only a new pod renews", async () => {
    const files = { source: 'secret://web-tls', 'reload-in': 'app', 'reload-command': 'reload' };
    const pod = await inject({ ...WATCH, ...files, containers: 'app' }, { containers: [container('app', FROM_DB)] });
    const bundles = [bundleOf(WATCHED_FILE)];
    expect(await strictly(pod, bundles, 'app')).toMatch(/^UseUnproven: the container "certferry-reload"/);
    expect(await strictly(pod, bundles, 'app', 'certferry-reload')).toBeUndefined();
  });
});

describe('--uses', () => {
  it('takes no annotation for proof that variables are watched', async () => {
    const pod = await inject({ volume: 'db' }, { containers: [container('app', { ...FROM_DB, ...MOUNTS_DB })] });
    pod.metadata.annotations['certferry/watch-env'] = 'true';
    expect(await behind(pod, [bundleOf('password')])).toMatch(/^UsedDirectly/);
  });

  it('finds the variables of a container that was added for debugging', async () => {
    const pod = await inject(WATCH, { containers: [container('app', FROM_DB)] });
    expect(await behind(pod, [bundleOf(WATCHED_FILE)])).toBeUndefined();
    pod.spec.ephemeralContainers = [container('debug', FROM_DB)];
    expect(await behind(pod, [bundleOf(WATCHED_FILE)])).toMatch(/^UsedDirectly: the container "debug"/);
  });

  it.each([
    ['aws-sm://db', 'aws-sm://db?stage=AWSCURRENT', undefined],
    ['aws-sm://db', 'aws-sm://db?stage=AWSPREVIOUS', 'OtherSourceVersion'],
    ['aws-sm://db?stage=AWSPENDING', 'aws-sm://db?stage=AWSPENDING', undefined],
    ['aws-ssm:///db', 'aws-ssm:///db?version=3', 'OtherSourceVersion'],
    ['aws-ssm:///db', 'aws-ssm:///db:live', 'OtherSourceVersion'],
    ['aws-ssm:///db:live', 'aws-ssm:///db:live', undefined],
    ['aws-sm://db', 'aws-ssm:///aws/reference/secretsmanager/db', undefined],
  ])('%s, of a pod that has just read %s: %s', async (wanted, source, reason) => {
    const pod = await inject({ source }, { containers: [container('app')] });
    const bundles = [{ ...bundleOf('value', source), settled: false }];
    expect(await behind(pod, bundles, { uses: [wanted] })).toBeDefined();
    expect((await behind(pod, [bundleOf('value', source)], { uses: [wanted] }))?.split(':')[0]).toBe(reason);
  });
});

it("passes one team's bundle while another team is over quota", async () => {
  const pod = await inject({ source: 'secret://db' }, { containers: [container('app')] });
  const problems = problemsOf([['other_large', 'namespaceBytes']]);
  const ask = (flags) => behind(pod, [bundleOf('shop_db')], { problems, uses: [], ...flags });
  expect([await ask({ bundle: 'shop_db' }), await ask({ uses: ['secret://db'] })]).toEqual([undefined, undefined]);
  expect(await ask({})).toMatch(/^DiscoveryLimitReached/);
  expect(await ask({ bundle: 'other_large' })).toMatch(/^DiscoveryLimitReached/);
});

it('takes none of the annotations that certferry writes for a request to inject', () => {
  expect(OWN_ANNOTATIONS.filter((name) => asksForInjection({ [name]: 'a' }))).toEqual([]);
});
