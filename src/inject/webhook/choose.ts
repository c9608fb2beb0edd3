// Injects one pod with the access that its service account allows.
import { explain, isFault } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { rulesForReplicas } from '../application-replicas.ts';
import { annotationOf } from '../annotations.ts';
import { injectPod, type InjectOptions, type Injection, type Pod } from '../inject-pod.ts';
import { checkAnnotationLimits } from './annotation-limits.ts';
import type { Cluster } from './cluster.ts';
import type { WebhookMetrics } from './webhook-metrics.ts';
import type { SidecarOptions } from './webhook-options.ts';
import { findMissing, keyOf, missingPermissionWarnings, needsOf, type Need } from './permissions.ts';

/** OpenShift's own admission runs before any webhook, and leaves this on each pod that it gave IDs. */
const SCC_ANNOTATION = 'openshift.io/scc';

export interface Dependencies {
  readonly sidecar: SidecarOptions;
  readonly cluster: Cluster;
  readonly metrics: WebhookMetrics;
  readonly log: Log;
}

export interface Chosen {
  readonly pod: Pod;
  readonly warnings: readonly string[];
}

/**
 * 1. Inject with `watch`, and ask whether the service account may do all that this needs.
 * 2. If it may not, or there is no answer, take `mount` where that needs less: it works with no RBAC.
 * 3. Warn of what is still missing. That is never a refusal, since the Role may be the next object applied.
 */
export async function injectWithBestAccess(
  pod: Pod,
  {
    namespace,
    remember,
    ...names
  }: Pick<InjectOptions, 'podName' | 'workload'> & { namespace: string; remember: boolean },
  { sidecar, cluster, metrics, log }: Dependencies,
): Promise<Chosen | undefined> {
  checkAnnotationLimits(pod.metadata?.annotations);
  const platformIds = pod.metadata?.annotations?.[SCC_ANNOTATION] !== undefined || (await cluster.isOpenShift());
  const minorVersion = pod.metadata?.annotations?.[annotationOf('env')] ? await cluster.minorVersion() : undefined;
  const inject = (defaultAccess: 'watch' | 'mount', accessNote?: string): Promise<Injection | undefined> =>
    injectPod(pod, { ...sidecar, ...names, namespace, minorVersion, platformIds, defaultAccess, accessNote });
  const watched = await inject('watch');
  if (!watched) return undefined;

  const account = { namespace, name: pod.spec.serviceAccountName || 'default' };
  const needs = needsOf(rulesForReplicas(watched.rules, [], watched.warnings), namespace);
  let failure: string | undefined;
  const missing = await findMissing(needs, (permission) => cluster.allows(account, permission, remember)).catch(
    (error: unknown): Need[] => {
      failure = `cannot check the permissions of the service account ${namespace}/${account.name}: ${explain(error)}`;
      metrics.accessCheckFailed();
      log.warn({ namespace }, failure);
      return needs;
    },
  );
  if (missing.length === 0) return watched;

  const mounted = await inject('mount', failure).catch((error: unknown) => {
    // What cannot be mounted is still right with `watch`, once the Role exists.
    if (!isFault(error, 'settings')) throw error;
  });
  const stillNeeded = new Set(needsOf((mounted ?? watched).rules, namespace).map(keyOf));
  const stillMissing = missing.filter((need) => stillNeeded.has(keyOf(need)));
  const chosen = mounted && stillMissing.length < missing.length ? mounted : watched;
  const consequence = chosen === mounted ? 'The kubelet mounts the sources, which needs none' : 'Check them yourself';
  const warnings = failure ? [`${failure}. ${consequence}`] : missingPermissionWarnings(account, stillMissing);
  return { pod: chosen.pod, warnings: [...chosen.warnings, ...warnings] };
}
