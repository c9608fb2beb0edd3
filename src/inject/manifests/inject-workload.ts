// One object of the manifests becomes the injected workload, and the Roles that it needs.
import { isDeepStrictEqual } from 'node:util';
import { wantsInjection } from '../../api/annotations.ts';
import { recordOf } from '../../api/injected-pod.ts';
import { readAnnotations } from '../../config/read-annotations.ts';
import { workloadOf } from '../../config/workload.ts';
import { isFault, wrongSetting } from '../../lib/errors.ts';
import { injectPod } from '../inject-pod.ts';
import { containersOf, deepCopy, podTemplateOf, templatePathOf } from '../pod-spec.ts';
import type { InjectOptions, Injection, Pod, Rule } from '../pod-types.ts';
import { describeRule, podNamesOf, rulesForReplicas } from '../rules.ts';
import { rolesFor, type Manifest } from './roles.ts';
import { strayAnnotations } from './stray-annotations.ts';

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

/** Every pod that names no service account has this one, and so would gain any Role that is bound to it. */
export const SHARED_ACCOUNT = 'default';

export const serviceAccountOf = ({ spec }: Pod): string =>
  spec?.serviceAccountName || spec?.serviceAccount || SHARED_ACCOUNT;

/** Nothing if the sources cannot be mounted. The pod may still be right with `watch`. */
export function tryMountAccess(pod: Pod, options: Omit<InjectOptions, 'defaultAccess'>): Injection | undefined {
  try {
    return injectPod(pod, { ...options, defaultAccess: 'mount' });
  } catch (error) {
    if (isFault(error, 'settings')) return undefined;
    throw error;
  }
}

function refuseUnservedAnnotations(object: Manifest): void {
  const [stray] = strayAnnotations(object);
  if (stray) throw wrongSetting(stray);
  const template = (object as { spec?: { template?: Pod } }).spec?.template;
  if (!templatePathOf(object) && wantsInjection(template?.metadata?.annotations))
    throw wrongSetting(
      'inject does not know this kind and apiVersion, so its pods would get no sidecar. Correct them, or keep this object out of inject and use the injector, which serves any kind',
    );
}

function refuseSharedAccount(template: Pod, [rule]: readonly Rule[]): void {
  if (!rule || serviceAccountOf(template) !== SHARED_ACCOUNT) return;
  if (readAnnotations(template.metadata?.annotations).access === 'watch') return;
  throw wrongSetting(
    `it needs a Role for ${rule.neededFor}, and every pod of the service account "${SHARED_ACCOUNT}" would gain that Role. Create a service account for this workload, and set serviceAccountName`,
  );
}

function notGrantedWarning(rule: Rule, namespace: string | undefined): string {
  const unlessOwn =
    rule.namespace && !namespace ? ". If that is the workload's own namespace, say so with --namespace" : '';
  return `not granted: ${describeRule(rule)}, needed for ${rule.neededFor}. Grant it yourself, or add --grant${unlessOwn}`;
}

/** Nothing if the object does not ask for certferry. */
export function injectWorkload(object: Manifest, options: FilterOptions, warn: Warn): Injected | undefined {
  refuseUnservedAnnotations(object);
  const template = podTemplateOf(object);
  if (!template) return undefined;
  const namespace = object.metadata?.namespace || options.namespace;
  const podNames = podNamesOf(object);
  const podName = object.kind === 'Pod' ? podNames[0] : undefined;
  const account = serviceAccountOf(template);
  const known = {
    ...options,
    namespace,
    podName,
    workload: workloadOf(object),
    allowResources: true,
    makesRoles: true,
  };
  const mounted = account === SHARED_ACCOUNT ? tryMountAccess(template, known) : undefined;
  const injection = mounted ?? injectPod(template, { ...known, defaultAccess: 'watch' });
  if (!injection) return undefined;
  const { pod, warnings } = injection;
  const rules = rulesForReplicas(injection.rules, podNames, warnings);
  refuseSharedAccount(template, rules);
  warnings.forEach(warn);

  const granted = rules.filter(({ wide }) => options.grant || !wide);
  for (const rule of rules) if (!granted.includes(rule) && !rule.optional) warn(notGrantedWarning(rule, namespace));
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
