// A scene with a Kubernetes namespace or an AWS account of its own, each behind a fault proxy.
import { inject } from 'vitest';
import { mayRead, newNamespace, writeKubeconfig } from './kube.ts';
import { awsAccount } from './moto.ts';
import { scene } from './scene.ts';

export async function kubeScene({ rules = [mayRead('secrets', 'web-tls')], cluster = inject('cluster'), host } = {}) {
  const stage = scene();
  const namespace = await newNamespace(cluster);
  const account = await namespace.account(rules);
  const proxy = await stage.proxy(cluster.server, { ca: cluster.ca, host });
  const connectAs = (overrides) =>
    writeKubeconfig(stage.path('kubeconfig'), { ...account, server: proxy.url, ca: proxy.ca, ...overrides });
  stage.env.KUBECONFIG = connectAs();
  return { stage, namespace, account, proxy, connectAs };
}

export async function awsScene() {
  const stage = scene();
  const own = await awsAccount(inject('moto'), { role: 'pod' });
  const proxy = await stage.proxy(inject('moto'));
  Object.assign(stage.env, { AWS_ENDPOINT_URL: proxy.url, AWS_REGION: 'us-east-1', CERTFERRY_POLL_INTERVAL: '200ms' });
  return { stage, own, proxy };
}
