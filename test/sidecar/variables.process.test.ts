// Restarts for variables, with a folder in the kubelet's place so that its cache can be made to lag.
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { modeOf } from '../support/folders.ts';
import { mayRead, uniqueName } from '../support/kube.ts';
import { needs, needsNamespaces } from '../support/needs.ts';
import { blocksOf } from '../support/pages.ts';
import { kubeScene } from '../support/places.ts';
import { output, until } from '../support/processes.ts';
import { scene } from '../support/scene.ts';
import { secretValue } from '../support/secrets.ts';

const labels = { app: 'web' };
const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'none' }] } };
const mayRoll = { apiGroups: ['apps'], resources: ['deployments'], resourceNames: ['web'], verbs: ['get', 'patch'] };
const TEN = Array.from({ length: 10 }, (_, index) => `db-${index}`);

async function watching(names = ['db']) {
  const { stage, namespace } = await kubeScene({ rules: [mayRead('secrets', ...names), mayRoll] });
  const path = `/apis/apps/v1/namespaces/${namespace.name}/deployments`;
  await namespace.call('POST', path, {
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template },
  });
  const copies = names.map((name) => stage.folder({}, `kubelet/secret/${name}`));
  const store = async (password, more) => {
    for (const name of names) await namespace.putSecret(name, { password, ...more });
  };
  const cache = (password) => copies.forEach((copy) => copy.set({ password }));
  const first = secretValue();
  await store(first);
  cache(first);
  const watchVariables = names.map((name) => `secret://${name}#password`).join('\n');
  const settings = { watchVariables, kubeletCopies: stage.path('kubelet'), env: { POD_ROLLED_AT: '' } };
  const rollouts = async () => (await namespace.call('GET', `${path}/web`)).metadata.generation - 1;
  return { stage, first, store, cache, settings, rollouts };
}

needs('kube-apiserver')('WATCH_VARIABLES', () => {
  it('rolls for no unused key, and for ten Secrets only once the last has changed', async () => {
    const { stage, first, store, settings, rollouts } = await watching(TEN);
    const sidecar = await stage.run({ ...settings, rollout: 'deployment/web' });
    await sidecar.settled();
    await store(first, { unused: secretValue() });
    await sidecar.caughtUp();
    expect(await rollouts()).toBe(0);

    await store(secretValue());
    await sidecar.behind({ Notified: 'AwaitingReplacement' });
    await expect.poll(rollouts).toBe(1);
    const last = (message) => new Date(sidecar.logged(message).at(-1).time);
    await expect.poll(() => last(/^notified/) - last(/^wrote a new set/)).toBeGreaterThan(1500);
  });

  it.each(['init', 'the sidecar'])(
    'holds a pod whose kubelet was behind when %s wrote, and rolls only once it has caught up',
    async (writer) => {
      const { stage, store, cache, settings, rollouts } = await watching();
      const [rolling, second] = [{ ...settings, rollout: 'deployment/web' }, secretValue()];
      await store(second);
      if (writer === 'init') expect((await stage.once('init', rolling)).code).toBe(0);
      const sidecar = await stage.run(rolling);
      await sidecar.behind({ Notified: 'KubeletBehind' });
      expect([(await sidecar.get('/readyz')).code, await rollouts()]).toEqual([200, 0]);
      cache(second);
      await sidecar.behind({ Notified: 'AwaitingReplacement' });
      await expect.poll(rollouts).toBe(1);
    },
  );

  it('signals only once the kubelet has the value, and spares no process that started meanwhile', async () => {
    const { stage, store, cache, settings } = await watching();
    const [title, second] = [uniqueName('app'), secretValue()];
    const restarting = { ...settings, process: title, signal: 'SIGTERM', splay: '0s' };
    await stage.once('init', restarting);
    const original = await stage.app({ title });
    const sidecar = await stage.run(restarting);
    await sidecar.settled();

    await store(second);
    await sidecar.behind({ Notified: 'KubeletBehind' });
    expect(original.running).toBe(true);
    await original.stop('SIGKILL');
    cache(second);
    const doubtful = await stage.app({ title });
    expect(await doubtful.exited).toBe('SIGTERM');
    expect((await sidecar.bundle()).taken).toBe(false);
    const successor = await stage.app({ title });
    await sidecar.caughtUp();
    expect(successor.running).toBe(true);
  });
});

needs('kube-apiserver')('ROLLOUT=self', () => {
  const ARGO = 'argoproj.io/v1alpha1';
  const rollouts = {
    metadata: { name: 'rollouts.argoproj.io' },
    spec: {
      group: 'argoproj.io',
      scope: 'Namespaced',
      names: { plural: 'rollouts', kind: 'Rollout' },
      versions: [
        {
          name: 'v1alpha1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  };

  it.each([
    ['a Deployment', 'pod-template-hash', {}, [1, 0]],
    ['an Argo Rollout', 'rollouts-pod-template-hash', { template }, [0, 1]],
    [
      'the Deployment that a Rollout takes its template from',
      'rollouts-pod-template-hash',
      { workloadRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
      [1, 0],
    ],
  ])('finds and rolls %s', async (_, label, spec, expected) => {
    const argo = { ...mayRoll, apiGroups: ['argoproj.io'], resources: ['rollouts'] };
    const { stage, namespace } = await kubeScene({ rules: [mayRoll, argo, { resources: ['pods'], verbs: ['get'] }] });
    await namespace
      .call('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', rollouts)
      .catch((error) => expect(error.status).toBe(409));
    const paths = [`apps/v1/namespaces/${namespace.name}/deployments`, `${ARGO}/namespaces/${namespace.name}/rollouts`];
    const metadata = { name: 'web' };
    await namespace.call('POST', `/apis/${paths[0]}`, {
      metadata,
      spec: { selector: { matchLabels: labels }, template },
    });
    await until('the CRD', () =>
      namespace.call('POST', `/apis/${paths[1]}`, { apiVersion: ARGO, kind: 'Rollout', metadata, spec }),
    );
    const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web-5d9', uid: 'u', controller: true };
    await namespace.call('POST', `${namespace.core}/pods`, {
      metadata: { name: 'web-5d9-x', labels: { [label]: '5d9' }, ownerReferences: [owner] },
      spec: { ...template.spec, serviceAccountName: 'web' },
    });

    const source = stage.folder({ a: '1' });
    const env = { POD_ROLLED_AT: '', POD_NAME: 'web-5d9-x' };
    const settings = { source: source.reference, rollout: 'self', env };
    const changed = expected[0] ? 'deployments' : 'rollouts';
    expect((await stage.once('check', settings)).stdout).toContain(`may get, patch ${changed} ${namespace.name}/web`);
    const sidecar = await stage.run(settings);
    await sidecar.settled();
    source.set({ a: '2' });
    await sidecar.behind({ Notified: 'AwaitingReplacement' });
    const objects = await Promise.all(paths.map((path) => namespace.call('GET', `/apis/${path}/web`)));
    expect(objects.map((object) => object.metadata.generation - 1)).toEqual(expected);
  });
});

it('keeps the last good variables, in a file for their owner alone, when a value cannot be written', async () => {
  const stage = scene();
  const password = secretValue(' $(HOME)');
  const source = stage.folder({ password });
  const sidecar = await stage.run({ variables: `DB_PASSWORD=${source.reference}#password` });
  await sidecar.settled();
  source.set({ password: secretValue("'") });
  await sidecar.behind({ Accepted: 'VariableUnusable' });
  expect(stage.files()).toEqual({ 'variables.env': `DB_PASSWORD='${password}'\n` });
  expect(modeOf(`${stage.dir}/variables.env`)).toBe('600');
});

it("gives the page's shell command a value that the kubelet's file cannot hold", async () => {
  const stage = scene();
  const password = secretValue(" it's $HOME");
  const source = stage.folder({ DB_PASSWORD: password }).reference;
  expect((await stage.once('init', { source, formats: 'env' })).code).toBe(0);
  const { command } = parse(
    blocksOf('docs/tasks/rotate-a-password.md').findLast(({ language }) => language === 'yaml').text,
  );
  const [shell, ...words] = command.map((word) =>
    word.replace('/var/run/certferry/certs', stage.dir).replace('shop-api', 'printenv DB_PASSWORD'),
  );
  expect(await output(shell, words)).toBe(`${password}\n`);
});

needsNamespaces()('a restart signal for variables', () => {
  it('is not taken when a supervisor starts the process again in the same container', async () => {
    const stage = scene();
    // As in a pod, the first process only holds the namespace, and each container's own has no parent in it.
    const pod = stage.launch(
      'unshare',
      ['-rpf', '--mount-proc', '--kill-child', 'sh', '-c', 'echo up; exec cat'],
      {},
      'SIGKILL',
    );
    await until('the namespace', () => pod.stdout);
    const enter = [
      '-t',
      String(pod.pid),
      '-U',
      '-m',
      `--pid=/proc/${pod.pid}/ns/pid_for_children`,
      '--preserve-credentials',
    ];
    try {
      const source = stage.folder({ password: secretValue() });
      const settings = {
        variables: `DB_PASSWORD=${source.reference}`,
        process: 'sleep',
        signal: 'SIGTERM',
        splay: '0s',
      };
      const sidecar = await stage.run({ ...settings, wrapper: ['nsenter', ...enter] });
      stage.launch('nsenter', [...enter, 'sh', '-c', 'while true; do sleep 1000; done']);
      await sidecar.settled();
      source.set({ password: secretValue() });
      await sidecar.behind({ Notified: 'ContainerNotRestarted' });
    } finally {
      await pod.stop('SIGKILL');
    }
  });
});
