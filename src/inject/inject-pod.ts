// A pod and its annotations become the pod with certferry in it. It does no I/O, and leaves its input as it is.
import { INJECTED, wantsInjection } from '../api/annotations.ts';
import { digestOf, recordOf } from '../api/injected-pod.ts';
import { describePod } from '../api/pod-description.ts';
import { readAnnotations } from '../config/read-annotations.ts';
import { planInjection } from './plan/plan.ts';
import type { Plan } from './plan/planning.ts';
import { planReinjection } from './plan/reinjection.ts';
import { checkShape, containersOf, deepCopy, withoutNulls } from './pod-spec.ts';
import type { InjectOptions, Injection, Pod, PodSpec } from './pod-types.ts';

/** Decides nothing, and so refuses nothing. */
function applyPlan(original: PodSpec, plan: Plan): PodSpec {
  const spec = deepCopy(original);
  for (const container of containersOf(spec)) Object.assign(container, deepCopy(plan.changes.get(container.name)));
  if (plan.volumes.length > 0) spec.volumes = [...(spec.volumes ?? []), ...plan.volumes];
  for (const { container, list, before } of plan.containers) {
    const present = spec[list] ?? [];
    const position = before === undefined ? present.length : present.findIndex(({ name }) => name === before);
    spec[list] = present.toSpliced(position, 0, deepCopy(container));
  }
  if (plan.sharesProcesses) spec.shareProcessNamespace = true;
  const groups = spec.securityContext?.supplementalGroups ?? [];
  if (plan.supplementalGroup !== undefined && !groups.includes(plan.supplementalGroup))
    spec.securityContext = { ...spec.securityContext, supplementalGroups: [...groups, plan.supplementalGroup] };
  return spec;
}

/**
 * 1. Read the annotations, and describe the pod.
 * 2. Make the whole plan, or refuse with a Fault('settings').
 * 3. Apply the plan to a copy.
 *
 * It gives nothing if no annotation asks for certferry.
 */
export function injectPod(pod: Pod, options: InjectOptions): Injection | undefined {
  const annotations = pod.metadata?.annotations;
  if (!wantsInjection(annotations)) return undefined;
  const request = readAnnotations(annotations);
  checkShape(pod.spec);
  const warnings: string[] = [];
  const planning = {
    pod: describePod(withoutNulls(pod.spec)),
    request,
    options,
    digest: digestOf(annotations),
    warnings,
  };

  const earlier = recordOf(pod);
  const plan = earlier ? planReinjection(planning, earlier) : planInjection(planning);

  const record = plan.record && { [INJECTED]: JSON.stringify(plan.record) };
  const metadata = { ...deepCopy(pod.metadata), annotations: { ...annotations, ...record } };
  return { pod: { ...pod, metadata, spec: applyPlan(pod.spec, plan) }, rules: plan.rules, warnings };
}
