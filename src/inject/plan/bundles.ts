// Which bundles a pod has: those that it wrote, one for each adopted volume, and one for its variables.
import { posix } from 'node:path';
import { annotationOf } from '../../api/annotations.ts';
import { isUnder } from '../../api/pod-description.ts';
import type { WrittenBundle } from '../../config/bundle.ts';
import type { NamedBundle } from '../../config/file.ts';
import { ANY_POD, forPod, isSetIn, textOf, usesPodName } from '../../config/given.ts';
import type { Input } from '../../config/kinds.ts';
import { SOLE_BUNDLE } from '../../config/options.ts';
import { isKubernetes } from '../../config/parse-reference.ts';
import { ANNOTATION_SPELLING } from '../../config/read-annotations.ts';
import {
  mapSettings,
  originsOf,
  parseSidecarConfig,
  withInputs,
  type Inputs,
  type SidecarConfig,
  type WrittenConfig,
} from '../../config/sidecar-config.ts';
import { NO_WORKLOAD } from '../../config/workload.ts';
import { TOKEN_PATH } from '../pod-spec.ts';
import { SOURCES_FOLDER, type Adoption } from './adoption.ts';
import { refuse, type Planning } from './planning.ts';
import { SOURCE_KEYS, VARIABLES_BUNDLE, variablesBundle } from './variables.ts';

/** Beside `source` these describe its bundle, and are no defaults for adopted ones. */
const CONTENT_KEYS = [...SOURCE_KEYS, 'rename'];

/** What the sidecar needs of its own image and mounts. */
const SIDECAR_PATHS = [
  ...['/dev', '/proc', '/sys', '/lib', '/lib64', '/usr/lib', '/usr/local/bin', '/nodejs', '/opt/certferry'],
  ...['/etc/hosts', '/etc/ssl', TOKEN_PATH, SOURCES_FOLDER],
];

function only<Bundle extends WrittenBundle>(bundle: Bundle, isKept: (key: string) => boolean): Bundle {
  return { ...bundle, given: new Map([...bundle.given].filter(([key]) => isKept(key))) };
}

/** The sidecar mounts its volume one level above DIR. Where that would hide what it needs, only the application uses DIR. */
function withSafeDir(shared: WrittenBundle): WrittenBundle {
  const dir = textOf(shared.given, 'dir');
  if (dir === '') return shared;
  const above = posix.dirname(posix.resolve('/', dir));
  if (!dir.startsWith('/') || above === '/')
    throw refuse('dir', `write an absolute path two or more levels deep, or use ${annotationOf('mountPath')}`);
  const hidesOwnPath = SIDECAR_PATHS.some((needed) => isUnder(needed, above) || isUnder(above, needed));
  return hidesOwnPath ? only(shared, (key) => key !== 'dir') : shared;
}

/** The renames that stand for a volume's `items` come before the user's own. */
function renamesOf({ settings: { rename } }: Adoption, written: Input | undefined): Inputs {
  const all = [rename ?? [], written || []].flat();
  return all.length > 0 ? { rename: all.join(',') } : {};
}

/** One bundle needs only plain variables, which spares the sidecar its YAML parser. */
function asSoleBundle(shared: WrittenBundle, adoption: Adoption | undefined, variables: Inputs = {}): WrittenBundle {
  if (adoption)
    return withInputs(shared, { ...adoption.settings, ...renamesOf(adoption, shared.given.get('rename')?.input) });
  const forFiles = ['formats', 'expectFields'].find((key) => isSetIn(shared.given, key));
  if (forFiles) throw refuse(forFiles, 'it is about files, and this pod has only variables. Remove it');
  return withInputs(shared, Object.fromEntries(Object.entries(variables).filter(([, input]) => input !== '')));
}

/** What injection worked out for a bundle, under what `certferry/bundles` says of it. */
function namedBundle(name: string, derived: Inputs, own: NamedBundle | undefined): NamedBundle {
  const made = withInputs({ name, given: new Map(), spelling: ANNOTATION_SPELLING }, derived);
  return { ...made, ...own, given: new Map([...made.given, ...(own?.given ?? [])]) };
}

function withOwnBundles(written: WrittenConfig, adoptions: readonly Adoption[], variables?: Inputs): WrittenConfig {
  let { shared } = written;
  const [first] = adoptions;
  const count = adoptions.length + (variables ? 1 : 0);
  if (count === 0) return written;
  const rival = ['config', 'selector'].find((key) => isSetIn(shared.given, key));
  const maker = first ? annotationOf('volume') : `${annotationOf('env')} or ${annotationOf('watchEnv')}`;
  if (rival) throw refuse(rival, `${maker} is set too, and each decides the bundles; keep one`);
  const hasOwnFiles = !written.bundles && (first ? ['source'] : SOURCE_KEYS).some((key) => isSetIn(shared.given, key));
  if (count === 1 && !written.bundles && !hasOwnFiles) return { shared: asSoleBundle(shared, first, variables) };

  const isAdopted = (name: string): boolean => adoptions.some((adoption) => adoption.name === name);
  const bundles = new Map(written.bundles?.map((bundle) => [bundle.name, bundle]));
  if (hasOwnFiles) {
    if (isAdopted(SOLE_BUNDLE))
      throw refuse('source', `its bundle is named "${SOLE_BUNDLE}", as is a volume; rename the volume`);
    bundles.set(SOLE_BUNDLE, { ...only(shared, (key) => CONTENT_KEYS.includes(key)), name: SOLE_BUNDLE });
    shared = only(shared, (key) => !CONTENT_KEYS.includes(key));
  }
  for (const adoption of adoptions) {
    const own = bundles.get(adoption.name);
    const renames = renamesOf(adoption, (own?.given.get('rename') ?? shared.given.get('rename'))?.input);
    bundles.set(adoption.name, withInputs(namedBundle(adoption.name, adoption.settings, own), renames));
  }
  if (variables) {
    if (isAdopted(VARIABLES_BUNDLE))
      throw refuse('volume', `certferry needs the name "${VARIABLES_BUNDLE}" for a bundle; rename the volume`);
    bundles.set(VARIABLES_BUNDLE, namedBundle(VARIABLES_BUNDLE, variables, bundles.get(VARIABLES_BUNDLE)));
  }
  return { shared, bundles: [...bundles.values()] };
}

/** `rollout: self` becomes the workload's name, so that the pod needs rights on that one object and no other. */
function withWorkloadName({ options: { workload } }: Planning, config: SidecarConfig): SidecarConfig {
  if (!config.bundles.some(({ rollout }) => rollout === 'self')) return config;
  if (!workload) throw refuse('rollout', NO_WORKLOAD);
  const isSelf = (input: Input): boolean => String(input).trim().toLowerCase() === 'self';
  return mapSettings(config, (key, input) =>
    key === 'rollout' && isSelf(input) ? `${workload.kind}/${workload.name}` : input,
  );
}

/**
 * A pod's own name is put in at once, so that the kubelet can mount its Secret and no other.
 * A template keeps {pod}, and its Role names the object of each replica.
 */
function withPodName({ request, options: { podName } }: Planning, config: SidecarConfig): SidecarConfig {
  // A canary is refused with {pod}, for which the check must see it.
  if (config.bundles.some(({ canary }) => canary)) return config;
  if (podName) return mapSettings(config, (key, input) => (usesPodName(key, input) ? forPod(input, podName) : input));
  const objects = originsOf(config).filter(isKubernetes);
  if (request.access === 'mount' && objects.some(({ namespace, name }) => `${namespace}/${name}`.includes(ANY_POD)))
    throw refuse('access', "the kubelet cannot mount {pod} while the pod's name is not known. Use watch");
  return config;
}

export function composeConfig(planning: Planning, adoptions: readonly Adoption[]): SidecarConfig {
  const { shared, bundles } = planning.request.written;
  const written = withOwnBundles({ shared: withSafeDir(shared), bundles }, adoptions, variablesBundle(planning));
  return withPodName(planning, withWorkloadName(planning, parseSidecarConfig(written)));
}
