// What stands for a name that only the pod or its workload has: {pod}, and `rollout: self`.
import { wrongAt } from '../config/given.ts';
import type { Input } from '../config/kinds.ts';
import { ANY_POD, forPod, namesPod } from '../config/pod-name.ts';
import { NO_WORKLOAD } from '../config/workload.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { bundleTree, withEachBundle, type Inputs } from './bundle-settings.ts';
import { mapValues } from './pod-spec.ts';
import type { Rule } from './pod-types.ts';
import type { Original } from './sidecar-plan.ts';

interface PodOwner {
  readonly kind?: string;
  readonly metadata?: { readonly name?: string };
  readonly spec?: { readonly replicas?: number; readonly ordinals?: { readonly start?: number } };
}

const MOST_REPLICAS = 1000;
const OBJECT_OF_POD = /(secret|configmap):\/\/[^\s,"#?]*\{pod\}/i;

/** The names that an object's pods will have. There are none where Kubernetes makes them up. */
export function podNamesOf(object: unknown): string[] {
  const { kind, metadata, spec } = (object ?? {}) as PodOwner;
  if (!metadata?.name || (kind !== 'Pod' && kind !== 'StatefulSet')) return [];
  if (kind === 'Pod') return [metadata.name];
  const length = Math.min(Math.max(Number(spec?.replicas) || 1, 1), MOST_REPLICAS);
  return Array.from({ length }, (_, index) => `${metadata.name}-${(Number(spec?.ordinals?.start) || 0) + index}`);
}

/**
 * A pod's own name is put in at once, so that the kubelet can mount its Secret and no other.
 * A template keeps {pod}, and its Role names the object of each replica.
 */
export function withOwnName(settings: Settings, { request, options: { podName } }: Original): Settings {
  if (!Object.values(settings).some((text) => /\{pod\}/i.test(text))) return settings;
  const tree = bundleTree(settings);
  const bundles = Object.values(tree);
  // The parser refuses that, for which it must see {pod}.
  if ([settings, ...bundles].some(({ canary }) => canary)) return settings;
  if (!podName) {
    const inputs = [settings, ...bundles].flatMap((values) => Object.values<Input>(values));
    if (request.access === 'mount' && OBJECT_OF_POD.test(inputs.join(' ')))
      throw wrongAt(
        annotationOf('access'),
        "the kubelet cannot mount {pod} while the pod's name is not known. Use watch",
      );
    return settings;
  }
  const named = (values: Inputs): object =>
    mapValues(values, (input, key) => (namesPod(key, input) ? forPod(input, podName) : input));
  return { ...named(settings), ...(bundles.length > 0 && { bundles: JSON.stringify(mapValues(tree, named)) }) };
}

/** RBAC has no patterns, so a rule lists each replica's object. It is never widened to all Secrets. */
export function rulesForReplicas(rules: readonly Rule[], replicas: readonly string[], warnings: string[]): Rule[] {
  return rules.flatMap((rule) => {
    const patterns = [rule.namespace, ...(rule.resourceNames ?? [])].filter((name) => name?.includes(ANY_POD));
    if (patterns.length === 0) return rule;
    const shown = `${rule.resources.join()} ${patterns.join(', ').replaceAll(ANY_POD, '{pod}')}`;
    const known = rule.namespace?.includes(ANY_POD) ? [] : replicas;
    if (known.length === 0)
      warnings.push(
        `no Role can be made for ${shown}, since those names are not known here. Grant get, list and watch on them`,
      );
    if (known.length > 1)
      warnings.push(
        `each of the ${known.length} replicas may read the others' ${shown}. Inject again before you scale up`,
      );
    const resourceNames = rule.resourceNames?.flatMap((name) =>
      name.includes(ANY_POD) ? known.map((pod) => name.replaceAll(ANY_POD, pod)) : name,
    );
    return resourceNames?.length && !rule.namespace?.includes(ANY_POD) ? { ...rule, resourceNames } : [];
  });
}

const isSelf = (input: unknown): boolean => typeof input === 'string' && input.trim().toLowerCase() === 'self';

/** `rollout: self` becomes the workload's name, so that the pod needs rights on that one object and no other. */
export function withOwnWorkload(settings: Settings, { options: { workload } }: Original): Settings {
  function named(): Settings {
    if (!workload) throw wrongAt(annotationOf('rollout'), NO_WORKLOAD);
    return { rollout: `${workload.kind}/${workload.name}` };
  }
  const defaults = isSelf(settings.rollout) ? { ...settings, ...named() } : settings;
  if (!/self/i.test(settings.bundles ?? '')) return defaults;
  return withEachBundle(defaults, ({ rollout }) => (isSelf(rollout) ? named() : {}));
}
