// What the steps of planning are given, and the plan that they make together.
import { annotationOf } from '../../api/annotations.ts';
import type { InjectionRecord } from '../../api/injected-pod.ts';
import type { PodContainer, PodDescription } from '../../api/pod-description.ts';
import { wrongAt } from '../../config/given.ts';
import type { Request } from '../../config/read-annotations.ts';
import type { BundleConfig, Inputs, SidecarConfig } from '../../config/sidecar-config.ts';
import { suggestion } from '../../config/suggest.ts';
import { quote } from '../../lib/errors.ts';
import type { Container, InjectOptions, Mount, Rule, Variable, Volume } from '../pod-types.ts';

export interface Planning {
  /** As its author wrote it. */
  readonly pod: PodDescription;
  readonly request: Request;
  readonly options: InjectOptions;
  /** Of the annotations that ask for injection. */
  readonly digest: string;
  /** Each step adds its own. */
  readonly warnings: string[];
}

export interface NewContainer {
  readonly container: Container;
  readonly list: 'initContainers' | 'containers';
  /** Unset, it goes last. */
  readonly before?: string;
}

export type ContainerChange = Pick<Container, 'volumeMounts' | 'env'>;

/** Every change to the pod. */
export interface Plan {
  readonly volumes: readonly Volume[];
  readonly containers: readonly NewContainer[];
  /** What replaces the mounts and variables of the pod's own containers, by name. */
  readonly changes: ReadonlyMap<string, ContainerChange>;
  readonly sharesProcesses?: boolean;
  /** The group that the pod must join to read the files. */
  readonly supplementalGroup?: number;
  /** Unset, the pod keeps the one that it has. */
  readonly record?: InjectionRecord;
  readonly rules: readonly Rule[];
}

/** What one step needs in certferry's own containers. */
export interface SidecarPart {
  readonly settings?: Inputs;
  readonly env?: readonly Variable[];
  readonly mounts?: readonly Mount[];
}

/** Gives out names that nothing else has: the wanted one, or that with a number. */
export class Names {
  readonly #taken: Set<string | undefined>;
  readonly #lastNumber = new Map<string, number>();

  constructor(taken: readonly { readonly name?: string }[]) {
    this.#taken = new Set(taken.map(({ name }) => name));
  }

  take(wanted: string): string {
    for (let number = (this.#lastNumber.get(wanted) ?? 0) + 1; ; number++) {
      const name = number === 1 ? wanted : `${wanted}-${number}`;
      if (this.#taken.has(name)) continue;
      this.#lastNumber.set(wanted, number);
      return name;
    }
  }
}

/** The volumes that a plan adds. */
export class NewVolumes {
  readonly list: Volume[] = [];
  readonly #names: Names;

  constructor({ spec, containers }: PodDescription) {
    // A StatefulSet's claims are mounted by name, but are not among its template's volumes.
    this.#names = new Names([...(spec.volumes ?? []), ...containers.flatMap(({ mounts }) => mounts)]);
  }

  /** Gives the name that it got. */
  add(wanted: string, source: Omit<Volume, 'name'>): string {
    const name = this.#names.take(wanted);
    this.list.push({ name, ...source });
    return name;
  }
}

/** A refusal, which begins with the annotation that it is about. */
export const refuse = (key: string, problem: string): Error => wrongAt(annotationOf(key), problem);

/** `key` is that of the annotation that names it. */
export function containerNamed({ containers }: PodDescription, name: string, key: string): PodContainer {
  const container = containers.find((candidate) => candidate.name === name);
  if (container) return container;
  const names = containers.map((candidate) => candidate.name);
  throw refuse(
    key,
    `the pod has no container ${quote(name)}; ${suggestion(name, names) ?? `it has ${names.join(', ')}`}`,
  );
}

/** The containers that get variables, and the files that are not adopted. */
export function chosenContainers({ pod, request }: Planning): readonly PodContainer[] {
  if (!request.containers?.length) return pod.application;
  const named = request.containers.map((name) => containerNamed(pod, name, 'containers'));
  return pod.containers.filter((container) => named.includes(container));
}

/** The containers that will get a bundle's files. A sole bundle has no name, and is the adopted volume's if there is one. */
export function readersOf(planning: Planning, bundle = planning.request.volumes[0]): readonly PodContainer[] {
  if (bundle === undefined || !planning.request.volumes.includes(bundle)) return chosenContainers(planning);
  return planning.pod.containers.filter(({ mounts }) => mounts.some(({ name }) => name === bundle));
}

/** An adopted volume's bundle has its name, unless it is the only one. */
export const bundleOf = ({ bundles, written }: SidecarConfig, volume: string): BundleConfig | undefined =>
  written.bundles ? bundles.find(({ name }) => name === volume) : bundles[0];

/** Nobody keeps a private key in a ConfigMap, whether it is read through the API or mounted. */
export const mayHaveKey = ({ source, key, cert }: BundleConfig): boolean =>
  [...source, ...key, ...cert].some(({ label }) => !/^configmap:|\/configmap\//.test(label));

/** Whether the platform assigns user and group IDs, as OpenShift does. */
export const hasPlatformIds = ({ request: { runAsUser }, options }: Planning): boolean =>
  runAsUser === undefined ? options.platformIds === true : runAsUser === 'platform';

export const showNames = (containers: readonly PodContainer[]): string =>
  containers.map(({ name }) => quote(name)).join(', ');

/** Whether root has a capability there. `isDefault` says that runtimes give it unless it is dropped. */
export function hasCapability({ spec: { securityContext } }: PodContainer, name: string, isDefault: boolean): boolean {
  const { privileged, capabilities } = securityContext ?? {};
  const isIn = (list: unknown): boolean =>
    [list].flat().some((entry) => ['ALL', name].includes(String(entry).toUpperCase().replace(/^CAP_/, '')));
  return privileged === true || isIn(capabilities?.add) || (isDefault && !isIn(capabilities?.drop));
}

/** Kubernetes would expand $(NAME). */
export const literal = (text: string): string => text.split('$').join('$$');
