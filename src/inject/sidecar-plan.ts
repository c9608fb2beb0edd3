// What the sidecar is to do. It follows from the annotations and from the pod as its author wrote it.
import { wrongAt } from '../config/given.ts';
import { hasNotifier } from '../core/spec.ts';
import { adopt, type Adoption } from './adopt.ts';
import { annotationOf, type Request, type Settings } from './annotations.ts';
import {
  asWritten,
  bundleTree,
  isSet,
  parseSettings,
  withAdoptions,
  type BundleTree,
  type Parsed,
} from './bundle-settings.ts';
import { allowsMountAccess, offlineWarnings, startsOffline } from './mesh.ts';
import { withMountedSources, type MountedSource } from './mount-access.ts';
import { readersOf, withSafeDir } from './mounts.ts';
import { rulesFor } from './rules.ts';
import { DERIVATIONS, UNMOUNTED_BUNDLES } from './steps.ts';
import type { Access, Container, InjectOptions, PodSpec, Rule } from './pod-types.ts';

export interface Plan extends Parsed {
  readonly request: Request;
  /** What becomes the sidecar's variables. */
  readonly settings: Settings;
  readonly adoptions: readonly Adoption[];
  /** The names of the bundles that no container mounts. */
  readonly unmounted: readonly string[];
  /** `mount` only if the kubelet mounts something. */
  readonly access: Access;
  readonly mounted: readonly MountedSource[];
  readonly platformIds: boolean;
  /** Whether a workload would replace the pod. */
  readonly canRoll: boolean;
  readonly rules: readonly Rule[];
}

/** An adopted volume's bundle has its name, unless it is the only one. */
export const bundleOf = ({ process, bundles }: Parsed, volume: string): Parsed['bundles'][number] | undefined =>
  process.bundles === undefined ? bundles[0] : bundles.find(({ name }) => name === volume);

function checkMode({ request: { mode }, bundles, adoptions }: Plan, spec: PodSpec, warnings: string[]): void {
  const place = annotationOf('mode');
  if (mode === 'classic' && (spec.restartPolicy ?? 'Always') !== 'Always')
    throw wrongAt(place, 'a classic sidecar never exits, so this pod would never complete. Use native or init');
  if (mode !== 'init') return;
  if (bundles.some(({ publishCa }) => publishCa.length > 0))
    throw wrongAt(annotationOf('publishCa'), `only a sidecar keeps a CA published. Remove ${place}: init`);
  if (adoptions.length > 0 || bundles.some(hasNotifier))
    warnings.push(`${place} is init, so the files are written once: they never change, and nothing is reloaded`);
}

export async function planSidecar(
  asked: Request,
  spec: PodSpec,
  options: InjectOptions,
  warnings: string[],
): Promise<Plan> {
  const request = withSafeDir(asked);
  const platformIds = request.runAsUser === undefined ? options.platformIds === true : request.runAsUser === 'platform';
  const hasFsGroup = platformIds || typeof spec.securityContext?.fsGroup === 'number';
  const given = request.settings;
  const ownSettings = request.volumes.length > 0 && isSet(given.bundles) ? bundleTree(given.bundles) : {};
  const adoptions = request.volumes.map((name) =>
    adopt(name, spec, { hasFsGroup, isGiven: (key) => isSet(given[key]) || ownSettings[name]?.[key] !== undefined }),
  );

  const original = { request, spec, options, warnings };
  const unmountedTree: BundleTree = Object.fromEntries(
    UNMOUNTED_BUNDLES.flatMap((step) => Object.entries(step(original))),
  );
  const unmounted = Object.keys(unmountedTree);
  let settings = withAdoptions(given, adoptions, unmountedTree);
  const readers = (bundle?: string): Container[] => readersOf(spec, request, bundle);
  for (const derive of DERIVATIONS) settings = await derive({ ...original, settings, readersOf: readers });
  const parse = (): Promise<Parsed> =>
    parseSettings(settings).catch((error: unknown) => {
      throw asWritten(error, given);
    });
  let parsed = await parse();
  let mounted: MountedSource[] = [];
  const isOffline = startsOffline(spec);
  if ((request.access ?? (isOffline && allowsMountAccess(parsed) ? 'mount' : options.defaultAccess)) === 'mount') {
    const insists = request.access === 'mount';
    if (insists && parsed.process.selector !== undefined)
      throw wrongAt(annotationOf('access'), `${annotationOf('selector')} finds Secrets through the API. Use watch`);
    ({ settings, sources: mounted } = withMountedSources(settings, { namespace: options.namespace, asked: insists }));
    parsed = await parse();
  }
  mounted.push(...adoptions.flatMap((adoption) => adoption.mounted ?? []));
  if (isOffline) warnings.push(...offlineWarnings(parsed));
  if (parsed.process.config)
    warnings.push(
      'the sources in the config file are not known here: grant the service account get, list and watch on them',
    );

  const access = mounted.length > 0 ? 'mount' : 'watch';
  const canRoll = options.workload !== undefined;
  const rules = rulesFor(parsed, request.mode, options.namespace);
  const plan: Plan = {
    ...parsed,
    request,
    settings,
    adoptions,
    unmounted,
    access,
    mounted,
    platformIds,
    canRoll,
    rules,
  };
  checkMode(plan, spec, warnings);
  return plan;
}
