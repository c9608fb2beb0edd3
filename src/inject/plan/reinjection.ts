// A pod that has certferry already. Other webhooks may have changed the sidecar since, as EKS's does, so it stays as
// it is, apart from what a later webhook's containers call for.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { annotationOf } from '../../api/annotations.ts';
import { folderInVolume, isCompanion, readSidecarConfig, type InjectionRecord } from '../../api/injected-pod.ts';
import type { PodContainer, PodDescription } from '../../api/pod-description.ts';
import { isKubernetes, parseReference } from '../../config/parse-reference.ts';
import type { SidecarConfig } from '../../config/sidecar-config.ts';
import { ROLLOUT_VARIABLE, type BundleSettings, type Reference } from '../../config/spec.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import type { Mount } from '../pod-types.ts';
import { rulesFor } from '../rules.ts';
import { allowsMountAccess, mountSources, mountedPathOf, offlineWarnings, withMountAccess } from './access.ts';
import { cannotAdopt, contentsOf, volumeNamed, type Contents } from './adoption.ts';
import { settingVariables } from './containers.ts';
import { isOfOneFile, moveMounts, withMountPoints } from './mounts.ts';
import { NewVolumes, bundleOf, type ContainerChange, type Plan, type Planning } from './planning.ts';
import { checkSharingIsHarmless } from './signals.ts';

const mountAt = ({ mounts }: PodContainer, path: string): string | undefined =>
  mounts.find(({ mountPath }) => mountPath === path)?.name;

/** The same under either access. */
const spelling = ({ origin, field, optional }: Reference): string =>
  JSON.stringify([
    isKubernetes(origin) ? mountedPathOf(origin) : origin.kind === 'file' && origin.path,
    field,
    optional,
  ]);

function readsSameFiles(
  { spec }: PodDescription,
  sidecar: PodContainer,
  bundle: BundleSettings,
  { settings, mounted }: Contents,
): boolean {
  const wanted = settings.source.split(',').map(parseReference);
  const renames = [...bundle.rename].map((pair) => pair.join('='));
  if (!isDeepStrictEqual(wanted.map(spelling), bundle.source.map(spelling))) return false;
  if (settings.rename?.split(',').some((pair) => !renames.includes(pair))) return false;
  if (!mounted) return true;
  const name = mountAt(sidecar, mounted.path);
  if ('volume' in mounted) return name === mounted.volume;
  // The last source is certferry's own.
  const sources = spec.volumes?.find((volume) => volume.name === name)?.projected?.sources?.slice(0, -1);
  return isDeepStrictEqual(sources, mounted.sources);
}

/** The modes were fitted to the containers that were there at first. */
function mayRead(
  pod: PodDescription,
  container: PodContainer,
  sidecar: PodContainer,
  { fileMode, certMode }: BundleSettings,
): boolean {
  const { runAsUser, runAsGroup } = sidecar.spec.securityContext ?? {};
  const isInGroup =
    pod.hasFsGroup || pod.spec.securityContext?.supplementalGroups?.some((group) => group === runAsGroup);
  const isOwner = runAsUser !== undefined && container.user === runAsUser;
  return isOwner || [fileMode, certMode].every((mode) => mode & 0o004 || (mode & 0o040 && isInGroup));
}

/** Gives the checked files to the containers that have come since. `own` are certferry's, with the sidecar first. */
function adoptForLateContainers(
  { pod, request, warnings }: Planning,
  config: SidecarConfig,
  own: readonly [PodContainer, ...PodContainer[]],
): Map<string, ContainerChange> {
  const [sidecar] = own;
  const to = mountAt(sidecar, posix.dirname(config.process.dir));
  if (!to) return new Map();
  const late = new Map<string, Mount[]>();
  for (const name of request.volumes) {
    const contents = contentsOf(volumeNamed(name, pod.spec));
    const bundle = bundleOf(config, name);
    if (!bundle) continue;
    const hasOwnSource = request.written.bundles?.some((one) => one.name === name && one.given.has('source'));
    if (!hasOwnSource && !readsSameFiles(pod, sidecar, bundle, contents))
      throw cannotAdopt(
        name,
        'it has changed since certferry was injected here. Change the original manifest, and inject that',
      );

    const move = { from: name, folder: contents.folder, to, subPath: folderInVolume(config, name) };
    for (const container of pod.containers.filter((other) => !own.includes(other))) {
      const mounts = container.mounts.filter((mount) => mount.name === name);
      if (mounts.length === 0) continue;
      if (mayRead(pod, container, sidecar, bundle) && !mounts.some((mount) => isOfOneFile(mount, contents.folder)))
        late.set(container.name, moveMounts(late.get(container.name) ?? container.mounts, move));
      else
        warnings.push(
          `the container ${quote(container.name)} came after certferry, and gets ${quote(name)} from the kubelet, unchecked. ` +
            `To have it checked, mount the whole volume and set ${annotationOf('fileMode')}: "0644"`,
        );
    }
  }
  return new Map([...late].map(([name, mounts]) => [name, { volumeMounts: withMountPoints(mounts, to) }]));
}

function ownContainers({ containers }: PodDescription, record: InjectionRecord): PodContainer[] {
  const isItsInit = ({ isInit, spec: { args, env } }: PodContainer): boolean =>
    record.mode === 'classic' &&
    isInit &&
    args?.[0] === 'init' &&
    (env ?? []).some(({ name }) => name === ROLLOUT_VARIABLE);
  return [...containers.filter(({ name }) => name === record.container), ...containers.filter(isItsInit)];
}

export function planReinjection(planning: Planning, record: InjectionRecord): Plan {
  const { pod, request, options, digest, warnings } = planning;
  const [sidecar, ...rest] = ownContainers(pod, record);
  if (!sidecar || record.digest !== digest)
    throw wrongSetting(
      'certferry was injected here under other annotations. Change the original manifest, and inject that',
    );
  const own = [sidecar, ...rest] as const;
  const injected = readSidecarConfig(sidecar.spec);
  if (record.sharesProcesses) {
    const others = pod.application.filter((one) => !own.includes(one) && !isCompanion(one));
    checkSharingIsHarmless({ ...planning, pod: { ...pod, application: others } }, injected);
  }
  const changes = adoptForLateContainers(planning, injected, own);

  // A mesh that came later may have cut the sidecar off from the API.
  const switches = pod.startsOffline && request.access === undefined && allowsMountAccess(injected);
  const { config, mounted } = switches ? withMountAccess(planning, injected) : { config: injected, mounted: [] };
  if (pod.startsOffline) warnings.push(...offlineWarnings(config));
  const volumes = new NewVolumes(pod);
  const plan = {
    volumes: volumes.list,
    containers: [],
    changes,
    rules: rulesFor(config, request.mode, options.namespace),
  };
  if (mounted.length === 0) return plan;

  const sources = mountSources(mounted, volumes);
  const settings = new Map(settingVariables(config.written).map((variable) => [variable.name, variable]));
  for (const { name, spec, mounts } of own) {
    const env = spec.env?.map((variable) => settings.get(variable.name) ?? variable);
    changes.set(name, { env, volumeMounts: [...mounts, ...sources] });
  }
  return { ...plan, record: { ...record, access: 'mount' } };
}
