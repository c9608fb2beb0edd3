import { expect, it } from 'vitest';
import { needs } from '../../support/needs.ts';
import { kubeScene } from '../../support/places.ts';

const labels = { app: 'web' };
const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'none' }] } };

async function workload(kind = 'deployment', spec = {}) {
  const rules = [{ apiGroups: ['apps'], resources: [`${kind}s`], resourceNames: ['web'], verbs: ['get', 'patch'] }];
  const { stage, namespace } = await kubeScene({ rules });
  const path = `/apis/apps/v1/namespaces/${namespace.name}/${kind}s`;
  await namespace.call('POST', path, {
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  });
  const source = stage.folder({ a: '1' });
  const settings = { source: source.reference, rollout: `${kind}/web`, env: { POD_ROLLED_AT: '', POD_NAME: 'web-0' } };
  return {
    stage,
    source,
    settings,
    mark: async () =>
      (await namespace.call('GET', `${path}/web`)).spec.template.metadata.annotations?.['certferry/rolled-at'],
    revert: () => namespace.call('PATCH', `${path}/web`, { spec: { template: { metadata: { annotations: null } } } }),
    async changed(reason) {
      const sidecar = await stage.run(settings);
      await sidecar.settled();
      source.set({ a: '2' });
      await sidecar.behind({ Notified: reason });
      return sidecar;
    },
  };
}

needs('kube-apiserver')('a rollout', () => {
  it('is asked for again when a GitOps tool puts the annotation back', async () => {
    const { mark, revert, changed } = await workload();
    await changed('AwaitingReplacement');
    await revert();
    await expect.poll(mark).toBeDefined();
  });

  it('is pending across a restart of the sidecar, and over in the pod that inherits the volume', async () => {
    const { stage, settings, mark, changed } = await workload('statefulset');
    await (await changed('AwaitingReplacement')).stop();
    const restarted = await stage.run(settings);
    await restarted.behind({ Notified: 'AwaitingReplacement' });
    await restarted.stop();
    const rolledAt = await mark();
    await (await stage.run({ ...settings, env: { ...settings.env, POD_ROLLED_AT: rolledAt } })).caughtUp();
    expect(await mark()).toBe(rolledAt);
  });

  it.each([
    ['deployment', { paused: true }, /it is paused/],
    ['daemonset', { updateStrategy: { type: 'OnDelete' } }, /OnDelete/],
    ['statefulset', { updateStrategy: { rollingUpdate: { partition: 1 } } }, /partition/],
  ])('of a %s with %j says that it will not roll by itself', async (kind, spec, cause) => {
    const sidecar = await (await workload(kind, spec)).changed('RolloutPaused');
    expect(await sidecar.error()).toMatch(cause);
  });

  it('names a workload that does not exist, before any change', async () => {
    const { stage } = await kubeScene({
      rules: [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['get', 'patch'] }],
    });
    const sidecar = await stage.run({
      source: stage.folder({ a: '1' }).reference,
      rollout: 'deployment/wbe',
      env: { POD_ROLLED_AT: '' },
    });
    await sidecar.behind({ Notified: 'WorkloadNotFound' });
    expect(stage.files()).toEqual({ a: '1' });
  });

  it.each([
    ['has changed since the pod started', '2', 'AwaitingReplacement'],
    ['has not', '1', undefined],
  ])('that a config edit adds begins only if needed: the value %s', async (_, value, reason) => {
    const { stage, source, settings, mark } = await workload();
    const { rollout, ...rest } = settings;
    const sidecar = await stage.run({ ...rest, config: stage.config({ web: {} }) });
    await sidecar.settled('web');
    source.set({ a: value });
    await sidecar.caughtUp('web');
    stage.config({ web: { rollout } });
    const notified = async () =>
      (await sidecar.bundle('web')).conditions.find(({ type }) => type === 'Notified')?.reason;
    await expect.poll(notified).toBe(reason ?? 'ApplicationNotified');
    expect(Boolean(await mark())).toBe(Boolean(reason));
  });

  it.each([
    ['an ?optional source', (reference) => ({ source: `${reference}?optional` })],
    ['a bundle that is not required', (reference) => ({ source: reference, required: false })],
  ])('begins when %s arrives after the application could start', async (_, bundle) => {
    const { stage, settings, mark } = await workload();
    const sidecar = await stage.run({ ...settings, ...bundle(`file://${stage.path('late')}`) });
    await expect.poll(async () => (await sidecar.bundle()).sources[0].lastContact).toBeTruthy();
    await expect.poll(async () => (await sidecar.get('/readyz')).code).toBe(200);
    expect(await mark()).toBeUndefined();
    stage.folder({ a: '1' }, 'late');
    await sidecar.refresh();
    await expect.poll(mark).toBeDefined();
  });
});
