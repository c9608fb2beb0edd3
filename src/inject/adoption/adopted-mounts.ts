// Puts a bundle's folder where a container had mounted the adopted volume.
import { posix } from 'node:path';
import { restartsBySignal } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { annotationOf } from '../annotations.ts';
import { bundleOf } from '../bundle-settings.ts';
import { TOKEN_PATH, isNamedLike, isUnder, lastingAmong } from '../pod-spec.ts';
import type { Container, Mount, PodSpec } from '../pod-types.ts';
import type { Plan } from '../sidecar-plan.ts';
import { cannotAdopt, type Adoption } from './adopt.ts';

const MOUNT_POINTS = '/var/run/certferry-mount-points';

/** An adopted volume, and its place in certferry's. */
export interface Move {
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

/** Changes `container`. */
export function moveMounts(container: Container, move: Move): void {
  container.volumeMounts = container.volumeMounts?.map((mount) =>
    mount.name === move.from ? moved(mount, move) : mount,
  );
}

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
export function addMountPoints(container: Container, volume: string): void {
  const mounts = container.volumeMounts ?? [];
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
  container.volumeMounts = [...mounts, ...aside];
}

const hasToken = ({ mounted }: Adoption): boolean =>
  mounted !== undefined && 'sources' in mounted && mounted.sources.some((source) => source.serviceAccountToken);

/** Refuses a volume whose changes would reach no running container, while certferry reported them as delivered. */
export function checkChangesArrive(spec: PodSpec, plan: Plan, adoption: Adoption, readers: readonly Container[]): void {
  const { name, folder } = adoption;
  const bundle = bundleOf(plan, name);
  if (readers.length === 0)
    throw cannotAdopt(
      name,
      'no container mounts it, so its files would appear nowhere. Leave it out of this annotation',
    );
  if (plan.request.mode === 'init' || !bundle) return;
  if (hasToken(adoption) && (bundle.rollout ?? restartsBySignal(bundle)))
    throw cannotAdopt(
      name,
      'each renewal of its token would restart the application. Give the token a volume of its own',
    );
  if (bundle.rollout) return;

  const lasting = lastingAmong(spec, readers);
  const fix = plan.canRoll
    ? `Set ${annotationOf('rollout')}: self, which replaces the pod on a change`
    : `Set ${annotationOf('mode')}: init, which writes the files once`;
  if (lasting.length === 0)
    throw cannotAdopt(name, `only an init container mounts it, so a change would never reach the application. ${fix}`);
  for (const reader of lasting) {
    if (!reader.volumeMounts?.some((mount) => mount.name === name && isOfOneFile(mount, folder))) continue;
    // A signal ends one process, which is this container's if no other has the files, or if it has its name.
    if (restartsBySignal(bundle) && (lasting.length === 1 || isNamedLike(reader, bundle.process))) continue;
    throw cannotAdopt(
      name,
      `the container ${quote(reader.name)} mounts one file of it by subPath, and such a file never changes until the container restarts. ${fix}`,
    );
  }
}
