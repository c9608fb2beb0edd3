// How the sidecar reads Secrets and ConfigMaps. With `watch` access it asks the API. With `mount` access the kubelet
// mounts each into the sidecar, and references to them become file://.
import type { V1VolumeProjection } from '@kubernetes/client-node';
import { annotationOf, type Access } from '../../api/annotations.ts';
import type { PodContainer } from '../../api/pod-description.ts';
import { REFRESH_ANNOTATION, REFRESH_MARK } from '../../api/refresh-mark.ts';
import { ANY_POD } from '../../config/given.ts';
import { isKubernetes, parseReference } from '../../config/parse-reference.ts';
import { isAws } from '../../config/reference.ts';
import { SETTINGS } from '../../config/settings.ts';
import {
  checkSidecarConfig,
  mapSettings,
  originsOf,
  type BundleConfig,
  type SidecarConfig,
} from '../../config/sidecar-config.ts';
import { sourcesOf, type KubernetesOrigin } from '../../config/spec.ts';
import { wrongSetting } from '../../lib/errors.ts';
import type { Mount, Volume } from '../pod-types.ts';
import { SOURCES_FOLDER, type Adoption, type MountedSource } from './adoption.ts';
import { readersOf, refuse, showNames, type NewVolumes, type Planning } from './planning.ts';

interface SourceAccess {
  readonly config: SidecarConfig;
  readonly mounted: readonly MountedSource[];
}

export const mountedPathOf = ({ kind, name }: KubernetesOrigin): string => `${SOURCES_FOLDER}/${kind}/${name}`;

/** A canary needs the API's versions, and the kubelet needs a Secret's name. */
export const allowsMountAccess = ({ bundles }: SidecarConfig): boolean =>
  !bundles.some((bundle) => bundle.canary ?? sourcesOf(bundle).some(({ label }) => label.includes(ANY_POD)));

/**
 * A pod cannot mount from another namespace. Such a reference is an error if the pod asked for `mount` itself, and
 * otherwise stays as it is.
 */
export function withMountAccess({ request, options: { namespace } }: Planning, watching: SidecarConfig): SourceAccess {
  const sources = new Map<string, KubernetesOrigin & { optional: boolean }>();

  function rewrite(text: string): string {
    if (!/^(secret|configmap):\/\//i.test(text)) return text;
    const { origin, label, optional } = parseReference(text);
    if (!isKubernetes(origin)) return text;
    if ((origin.namespace ?? namespace) !== namespace) {
      if (request.access !== 'mount') return text;
      const fix = "Use watch or, if that is the pod's own namespace, leave it out of the reference";
      throw refuse('access', `the kubelet cannot mount ${label} from another namespace. ${fix}`);
    }
    const path = mountedPathOf(origin);
    sources.set(path, { ...origin, optional: optional && (sources.get(path)?.optional ?? true) });
    return text.replace(/^[^?#]*/, `file://${path}`);
  }

  const config = mapSettings(watching, (key, input) => SETTINGS[key]?.kind.mapReferences?.(input, rewrite) ?? input);
  checkSidecarConfig(config);
  const mounted = [...sources].map(([path, { kind, name, optional }]) => {
    const object = { name, ...(optional && { optional }) };
    return { path, sources: [kind === 'secret' ? { secret: object } : { configMap: object }] };
  });
  return { config, mounted };
}

/** For a pod that starts offline. It is no refusal, since the mesh may let those addresses pass. */
export function offlineWarnings(config: SidecarConfig): string[] {
  const { process, bundles } = config;
  const required = bundles.filter((bundle) => bundle.required);
  const origins = originsOf({ process, bundles: required });
  const needsApi = process.selector !== undefined || required.some(({ publishCa }) => publishCa.length > 0);
  if (!needsApi && origins.every(({ kind }) => kind === 'file')) return [];
  const canMount =
    !needsApi && allowsMountAccess(config) && origins.every((origin) => !isAws(origin) && !('namespace' in origin));
  const fix = canMount ? 'Set certferry/access: mount' : 'Run the proxy as a native sidecar, or let port 443 bypass it';
  return [
    `under the mesh's CNI, nothing leaves this pod until its proxy runs, and that waits for certferry's first files. ${fix}`,
  ];
}

/** The containers that can read all of a bundle's Secrets already. */
function surelyReading(planning: Planning, { name, adopted, fileMode, source }: BundleConfig): readonly PodContainer[] {
  // A Role covers a whole Secret, also the keys that a volume's `items` leave out.
  if (adopted && source.some(({ origin, field }) => origin.kind === 'secret' && field !== undefined)) return [];
  const readers = readersOf(planning, name);
  // With several users and no fsGroup, the modes may keep some of them from the key.
  const isPrivate = adopted && !(fileMode & 0o004) && !planning.pod.hasFsGroup;
  return isPrivate && new Set(readers.map(({ user }) => user)).size > 1 ? readers.filter(({ user }) => !user) : readers;
}

/** A Role lets every container with the pod's token read the sources through the API, whether it gets the files or not. */
function bystandersWithToken(planning: Planning, { bundles }: SidecarConfig): PodContainer[] {
  const { pod, options } = planning;
  if (!options.makesRoles || pod.spec.automountServiceAccountToken === false) return [];
  const secret = bundles.filter((bundle) => sourcesOf(bundle).some(({ origin }) => origin.kind === 'secret'));
  const readers = secret.map((bundle) => surelyReading(planning, bundle));
  return pod.application.filter((container) => readers.some((some) => !some.includes(container)));
}

function defaultAccess(planning: Planning, config: SidecarConfig): Access {
  const mustNotAsk = planning.pod.startsOffline || bystandersWithToken(planning, config).length > 0;
  return mustNotAsk && allowsMountAccess(config) ? 'mount' : planning.options.defaultAccess;
}

export function chooseAccess(
  planning: Planning,
  watching: SidecarConfig,
  adoptions: readonly Adoption[],
): SourceAccess {
  const { pod, request, warnings } = planning;
  if (request.access === 'mount' && watching.process.selector !== undefined)
    throw refuse('access', `${annotationOf('selector')} finds Secrets through the API. Use watch`);
  const access = request.access ?? defaultAccess(planning, watching);
  const { config, mounted } =
    access === 'mount' ? withMountAccess(planning, watching) : { config: watching, mounted: [] };
  const bystanders = request.access === 'watch' ? [] : bystandersWithToken(planning, config);
  if (bystanders.length > 0)
    throw wrongSetting(
      `the container ${showNames(bystanders.slice(0, 1))} cannot read all of these Secrets today, but could through the API with the Role that certferry needs. ` +
        `Set automountServiceAccountToken: false, or allow that with "${annotationOf('access')}: watch"`,
    );
  if (pod.startsOffline) warnings.push(...offlineWarnings(config));
  if (config.process.config)
    warnings.push(
      'the sources in the config file are not known here: grant the service account get, list and watch on them',
    );
  return { config, mounted: [...mounted, ...adoptions.flatMap((adoption) => adoption.mounted ?? [])] };
}

/**
 * The files belong to root, and the sidecar may be any user. No other container mounts them.
 * The annotation arrives in the same swap as the values, which shows that a refresh has reached them.
 */
function sourceVolume(sources: readonly V1VolumeProjection[]): Omit<Volume, 'name'> {
  const mark = { path: REFRESH_MARK, fieldRef: { fieldPath: `metadata.annotations['${REFRESH_ANNOTATION}']` } };
  return { projected: { defaultMode: 0o444, sources: [...sources, { downwardAPI: { items: [mark] } }] } };
}

/** The sidecar's mounts. It adds each volume that is not the pod's own. */
export function mountSources(sources: readonly MountedSource[], volumes: NewVolumes): Mount[] {
  return sources.map((source) => ({
    name: 'volume' in source ? source.volume : volumes.add('certferry-source', sourceVolume(source.sources)),
    mountPath: source.path,
    readOnly: true,
  }));
}
