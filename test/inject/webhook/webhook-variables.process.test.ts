import { expect, it } from 'vitest';
import { variablesOf } from '../../support/injection.ts';
import { plainPod, sidecarsOf, workloadOf } from '../../support/injector.ts';
import { needs } from '../../support/needs.ts';
import { reply } from '../../support/proxy.ts';
import { webhookScene } from '../../support/webhook-scene.ts';

const FED = { 'certferry/env': 'DB_PASSWORD=aws-sm://prod/db#password', 'certferry/rollout': 'self' };

needs('kube-apiserver', 'helm')('the webhook, for variables', () => {
  it('refuses certferry/env at apply on a cluster without fileKeyRef, and names the way that works', async () => {
    const fault = ({ url }, response) => url === '/version' && reply(response, 200, { major: '1', minor: '33+' });
    const { tryOut } = await webhookScene({ fault });
    const { refusal } = await tryOut(workloadOf('Deployment', plainPod(FED)));
    expect(refusal).toMatch(/this cluster is 1\.33.*certferry\/formats: env.*shell/);
  });

  it("asks the API server for its version, and takes `self` from a pod's owner", async () => {
    const { tryOut, namespace } = await webhookScene();
    const { minor } = await namespace.call('GET', '/version');
    const { warnings } = await tryOut(workloadOf('Deployment', plainPod(FED)));
    expect(warnings.filter((warning) => warning.includes('fileKeyRef'))).toEqual(
      parseInt(minor) < 35 ? [expect.stringMatching(/This 1\.34 cluster.*formats: env/)] : [],
    );
    expect(warnings.join()).toMatch(/may not get, patch deployments \S+\/web /);

    const pod = plainPod({ 'certferry/watch-env': 'true', 'certferry/rollout': 'self' });
    pod.spec.containers[0].envFrom = [{ secretRef: { name: 'db' } }];
    expect((await tryOut(pod)).refusal).toMatch(/"self" needs a pod of a Deployment/);
    pod.metadata.labels['rollouts-pod-template-hash'] = '5d9';
    pod.metadata.ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'shop-api-5d9', uid: 'u', controller: true },
    ];
    const { object } = await tryOut(pod);
    expect(variablesOf(sidecarsOf(object)[0]).CERTFERRY_ROLLOUT).toBe('rollout/shop-api');
  });
});
