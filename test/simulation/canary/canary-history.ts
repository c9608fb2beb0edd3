// One seeded history of a workload with a canary: changes and faults, then a good set, then the old leaves' expiry,
// and then a bad set during which every pod is replaced.
import { lifetimeOf } from '../../../src/sidecar/reconcile/expiry.ts';
import { seeded } from '../../support/random.ts';
import { CanaryJudge } from './canary-judge.ts';
import { LeaseServer, SERVER_START } from './lease-server.ts';
import { canarySpec } from './ledger.ts';
import { ModelPod } from './model-pod.ts';
import { Timeline } from './timeline.ts';

const MINUTE = 60_000;
/** When the old leaves expire. */
const EXPIRY = 60 * MINUTE;
const MOST_SKEW = 10 * MINUTE;

const leafUntil = (end) =>
  lifetimeOf({
    validFrom: new Date(SERVER_START + end - 100 * MINUTE).toUTCString(),
    validTo: new Date(SERVER_START + end).toUTCString(),
  });
const [OLD_LEAF, NEW_LEAF] = [leafUntil(EXPIRY), leafUntil(EXPIRY + 1000 * MINUTE)];

/** The settings that a rolling update goes through: first another trial, then other files too. */
const TEMPLATES = [{}, { trial: '25s' }, { trial: '5s', keyFormat: 'stored' }].map((settings) =>
  ['tls', 'ca'].map((bundle) => canarySpec(settings, bundle)),
);

/** Resolves to the first breach of a promise, if there is one. `tamper` undoes a safeguard. */
export async function runCanaryHistory(seed, tamper = {}) {
  const random = seeded(seed);
  const timeline = new Timeline();
  const server = new LeaseServer(timeline, random);
  const judge = new CanaryJudge(timeline);
  const bundleNames = random() < 0.25 ? ['tls', 'ca'] : ['tls'];
  const size = 2 + random.below(random() < 0.1 ? 49 : 7);
  const [sets, pods, contents] = [new Map(), [], []];
  const setsByName = new Map();
  let [template, versions] = [0, 0];

  const live = () => pods.filter(({ isGone, isTerminating }) => !isGone && !isTerminating);
  const world = {
    timeline,
    random,
    server,
    tamper: { api: (api) => api, ...tamper },
    newest: (bundle) => sets.get(bundle),
    setNamed: (name) => setsByName.get(name),
    onTry: (...trial) => judge.tried(...trial),
    onDeath: (pod) => (pod.die(), addPod()),
  };
  server.onWrite = (before, after) => judge.wrote(before, after);
  server.onKeep = (before, after) => judge.kept(before, after, world.setNamed);

  function addPod() {
    const pod = new ModelPod(world, `pod-${pods.length}`, TEMPLATES[template].slice(0, bundleNames.length));
    if (random() < 0.3) pod.skew = (2 * random() - 1) * MOST_SKEW;
    pods.push(pod);
  }

  function publish(bundle, content) {
    const name = `v${++versions}`;
    content.names.push(name);
    const reading = { state: 'present', version: name, fields: new Map([['value', Buffer.from(content.digest)]]) };
    const readings = new Map([['secret://web-tls', reading]]);
    sets.set(bundle, { ...content, content, name, version: versions, reading, readings });
    setsByName.set(name, sets.get(bundle));
    for (const pod of live()) pod.readSources();
  }

  function change(kind, bundle = random.pick(bundleNames), leaf = OLD_LEAF) {
    contents.push({ digest: `content-${contents.length}`, kind, leaf, names: [], restarts: 0 });
    publish(bundle, contents.at(-1));
  }

  function liveCanary() {
    const canaries = server.records.flatMap(({ claims, verdict }) => (verdict ? [] : claims.map(({ pod }) => pod)));
    return live().find(({ name }) => canaries.includes(name));
  }

  /** Faults fall on the canary far more often than chance would have it. */
  const victim = () => (random() < 0.6 && liveCanary()) || random.pick(live());

  function setFault(holder, fault) {
    holder.fault = fault;
    server.applyFaults();
    if (!fault) for (const pod of live()) if (holder === server || holder === pod.link) pod.readSources();
  }

  function faultForAWhile(holder, faults) {
    setFault(holder, random.pick(faults));
    timeline.after(random() * 1.5 * MINUTE, () => isStormy && setFault(holder, undefined));
  }

  function replace(pod, seesApplicationEnd = random() < 0.4) {
    // The rest cannot tell, in time, a pod that leaves in another way from one that died.
    const isInTouch = pod.sidecar && !pod.link.fault && !server.fault && !pod.link.watchLag;
    pod.leftCleanly = isInTouch && !isStormy;
    pod.wasShutDown = true;
    pod.shutDown(seesApplicationEnd);
    addPod();
  }

  const forgetAll = () => contents.forEach((content) => content.restarts++);

  async function heal() {
    setFault(server, undefined);
    for (const pod of live()) {
      Object.assign(pod.link, { watchLag: 0, sourceLag: 0 });
      setFault(pod.link, undefined);
      await pod.startSidecar();
    }
  }

  const EVENTS = [
    [4, () => change('good')],
    [6, () => change(random.pick(['bad', 'bad', 'crashing', 'lethal']))],
    [2, () => world.onDeath(victim())],
    [2, () => replace(victim())],
    [2, () => faultForAWhile(victim().link, ['refuses', 'hangs', 'loses replies'])],
    [1, () => faultForAWhile(server, ['refuses', 'hangs', 'forbids', 'loses replies'])],
    [2, () => (victim().link[random.pick(['sourceLag', 'sourceLag', 'watchLag'])] = random() * MINUTE)],
    [1, () => (victim().skew = (2 * random() - 1) * MOST_SKEW)],
    [
      2,
      function killSidecar() {
        const pod = victim();
        pod.killSidecar();
        timeline.after(random() ** 3 * MINUTE, () => pod.startSidecar());
      },
    ],
    [
      1,
      async function rollingUpdate() {
        template = Math.min(template + 1, TEMPLATES.length - 1);
        for (const pod of live().slice(0, 1 + random.below(5))) {
          if (!pod.isGone) replace(pod);
          await timeline.advance(random() * 5000);
        }
      },
    ],
    [
      1,
      async function editByHand() {
        forgetAll();
        if (random() < 0.5) {
          server.delete();
          await timeline.advance(random() * 20_000);
          // The pods have made it again meanwhile, so it is wiped a second time.
          forgetAll();
        }
        server.replace();
      },
    ],
    [1, () => server.emptySecret()],
    [
      1,
      async function changeTwiceWhileOneLags() {
        victim().link.sourceLag = MINUTE;
        change('good', 'tls');
        await timeline.advance(random() * 40_000);
        change('good', 'tls');
      },
    ],
    [
      1,
      function relabel() {
        const { content } = sets.get('tls');
        content.restarts++;
        publish('tls', content);
      },
    ],
    [
      1,
      async function relabelBeforeAWitness() {
        await heal();
        // Long enough for a stalled watch to be made anew.
        await timeline.advance(5.1 * MINUTE);
        const forgetful = live().slice(1);
        for (const pod of forgetful) pod.killSidecar();
        publish('tls', sets.get('tls').content);
        for (const pod of forgetful) await pod.startSidecar();
        await timeline.advance(5000);
      },
    ],
  ].flatMap(([weight, event]) => Array(weight).fill(event));

  let isStormy = true;
  for (const bundle of bundleNames) change('good', bundle);
  for (let count = 0; count < size; count++) addPod();
  await timeline.advance(2000);
  for (let left = 3 + random.below(10); left > 0 && timeline.elapsed < 12 * MINUTE; left--) {
    await random.pick(EVENTS)();
    await timeline.advance(random() ** 3 * 1.5 * MINUTE);
  }

  // The last sets are good, and may come while the faults last. In a tenth of the histories the Lease never works again.
  const losesLease = random() < 0.1;
  const comesInCalm = random() < 0.3;
  if (comesInCalm) {
    await heal();
    await timeline.advance(5.1 * MINUTE);
    isStormy = false;
  }
  server.forbidsCreating = losesLease;
  if (losesLease || (comesInCalm && random() < 0.2)) server.delete();
  for (const bundle of bundleNames) change('good', bundle, NEW_LEAF);
  for (let left = random.below(4); left > 0; left--) {
    await timeline.advance(random() * 8000);
    if (comesInCalm) {
      // As in a drain, which may evict each canary in turn.
      for (let waits = 0; waits < 60 && !liveCanary(); waits++) await timeline.advance(1000);
      replace(liveCanary() ?? victim());
    } else if (random() < 0.5) world.onDeath(victim());
  }
  isStormy = false;
  await heal();
  await timeline.advance(8 * MINUTE);
  const hasConverged = !losesLease && bundleNames.every((bundle) => judge.converged(pods, sets.get(bundle), bundle));

  const { writes } = server;
  await timeline.advance(5 * MINUTE);
  if (server.writes > writes) judge.fail('the Lease or the Secret was written while nothing changed');

  if (live().some(({ bundles }) => bundles.some(({ currentSet }) => currentSet.leaf === OLD_LEAF))) {
    // A hold ends by the node's clock, like every other judgement of a certificate's dates.
    for (const pod of live()) pod.skew = Math.max(pod.skew, 0);
    for (const pod of live()) pod.readSources();
    await timeline.advance(EXPIRY - timeline.elapsed);
    judge.outlived(pods);
  }

  if (hasConverged) {
    const good = sets.get('tls');
    change(random.pick(['bad', 'crashing']), 'tls', NEW_LEAF);
    await timeline.advance(2000 + random() ** 2 * MINUTE);
    const firstNew = pods.length;
    for (const pod of live()) replace(pod);
    addPod();
    await timeline.advance(4 * MINUTE);
    judge.startedOnLastGood(pods.slice(firstNew), good, 'tls');
    change('good', 'tls', NEW_LEAF);
    await timeline.advance(6 * MINUTE);
    judge.converged(pods, sets.get('tls'), 'tls');
  }
  return judge.breach && `seed ${seed}, ${size} replicas, ${judge.breach}`;
}
