import { TOKEN_PATH, containersOf } from '../pod-spec.ts';
import type { Pod } from '../pod-types.ts';

const AUTOMOUNTED = 'kube-api-access-';

/**
 * The API server mounts a pod's automounted token in each container that a webhook adds, and then calls every
 * webhook again because the pod has changed. Mounting it here gives the same pod without that second round.
 * Changes `injected`.
 */
export function mountAutomountedToken(original: Pod, injected: Pod): void {
  const { automountServiceAccountToken, volumes } = original.spec;
  const name = volumes?.find((volume) => volume.name.startsWith(AUTOMOUNTED))?.name;
  if (automountServiceAccountToken === false || name === undefined) return;
  const known = new Set(containersOf(original.spec).map((container) => container.name));
  for (const container of containersOf(injected.spec)) {
    const mounts = container.volumeMounts ?? [];
    if (!known.has(container.name) && !mounts.some(({ mountPath }) => mountPath === TOKEN_PATH))
      container.volumeMounts = [...mounts, { name, readOnly: true, mountPath: TOKEN_PATH }];
  }
}
