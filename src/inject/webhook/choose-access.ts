// Injects one pod with the access that its service account allows.
import { annotationOf } from '../../api/annotations.ts';
import { workloadOf } from '../../config/workload.ts';
import { explain } from '../../lib/errors.ts';
import type { Log } from '../../lib/logger.ts';
import { injectPod } from '../inject-pod.ts';
import { serviceAccountOf, tryMountAccess } from '../manifests/inject-workload.ts';
import type { InjectOptions, Injection, Pod } from '../pod-types.ts';
import { podNamesOf, rulesForReplicas } from '../rules.ts';
import type { Cluster } from './cluster.ts';
import { findMissing, keyOf, missingPermissionWarnings, needsOf, type Need } from './permissions.ts';
import type { AdmissionRequest } from './review.ts';
import type { WebhookMetrics } from './webhook-metrics.ts';
import type { WebhookOptions } from './options.ts';

/** OpenShift's own admission runs before any webhook, and leaves this on each pod that it gave IDs. */
const SCC_ANNOTATION = 'openshift.io/scc';

export interface Dependencies {
  readonly sidecar: WebhookOptions['sidecar'];
  readonly cluster: Cluster;
  readonly metrics: WebhookMetrics;
  readonly log: Log;
}

/**
 * 1. Inject with `watch`, and ask whether the service account may do all that this needs.
 * 2. If it may not, or there is no answer, take `mount` where that needs less: it works with no RBAC.
 * 3. Warn of what is still missing. That is never a refusal, since the Role may be the next object applied.
 */
export async function injectWithBestAccess(
  pod: Pod,
  { namespace, object = {} }: AdmissionRequest,
  { sidecar, cluster, metrics, log }: Dependencies,
  { useCache }: { useCache: boolean },
): Promise<Omit<Injection, 'rules'> | undefined> {
  const platformIds = pod.metadata?.annotations?.[SCC_ANNOTATION] !== undefined || (await cluster.isOpenShift());
  const minorVersion = pod.metadata?.annotations?.[annotationOf('env')] ? await cluster.minorVersion() : undefined;
  const names = { namespace, podName: podNamesOf(object)[0], workload: workloadOf(object) };
  const options: InjectOptions = { ...sidecar, ...names, minorVersion, platformIds, defaultAccess: 'watch' };
  const watched = injectPod(pod, options);
  if (!watched) return undefined;

  const account = { namespace, name: serviceAccountOf(pod) };
  const needs = needsOf(rulesForReplicas(watched.rules, [], watched.warnings), namespace);
  let failure: string | undefined;
  const missing = await findMissing(needs, (permission) => cluster.allows(account, permission, useCache)).catch(
    (error: unknown): Need[] => {
      failure = `cannot check the permissions of the service account ${namespace}/${account.name}: ${explain(error)}`;
      metrics.accessCheckFailed();
      log.warn({ namespace }, failure);
      return needs;
    },
  );
  if (missing.length === 0) return watched;

  const mounted = tryMountAccess(pod, { ...options, accessNote: failure });
  const stillNeeded = new Set(needsOf((mounted ?? watched).rules, namespace).map(keyOf));
  const stillMissing = missing.filter((need) => stillNeeded.has(keyOf(need)));
  const chosen = mounted && stillMissing.length < missing.length ? mounted : watched;
  const consequence = chosen === mounted ? 'The kubelet mounts the sources, which needs none' : 'Check them yourself';
  const warnings = failure ? [`${failure}. ${consequence}`] : missingPermissionWarnings(account, stillMissing);
  return { pod: chosen.pod, warnings: [...chosen.warnings, ...warnings] };
}
