import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { shellContainer } from '../support/cluster.ts';
import { podScene } from '../support/pod-scene.ts';
import { secretValue } from '../support/secrets.ts';

it('rolls three replicas once for each change, and not for a new pod or an annotation', async () => {
  const { cluster, fleet } = await podScene();
  const replicaSets = async () => (await cluster.get('replicasets')).items.length;
  const values = async () => Promise.all((await cluster.pods('app=app')).map((pod) => cluster.logs(pod, 'app')));
  async function change() {
    const value = secretValue(" it's $HOME");
    await cluster.putSecret('db', { 'db-password': value });
    return `${value}\n`;
  }

  await change();
  await cluster.installWorkload('app', {
    replicas: 3,
    container: shellContainer('. /var/run/certferry/certs/secrets.env; echo "$DB_PASSWORD"; exec sleep 1000'),
    certferry: {
      settings: { source: 'secret://db', formats: ['env'], rollout: 'deployment/app' },
      rbac: { rollout: true },
    },
  });
  await cluster.ready('app=app', 3);
  for (const expected of [2, 3]) {
    const value = await change();
    const { metadata } = await cluster.get('secret', 'db');
    expect(
      await fleet('-l', 'app=app', '--wait', '--source-version', `secret://db=${metadata.resourceVersion}`),
    ).toMatchObject({ code: 0 });
    expect([await values(), await replicaSets()]).toEqual([[value, value, value], expected]);
  }

  await cluster.kubectl(['annotate', 'secret', 'db', 'note=1']);
  await cluster.kubectl(['delete', 'pod', (await cluster.pods('app=app'))[0].metadata.name]);
  await cluster.ready('app=app', 3);
  await sleep(3000);
  expect(await replicaSets()).toBe(3);
});
