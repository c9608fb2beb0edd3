import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { RESTRICTED, clusterNamespace, nodeContainer, required } from './cluster.ts';
import { followPage } from './pages.ts';
import { scene } from './scene.ts';
import { leaksIn } from './secrets.ts';

/** A scene with a namespace of real pods, whose sidecars' logs, status and metrics are searched for leaks too. */
export async function podScene({ kubeconfig } = {}) {
  const stage = scene();
  const cluster = await clusterNamespace({ eavesdrop: true, kubeconfig });
  stage.env.KUBECONFIG = cluster.kubeconfig;
  stage.after(async () => {
    const said = await cluster.transcript();
    await cluster.remove();
    expect(said, 'something to search').toContain('wrote a new set of files');
    expect(leaksIn(said)).toEqual([]);
  });
  return {
    stage,
    cluster,
    file: (name, content) => (writeFileSync(stage.path(name), content), stage.path(name)),
    fleet: (...args) => stage.once('fleet', { args: ['-n', cluster.name, ...args] }),
  };
}

/** Starts a pod that makes one verified handshake after another with this one, and gives its log. */
export async function startClient(cluster, server, ca) {
  const container = {
    name: 'client',
    ...nodeContainer('client.mjs', { TARGET: server.status.podIP, CA: ca.cert }),
    securityContext: RESTRICTED,
  };
  const spec = { containers: [container], terminationGracePeriodSeconds: 0 };
  await cluster.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'client', labels: { app: 'client' } }, spec });
  return cluster.follow((await cluster.ready('app=client'))[0], 'client');
}

/** Follows a page in the scene's namespace, which stands for `shop`, with the test's images in place of the page's. */
export async function followInCluster({ cluster, stage }, page, adaptMore = (text) => text) {
  const config = JSON.parse(await cluster.kubectl(['config', 'view', '--minify', '--flatten', '-o', 'json']));
  config.contexts[0].context.namespace = cluster.name;
  const KUBECONFIG = stage.path('page.kubeconfig');
  writeFileSync(KUBECONFIG, JSON.stringify(config), { mode: 0o600 });
  const [, repository, tag] = /^(.*):([^:]+)$/.exec(required('TEST_IMAGE'));
  const nginx = required('TEST_NGINX_IMAGE');
  const adapt = (text) =>
    adaptMore(text)
      .replace(/(example\.com\/)?certferry:0\.4\.0/g, `${repository}:${tag}`)
      .replaceAll('REGISTRY/certferry', `${repository},certferry.image.tag=${tag},nginx.image=${nginx}`)
      .replaceAll('image: nginx:1.28-alpine', `image: ${nginx}`)
      .replace(/^( +)command: \[nginx/m, (line, indent) =>
        text.includes('imagePullPolicy') ? line : `${indent}imagePullPolicy: IfNotPresent\n${line}`,
      )
      .replace(/\bshop\b/g, cluster.name);
  return followPage(stage, page, { adapt, env: { KUBECONFIG } });
}

/** A reader of a task page, whose contexts each have a namespace, the first being current. `kubeconfigs` may put one in another cluster. */
export async function readerOf(page, names, { kubeconfigs = {}, ...options }) {
  const scenes = await Promise.all(names.map((name) => podScene({ kubeconfig: kubeconfigs[name] })));
  const config = { apiVersion: 'v1', kind: 'Config', clusters: [], users: [], contexts: [] };
  for (const [index, name] of names.entries()) {
    const { cluster } = scenes[index];
    const own = JSON.parse(await cluster.kubectl(['config', 'view', '--minify', '--flatten', '-o', 'json']));
    config.clusters.push({ ...own.clusters[0], name });
    config.users.push({ ...own.users[0], name });
    config.contexts.push({ name, context: { cluster: name, user: name, namespace: cluster.name } });
  }
  const [{ stage, file }] = scenes;
  stage.env.KUBECONFIG = file('kubeconfig', JSON.stringify({ ...config, 'current-context': names[0] }));
  const guide = followPage(stage, `docs/tasks/${page}.md`, options);
  const save = (files) => Object.entries(files).forEach(([name, text]) => writeFileSync(guide.path(name), text));
  return { stage, guide, save, clusters: scenes.map((scene) => scene.cluster) };
}
