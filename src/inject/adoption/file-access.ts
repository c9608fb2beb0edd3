// The kubelet's files belong to root, and certferry's to the sidecar's user. So an adopted volume keeps who may read
// its files, and not their modes: PostgreSQL accepts 0640 on a key of root's, and only 0600 on one of its own.
import { quote } from '../../lib/errors.ts';
import { annotationOf, type Settings } from '../annotations.ts';
import { bundleOf, withEachBundle } from '../bundle-settings.ts';
import { effective, hasFsGroup, imageNameOf, isNamedLike, lastingAmong, userOf } from '../pod-spec.ts';
import type { Container, PodSpec } from '../pod-types.ts';
import type { Plan } from '../sidecar-plan.ts';
import { MODE_KEYS, cannotAdopt, showMode, type Adoption, type ModeKey } from './adopt.ts';

const [OWNER, GROUP_READ, WORLD_READ] = [0o700, 0o040, 0o004];
const POSTGRES = /postgres|postgis|pgvector|timescaledb/;

/** A container that mounts an adopted volume. */
interface Reader {
  readonly container: Container;
  /** Unknown if its image decides. */
  readonly user?: number;
  readonly mayBeRoot: boolean;
}

export interface AdoptedVolume {
  readonly adoption: Adoption;
  readonly readers: readonly Reader[];
}

function overridesModes({ securityContext }: Container): boolean {
  const has = (list: unknown): boolean =>
    [list].flat().some((name) => /^(ALL|(CAP_)?DAC_OVERRIDE)$/i.test(String(name)));
  const { privileged, capabilities } = securityContext ?? {};
  return privileged === true || has(capabilities?.add) || !has(capabilities?.drop);
}

/** `certferry/run-as-user` speaks for the application's image, also where that starts as root and drops to its user. */
export function adoptedVolume(
  spec: PodSpec,
  plan: Plan,
  adoption: Adoption,
  containers: readonly Container[],
): AdoptedVolume {
  const doubtful = containers.filter((one) => {
    const user = userOf(spec, one);
    return user === undefined || (user === 0 && overridesModes(one));
  });
  const lasting = lastingAmong(spec, doubtful);
  const named = lasting.filter((one) => isNamedLike(one, bundleOf(plan, adoption.name)?.process));
  const images = new Set([named, lasting, doubtful].find((some) => some.length > 0)?.map(({ image }) => image));
  const { runAsUser } = plan.request;
  const isApplications = (container: Container): boolean =>
    doubtful.includes(container) && images.size === 1 && images.has(container.image);

  const readers = containers.map((container): Reader => {
    if (typeof runAsUser === 'number' && isApplications(container))
      return { container, user: runAsUser, mayBeRoot: runAsUser === 0 };
    const user = userOf(spec, container);
    const mayBeRoot = user === undefined ? !effective(spec, container, 'runAsNonRoot') : user === 0;
    return { container, user, mayBeRoot };
  });
  return { adoption, readers };
}

/** Whether its key may be one that not everybody could read. */
export function isPrivate({ adoption: { modes } }: AdoptedVolume): boolean {
  return modes.fileMode?.length === 0 || (modes.fileMode?.some((mode) => !(mode & WORLD_READ)) ?? false);
}

export const isReadOnlyBy = ({ readers }: AdoptedVolume, user: number | undefined): boolean =>
  readers.every((reader) => reader.user === user);

/** PostgreSQL and its clients refuse a key that belongs neither to root nor, with no other reader, to them. */
export function checksKeyOwner(plan: Plan, { adoption, readers }: AdoptedVolume): boolean {
  const { process, app } = bundleOf(plan, adoption.name) ?? {};
  const images = readers.map(({ container }) => imageNameOf(container));
  const isPostgres = (name = ''): boolean => POSTGRES.test(name) && !name.includes('operator');
  return adoption.modes.fileMode?.length !== 0 && [process, app, ...images].some((name) => isPostgres(name));
}

function readsByGroup(spec: PodSpec, { container }: Reader): boolean {
  const groups = spec.securityContext?.supplementalGroups ?? [];
  // With no fsGroup the kubelet's files have the group 0, as has a user that the image does not know.
  return hasFsGroup(spec) || !effective(spec, container, 'runAsGroup') || groups.includes(0);
}

/** Root may drop to any user, so a file of root's keeps its mode. */
function keptMode(spec: PodSpec, volume: AdoptedVolume, key: ModeKey, owner: number | undefined): number | undefined {
  const { adoption, readers } = volume;
  const modes = adoption.modes[key];
  if (!modes) return undefined;
  const isOwnerAlone = owner !== 0 && isReadOnlyBy(volume, owner);
  if (modes.length === 0) return isOwnerAlone && key === 'fileMode' ? 0o600 : undefined;
  const all = modes.reduce((sum, mode) => sum | mode);
  if (modes.every((mode) => mode & WORLD_READ)) return all;
  if (isOwnerAlone) return key === 'fileMode' ? all & OWNER : all;
  if (new Set(modes.map((mode) => mode & WORLD_READ || mode & GROUP_READ)).size > 1) {
    const fix = `Set ${annotationOf(key)} to the one that they may all have`;
    throw cannotAdopt(adoption.name, `its items have different modes, and a bundle has one. ${fix}`);
  }
  const others = readers.filter(({ user }) => owner === 0 || user !== owner);
  const needsGroup = others.some(
    (reader) => (all & GROUP_READ && readsByGroup(spec, reader)) || (owner !== 0 && reader.mayBeRoot),
  );
  return needsGroup ? all | GROUP_READ : all & OWNER;
}

/** The settings with each adopted bundle's modes fitted to the files' owner, and every mode that is then in use. */
export function withKeptAccess(
  spec: PodSpec,
  plan: Plan,
  volumes: readonly AdoptedVolume[],
  owner: number | undefined,
): { settings: Settings; bundles: Plan['bundles'] } {
  const fitted = new Map<unknown, Partial<Record<ModeKey, number>>>();
  for (const volume of volumes) {
    const bundle = bundleOf(plan, volume.adoption.name);
    const modes: Partial<Record<ModeKey, number>> = {};
    for (const key of MODE_KEYS) {
      // Another step may have set the mode since.
      const isKubelets = bundle && showMode(bundle[key]) === volume.adoption.settings[key];
      const mode = isKubelets ? keptMode(spec, volume, key, owner) : undefined;
      if (mode !== undefined && mode !== bundle?.[key]) modes[key] = mode;
    }
    if (Object.keys(modes).length > 0) fitted.set(bundle?.name, modes);
  }
  if (fitted.size === 0) return plan;
  const shown = (name?: string): Settings =>
    Object.fromEntries(Object.entries(fitted.get(name) ?? {}).map(([key, mode]) => [key, showMode(mode)]));
  return {
    settings: withEachBundle(plan.settings, (_, name) => shown(name)),
    bundles: plan.bundles.map((bundle) => ({ ...bundle, ...fitted.get(bundle.name) })),
  };
}

/** Says where the files' new owner may matter to the application, and refuses where it surely does. */
export function checkOwner(plan: Plan, volume: AdoptedVolume, owner: number, warnings: string[]): void {
  const { adoption, readers } = volume;
  if (!isPrivate(volume) || (owner !== 0 && isReadOnlyBy(volume, owner))) return;
  if (adoption.modes.fileMode?.length === 0) {
    warnings.push(
      `the modes in the csi volume ${quote(adoption.name)} are not known here, so its files get 0644. To narrow that, set ${annotationOf('fileMode')}`,
    );
    return;
  }
  if (owner === 0) return;
  const isUnnamed = plan.request.runAsUser === undefined && readers.every(({ user }) => user === undefined);
  const fix = isUnnamed
    ? `Set ${annotationOf('runAsUser')} to the application's user ID`
    : `Give the containers that mount it one runAsUser; or, if none minds that, set ${annotationOf('fileMode')}: "0640"`;
  if (checksKeyOwner(plan, volume))
    throw cannotAdopt(adoption.name, `PostgreSQL refuses a key that is neither root's nor its own alone. ${fix}`);
  warnings.push(
    `the files of ${quote(adoption.name)} now belong to the user ${owner}, which a program that checks their owner refuses. ${fix}`,
  );
}
