import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { clusterNamespace } from './cluster.ts';
import { scene } from './scene.ts';
import { leaksIn } from './secrets.ts';

/** A scene with a namespace of real pods, whose sidecars' logs are searched for leaks too. */
export async function podScene() {
  const stage = scene();
  const cluster = await clusterNamespace();
  stage.env.KUBECONFIG = cluster.kubeconfig;
  stage.after(async () => {
    const { items } = await cluster.get('pods');
    const logs = await Promise.all(items.map((pod) => cluster.logs(pod, 'certferry').catch(() => '')));
    await cluster.remove();
    expect(leaksIn(logs.join())).toEqual([]);
  });
  return {
    cluster,
    file: (name, content) => (writeFileSync(stage.path(name), content), stage.path(name)),
    fleet: (...args) => stage.once('fleet', { args: ['-n', cluster.name, ...args] }),
  };
}
