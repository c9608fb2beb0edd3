// The two decisions: what a pod becomes, and whether a workload's template would be injected without a mistake.
import { isDeepStrictEqual } from 'node:util';
import { annotationOf, askingAnnotations, wantsInjection } from '../../api/annotations.ts';
import { readAnnotations } from '../../config/read-annotations.ts';
import { Fault, explain, framesOf, wrongSetting } from '../../lib/errors.ts';
import { enforce, type Limit } from '../../lib/limits.ts';
import { strayAnnotations } from '../manifests/stray-annotations.ts';
import { TOKEN_PATH, containersOf, podTemplateOf } from '../pod-spec.ts';
import type { Annotations, Pod } from '../pod-types.ts';
import { injectWithBestAccess, type Dependencies } from './choose-access.ts';
import { patchBetween } from './patch.ts';
import { asObject, type AdmissionRequest, type JsonObject, type Decision } from './review.ts';
import type { Route } from './webhook-metrics.ts';

const UNCHANGED: Decision = { result: 'unchanged' };
const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';
const AUTOMOUNTED_TOKEN = 'kube-api-access-';

const annotationsOf = (object: unknown): Record<string, string> =>
  (asObject(asObject(asObject(object)?.metadata)?.annotations) ?? {}) as Record<string, string>;

function enforceAnnotationLimit(limit: Limit, amount: number): void {
  try {
    enforce(limit, amount);
  } catch (error) {
    throw wrongSetting(`${explain(error)}. Put the bundles in a ConfigMap, and name it in ${annotationOf('config')}`);
  }
}

/** One process admits every team's pods, so it takes less from one pod than `certferry inject` does. */
function checkAnnotationLimits(annotations: Annotations): void {
  const values = askingAnnotations(annotations).map(([, value]) => value);
  enforceAnnotationLimit('annotationBytes', Buffer.byteLength(values.join('')));
  const { written, volumes } = readAnnotations(annotations);
  const names = [...(written.bundles ?? []).map(({ name }) => name), ...volumes];
  enforceAnnotationLimit('annotationBundles', new Set(names).size);
}

/**
 * The API server mounts a pod's automounted token in each container that a webhook adds, and then calls every
 * webhook again because the pod has changed. Mounting it here gives the same pod without that second round.
 * Changes `injected`.
 */
function mountAutomountedToken(original: Pod, injected: Pod): void {
  const { automountServiceAccountToken, volumes } = original.spec;
  const name = volumes?.find((volume) => volume.name.startsWith(AUTOMOUNTED_TOKEN))?.name;
  if (automountServiceAccountToken === false || name === undefined) return;
  const known = new Set(containersOf(original.spec).map((container) => container.name));
  for (const container of containersOf(injected.spec)) {
    const mounts = container.volumeMounts ?? [];
    if (!known.has(container.name) && !mounts.some(({ mountPath }) => mountPath === TOKEN_PATH))
      container.volumeMounts = [...mounts, { name, readOnly: true, mountPath: TOKEN_PATH }];
  }
}

async function mutate(request: AdmissionRequest, dependencies: Dependencies): Promise<Decision> {
  const { kind, operation, object } = request;
  // The containers of an existing pod cannot change.
  const pod = kind === 'Pod' && operation === 'CREATE' ? podTemplateOf(object) : undefined;
  if (!pod || !wantsInjection(annotationsOf(pod))) return UNCHANGED;
  if (MIRROR_ANNOTATION in annotationsOf(pod))
    return { result: 'unchanged', warnings: ['a static pod runs from its file; use certferry inject'] };
  checkAnnotationLimits(annotationsOf(pod));
  const chosen = await injectWithBestAccess(pod, request, dependencies, { useCache: true });
  if (chosen) mountAutomountedToken(pod, chosen.pod);
  const patch = chosen ? patchBetween(pod, chosen.pod) : [];
  // The API server drops the warnings that a second call for the same pod repeats.
  const warnings = chosen?.warnings ?? [];
  return patch.length > 0 ? { result: 'injected', patch, warnings } : { result: 'unchanged', warnings };
}

/**
 * Refuses the stray annotations that this request brings. Those that the object had already, or that a controller
 * copied from its owner, get a warning: a workload that is older than the injector must go on making its pods.
 */
function checkStrayAnnotations(object: JsonObject, oldObject: JsonObject | undefined): string[] {
  const strays = strayAnnotations(object);
  const isOwned = asObject(object.metadata)?.ownerReferences !== undefined;
  const known = oldObject ? strayAnnotations(oldObject) : [];
  const brought = strays.find((message) => !known.includes(message));
  if (brought && !isOwned) throw wrongSetting(brought);
  return strays;
}

async function validate(request: AdmissionRequest, dependencies: Dependencies): Promise<Decision> {
  const { kind, object, oldObject } = request;
  const template = object && podTemplateOf(object);
  if (!template) return UNCHANGED;
  const warnings = checkStrayAnnotations(object, oldObject);
  // Scaling a workload or removing its finalizer must work, even if its template is wrong.
  const keepsTemplate = oldObject !== undefined && isDeepStrictEqual(template, podTemplateOf(oldObject));
  // A pod has been through `mutate` by now.
  if (kind === 'Pod' || keepsTemplate || !wantsInjection(annotationsOf(template)))
    return warnings.length > 0 ? { result: 'unchanged', warnings } : UNCHANGED;
  checkAnnotationLimits(annotationsOf(template));
  // The Role may follow in the same apply, so this answer must not be cached for the pods.
  const chosen = await injectWithBestAccess(template, request, dependencies, { useCache: false });
  return { result: 'valid', warnings: [...warnings, ...(chosen?.warnings ?? [])] };
}

export const admission =
  (dependencies: Dependencies) =>
  async (route: Route, request: AdmissionRequest): Promise<Decision> => {
    const { log } = dependencies;
    const { kind, namespace, name, dryRun } = request;
    const subject = { kind, namespace, name, dryRun };
    try {
      const decision = await (route === 'mutate' ? mutate : validate)(request, dependencies);
      log[decision.result === 'injected' ? 'info' : 'debug'](subject, decision.result);
      return decision;
    } catch (error) {
      if (error instanceof Fault) {
        log.info(subject, `denied: ${error.message}`);
        return { result: 'denied', message: error.message };
      }
      log.error({ ...subject, frames: framesOf(error) }, `failed: ${explain(error)}`);
      return { result: 'failed', message: `certferry failed with ${explain(error)}; the injector's log says where` };
    }
  };
