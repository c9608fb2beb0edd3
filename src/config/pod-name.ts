// {pod} stands for the pod's name, so that each replica of a StatefulSet can have its own certificate.
import { podIdentity } from '../lib/pod-identity.ts';
import type { Environment } from '../lib/runtime.ts';
import { wrongAt, type Given } from './given.ts';
import type { Input } from './kinds.ts';
import { BUNDLE_SETTINGS, type Setting } from './settings.ts';

const POD = /\{pod\}/gi;

const KEYS = Object.entries<Setting>(BUNDLE_SETTINGS)
  .filter(([key, { kind }]) => /^references?$/.test(kind.hint) || ['expectNames', 'variables'].includes(key))
  .map(([key]) => key);

export const namesPod = (key: string, input: Input): boolean =>
  KEYS.includes(key) && [input].flat().some((text) => text.search(POD) >= 0);

export function forPod(input: Input, name: string): Input {
  const named = (text: string): string => text.replace(POD, () => name);
  return typeof input === 'string' ? named(input) : input.map(named);
}

/** Stands in where settings are parsed for a pod that has no name yet. */
export const ANY_POD = 'certferry-any-pod';

export function withPodName(given: Given, environment: Environment): Given {
  const { name } = podIdentity(environment);
  const all = new Map(given);
  for (const [key, { input, place }] of given) {
    if (!namesPod(key, input)) continue;
    if (!name)
      throw wrongAt(
        place,
        '{pod} needs the variable POD_NAME. Add it, with valueFrom.fieldRef.fieldPath metadata.name',
      );
    all.set(key, { input: forPod(input, name), place });
  }
  return all;
}
