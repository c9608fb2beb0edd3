// The sidecar's requests and limits. They must change neither the pod's QoS class nor what a quota says of it.
import { isDeepStrictEqual } from 'node:util';
import { annotationOf } from '../../api/annotations.ts';
import { parseAt, wrongAt } from '../../config/given.ts';
import { parsePlainYaml } from '../../config/yaml.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import { containersOf, isObject } from '../pod-spec.ts';
import type { Container, PodSpec } from '../pod-types.ts';
import type { Planning } from './planning.ts';

type Amounts = Record<string, string>;
export interface Resources {
  readonly requests?: Amounts;
  readonly limits?: Amounts;
}

const COMPUTE = ['cpu', 'memory'] as const;
const NAMES = [...COMPUTE, 'ephemeral-storage'];
const DEFAULTS = { requests: { cpu: '5m', memory: '32Mi' }, limits: { memory: '384Mi' } };
/** With less CPU, throttling would add seconds to the pod's start. */
const NEEDED_LIMITS = { ...DEFAULTS.limits, cpu: '200m' };

const DECIMAL = { '': 1, n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18 };
const BINARY = { Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60 };
const UNITS = new Map(Object.entries({ ...DECIMAL, ...BINARY }));

/** In thousandths. NaN if it is no Kubernetes quantity. */
function amountOf(quantity: unknown): number {
  const [, number, unit = ''] = /^\+?([\d.]+(?:[eE][+-]?\d+)?)([A-Za-z]*)$/.exec(String(quantity)) ?? [];
  return Math.round(Number(number) * (UNITS.get(unit) ?? NaN) * 1000);
}

export function parseResources(text: string): Resources {
  const resources = parsePlainYaml(text);
  const example = 'write requests and limits, such as { limits: { cpu: 200m, memory: 128Mi } }';
  if (!isObject(resources)) throw wrongSetting(example);
  for (const [part, amounts] of Object.entries(resources)) {
    if (!['requests', 'limits'].includes(part) || !isObject(amounts)) throw wrongSetting(example);
    for (const [name, quantity] of Object.entries(amounts)) {
      if (!NAMES.includes(name)) throw wrongSetting(`${quote(name)} is not known; use ${NAMES.join(', ')}`);
      if (typeof quantity !== 'string' || Number.isNaN(amountOf(quantity)))
        throw wrongSetting(`${part}.${name} is not a quantity; write one such as 200m or 128Mi`);
    }
  }
  const { requests, limits } = resources as Resources;
  const over = NAMES.find((name) => amountOf(requests?.[name]) > amountOf(limits?.[name]));
  if (over) throw wrongSetting(`the request for ${over} is above its limit. Lower it`);
  return resources;
}

const limitOf = ({ resources }: Container, name: string): number => amountOf(resources?.limits?.[name] ?? 0);
/** The API server takes a missing request from the limit. */
const requestOf = ({ resources }: Container, name: string): number =>
  amountOf(resources?.requests?.[name] ?? resources?.limits?.[name] ?? 0);

/** The resources of a container that injection adds to this pod, from those that it would have by itself. */
export function resourcesFor(spec: PodSpec, given: Resources): Resources | undefined {
  // Resources of the whole pod cover the container, and its own could exceed them.
  if (spec.resources?.limits ?? spec.resources?.requests) return undefined;
  const all = (holds: (container: Container, name: string) => boolean, names: readonly string[] = COMPUTE): boolean =>
    containersOf(spec).every((container) => names.every((name) => holds(container, name)));
  if (all((container, name) => !limitOf(container, name) && !requestOf(container, name))) return undefined;

  const requests = { ...given.requests };
  const limits = { ...given.limits };
  for (const name of COMPUTE) {
    if (all((container) => requestOf(container, name) > 0, [name]) && !limits[name])
      requests[name] ??= DEFAULTS.requests[name];
    if (!all((container) => limitOf(container, name) > 0, [name])) continue;
    const request = requests[name] ?? '0';
    limits[name] ??= amountOf(request) > amountOf(NEEDED_LIMITS[name]) ? request : NEEDED_LIMITS[name];
  }
  if (all((container, name) => limitOf(container, name) > 0 && limitOf(container, name) === requestOf(container, name)))
    Object.assign(requests, { cpu: limits.cpu, memory: limits.memory });
  return Object.fromEntries(
    Object.entries({ requests, limits }).filter(([, amounts]) => Object.keys(amounts).length > 0),
  );
}

export function sidecarResources({ pod: { spec }, request: { resources }, options }: Planning): Resources | undefined {
  if (resources === undefined) {
    const given = options.resources ?? DEFAULTS;
    // What the injector's operator chose holds for a BestEffort pod too.
    return resourcesFor(spec, given) ?? (spec.resources || isDeepStrictEqual(given, DEFAULTS) ? undefined : given);
  }
  const place = annotationOf('resources');
  if (!options.allowResources)
    throw wrongAt(
      place,
      "this injector lets no pod choose them. Remove this annotation, or set allowResources in the injector's chart",
    );
  return parseAt(place, () => parseResources(resources));
}
