// Which keys of Secrets and ConfigMaps a container takes as variables.
import { KUBERNETES_NAME } from '../../config/parse-reference.ts';
import { quote } from '../../lib/errors.ts';
import { isObject } from '../pod-spec.ts';
import type { Container } from '../pod-types.ts';
import { refuse } from './planning.ts';

const KEY = /^[\w.-]+$/;

interface Selector {
  readonly name?: string;
  readonly key?: string;
  readonly optional?: boolean;
}

/** Manifests have not been through the API server yet, and their text is about to become a reference. */
function referenceTo(kind: string, { name, key, optional }: Selector, container: string, hasKey: boolean): string {
  const isName = typeof name === 'string' && KUBERNETES_NAME.test(name);
  if (!isName || (hasKey && !(typeof key === 'string' && KEY.test(key))))
    throw refuse(
      'watchEnv',
      `the container ${quote(container)} has a variable from a ${kind} without a valid name${hasKey ? ' and key' : ''}`,
    );
  return `${kind}://${name}${optional ? '?optional' : ''}${hasKey ? `#${key}` : ''}`;
}

/** The names whose value from `envFrom` never reaches the container, since `env` always sets another. */
function overridden({ env }: Container): string[] {
  const all = env ?? [];
  const expanded = new Set(all.flatMap(({ value }) => String(value).match(/\$\([^()]*\)/g) ?? []));
  return all
    .filter(({ valueFrom }) => !Object.values(valueFrom ?? {}).some((from?: Selector) => from?.optional))
    .map(({ name }) => name)
    .filter((name) => !expanded.has(`$(${name})`));
}

export function envFromOf({ envFrom }: Container): NonNullable<Container['envFrom']> {
  return Array.isArray(envFrom) ? envFrom.filter((source) => isObject(source)) : [];
}

/** Lines for WATCH_VARIABLES. `fed` are the names that certferry itself is about to set. */
export function watchedBy(container: Container, fed: readonly string[]): string[] {
  const hidden = [...overridden(container), ...fed];
  const whole = envFromOf(container).flatMap(({ secretRef, configMapRef, prefix }) => {
    const selector = secretRef ?? configMapRef;
    if (!selector) return [];
    const reference = referenceTo(secretRef ? 'secret' : 'configmap', selector, container.name, false);
    const start = String(prefix ?? '');
    const keys = hidden.filter((name) => name.startsWith(start)).map((name) => name.slice(start.length));
    const except = keys.filter((key) => KEY.test(key));
    return except.length > 0 ? `${reference} except ${except.join(' ')}` : reference;
  });
  const single = (container.env ?? []).flatMap(({ valueFrom }) => {
    const selector = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
    return selector
      ? referenceTo(valueFrom?.secretKeyRef ? 'secret' : 'configmap', selector, container.name, true)
      : [];
  });
  return [...whole, ...single];
}
