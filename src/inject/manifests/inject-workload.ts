// One object of the manifests becomes the injected workload, and the Roles that it needs.
import { isDeepStrictEqual } from 'node:util';
import { workloadOf } from '../../config/workload.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import { askingAnnotations, lookalikeWarnings, wantsInjection } from '../annotations.ts';
import { injectPod } from '../inject-pod.ts';
import { podNamesOf, rulesForReplicas } from '../own-names.ts';
import { containersOf, deepCopy, podTemplateOf, templatePathOf } from '../pod-spec.ts';
import type { InjectOptions, Pod } from '../pod-types.ts';
import { recordOf } from '../record.ts';
import { describeRule } from '../rules.ts';
import { rolesFor, type Manifest } from './roles.ts';

export interface FilterOptions extends Omit<InjectOptions, 'defaultAccess'> {
  /** Also add the rules that go beyond reading named objects in the workload's namespace. */
  readonly grant: boolean;
}

export interface Injected {
  /** The object that was given, if nothing in it changes. */
  readonly workload: Manifest;
  readonly roles: readonly Manifest[];
}

type Warn = (warning: string) => void;

/** Annotations that would do nothing where they stand. */
function checkPlacement(object: Manifest, template: Pod | undefined, warn: Warn): void {
  const path = templatePathOf(object);
  if (!path) {
    if (wantsInjection((object as { spec?: { template?: Pod } }).spec?.template?.metadata?.annotations))
      warn(
        'inject does not know this kind and apiVersion, and leaves the object as it is. The webhook serves any kind',
      );
    return;
  }
  for (const warning of lookalikeWarnings(template?.metadata)) warn(warning);
  if (askingAnnotations(template?.metadata?.annotations).length > 0) return;
  const outer = [object, (object as { spec?: { jobTemplate?: Manifest } }).spec?.jobTemplate];
  const [name] = outer.flatMap((part) => askingAnnotations(part?.metadata?.annotations))[0] ?? [];
  if (name)
    throw wrongSetting(
      `${quote(name)} is not on the pod. Move it to ${[...path, 'metadata', 'annotations'].join('.')}`,
    );
}

export function injectWorkload(object: Manifest, options: FilterOptions, warn: Warn): Injected | undefined {
  const template = podTemplateOf(object);
  checkPlacement(object, template, warn);
  const namespace = object.metadata?.namespace || options.namespace;
  const podNames = podNamesOf(object);
  const podName = object.kind === 'Pod' ? podNames[0] : undefined;
  const known = { ...options, namespace, podName, workload: workloadOf(object) };
  const injection = template && injectPod(template, { ...known, defaultAccess: 'watch', allowResources: true });
  if (!injection) return undefined;
  const { pod, warnings } = injection;
  const rules = rulesForReplicas(injection.rules, podNames, warnings);
  warnings.forEach(warn);

  const granted = rules.filter(({ wide }) => options.grant || !wide);
  for (const rule of rules.filter((candidate) => !granted.includes(candidate))) {
    const unlessOwn =
      rule.namespace && !namespace ? ". If that is the workload's own namespace, say so with --namespace" : '';
    warn(
      `not granted: ${describeRule(rule)}, needed for ${rule.neededFor}. Grant it yourself, or add --grant${unlessOwn}`,
    );
  }
  const account = pod.spec.serviceAccountName || pod.spec.serviceAccount || 'default';
  if (account === 'default' && granted.length > 0)
    warn(
      'its Role is bound to the service account "default", which other pods share. Set serviceAccountName to one of its own',
    );
  const roles = rolesFor(object, granted, { name: account, namespace });

  const earlier = recordOf(template);
  if (earlier) {
    if (containersOf(template.spec).some(({ name, image }) => name === earlier.container && image !== options.image))
      warn('it has certferry already, and keeps its image. To change that, inject the original manifest');
    if (isDeepStrictEqual(pod, template)) return { workload: object, roles };
  }
  const workload = deepCopy(object);
  Object.assign(podTemplateOf(workload) ?? {}, pod);
  return { workload, roles };
}
