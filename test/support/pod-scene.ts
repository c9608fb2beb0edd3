import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { clusterNamespace } from './cluster.ts';
import { scene } from './scene.ts';
import { leaksIn } from './secrets.ts';

/** A scene with a namespace of real pods, whose sidecars' logs, status and metrics are searched for leaks too. */
export async function podScene() {
  const stage = scene();
  const cluster = await clusterNamespace({ eavesdrop: true });
  stage.env.KUBECONFIG = cluster.kubeconfig;
  stage.after(async () => {
    const said = await cluster.transcript();
    await cluster.remove();
    expect(said, 'something to search').toContain('wrote a new set of files');
    expect(leaksIn(said)).toEqual([]);
  });
  return {
    cluster,
    file: (name, content) => (writeFileSync(stage.path(name), content), stage.path(name)),
    fleet: (...args) => stage.once('fleet', { args: ['-n', cluster.name, ...args] }),
  };
}
