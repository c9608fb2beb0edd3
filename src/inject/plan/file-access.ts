// The kubelet's files belong to root, and certferry's to the sidecar's user. So an adopted volume keeps who may read
// its files, and not their modes: PostgreSQL accepts 0640 on a key of root's, and only 0600 on one of its own.
import { annotationOf } from '../../api/annotations.ts';
import { isNamedLike, longRunning, type PodContainer, type PodDescription } from '../../api/pod-description.ts';
import { textOf } from '../../config/given.ts';
import { withBundleSettings, type BundleConfig, type SidecarConfig } from '../../config/sidecar-config.ts';
import { quote } from '../../lib/errors.ts';
import { MODE_KEYS, cannotAdopt, showMode, type Adoption, type ModeKey } from './adoption.ts';
import { bundleOf, hasCapability, readersOf, type Planning } from './planning.ts';

const [OWNER, GROUP_READ, WORLD_READ] = [0o700, 0o040, 0o004];
const POSTGRES = /postgres|postgis|pgvector|timescaledb/;

/** A container that mounts an adopted volume. */
interface Reader {
  readonly container: PodContainer;
  /** Unknown if its image decides. */
  readonly user?: number;
  readonly mayBeRoot: boolean;
}

export interface AdoptedVolume {
  readonly adoption: Adoption;
  readonly bundle?: BundleConfig;
  readonly readers: readonly Reader[];
}

/** `certferry/run-as-user` speaks for the application's image, also where that starts as root and drops to its user. */
export function adoptedVolume(planning: Planning, config: SidecarConfig, adoption: Adoption): AdoptedVolume {
  const { runAsUser } = planning.request;
  const bundle = bundleOf(config, adoption.name);
  const containers = readersOf(planning, adoption.name);
  const doubtful = containers.filter(
    (one) => one.user === undefined || (one.user === 0 && hasCapability(one, 'DAC_OVERRIDE', true)),
  );
  const running = longRunning(doubtful);
  const named = running.filter((one) => isNamedLike(one, bundle?.process));
  const images = new Set([named, running, doubtful].find((some) => some.length > 0)?.map(({ spec }) => spec.image));
  const isApplications = (container: PodContainer): boolean =>
    doubtful.includes(container) && images.size === 1 && images.has(container.spec.image);

  const readers = containers.map((container): Reader => {
    if (typeof runAsUser === 'number' && isApplications(container))
      return { container, user: runAsUser, mayBeRoot: runAsUser === 0 };
    const { user, runAsNonRoot } = container;
    return { container, user, mayBeRoot: user === undefined ? !runAsNonRoot : user === 0 };
  });
  return { adoption, bundle, readers };
}

/** Whether its key may be one that not everybody could read. */
export function isPrivate({ adoption: { modes } }: AdoptedVolume): boolean {
  return modes.fileMode?.length === 0 || (modes.fileMode?.some((mode) => !(mode & WORLD_READ)) ?? false);
}

export const isReadOnlyBy = ({ readers }: AdoptedVolume, user: number | undefined): boolean =>
  readers.every((reader) => reader.user === user);

/** PostgreSQL and its clients refuse a key that belongs neither to root nor, with no other reader, to them. */
export function checksKeyOwner({ adoption, bundle, readers }: AdoptedVolume): boolean {
  const { process, app } = bundle ?? {};
  const images = readers.map(({ container }) => container.imageName);
  const isPostgres = (name = ''): boolean => POSTGRES.test(name) && !name.includes('operator');
  return adoption.modes.fileMode?.length !== 0 && [process, app, ...images].some((name) => isPostgres(name));
}

/** Whom the sidecar's files belong to. */
export interface Owner {
  readonly user?: number;
  /** They have the group 0, as the kubelet's do in a pod with no fsGroup. Otherwise every container is in their group. */
  readonly hasRootGroup?: boolean;
}

const isSurelyInGroup = ({ hasFsGroup, spec }: PodDescription, { container }: Reader): boolean =>
  hasFsGroup || container.group === 0 || (spec.securityContext?.supplementalGroups ?? []).includes(0);

/** Whether it may be in the group of the kubelet's files. A user that the image does not know has the group 0. */
const mayBeInGroup = (pod: PodDescription, reader: Reader): boolean =>
  isSurelyInGroup(pod, reader) || reader.container.group === undefined;

/** Whether the group of its files decides if some container may read them. A csi volume's modes are unknown. */
export const dependsOnGroup = ({ adoption: { modes }, readers }: AdoptedVolume, owner: number): boolean =>
  readers.some(({ user }) => user && user !== owner) &&
  (modes.fileMode?.length === 0 ||
    (modes.fileMode ?? []).some((mode) => (mode & (GROUP_READ | WORLD_READ)) === GROUP_READ));

const wouldGainAccess = ({ name }: Adoption, { container }: Reader): Error =>
  cannotAdopt(
    name,
    `the container ${quote(container.name)} mounts it, and its spec does not show that it may read the private files. It could once they are certferry's. ` +
      `Give that container a volume without them; or, to allow it, set ${annotationOf('fileMode')}: "0640"`,
  );

/** Root may drop to any user, so a file of root's keeps its mode. */
function keptMode(
  pod: PodDescription,
  volume: AdoptedVolume,
  key: ModeKey,
  { user: owner, hasRootGroup }: Owner,
): number | undefined {
  const { adoption, readers } = volume;
  const modes = adoption.modes[key];
  if (!modes) return undefined;
  const isOwnerAlone = owner !== 0 && isReadOnlyBy(volume, owner);
  if (modes.length === 0) return isOwnerAlone && key === 'fileMode' ? 0o600 : undefined;
  const all = modes.reduce((sum, mode) => sum | mode);
  if (modes.every((mode) => mode & WORLD_READ)) return all;
  const isDenied = (reader: Reader): boolean =>
    modes.some((mode) => !(mode & WORLD_READ) && !(mode & GROUP_READ && mayBeInGroup(pod, reader)));
  const newOwner = readers.find((reader) => reader.container.user && reader.user === owner && isDenied(reader));
  if (newOwner && key === 'fileMode') throw wouldGainAccess(adoption, newOwner);
  if (isOwnerAlone) return key === 'fileMode' ? all & OWNER : all;
  if (new Set(modes.map((mode) => mode & WORLD_READ || mode & GROUP_READ)).size > 1) {
    const fix = `Put the private ones in a volume of their own; or, to let every container that mounts it read them, set ${annotationOf(key)}: "${showMode(all)}"`;
    throw cannotAdopt(adoption.name, `its items have different modes, which a bundle cannot keep. ${fix}`);
  }
  const others = readers.filter(({ user }) => owner === 0 || user !== owner);
  const needsGroup = others.some(
    (reader) => (all & GROUP_READ && mayBeInGroup(pod, reader)) || (owner !== 0 && reader.mayBeRoot),
  );
  const mode = needsGroup ? all | GROUP_READ : all & OWNER;
  const keepsGroupsAccess = (reader: Reader): boolean =>
    Boolean(all & GROUP_READ) && (hasRootGroup === true || isSurelyInGroup(pod, reader));
  const gainer = needsGroup && others.find((reader) => reader.container.user && !keepsGroupsAccess(reader));
  if (gainer && key === 'fileMode') throw wouldGainAccess(adoption, gainer);
  return mode;
}

/** Fits the modes of each adopted bundle to the files' owner. */
export function withKeptAccess(
  { pod }: Planning,
  config: SidecarConfig,
  volumes: readonly AdoptedVolume[],
  owner: Owner,
): SidecarConfig {
  return withBundleSettings(config, (bundle) => {
    const volume = volumes.find((one) => one.bundle === bundle);
    const modes: Record<string, string> = {};
    for (const key of MODE_KEYS) {
      // Another step may have set the mode since.
      const isKubelets = volume && textOf(bundle.written.given, key) === volume.adoption.settings[key];
      const mode = isKubelets ? keptMode(pod, volume, key, owner) : undefined;
      if (mode !== undefined) modes[key] = showMode(mode);
    }
    return modes;
  });
}

/** Says where the files' new owner may matter to the application, and refuses where it surely does. */
export function checkOwner({ request, warnings }: Planning, volume: AdoptedVolume, owner: number): void {
  const { adoption, readers } = volume;
  if (!isPrivate(volume) || (owner !== 0 && isReadOnlyBy(volume, owner))) return;
  // The sidecar gives a csi volume's files no more access than the driver did.
  if (owner === 0 || adoption.modes.fileMode?.length === 0) return;
  const isUnnamed = request.runAsUser === undefined && readers.every(({ user }) => user === undefined);
  const fix = isUnnamed
    ? `Set ${annotationOf('runAsUser')} to the application's user ID`
    : 'Give the containers that mount it one runAsUser, or give each other container a volume of its own that is not adopted';
  if (checksKeyOwner(volume))
    throw cannotAdopt(adoption.name, `PostgreSQL refuses a key that is neither root's nor its own alone. ${fix}`);
  warnings.push(
    `the files of ${quote(adoption.name)} now belong to the user ${owner}, which a program that checks their owner refuses. ${fix}`,
  );
}
