// The two decisions: what a pod becomes, and whether a workload's template would be injected without a mistake.
import { isDeepStrictEqual } from 'node:util';
import { Fault, explain, framesOf } from '../../lib/errors.ts';
import { lookalikeWarnings, wantsInjection } from '../annotations.ts';
import { podTemplateOf, templatePathOf } from '../pod-spec.ts';
import { injectWithBestAccess, type Dependencies } from './choose.ts';
import { patchBetween } from './patch.ts';
import { asObject, type AdmissionRequest, type JsonObject, type Verdict } from './review.ts';
import { mountAutomountedToken } from './token.ts';
import type { Route } from './webhook-metrics.ts';

const UNCHANGED: Verdict = { result: 'unchanged' };
const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';

const annotationsOf = (object: unknown): Record<string, string> =>
  (asObject(asObject(asObject(object)?.metadata)?.annotations) ?? {}) as Record<string, string>;

async function mutate(request: AdmissionRequest, dependencies: Dependencies): Promise<Verdict> {
  const { kind, operation, object } = request;
  // The containers of an existing pod cannot change.
  const pod = kind === 'Pod' && operation === 'CREATE' ? podTemplateOf(object) : undefined;
  if (!pod || !wantsInjection(annotationsOf(pod))) return UNCHANGED;
  if (MIRROR_ANNOTATION in annotationsOf(pod))
    return { result: 'unchanged', warnings: ['a static pod runs from its file; use certferry inject'] };
  const chosen = await injectWithBestAccess(pod, request, dependencies, { remember: true });
  if (chosen) mountAutomountedToken(pod, chosen.pod);
  const patch = chosen ? patchBetween(pod, chosen.pod) : [];
  // The API server drops the warnings that a second call for the same pod repeats.
  const warnings = [...lookalikeWarnings(pod.metadata), ...(chosen?.warnings ?? [])];
  return patch.length > 0 ? { result: 'injected', patch, warnings } : { result: 'unchanged', warnings };
}

function misplacedAnnotations({ kind }: AdmissionRequest, object: JsonObject): string[] {
  if (!wantsInjection(annotationsOf(object))) return [];
  const path = [...(templatePathOf(object) ?? []), 'metadata', 'annotations'].join('.');
  return [`annotations on the ${kind} itself do nothing; move them to ${path}`];
}

async function validate(request: AdmissionRequest, dependencies: Dependencies): Promise<Verdict> {
  const { object, oldObject } = request;
  const template = object && podTemplateOf(object);
  if (!template) return UNCHANGED;
  const lookalikes = lookalikeWarnings(template.metadata);
  if (!wantsInjection(annotationsOf(template)))
    return { result: 'unchanged', warnings: [...misplacedAnnotations(request, object), ...lookalikes] };
  // Scaling a workload or removing its finalizer must work, even if its template is wrong.
  if (oldObject && isDeepStrictEqual(template, podTemplateOf(oldObject))) return UNCHANGED;
  // The Role may follow in the same apply, so this answer must not be remembered for the pods.
  const chosen = await injectWithBestAccess(template, request, dependencies, { remember: false });
  return { result: 'valid', warnings: [...lookalikes, ...(chosen?.warnings ?? [])] };
}

export const admission =
  (dependencies: Dependencies) =>
  async (route: Route, request: AdmissionRequest): Promise<Verdict> => {
    const { log } = dependencies;
    const { kind, namespace, name, dryRun } = request;
    const subject = { kind, namespace, name, dryRun };
    try {
      const verdict = await (route === 'mutate' ? mutate : validate)(request, dependencies);
      log[verdict.result === 'injected' ? 'info' : 'debug'](subject, verdict.result);
      return verdict;
    } catch (error) {
      if (error instanceof Fault) {
        log.info(subject, `denied: ${error.message}`);
        return { result: 'denied', message: error.message };
      }
      log.error({ ...subject, frames: framesOf(error) }, `failed: ${explain(error)}`);
      return { result: 'failed', message: `certferry failed with ${explain(error)}; the injector's log says where` };
    }
  };
