// A Deployment of a static program in an image with no shell, annotated as docs/tasks/rotate-a-password.md says.
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { ROOT } from './build.ts';
import { RESTRICTED, required } from './cluster.ts';
import { blocksOf } from './pages.ts';
import { podScene } from './pod-scene.ts';
import { output, until } from './processes.ts';
import { leaksIn } from './secrets.ts';

const SELECTOR = 'app=shop-api';
const SLOW = { timeout: 180_000, interval: 300 };

export const pageBlock = (heading, index = 0) =>
  blocksOf('docs/tasks/rotate-a-password.md').filter((block) => block.heading === heading)[index].text;
export const pageAnnotations = (heading, index) => parse(pageBlock(heading, index));

const program = (name, more) => ({
  name,
  image: required('TEST_IMAGE'),
  command: ['/app/shop-api'],
  securityContext: RESTRICTED,
  volumeMounts: [{ name: 'program', mountPath: '/app' }],
  ...more,
});

/** With `held`, each pod stops between certferry's start and the application's until it is released. */
function deploymentOf(annotations, { replicas = 1, held, ...container }) {
  const labels = { app: 'shop-api' };
  const readinessProbe = { httpGet: { path: '/', port: 8080 }, periodSeconds: 1, timeoutSeconds: 5 };
  const spec = {
    // A rollout needs a Role, which the default account does not get.
    serviceAccountName: annotations['certferry/rollout'] && 'shop-api',
    initContainers: held ? [program('wait', { args: ['wait'] })] : [],
    containers: [program('shop-api', { readinessProbe, ...container })],
    volumes: [{ name: 'program', configMap: { name: 'shop-api', defaultMode: 0o555 } }],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'shop-api' },
    spec: {
      replicas,
      strategy: { rollingUpdate: { maxSurge: replicas, maxUnavailable: 0 } },
      selector: { matchLabels: labels },
      template: { metadata: { labels, annotations }, spec },
    },
  };
}

export async function shopApiScene() {
  const place = await podScene();
  const { stage, cluster, fleet } = place;
  const binary = stage.path('shop-api');
  await output('cc', ['-static', '-Os', '-s', '-o', binary, join(ROOT, 'test/pods/shop-api.c')]);
  await cluster.kubectl(['create', 'serviceaccount', 'shop-api']);
  await cluster.kubectl(['create', 'configmap', 'shop-api', `--from-file=${binary}`]);

  const pods = () => cluster.pods(SELECTOR);
  const ask = ({ metadata }, port) =>
    cluster.kubectl(['get', '--raw', `/api/v1/namespaces/${cluster.name}/pods/${metadata.name}:${port}/proxy/`]);
  /** What each process that is running says that it has, those of terminating pods included. */
  async function passwords() {
    const answers = await Promise.allSettled((await pods()).map((pod) => ask(pod, 8080)));
    return answers.flatMap(({ value }) => value ?? []);
  }
  const isHeld = ({ status }) =>
    status.initContainerStatuses?.some(({ name, state }) => name === 'wait' && state.running);

  return {
    ...place,
    pods,
    passwords,
    ready: (count) => cluster.ready(SELECTOR, count),
    rollouts: async () => (await cluster.get('replicasets')).items.length - 1,
    held: () => until('a pod that is held up', async () => (await pods()).find(isHeld), SLOW),
    release: (pod) => until('the release', () => ask(pod, 8081).then(() => true), SLOW),

    async deploy(annotations, options = {}) {
      const inject = stage.spawn('inject', { args: ['--image', required('TEST_IMAGE'), '--grant'] });
      inject.child.stdin.end(JSON.stringify(deploymentOf(annotations, options)));
      expect(await inject.exited, inject.stderr).toBe(0);
      await cluster.apply(inject.stdout);
    },

    /** Waits for the all-clear, and at once asks the processes themselves. */
    async expectAllClear(flags, expected) {
      const { code, all } = await fleet(...flags, '--timeout', '3m');
      expect([code, await passwords()], all).toEqual([0, expected]);
    },

    async expectNoLeakInObjects() {
      expect(leaksIn(await cluster.kubectl(['get', 'pods,deployments,secrets,events', '-o', 'json']))).toEqual([]);
    },
  };
}
