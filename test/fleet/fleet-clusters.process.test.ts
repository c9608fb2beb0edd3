// One verdict on two real API servers. They are this file's own, since -A sees every pod.
import { cpSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { startApiServer } from '../support/api-server.ts';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { LIST_PODS, podsIn, routeToPods, sidecarContainer, sidecarsOn } from '../support/fleet-scene.ts';
import { replaceFile } from '../support/folders.ts';
import { adminCall, newNamespace } from '../support/kube.ts';
import { asInCluster } from '../support/mounts.ts';
import { needs, needsNamespaces } from '../support/needs.ts';
import { scene } from '../support/scene.ts';

const BOTH = ['--context', 'eu', '--context', 'us'];
const root = newCa();
let servers;

/** Each cluster has two namespaces with a pod each. Its context has the first of them. */
async function twoClusters() {
  const stage = scene();
  const { holding, file } = sidecarsOn(stage);
  async function place(name, server) {
    const proxy = await stage.proxy(server.cluster.server, { ca: server.cluster.ca });
    const sidecar = await holding(tlsFields(issue({ name, issuer: root }), root));
    const namespaces = [await newNamespace(server.cluster), await newNamespace(server.cluster)];
    const accounts = await Promise.all(namespaces.map((namespace) => namespace.account([LIST_PODS])));
    for (const namespace of namespaces) {
      await podsIn(namespace).addPod('web', sidecar.port);
      stage.after(() => adminCall(server.cluster, 'DELETE', `${namespace.core}/pods?gracePeriodSeconds=0`));
    }
    const { token } = server.cluster;
    return { name, server, proxy, route: routeToPods(proxy), sidecar, namespaces, accounts, token };
  }
  const places = await Promise.all([place('eu', servers[0]), place('us', servers[1])]);
  stage.env.KUBECONFIG = stage.path('kubeconfig');
  function logIn(tokens = {}) {
    const config = {
      clusters: places.map(({ name, proxy }) => ({
        name,
        cluster: { server: proxy.url, 'certificate-authority-data': btoa(proxy.ca) },
      })),
      users: places.map(({ name, token }) => ({ name, user: { token: tokens[name] ?? token } })),
      contexts: places.map(({ name, namespaces }) => ({
        name,
        context: { cluster: name, user: name, namespace: namespaces[0].name },
      })),
      'current-context': 'eu',
    };
    replaceFile(stage.env.KUBECONFIG, JSON.stringify(config));
  }
  logIn();
  const fleet = (...args) => stage.once('fleet', { args });
  async function report(...args) {
    const { code, stdout } = await fleet('--json', ...args);
    const { taken, pods, problems } = JSON.parse(stdout);
    const names = pods.map(({ cluster, namespace, pod }) => `${cluster}/${namespace}/${pod}`).sort();
    return { code, taken, pods: names, problems };
  }
  const podsOf = ({ name, namespaces }) => namespaces.map((namespace) => `${name}/${namespace.name}/web`);
  return { stage, eu: places[0], us: places[1], logIn, file, fleet, report, podsOf };
}

needs('kube-apiserver')('fleet over two clusters', () => {
  beforeAll(async () => void (servers = await Promise.all([startApiServer(), startApiServer()])));
  afterAll(() => Promise.all(servers.map((server) => server.stop())));

  it('covers the contexts and namespaces that it is given, and refreshes them all', async () => {
    const { eu, us, file, fleet, report, podsOf } = await twoClusters();
    expect((await report()).pods).toEqual([podsOf(eu)[0]]);
    expect((await report(...BOTH)).pods).toEqual([podsOf(eu)[0], podsOf(us)[0]]);
    const named = us.namespaces.flatMap(({ name }) => ['-n', name]);
    expect((await report('--context', 'us', ...named)).pods).toEqual(podsOf(us).sort());
    expect(await report(...BOTH, '-A', '--refresh', '--trusts', file('root.crt', root.cert))).toMatchObject({
      pods: [...podsOf(eu), ...podsOf(us)].sort(),
      problems: [],
    });
    for (const { route } of [eu, us]) expect(route.asked.filter((line) => line.startsWith('POST'))).toHaveLength(2);
    expect((await fleet(...BOTH, '-A', '--certificates')).stdout).toMatch(/ca +CN=root +CN=root +\w+ +4 +eu\//);
  });

  it("finds the readers of the context's Secret in every namespace, and not those of its namesakes", async () => {
    const { eu, report } = await twoClusters();
    const [own, other] = eu.namespaces;
    await own.call('DELETE', `${own.core}/pods?gracePeriodSeconds=0`);
    await other.call('DELETE', `${other.core}/pods?gracePeriodSeconds=0`);
    const reading = (source) => {
      const containers = [{ ...sidecarContainer(eu.sidecar.port), env: [{ name: 'CERTFERRY_SOURCE', value: source }] }];
      return { spec: { containers } };
    };
    await podsIn(own).addPod('home', 0, reading('secret://db'));
    await podsIn(other).addPod('abroad', 0, reading(`secret://${own.name}/db`));
    await podsIn(other).addPod('namesake', 0, reading('secret://db'));
    const chosen = async (...args) =>
      (await report('--uses', 'secret://db', ...args)).pods.map((name) => name.split('/')[2]).sort();
    expect(await chosen()).toEqual(['abroad', 'home']);
    expect(await chosen('-n', own.name)).toEqual(['home']);
    expect(await chosen('-A')).toEqual(['abroad', 'home', 'namesake']);
  });

  it('shows the progress of each cluster, and passes only once both have moved', async () => {
    const { stage, eu, us, file } = await twoClusters();
    const next = newCa('new');
    const moved = tlsFields(issue({ issuer: next }), next);
    const gate = [...BOTH, '-A', '--wait', '--trusts', file('new.crt', next.cert)];
    const fleet = stage.spawn('fleet', { args: gate });
    await expect.poll(() => fleet.stderr).toMatch(/^eu: 0 of 2 pods; waiting for \w+\/web.*\nus: 0 of 2 pods/);
    eu.sidecar.source.set(moved);
    await expect.poll(() => fleet.stderr).toContain('eu: 2 of 2 pods\n');
    expect(fleet.running).toBe(true);
    us.sidecar.source.set(moved);
    expect(await fleet.exited).toBe(0);
    expect(fleet.stdout).toMatch(/^CLUSTER +NAMESPACE +POD .*\n(eu .* taken .*\n){2}(us .* taken .*\n){2}$/);
  });

  it('names each place where it cannot look, and still reports on the others', async () => {
    const { stage, eu, us, logIn, fleet, report, podsOf } = await twoClusters();
    const behind = (pods, problem) => ({ code: 1, taken: false, pods: pods.sort(), problems: [problem] });
    const problem = (cluster, namespace, reason) => ({ cluster, namespace, reason, message: expect.any(String) });
    expect(await report('-A', '--context', 'eu', '--context', 'uk', '--wait')).toEqual(
      behind(podsOf(eu), problem('uk', null, 'KubeconfigUnusable')),
    );

    const [own, other] = us.namespaces;
    await own.call('PATCH', `${own.core}/pods/web`, { metadata: { labels: { app: 'other' } } });
    expect(await report(...BOTH, '-l', 'app=web')).toEqual(
      behind([podsOf(eu)[0]], problem('us', own.name, 'NoPodsMatch')),
    );

    logIn({ us: us.accounts[0].token });
    expect(await report('--context', 'us', '-n', own.name, '-n', other.name, '--wait')).toEqual(
      behind([podsOf(us)[0]], problem('us', other.name, 'PodsForbidden')),
    );
    expect((await fleet(...BOTH, '-A')).stderr).toMatch(/cluster us: PodsForbidden: .*in all namespaces/);

    logIn({ us: 'expired' });
    expect(await report(...BOTH, '-A')).toEqual(behind(podsOf(eu), problem('us', null, 'LoginRejected')));
    const waiting = stage.spawn('fleet', { args: [...BOTH, '-A', '--wait'] });
    await expect.poll(() => waiting.stderr).toMatch(/us: .*Log in again/);
    logIn();
    expect(await waiting.exited).toBe(0);
  });

  needsNamespaces()('inside a pod', () => {
    it("takes --context from a kubeconfig or fails, and never for the pod's own cluster", async () => {
      const { stage, eu, us } = await twoClusters();
      const inPod = await asInCluster(stage, { ...eu.accounts[0], server: eu.proxy.url, ca: eu.proxy.ca });
      const fleet = (...args) => stage.once('fleet', { ...inPod, args });
      expect(await fleet()).toMatchObject({ code: 0, stdout: expect.stringMatching(/web +taken/) });
      expect(await fleet('--context', 'us')).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/Set KUBECONFIG/),
      });
      cpSync(stage.env.KUBECONFIG, stage.path('.kube/config'));
      expect((await fleet('--context', 'us')).code).toBe(0);
      expect([eu, us].map(({ route }) => route.asked.length)).toEqual([1, 1]);
    });
  });

  it('counts a cluster that is down as behind, and passes once it is back', async () => {
    const { stage, eu, us, report, podsOf } = await twoClusters();
    await us.server.halt();
    const down = await report(...BOTH, '-A', '--expiring', '1m');
    const waiting = stage.spawn('fleet', { args: [...BOTH, '-A', '--wait'] });
    await expect.poll(() => waiting.stderr).toMatch(/eu: 2 of 2 pods\nus: cannot list the pods/);
    await us.server.resume();
    expect(down).toMatchObject({
      code: 1,
      pods: podsOf(eu).sort(),
      problems: [{ cluster: 'us', reason: 'ClusterUnreachable' }],
    });
    expect(await waiting.exited).toBe(0);
  });
});
