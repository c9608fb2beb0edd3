// Which user and group the sidecar runs as, and how the application comes to read its files.
import type { V1SecurityContext } from '@kubernetes/client-node';
import { wrongAt } from '../config/given.ts';
import { annotationOf, type Settings } from './annotations.ts';
import {
  checkOwner,
  checksKeyOwner,
  isPrivate,
  isReadOnlyBy,
  withKeptAccess,
  type AdoptedVolume,
} from './adoption/file-access.ts';
import { applicationOf, containersOf, effective, hasFsGroup, isNamedLike, lastingAmong, userOf } from './pod-spec.ts';
import type { Container, PodSpec } from './pod-types.ts';
import type { Plan } from './sidecar-plan.ts';

/** The user and group of certferry's image. */
const IMAGE_ID = 65532;

export interface Identity {
  readonly securityContext: V1SecurityContext;
  /** The plan's, with the modes of adopted volumes fitted to this user. */
  readonly settings: Settings;
  /** The group that the pod must join to read the files. */
  readonly supplementalGroup?: number;
}

/** The containers that get files, and those of each adopted volume. */
interface Readers {
  readonly readers: readonly Container[];
  readonly adopted: readonly AdoptedVolume[];
}

export const sendsSignals = ({ request, bundles }: Plan): boolean =>
  request.mode !== 'init' && bundles.some(({ process, pidFile }) => (process ?? pidFile) !== undefined);

/** For each mode in use, who may read besides the owner. A key that was encrypted is never for everybody. */
const readBits = ({ bundles }: Pick<Plan, 'bundles'>): number[] =>
  bundles.flatMap(({ fileMode, certMode, passphraseFrom }) => [
    fileMode & (passphraseFrom ? 0o040 : 0o044),
    certMode & 0o044,
  ]);

/** The one user of the containers that go on running with the files. One named like the process speaks for all. */
function applicationUser(spec: PodSpec, { bundles }: Plan, readers: readonly Container[]): number | undefined {
  const lasting = lastingAmong(spec, readers);
  const named = lasting.filter((reader) => bundles.some(({ process }) => isNamedLike(reader, process)));
  const candidates = [named, lasting, readers].find((containers) => containers.length > 0) ?? [];
  const users = new Set(candidates.map((container) => userOf(spec, container)));
  return users.size === 1 ? [...users][0] : undefined;
}

/** With the application's user and also its group, the application could read the sidecar's token through /proc. */
function ownGroup(spec: PodSpec, user: number): number {
  // Without a runAsGroup, an image's user most often has the group of its own number.
  const taken = new Set(containersOf(spec).map((container) => effective(spec, container, 'runAsGroup') ?? user));
  if (user === 0 || !containersOf(spec).some((container) => (userOf(spec, container) ?? user) === user))
    return IMAGE_ID;
  let group = IMAGE_ID;
  while (taken.has(group)) group++;
  return group;
}

/** A private key that is not for one known user stays root's, as under the kubelet, if the pod shows that root is allowed. */
function staysRoots(spec: PodSpec, plan: Plan, volume: AdoptedVolume, known: number | undefined): boolean {
  if (plan.request.runAsUser || !isPrivate(volume) || (known && isReadOnlyBy(volume, known))) return false;
  const rulesOutRoot = containersOf(spec).some((container) => effective(spec, container, 'runAsNonRoot'));
  return volume.readers.some(({ mayBeRoot }) => mayBeRoot) || (!rulesOutRoot && checksKeyOwner(plan, volume));
}

/** The one user that reads all the private volumes, if there are any. Its ID is unknown if the images decide. */
function privateReader(adopted: readonly AdoptedVolume[]): { user?: number } | undefined {
  const volumes = adopted.filter(isPrivate);
  const user = volumes[0]?.readers[0]?.user;
  return volumes.length > 0 && volumes.every((volume) => isReadOnlyBy(volume, user)) ? { user } : undefined;
}

function chooseUser(
  spec: PodSpec,
  plan: Plan,
  { readers, adopted }: Readers,
  warnings: string[],
): { user: number; kills: boolean } {
  const signals = sendsSignals(plan);
  const ownerOnly = readBits(plan).includes(0);
  const { runAsUser } = plan.request;
  const fallback = signals || ownerOnly ? undefined : privateReader(adopted)?.user;
  const known = typeof runAsUser === 'number' ? runAsUser : (applicationUser(spec, plan, readers) ?? fallback);
  const keepsOwner = adopted.some((volume) => staysRoots(spec, plan, volume, known));
  // The kubelet gives a projected token to the pod's user only while all containers share one, so that is kept too.
  if (known && !keepsOwner) return { user: known, kills: false };
  if (!signals && !ownerOnly && !keepsOwner) return { user: IMAGE_ID, kills: false };

  const forFiles = ownerOnly
    ? 'to write files that only their owner may read'
    : 'so that the adopted files keep their owner';
  const need = signals ? 'to signal the application' : forFiles;
  const place = annotationOf('runAsUser');
  const nonRoot = (known === 0 ? readers : applicationOf(spec)).some((container) =>
    effective(spec, container, 'runAsNonRoot'),
  );
  if (nonRoot && (runAsUser === 0 || (known === undefined && !keepsOwner)))
    throw wrongAt(
      place,
      `certferry needs the application's user ${need}, and runAsNonRoot rules out root. Set this to that user's ID`,
    );
  const kills = signals && known !== 0;
  if (known !== 0)
    warnings.push(
      `certferry runs as root${kills ? ' with only CAP_KILL' : ''}, ${need}. To avoid that, set ${place} to the application's user ID`,
    );
  if (ownerOnly && runAsUser === undefined && (known !== 0 || plan.request.settings.fileMode !== undefined))
    warnings.push(
      `only root may read the key. If the image drops to another user before it does, set ${place} to that user's ID`,
    );
  return { user: 0, kills };
}

/** The platform gives all containers one user. That shows in a pod that it has admitted, and `platform` says so. */
function platformOwner(plan: Plan, adopted: readonly AdoptedVolume[]): { user?: number } | undefined {
  const owner = privateReader(adopted);
  return owner?.user || (owner?.user === undefined && plan.request.runAsUser === 'platform') ? owner : undefined;
}

export function chooseIdentity(spec: PodSpec, plan: Plan, readers: Readers, warnings: string[]): Identity {
  const confined = {
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  if (plan.platformIds) {
    const owner = platformOwner(plan, readers.adopted);
    const { settings } = owner ? withKeptAccess(spec, plan, readers.adopted, owner.user) : plan;
    return {
      settings,
      securityContext: { ...(owner?.user && { runAsUser: owner.user }), runAsNonRoot: true, ...confined },
    };
  }

  const { user, kills } = chooseUser(spec, plan, readers, warnings);
  for (const volume of readers.adopted) checkOwner(plan, volume, user, warnings);
  const kept = withKeptAccess(spec, plan, readers.adopted, user);
  const group = ownGroup(spec, user);
  // With an fsGroup the files get that group, which every container has joined already.
  const needsGroup = !hasFsGroup(spec) && readBits(kept).includes(0o040);
  return {
    settings: kept.settings,
    securityContext: {
      runAsUser: user,
      runAsGroup: group,
      runAsNonRoot: user !== 0,
      ...confined,
      ...(kills && { capabilities: { drop: ['ALL'], add: ['KILL'] } }),
    },
    supplementalGroup: needsGroup ? group : undefined,
  };
}
