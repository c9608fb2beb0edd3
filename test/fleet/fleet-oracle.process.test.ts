// Generated fleets whose truth the test knows. The statuses come from real sidecars of each version, which hold every
// kind of bundle; a small server plays the cluster, and gives each pod's sidecar a few of those bundles.
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { createServer } from 'node:tls';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { systemClock } from '../../src/lib/clock.ts';
import { queryFrom } from '../../src/fleet/fleet-query.ts';
import { askFleet } from '../../src/fleet/ask-fleet.ts';
import { yes } from '../../src/fleet/judge/answer.ts';
import { isAboutPresentSet } from '../../src/fleet/judge/bundle-verdict.ts';
import { opaqueFileAnswers } from '../../src/fleet/judge/bundle-contents.ts';
import { allTaken } from '../../src/fleet/fleet-report.ts';
import { answerMounted, isWaitingForKubelet } from '../../src/fleet/judge/source-questions.ts';
import { olderCaAnswers } from '../../src/fleet/judge/older-sidecars.ts';
import { asksForInjection, findSidecars } from '../../src/fleet/judge/sidecar-spec.ts';
import { answerInUse } from '../../src/fleet/judge/consumers.ts';
import { PROGRAM } from '../support/build.ts';
import { chained, issue, newCa, tlsFields } from '../support/certs.ts';
import { OPAQUE, READABLE, pkcs12 } from '../support/encodings.ts';
import { sidecarsOn } from '../support/fleet-scene.ts';
import { writeKubeconfig } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { until } from '../support/processes.ts';
import { reply } from '../support/proxy.ts';
import { buildCommit } from '../support/released.ts';
import { scene } from '../support/scene.ts';

vi.mock('../../src/fleet/judge/bundle-verdict.ts', { spy: true });
vi.mock('../../src/fleet/judge/bundle-contents.ts', { spy: true });
vi.mock('../../src/fleet/judge/source-questions.ts', { spy: true });
vi.mock('../../src/fleet/judge/older-sidecars.ts', { spy: true });
vi.mock('../../src/fleet/judge/sidecar-spec.ts', { spy: true });
vi.mock('../../src/fleet/judge/consumers.ts', { spy: true });

const FLEETS = Number(process.env.ORACLE_FLEETS ?? 200);
const VERSIONS = ['present', 'c37a497', 'de9e2e3'];
const NAMES = ['truststore.p12', 'roots.p7b', 'cacerts', 'server.der', 'password', 'notes.txt', 'roots.pem'];
const MOUNT = { name: 'source', mountPath: '/var/run/certferry-sources/secret/db' };

/** Every kind of bundle. `fails` has the questions whose true answer is no; `isSound` means that it should pass them all. */
async function kindsOfBundle(stage, { old, root, middle, leaf }) {
  const oldLeaf = issue({ issuer: old });
  const good = { ...chained(leaf, middle), 'ca.crt': root.cert };
  async function serving(one, ...issuers) {
    const server = createServer({ cert: chained(one, ...issuers)['tls.crt'], key: one.key }, (socket) =>
      socket.on('error', () => {}).end(),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    stage.after(() => server.close());
    return { verifyAddress: `127.0.0.1:${server.address().port}` };
  }
  const kinds = [
    { fields: good, isSound: true, isPlain: true },
    { fields: good, isSound: true, settings: { formats: 'pkcs12,der,combined' } },
    { fields: good, isSound: true, isServed: true, settings: await serving(leaf, middle) },
    { fields: good, fails: ['serves', 'issuedBy'], settings: await serving(oldLeaf) },
    { fields: { ...good, 'ca.crt': root.cert + old.cert }, fails: ['distrusts'] },
    { fields: tlsFields(oldLeaf, root), fails: ['serves', 'issuedBy'] },
    { fields: { ...good, 'server.der': oldLeaf.der }, fails: ['serves', 'issuedBy'] },
    { fields: { ...good, identity: pkcs12(oldLeaf, 'changeit') }, fails: ['serves', 'issuedBy'] },
    { fields: { ...good, identity: pkcs12(oldLeaf, 'not known') }, fails: ['serves', 'issuedBy'] },
    // No client accepts a leaf that has lost its intermediate.
    { fields: good, later: tlsFields(leaf, root), fails: ['serves', 'issuedBy'] },
  ];
  for (const [index, [encoding, encode]] of Object.entries({ ...READABLE, ...OPAQUE }).entries()) {
    const name = NAMES[index % NAMES.length];
    // The sidecar warns of a copied certificate in PEM, and under --strict a warning counts.
    const isSound = encoding in READABLE && !/BEGIN (TRUSTED )?CERTIFICATE/.test(encode(root));
    kinds.push({ fields: { ...good, [name]: encode(old) }, fails: ['distrusts'] });
    kinds.push({ fields: { ...good, [name]: encode(root) }, isSound });
  }
  return kinds.map((kind, index) => ({ fails: [], ...kind, name: `b${index}` }));
}

/** Each version's status, once every bundle has come to rest. */
async function statusesOf(stage, kinds) {
  const folders = kinds.map(({ fields, name }) => stage.folder(fields, name));
  const entries = kinds.map(({ name, settings }, index) => [name, { source: folders[index].reference, ...settings }]);
  const config = stage.config(Object.fromEntries(entries));
  const script = (version) => (version === 'present' ? PROGRAM : buildCommit(version));
  const sidecars = await Promise.all(
    VERSIONS.map((version) => stage.run({ config, dir: stage.path(version), script: script(version) })),
  );
  const atRest = (test) =>
    Promise.all(
      sidecars.map((sidecar) =>
        until(
          'the bundles to come to rest',
          async () => {
            const status = await sidecar.status();
            const bundleOf = (kind) => status.bundles.find(({ name }) => name === kind.name);
            return kinds.every((kind) => bundleOf(kind) && test(bundleOf(kind), kind)) && status;
          },
          { interval: 200, timeout: 60_000 },
        ),
      ),
    );
  await atRest(({ files }) => files.length > 0);
  for (const [index, { later }] of kinds.entries()) if (later) folders[index].set(later);
  const statuses = await atRest(
    ({ settled, swaps, inventory }, kind) =>
      (settled || (kind.settings?.verifyAddress && !kind.isServed)) &&
      swaps === (kind.later ? 2 : 1) &&
      !inventory?.files.some(({ opaque }) => opaque === 'opening'),
  );
  return Object.fromEntries(VERSIONS.map((version, index) => [version, statuses[index]]));
}

function fleetsOf(kinds) {
  const mostly = (usual, ...rare) => fc.oneof({ weight: 7, arbitrary: usual }, ...rare);
  const flaw = mostly(fc.constant(false), fc.constant(true));
  const bundle = mostly(fc.constantFrom(...kinds.filter(({ isSound }) => isSound)), {
    weight: 2,
    arbitrary: fc.constantFrom(...kinds),
  });
  const sidecar = fc.record({
    version: mostly(fc.constant('present'), { weight: 2, arbitrary: fc.constantFrom(...VERSIONS) }),
    bundle,
  });
  const pod = fc.record({
    sidecars: mostly(fc.array(sidecar, { minLength: 1, maxLength: 2 }), fc.constant([])),
    /** Its application started before the files changed, and ignores a reload unless a handshake shows otherwise. */
    isDeaf: flaw,
    hasLateKubelet: flaw,
    life: mostly(fc.constant('stays'), fc.constantFrom('comes', 'goes')),
  });
  return fc.record({
    question: fc.constantFrom('distrusts', 'distrusts', 'issuedBy', 'serves', 'uses'),
    pods: fc.array(pod, { minLength: 1, maxLength: 3 }),
  });
}

function isTrueOf({ sidecars, isDeaf, hasLateKubelet }, question) {
  const isHeard = ({ isServed }) => !isDeaf || (isServed && ['serves', 'issuedBy'].includes(question));
  const holds = ({ bundle }) => !bundle.fails.includes(question) && isHeard(bundle);
  return sidecars.length > 0 && sidecars.every(holds) && !(question === 'uses' && hasLateKubelet);
}

const isHealthy = (pod, question) =>
  pod.life === 'stays' &&
  isTrueOf(pod, question) &&
  pod.sidecars.every(
    ({ version, bundle }) =>
      bundle.isSound && (version === 'present' || (version === 'de9e2e3' && bundle.isPlain && question !== 'uses')),
  );

function podObject({ sidecars, isDeaf }, index, question) {
  const startedAt = new Date(Date.now() + (isDeaf ? -3_600_000 : 5000)).toISOString();
  const mounts = question === 'uses' ? [MOUNT] : [];
  const mark = { downwardAPI: { items: [{ path: '@certferry/refreshed-at' }] } };
  const own = sidecars.map((_, port) => ({
    name: `certs-${port}`,
    image: 'example.com/certferry:1',
    args: ['run', '--listen', `:${9000 + port}`],
    volumeMounts: [{ name: 'certs', mountPath: '/certs' }, ...mounts],
  }));
  const containers = [{ name: 'app', volumeMounts: [{ name: 'certs', mountPath: '/certs' }] }, ...own];
  const volumes = [
    { name: 'certs', emptyDir: {} },
    { name: 'source', projected: { sources: [{ secret: { name: 'db' } }, mark] } },
  ];
  return {
    metadata: { name: `p${index}`, namespace: 'shop', uid: `p${index}`, annotations: { 'certferry/volume': 'certs' } },
    spec: { nodeName: 'node', containers, volumes },
    status: {
      phase: 'Running',
      containerStatuses: containers.map(({ name }) => ({ name, state: { running: { startedAt } } })),
    },
  };
}

/** Pods come and go as soon as the first is asked. */
function clusterOf({ pods, question }, statuses, tamper) {
  let hasMoved = false;
  const marks = new Map();
  const isThere = ({ life }) => life === 'stays' || (life === 'comes') === hasMoved;
  async function answer(request, response) {
    const [, index, port, route] = /pods\/p(\d+)(?::(\d+)\/proxy\/(\w+))?/.exec(request.url) ?? [];
    const items = pods.flatMap((pod, at) => (isThere(pod) ? podObject(pod, at, question) : []));
    if (!index) return reply(response, 200, { items });
    hasMoved = true;
    const pod = pods[index];
    if (!isThere(pod) || request.url.includes('portforward')) return reply(response, 404);
    if (request.method === 'PATCH') {
      const { annotations } = JSON.parse(await text(request)).metadata;
      if (!pod.hasLateKubelet) marks.set(pod, annotations['certferry/refreshed-at']);
      return reply(response, 200, {});
    }
    if (route === 'refresh') return reply(response, 202, { requestedAt: new Date(0).toISOString() });
    const { version, bundle: kind } = pod.sidecars[port - 9000];
    const bundle = structuredClone(statuses[version].bundles.find(({ name }) => name === kind.name));
    if (question === 'uses') bundle.sources[0].reference = `file://${MOUNT.mountPath}`;
    if (question === 'uses' && version === 'present') bundle.sources[0].refreshedAt = marks.get(pod) ?? '';
    tamper?.(bundle);
    return reply(response, 200, { ...statuses[version], bundles: [bundle] });
  }
  return { answer, podsAtTheEnd: () => pods.filter(isThere) };
}

const withoutCopiedCas = ({ inventory }) =>
  inventory &&
  Object.assign(inventory, { cas: [], files: inventory.files.map((file) => ({ ...file, fingerprints: [] })) });
const withoutCopiedLeaves = ({ inventory }) => inventory && (inventory.leaves = []);

/** Each row's fix, undone in the status or in the judge. Fleets that were behind for its `cause` are tried first. */
const UNDONE = {
  'a root in another encoding': { cause: /CaStillTrusted/, tamper: withoutCopiedCas },
  'a leaf in a copied file': { cause: /leaf in "/, tamper: withoutCopiedLeaves },
  'a store that cannot be opened': {
    cause: /cannot open/,
    undo: () => vi.mocked(opaqueFileAnswers).mockReturnValue([]),
  },
  'what an older sidecar cannot see': {
    cause: /too old to/,
    undo: () => vi.mocked(olderCaAnswers).mockReturnValue([]),
  },
  'a second sidecar': {
    cause: /sidecar certs-1/,
    async undo() {
      const real = await vi.importActual('../../src/fleet/judge/sidecar-spec.ts');
      vi.mocked(findSidecars).mockImplementation((containers, ...rest) =>
        real.findSidecars(containers.slice(0, 2), ...rest),
      );
    },
  },
  'a pod that was never injected': {
    cause: /NotInjected/,
    undo: () => vi.mocked(asksForInjection).mockReturnValue(false),
  },
  'a late kubelet': {
    cause: /AwaitingKubelet/,
    undo() {
      vi.mocked(answerMounted).mockReturnValue(yes('mount', 'enough time has passed'));
      vi.mocked(isWaitingForKubelet).mockReturnValue(false);
    },
  },
  'an application that was only told': { cause: /UseUnproven/, undo: () => vi.mocked(answerInUse).mockReturnValue([]) },
  'a lost intermediate': { cause: /TrustLost/, undo: () => vi.mocked(isAboutPresentSet).mockReturnValue(false) },
};

needs('openssl')('fleet --strict, on generated fleets', () => {
  it('passes only what is true and all that is healthy, and is caught out when a fix is undone', async () => {
    const stage = scene();
    const [old, root] = [newCa(), newCa()];
    const middle = newCa('middle', { issuer: root });
    const leaf = issue({ issuer: middle });
    const kinds = await kindsOfBundle(stage, { old, root, middle, leaf });
    const statuses = await statusesOf(stage, kinds);
    const { file } = sidecarsOn(stage);
    const values = {
      distrusts: file('old', old.cert),
      issuedBy: file('new', root.cert),
      serves: file('leaf', leaf.cert),
      uses: 'secret://db',
    };
    const queries = {};
    let cluster;
    const { url } = await stage.server((request, response) => cluster.answer(request, response));
    stage.env.KUBECONFIG = writeKubeconfig(stage.path('kubeconfig'), { server: url, ca: '', namespace: 'shop' });

    async function run(fleet, { tamper, asProgram } = {}) {
      const { question } = fleet;
      cluster = clusterOf(fleet, statuses, tamper);
      const args = ['--strict', `--${question.replace('B', '-b')}`, values[question]];
      const isTrue = () => cluster.podsAtTheEnd().every((pod) => isTrueOf(pod, question));
      if (asProgram) return { passes: (await stage.once('fleet', { args })).code === 0, isTrue: isTrue(), causes: [] };
      queries[question] ??= await queryFrom({ strict: true, timeout: '0s', [question]: [values[question]] });
      const report = await askFleet(queries[question], {
        clock: systemClock,
        environment: stage.env,
        showProgress() {},
      });
      const causes = report.pods.flatMap(({ behind }) => (behind ? `${behind.reason}: ${behind.message}` : []));
      return { passes: allTaken(report), isTrue: isTrue(), causes };
    }

    // Every kind of bundle alone, under every version, and then mixtures.
    const alone = kinds.flatMap((bundle) =>
      VERSIONS.map((version) => ({
        question: bundle.fails[0] ?? 'distrusts',
        pods: [{ sidecars: [{ version, bundle }], life: 'stays' }],
      })),
    );
    const fleets = [...fc.sample(fleetsOf(kinds), { seed: 20, numRuns: FLEETS, unbiased: true }), ...alone];
    const describe = (fleet) =>
      JSON.stringify(fleet, (key, value) => (['fields', 'later'].includes(key) ? Object.keys(value) : value));
    const untrue = [];
    let healthy = 0;
    for (const [index, fleet] of fleets.entries()) {
      const { passes, isTrue, causes } = await run(fleet, { asProgram: index < 4 });
      if (!isTrue) untrue.push({ fleet, causes });
      expect(passes && !isTrue, `a false all-clear: ${describe(fleet)}`).toBe(false);
      if (!fleet.pods.every((pod) => isHealthy(pod, fleet.question))) continue;
      healthy++;
      expect(passes, `a healthy fleet is behind: ${describe(fleet)}`).toBe(true);
    }
    expect(Math.min(healthy, untrue.length)).toBeGreaterThan(FLEETS / 10);

    const missed = [];
    for (const [row, { cause, undo, tamper }] of Object.entries(UNDONE)) {
      await undo?.();
      let isCaught = false;
      const isLikely = ({ causes }) => causes.some((one) => cause.test(one));
      for (const { fleet } of untrue.toSorted((a, b) => isLikely(b) - isLikely(a))) {
        const { passes, isTrue } = await run(fleet, { tamper });
        if ((isCaught = passes && !isTrue)) break;
      }
      if (!isCaught) missed.push(row);
      vi.resetAllMocks();
    }
    expect(missed).toEqual([]);
  }, 240_000);
});
