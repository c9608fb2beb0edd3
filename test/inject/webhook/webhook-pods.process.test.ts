import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { OWN_ANNOTATIONS } from '../../../src/api/annotations.ts';
import { injectPod } from '../../../src/inject/inject-pod.ts';
import { ADOPT, IMAGE, accessOf, collectionOf, plainPod, sidecarsOf, workloadOf } from '../../support/injector.ts';
import { mayRead, newNamespace, uniqueName } from '../../support/kube.ts';
import { needs } from '../../support/needs.ts';
import { reply } from '../../support/proxy.ts';
import { webhookScene } from '../../support/webhook-scene.ts';

const isAccessReview = ({ url }) => url.endsWith('/subjectaccessreviews');

needs('kube-apiserver', 'helm')('the webhook, called for pods', () => {
  it('injects a pod that has only generateName, alike in a dry run, and writes nothing itself', async () => {
    const resources = { limits: { memory: '99Mi' }, requests: { memory: '9Mi' } };
    const args = ['--resources', JSON.stringify(resources), '--image-pull-policy', 'never'];
    const { create, tryOut, proxy, webhook, namespace } = await webhookScene({ args });
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await namespace.call('PATCH', namespace.core, { metadata: { labels } });
    const pod = plainPod(ADOPT, { automountServiceAccountToken: false });
    const [dry, real] = [await tryOut(pod), await create(pod)];
    expect(real).toMatchObject({ warnings: [], object: { metadata: { name: expect.stringMatching(/^web-./) } } });
    expect(sidecarsOf(real.object)).toMatchObject([{ image: IMAGE, imagePullPolicy: 'Never', resources }]);
    const options = { image: IMAGE, namespace: namespace.name, defaultAccess: 'mount', resources };
    expect(real.object).toMatchObject(injectPod(pod, options).pod);
    expect(dry.object.spec).toEqual(real.object.spec);
    expect((await namespace.call('GET', `${namespace.core}/pods`)).items).toHaveLength(1);
    expect(proxy.requests.filter((request) => request.method !== 'GET' && !isAccessReview(request))).toEqual([]);
    expect(webhook.logged(/^injected/)).toMatchObject([{ name: 'web-', dryRun: true }, { dryRun: false }]);
    expect((await webhook.health('/metrics')).body).toContain('{route="mutate",result="injected"} 2\n');
    expect((await tryOut(plainPod({ 'certferry/proces': 'nginx' }))).refusal).toMatch(/mean certferry\/process\?/);
  });

  it('is called once for a pod, whose sidecar gets the automounted token only as any container would', async () => {
    const { tryOut, webhook, namespace } = await webhookScene();
    const tokensOf = ({ volumeMounts }) => volumeMounts.filter(({ name }) => name.startsWith('kube-api-access-'));
    const { object } = await tryOut(plainPod());
    expect(tokensOf(sidecarsOf(object)[0])).toEqual([tokensOf(object.spec.containers[0])[0]]);
    expect((await webhook.health('/metrics')).body).toContain('{route="mutate",result="unchanged"} 0\n');

    const account = { metadata: { name: 'tokenless' }, automountServiceAccountToken: false };
    await namespace.call('POST', `${namespace.core}/serviceaccounts`, account);
    for (const spec of [{ serviceAccountName: 'tokenless' }, { automountServiceAccountToken: false }])
      expect(tokensOf(sidecarsOf((await tryOut(plainPod(ADOPT, spec))).object)[0])).toEqual([]);
  });

  it('takes watch only if the service account may do all of it, also through a group', async () => {
    const { tryOut, namespace } = await webhookScene();
    await namespace.account([mayRead('secrets', 'web-tls')], 'reader');
    await namespace.account([{ ...mayRead('secrets', 'web-tls'), verbs: ['get', 'list'] }], 'getter');
    await namespace.account([mayRead('secrets', 'other')], 'stranger');
    const as = (serviceAccountName, annotations) =>
      tryOut(plainPod({ ...ADOPT, ...annotations }, { serviceAccountName }));
    const accounts = ['reader', 'getter', 'stranger', 'default'];
    const answers = await Promise.all(accounts.map((account) => as(account)));
    expect(answers.map(({ object }) => accessOf(object))).toEqual(['watch', 'mount', 'mount', 'mount']);
    expect(answers.flatMap(({ warnings }) => warnings)).toEqual([]);
    expect(accessOf((await as('reader', { 'certferry/ca': 'configmap://roots' })).object)).toBe('mount');
    expect(accessOf((await as('reader', { 'certferry/access': 'mount' })).object)).toBe('mount');
    const insisting = await as('getter', { 'certferry/access': 'watch' });
    expect(accessOf(insisting.object)).toBe('watch');
    expect(insisting.warnings).toEqual([
      expect.stringMatching(/\/getter may not watch secrets \w+\/web-tls /),
      expect.stringMatching(/run: kubectl .* create role .* --verb=watch --resource=secrets --resource-name=web-tls$/),
      expect.stringMatching(/run: kubectl .* create rolebinding .*:getter$/),
    ]);

    const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace.name}`;
    const metadata = { name: 'everyone' };
    await namespace.call('POST', `${rbac}/roles`, { metadata, rules: [{ apiGroups: [''], ...mayRead('secrets') }] });
    const subjects = [{ kind: 'Group', name: `system:serviceaccounts:${namespace.name}` }];
    await namespace.call('POST', `${rbac}/rolebindings`, {
      metadata,
      roleRef: { kind: 'Role', ...metadata },
      subjects,
    });
    await expect.poll(async () => accessOf((await as('default')).object), { interval: 500 }).toBe('watch');
  });

  it('takes mount, and says why, when permissions cannot be checked', async () => {
    const { tryOut, namespace, proxy, webhook } = await webhookScene({ args: ['--api-timeout', '3000ms'] });
    await namespace.grant('default', [mayRead('secrets', 'web-tls')]);
    const timedOut = { allowed: false, evaluationError: 'webhook: context deadline exceeded' };
    for (const [fault, cause] of [
      [(_, response) => reply(response, 403), 'answered 403'],
      [(_, response) => reply(response, 201, '<html>'), 'garbled'],
      [() => true, 'no answer within 3s'],
      [(_, response) => reply(response, 201, JSON.stringify({ status: timedOut })), 'deadline exceeded'],
    ]) {
      proxy.fault = fault;
      // An admission ends at its first failed review. With the same Secret, the next would share those still under way.
      const pod = plainPod();
      pod.spec.volumes[0].secret.secretName = uniqueName('tls');
      const { object, warnings } = await tryOut(pod);
      expect(accessOf(object)).toBe('mount');
      expect(warnings).toEqual([expect.stringMatching(`cannot check the permissions.*${cause}.*kubelet mounts`)]);
      // A controller shows no warnings to anybody.
      expect(JSON.parse(object.metadata.annotations['certferry/injected']).note).toContain(cause);
    }
    proxy.fault = undefined;
    expect(accessOf((await tryOut(plainPod())).object)).toBe('watch');
    expect((await webhook.health('/metrics')).body).toContain('access_check_failures_total 4\n');

    const asked = proxy.requests.length;
    const many = Array.from({ length: 51 }, (_, index) => `secret://s${index}`).join();
    const { object, warnings } = await tryOut(plainPod({ 'certferry/source': many }));
    expect([accessOf(object), ...warnings]).toEqual(['mount', expect.stringContaining('more than 150')]);
    expect(proxy.requests.slice(asked).filter(isAccessReview)).toEqual([]);
  });

  it('refuses a misspelt prefix, and lets a pod choose resources only where that is allowed', async () => {
    const { tryOut } = await webhookScene();
    const misspelt = plainPod({ 'certferry/volume': 'tls', 'certfery/process': 'nginx' });
    for (const object of [misspelt, workloadOf('Deployment', misspelt)])
      expect((await tryOut(object)).refusal).toEqual(expect.stringContaining('"certfery/process" does nothing'));
    expect(sidecarsOf((await tryOut(plainPod({ ...ADOPT, 'certferry/inject': 'false' }))).object)).toEqual([]);

    const sized = plainPod({ ...ADOPT, 'certferry/resources': 'limits: { memory: 99Mi }' });
    expect((await tryOut(sized)).refusal).toMatch(/Remove this annotation, or set allowResources/);
    const allowing = await webhookScene({ args: ['--allow-resources'] });
    expect(sidecarsOf((await allowing.tryOut(sized)).object)[0].resources.limits).toEqual({ memory: '99Mi' });
  });

  it('sets no IDs on OpenShift, which it sees from the API or from the pod', async () => {
    const idsOf = ({ object }) =>
      Object.keys(sidecarsOf(object)[0].securityContext).filter((key) => /^runAs[UG]/.test(key));
    const plain = await webhookScene();
    expect(idsOf(await plain.tryOut(plainPod()))).toHaveLength(2);
    expect(idsOf(await plain.tryOut(plainPod({ ...ADOPT, 'openshift.io/scc': 'restricted-v2' })))).toEqual([]);

    let attempts = 0;
    const fault = ({ url }, response) =>
      url === '/apis/security.openshift.io' && reply(response, attempts++ === 0 ? 503 : 200, { kind: 'APIGroup' });
    const { tryOut } = await webhookScene({ fault });
    await expect.poll(async () => idsOf(await tryOut(plainPod())), { interval: 500 }).toEqual([]);
    // With no user in the spec, this template would be refused anywhere else.
    const unassigned = plainPod(ADOPT, { securityContext: { runAsNonRoot: true } });
    expect((await tryOut(workloadOf('Deployment', unassigned))).refusal).toBeUndefined();
    expect((await plain.tryOut(workloadOf('Deployment', unassigned))).refusal).toMatch(/certferry\/run-as-user/);
  });

  it('adds no second sidecar when it is called again, after another webhook has put a container first', async () => {
    const { stage, tryOut, webhook, namespace, chart } = await webhookScene();
    const other = createServer({ cert: webhook.leaf.cert, key: webhook.leaf.key }, async (request, response) => {
      const { request: review, ...envelope } = await json(request);
      const patch = btoa(
        JSON.stringify([{ op: 'add', path: '/spec/initContainers/0', value: { name: 'x', image: 'x' } }]),
      );
      const answer = { uid: review.uid, allowed: true, patchType: 'JSONPatch', patch };
      reply(response, 200, { ...envelope, response: answer }, { 'content-type': 'application/json' });
    });
    await once(other.listen(0, '127.0.0.1'), 'listening');
    const ours = chart.one('MutatingWebhookConfiguration');
    const clientConfig = { url: `https://127.0.0.1:${other.address().port}`, caBundle: btoa(webhook.ca.cert) };
    // Webhooks are called in the order of their names.
    const metadata = { name: `later.${namespace.name}` };
    const webhooks = [{ ...ours.webhooks[0], clientConfig, reinvocationPolicy: 'Never' }];
    await namespace.call('POST', collectionOf(ours), { metadata, webhooks });
    stage.after(() => namespace.call('DELETE', `${collectionOf(ours)}/${metadata.name}`));
    stage.after(() => other.close().closeAllConnections());

    const initContainers = async () => (await tryOut(plainPod())).object.spec.initContainers.map(({ name }) => name);
    await expect.poll(initContainers).toEqual(['x', 'certferry']);
    await expect.poll(() => webhook.logged(/^(injected|unchanged)/).at(-1).msg).toBe('unchanged');
  });

  it('fails closed for annotated pods in its namespaces, and is not asked about any other', async () => {
    const { tryOut, webhook, cluster, home } = await webhookScene();
    const mirror = { ...ADOPT, 'kubernetes.io/config.mirror': 'x' };
    expect(await webhook.review('/mutate', plainPod(mirror))).toEqual({
      uid: 'u-1',
      allowed: true,
      warnings: [expect.stringContaining('static pod')],
    });
    await webhook.program.stop('SIGKILL');
    for (const annotations of [ADOPT, { 'Certferry/volume': 'tls' }, { ...ADOPT, [OWN_ANNOTATIONS[0]]: 'x' }])
      expect((await tryOut(plainPod(annotations))).refusal).toMatch(/failed calling webhook/);
    const own = Object.fromEntries(OWN_ANNOTATIONS.map((name) => [name, 'x']));
    for (const annotations of [null, {}, own, { 'example.com/certferry': 'x', 'not-certferry/volume': 'tls' }])
      expect((await tryOut(plainPod(annotations))).refusal).toBeUndefined();
    for (const elsewhere of [home, await newNamespace(cluster)]) {
      await elsewhere.account([], 'default');
      expect(sidecarsOf((await tryOut(plainPod(), elsewhere.name)).object)).toEqual([]);
    }
    expect((await tryOut(workloadOf('Deployment', plainPod()))).refusal).toBeUndefined();
  });
});
