// Where the application finds the files. An adopted volume's mounts keep their paths, and get the bundle's folder.
import { posix } from 'node:path';
import type { V1VolumeProjection } from '@kubernetes/client-node';
import { annotationOf } from '../../api/annotations.ts';
import { folderInVolume } from '../../api/injected-pod.ts';
import { isNamedLike, isUnder, longRunning, type PodContainer } from '../../api/pod-description.ts';
import { textOf } from '../../config/given.ts';
import { PROCESS_SETTINGS } from '../../config/settings.ts';
import type { SidecarConfig } from '../../config/sidecar-config.ts';
import { restartsBySignal } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { TOKEN_PATH } from '../pod-spec.ts';
import type { Mount } from '../pod-types.ts';
import { cannotAdopt, type Adoption } from './adoption.ts';
import { bundleOf, chosenContainers, readersOf, refuse, type Planning } from './planning.ts';
import { VARIABLES_BUNDLE, wantsVariables } from './variables.ts';

const MOUNT_POINTS = '/var/run/certferry-mount-points';

/** An adopted volume, and its place in certferry's. */
interface Move {
  readonly from: string;
  /** The folder of the adopted volume that holds its files. */
  readonly folder: string;
  readonly to: string;
  /** The bundle's folder in certferry's volume. */
  readonly subPath: string;
}

const subPathOf = ({ subPath, subPathExpr }: Mount): string =>
  posix.join(subPath || subPathExpr || '', '.').replace(/\/$/, '');

/** Whether the mount is of one file, which stays as it is until its container starts again. */
export const isOfOneFile = (mount: Mount, folder: string): boolean =>
  !isUnder(`./${folder}`, `./${subPathOf(mount)}`) && subPathOf(mount) !== '.';

function moved(mount: Mount, { from, folder, to, subPath }: Move): Mount {
  const inside = posix.relative(`/${subPathOf(mount)}`, `/${folder}`);
  const common = { ...mount, name: to, readOnly: true };
  delete common.subPath;
  delete common.subPathExpr;
  if (!isOfOneFile(mount, folder))
    return { ...common, mountPath: inside ? posix.join(mount.mountPath, inside) : mount.mountPath, subPath };
  if (posix.dirname(subPathOf(mount)) !== folder)
    throw cannotAdopt(
      from,
      `it has no file ${quote(subPathOf(mount))}, which a container mounts. Correct that subPath`,
    );
  const file = posix.join(subPath, posix.basename(subPathOf(mount)));
  return mount.subPathExpr ? { ...common, subPathExpr: file } : { ...common, subPath: file };
}

export const moveMounts = (mounts: readonly Mount[], move: Move): Mount[] =>
  mounts.map((mount) => (mount.name === move.from ? moved(mount, move) : mount));

/** For each path, those right inside it, with no other between. Sorted, a folder is followed by all that it holds. */
function pathsInside(paths: readonly string[]): Map<string, string[]> {
  const asFolder = (path: string): string => (path === '/' ? path : `${path}/`);
  const parents = new Map<string, string | undefined>();
  const around: string[] = [];
  for (const path of paths.toSorted((a, b) => (asFolder(a) < asFolder(b) ? -1 : 1))) {
    around.length = around.findLastIndex((folder) => isUnder(path, folder)) + 1;
    parents.set(path, around.at(-1));
    around.push(path);
  }
  const inside = new Map(paths.map((path): [string, string[]] => [path, []]));
  for (const path of paths) inside.get(parents.get(path) ?? '')?.push(path);
  return inside;
}

/**
 * A runtime cannot make a mount point in a read-only mount. The kubelet makes them beforehand in a Secret volume, but
 * in an emptyDir it makes only the folder that a subPath names. So each is named by one, which is mounted aside.
 */
export function withMountPoints(mounts: readonly Mount[], volume: string): Mount[] {
  // The API server may still add the token.
  const paths = [...new Set([...mounts.map(({ mountPath }) => posix.resolve('/', mountPath)), TOKEN_PATH])];
  const inside = pathsInside(paths);
  const points = mounts
    .filter(({ name }) => name === volume)
    .flatMap(({ mountPath, subPath = '' }) => {
      const top = posix.resolve('/', mountPath);
      return (inside.get(top) ?? []).map((path) => posix.join(subPath, posix.relative(top, path)));
    });
  const aside = points.map((subPath, index) => ({
    name: volume,
    mountPath: `${MOUNT_POINTS}/${index}`,
    subPath,
    readOnly: true,
  }));
  return [...mounts, ...aside];
}

const projectedSourcesOf = ({ mounted }: Adoption): readonly V1VolumeProjection[] =>
  mounted && 'sources' in mounted ? mounted.sources : [];

/** certferry itself annotates pods, to hurry the kubelet. */
const showsAllAnnotations = ({ downwardAPI }: V1VolumeProjection): boolean =>
  downwardAPI?.items?.some(({ fieldRef }) => fieldRef?.fieldPath === 'metadata.annotations') ?? false;

/** Refuses a volume whose changes would reach no running container, while certferry reported them as delivered. */
function checkChangesArrive(planning: Planning, config: SidecarConfig, adoption: Adoption): void {
  const { name, folder } = adoption;
  const bundle = bundleOf(config, name);
  const readers = readersOf(planning, name);
  if (readers.length === 0)
    throw cannotAdopt(
      name,
      'no container mounts it, so its files would appear nowhere. Leave it out of this annotation',
    );
  const sources = projectedSourcesOf(adoption);
  if (sources.some(({ serviceAccountToken }) => serviceAccountToken))
    throw cannotAdopt(
      name,
      'its token would expire whenever certferry keeps the files as they are. Give the token a volume of its own',
    );
  if (planning.request.mode === 'init' || !bundle) return;
  if (sources.some(showsAllAnnotations) && (bundle.rollout ?? restartsBySignal(bundle)))
    throw cannotAdopt(
      name,
      "each change of the pod's annotations would restart the application. Give their file a volume of its own",
    );
  if (bundle.rollout) return;

  const running = longRunning(readers);
  const fix = planning.options.workload
    ? `Set ${annotationOf('rollout')}: self, which replaces the pod on a change`
    : `Set ${annotationOf('mode')}: init, which writes the files once`;
  if (running.length === 0)
    throw cannotAdopt(name, `only an init container mounts it, so a change would never reach the application. ${fix}`);
  for (const reader of running) {
    if (!reader.mounts.some((mount) => mount.name === name && isOfOneFile(mount, folder))) continue;
    // A signal ends one process, which is this container's if no other has the files, or if it has its name.
    if (restartsBySignal(bundle) && (running.length === 1 || isNamedLike(reader, bundle.process))) continue;
    throw cannotAdopt(
      name,
      `the container ${quote(reader.name)} mounts one file of it by subPath, and such a file never changes until the container restarts. ${fix}`,
    );
  }
}

/** Beside adopted volumes each bundle is mounted by itself, so that no container gains a Secret that it did not have. */
function otherMounts({ request }: Planning, config: SidecarConfig, name: string): Mount[] {
  const { dir } = config.process;
  // The application gets the DIR that was asked for, even where the sidecar cannot use it.
  const mountPath = request.mountPath ?? posix.resolve('/', textOf(request.written.shared.given, 'dir') || dir);
  if (request.volumes.length === 0 && !wantsVariables(request)) {
    // Only the folder above the default DIR is certferry's own, and so hides nothing.
    return mountPath === PROCESS_SETTINGS.dir.default && mountPath === dir
      ? [{ name, mountPath: posix.dirname(mountPath), readOnly: true }]
      : [{ name, mountPath, subPath: posix.basename(dir), readOnly: true }];
  }
  const notMounted = [...request.volumes, ...(wantsVariables(request) ? [VARIABLES_BUNDLE] : [])];
  return config.bundles
    .flatMap((bundle) => bundle.name ?? [])
    .filter((bundle) => !notMounted.includes(bundle))
    .map((bundle) => ({
      name,
      mountPath: request.written.bundles ? posix.join(mountPath, bundle) : mountPath,
      subPath: folderInVolume(config, bundle),
      readOnly: true,
    }));
}

/** A mount point that two volumes claim, if there is one. */
export function clashIn(mounts: readonly Mount[]): string | undefined {
  const seen = new Set<string>();
  return mounts.map(({ mountPath }) => posix.resolve('/', mountPath)).find((path) => seen.size === seen.add(path).size);
}

/** For a pod that gets no mounts but its adopted ones. */
function refuseUnused({ request }: Planning): void {
  if (wantsVariables(request)) {
    if (request.mountPath)
      throw refuse('mountPath', 'variables are not mounted, and there are no other files. Remove it');
    return;
  }
  const unused = (['mountPath', 'containers'] as const).find((key) => request[key]);
  if (unused)
    throw refuse(unused, 'it does not apply to adopted volumes, which stay where they are mounted. Remove it');
}

interface Mounts {
  /** The containers that get files or variables. */
  readonly readers: readonly PodContainer[];
  /** All the mounts of each container that gets files, by its name. */
  readonly mounts: ReadonlyMap<string, Mount[]>;
}

/** `volume` is the one that holds the files. */
export function planMounts(
  planning: Planning,
  config: SidecarConfig,
  adoptions: readonly Adoption[],
  volume: string,
): Mounts {
  const changed = new Map<PodContainer, Mount[]>();
  const mountsOf = (container: PodContainer): readonly Mount[] => changed.get(container) ?? container.mounts;
  for (const adoption of adoptions) {
    const { name, folder } = adoption;
    checkChangesArrive(planning, config, adoption);
    const move = { from: name, folder, to: volume, subPath: folderInVolume(config, name) };
    for (const reader of readersOf(planning, name)) changed.set(reader, moveMounts(mountsOf(reader), move));
  }
  const others = otherMounts(planning, config, volume);
  if (others.length === 0) refuseUnused(planning);
  else for (const reader of chosenContainers(planning)) changed.set(reader, [...mountsOf(reader), ...others]);

  const mounts = new Map([...changed].map(([{ name }, own]) => [name, withMountPoints(own, volume)]));
  for (const [name, own] of mounts) {
    const clash = clashIn(own);
    if (!clash) continue;
    const fix = `Choose another path or, if that is a Secret volume, adopt it with ${annotationOf('volume')}`;
    throw refuse('mountPath', `the container ${quote(name)} already mounts a volume at ${quote(clash)}. ${fix}`);
  }
  const withVariables = wantsVariables(planning.request) ? chosenContainers(planning) : [];
  return { readers: [...new Set([...changed.keys(), ...withVariables])], mounts };
}
