// What the sidecar is to do. It follows from the annotations and from the pod as its author wrote it.
import { wrongAt } from '../config/given.ts';
import { hasNotifier } from '../config/spec.ts';
import { adoptVolumes, type Adoption } from './adoption/adopt.ts';
import { annotationOf, type Request, type Settings } from './annotations.ts';
import { withApplication } from './application.ts';
import { asWritten, parseSettings, withAdoptions, type Parsed } from './bundle-settings.ts';
import { allowsMountAccess, offlineWarnings, startsOffline } from './mesh.ts';
import { withMountedSources, type MountedSource } from './mount-access.ts';
import { withSafeDir } from './mounts.ts';
import { withOwnName, withOwnWorkload } from './own-names.ts';
import { hasFsGroup, restartsAlways } from './pod-spec.ts';
import type { InjectOptions, PodSpec, Rule } from './pod-types.ts';
import { rulesFor } from './rules.ts';
import { withHealthUrl } from './trial-wiring.ts';
import { variablesBundle, withVariablesAlone } from './variables/variables-bundle.ts';

/** The pod as its author wrote it. It must not be changed. */
export interface Original {
  readonly request: Request;
  readonly spec: PodSpec;
  readonly options: InjectOptions;
  readonly warnings: string[];
}

export interface Plan extends Parsed {
  readonly request: Request;
  /** What becomes the sidecar's variables. */
  readonly settings: Settings;
  readonly adoptions: readonly Adoption[];
  /** The names of the bundles that no container mounts. */
  readonly unmounted: readonly string[];
  readonly mounted: readonly MountedSource[];
  readonly platformIds: boolean;
  /** Whether a workload would replace the pod. */
  readonly canRoll: boolean;
  readonly rules: readonly Rule[];
}

function checkMode({ request: { mode }, bundles, adoptions }: Plan, spec: PodSpec, warnings: string[]): void {
  const place = annotationOf('mode');
  if (mode === 'classic' && !restartsAlways(spec))
    throw wrongAt(place, 'a classic sidecar never exits, so this pod would never complete. Use native or init');
  if (mode !== 'init') return;
  if (bundles.some(({ publishCa }) => publishCa.length > 0))
    throw wrongAt(annotationOf('publishCa'), `only a sidecar keeps a CA published. Remove ${place}: init`);
  if (adoptions.length > 0 || bundles.some(hasNotifier))
    warnings.push(`${place} is init, so the files are written once: they never change, and nothing is reloaded`);
}

/** With what follows from the pod's containers. Each step builds on the last. */
function withDerivedSettings(settings: Settings, original: Original): Settings {
  const steps = [withVariablesAlone, withOwnWorkload, withOwnName, withApplication, withHealthUrl];
  return steps.reduce((derived, step) => step(derived, original), settings);
}

function parseAsWritten(settings: Settings, request: Request): Parsed {
  try {
    return parseSettings(settings);
  } catch (error) {
    throw asWritten(error, request.settings);
  }
}

export function planSidecar(asked: Request, spec: PodSpec, options: InjectOptions, warnings: string[]): Plan {
  const request = withSafeDir(asked);
  const original = { request, spec, options, warnings };
  const platformIds = request.runAsUser === undefined ? options.platformIds === true : request.runAsUser === 'platform';
  const adoptions = adoptVolumes(request, spec, platformIds || hasFsGroup(spec));
  const unmounted = variablesBundle(original);
  let settings = withDerivedSettings(withAdoptions(request.settings, adoptions, unmounted), original);
  let parsed = parseAsWritten(settings, request);
  let mounted: MountedSource[] = [];
  const isOffline = startsOffline(spec);
  if ((request.access ?? (isOffline && allowsMountAccess(parsed) ? 'mount' : options.defaultAccess)) === 'mount') {
    const insists = request.access === 'mount';
    if (insists && parsed.process.selector !== undefined)
      throw wrongAt(annotationOf('access'), `${annotationOf('selector')} finds Secrets through the API. Use watch`);
    ({ settings, sources: mounted } = withMountedSources(settings, { namespace: options.namespace, asked: insists }));
    parsed = parseAsWritten(settings, request);
  }
  mounted.push(...adoptions.flatMap((adoption) => adoption.mounted ?? []));
  if (isOffline) warnings.push(...offlineWarnings(parsed));
  if (parsed.process.config)
    warnings.push(
      'the sources in the config file are not known here: grant the service account get, list and watch on them',
    );

  const plan: Plan = {
    ...parsed,
    request,
    settings,
    adoptions,
    unmounted: Object.keys(unmounted),
    mounted,
    platformIds,
    canRoll: options.workload !== undefined,
    rules: rulesFor(parsed, request.mode, options.namespace),
  };
  checkMode(plan, spec, warnings);
  return plan;
}
