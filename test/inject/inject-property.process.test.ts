import { posix } from 'node:path';
import fc from 'fast-check';
import { expect, inject, it } from 'vitest';
import { IMAGE, containersIn, injected } from '../support/injection.ts';
import { newNamespace } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { pods } from '../support/pod-arbitraries.ts';

const RUNS = 300;
const FAIR_REFUSALS =
  /runAsNonRoot rules out root|this pod would never complete|may read the private files|a signal needs shared processes/;

async function dryRunner(level) {
  const namespace = await newNamespace(inject('cluster'));
  await namespace.call('PATCH', namespace.core, {
    metadata: { labels: { 'pod-security.kubernetes.io/enforce': level } },
  });
  await namespace.account([]);
  return (pod) => namespace.call('POST', `${namespace.core}/pods?dryRun=All&fieldValidation=Strict`, pod);
}

/** Takes from the injected spec each change that the manual names. What is left must be the original. */
function undo(spec, { metadata: { annotations }, spec: original }) {
  const adopted = annotations['certferry/volume']?.split(',') ?? [];
  const added = spec.volumes.slice(original.volumes.length);
  const files = added.find(({ emptyDir }) => emptyDir).name;
  function restore(container) {
    const before = containersIn(original).find(({ name }) => name === container.name).volumeMounts;
    const volumeMounts = container.volumeMounts.flatMap((mount, index) => {
      if (mount.name !== files) return mount;
      expect(mount.readOnly).toBe(true);
      if (index >= before.length) return [];
      const { name, mountPath } = before[index];
      const [{ path } = { path: 'file' }] = original.volumes.find((volume) => volume.name === name).secret.items ?? [];
      expect([adopted.includes(name), mount.mountPath]).toEqual([true, posix.dirname(posix.join(mountPath, path))]);
      return before[index];
    });
    expect(container.volumeMounts.filter(({ name }) => adopted.includes(name))).toEqual([]);
    return { ...container, volumeMounts };
  }
  const own = (containers) => containers.filter(({ image }) => image !== IMAGE).map(restore);
  const groups = original.securityContext.supplementalGroups;
  return {
    ...spec,
    initContainers: own(spec.initContainers),
    containers: own(spec.containers),
    volumes: spec.volumes.filter((volume) => !added.includes(volume)),
    securityContext: {
      ...spec.securityContext,
      supplementalGroups: groups && spec.securityContext.supplementalGroups.slice(0, groups.length),
    },
    ...(annotations['certferry/process'] && { shareProcessNamespace: original.shareProcessNamespace }),
  };
}

needs('etcd')('any injected pod', () => {
  it('is valid to the API server, stays restricted, is injected once, and keeps all else as it was', async () => {
    const [inRestricted, inBaseline] = [await dryRunner('restricted'), await dryRunner('baseline')];
    const unconfined = {
      metadata: { name: 'a' },
      spec: { serviceAccountName: 'web', containers: [{ name: 'a', image: 'a' }] },
    };
    await expect.poll(() => inRestricted(unconfined).catch(({ message }) => message)).toMatch(/violates PodSecurity/);

    let accepted = 0;
    const holds = fc.asyncProperty(pods, async ({ pod, restricted }) => {
      const original = structuredClone(pod);
      const result = await injected(pod).catch((error) => void expect(error.message).toMatch(FAIR_REFUSALS));
      expect(pod).toEqual(original);
      if (!result) return;
      accepted++;
      const stored = await (restricted ? inRestricted : inBaseline)(result.pod);
      for (const again of [result.pod, stored]) expect((await injected(again)).pod).toEqual(again);
      expect(undo(result.spec, original)).toEqual(original.spec);
      const ports = containersIn(result.spec).flatMap(({ ports = [] }) =>
        ports.map(({ containerPort }) => containerPort),
      );
      expect(new Set(ports).size).toBe(ports.length);
    });
    await fc.assert(holds, { seed: 11, numRuns: RUNS });
    expect(accepted).toBeGreaterThan(RUNS * 0.7);
  });
});
