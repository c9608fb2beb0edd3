// Which user and group the sidecar runs as, and how the application comes to read its files.
import type { V1SecurityContext } from '@kubernetes/client-node';
import { annotationOf } from '../../api/annotations.ts';
import {
  longRunning,
  notifiedAmong,
  officialRowOf,
  rowOfImage,
  serverAmong,
  type PodContainer,
  type PodDescription,
} from '../../api/pod-description.ts';
import { rowOf } from '../../apps/known-servers.ts';
import { quote } from '../../lib/errors.ts';
import { isWritten, type BundleConfig, type SidecarConfig } from '../../config/sidecar-config.ts';
import type { Adoption } from './adoption.ts';
import {
  adoptedVolume,
  checkOwner,
  checksKeyOwner,
  isPrivate,
  isReadOnlyBy,
  dependsOnGroup,
  withKeptAccess,
  type AdoptedVolume,
} from './file-access.ts';
import { hasPlatformIds, mayHaveKey, readersOf, refuse, type Planning } from './planning.ts';
import { sendsSignals, signalledContainers } from './signals.ts';

/** The user and group of certferry's image. */
const IMAGE_ID = 65532;

const CONFINED = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

interface Identity {
  readonly securityContext: V1SecurityContext;
  /** With the modes of adopted volumes fitted to this user. */
  readonly config: SidecarConfig;
  /** The group that the pod must join to read the files. */
  readonly supplementalGroup?: number;
}

/** For each mode in use, who may read besides the owner. A key that was encrypted is never for everybody. */
const readBits = ({ bundles }: SidecarConfig): number[] =>
  bundles.flatMap(({ fileMode, certMode, passphraseFrom }) => [
    fileMode & (passphraseFrom ? 0o040 : 0o044),
    certMode & 0o044,
  ]);

/** The one user of the containers that go on running with the files. The one that is reloaded speaks for all. */
function applicationUser({ bundles }: SidecarConfig, readers: readonly PodContainer[]): number | undefined {
  const running = longRunning(readers);
  const named = bundles.flatMap((bundle) => notifiedAmong(running, bundle) ?? []);
  const candidates = [named, running, readers].find((containers) => containers.length > 0) ?? [];
  const users = new Set(candidates.map(({ user }) => user));
  return users.size === 1 ? [...users][0] : undefined;
}

/** With the application's user and also its group, the application could read the sidecar's token through /proc. */
function ownGroup({ containers }: PodDescription, user: number): number {
  if (user === 0 || !containers.some((container) => (container.user ?? user) === user)) return IMAGE_ID;
  // Without a runAsGroup, an image's user most often has the group of its own number.
  const taken = new Set(containers.map(({ group }) => group ?? user));
  let group = IMAGE_ID;
  while (taken.has(group)) group++;
  return group;
}

/** A private key that is not for one known user stays root's, as under the kubelet, if the pod shows that root is allowed. */
function mustStayRootOwned({ pod, request }: Planning, volume: AdoptedVolume, known: number | undefined): boolean {
  if (request.runAsUser || !isPrivate(volume) || (known && isReadOnlyBy(volume, known))) return false;
  const rulesOutRoot = pod.containers.some(({ runAsNonRoot }) => runAsNonRoot);
  return volume.readers.some(({ mayBeRoot }) => mayBeRoot) || (!rulesOutRoot && checksKeyOwner(volume));
}

/** The one user that reads all the private volumes, if there are any. Its ID is unknown if the images decide. */
function privateReader(adopted: readonly AdoptedVolume[]): { user?: number } | undefined {
  const volumes = adopted.filter(isPrivate);
  const user = volumes[0]?.readers[0]?.user;
  return volumes.length > 0 && volumes.every((volume) => isReadOnlyBy(volume, user)) ? { user } : undefined;
}

/** A server such as PostgreSQL takes a key that its group may read only if root owns it. */
function needsRootsKey(planning: Planning, { app, name, fileMode }: BundleConfig): boolean {
  if ((fileMode & 0o044) !== 0o040) return false;
  const checksOwner = (reader: PodContainer): boolean => (rowOf(app) ?? rowOfImage(reader))?.privateKey === true;
  return longRunning(readersOf(planning, name)).some(
    (reader) => checksOwner(reader) && !reader.user && !reader.runAsNonRoot,
  );
}

/** The `nginx` and `httpd` images start their master as root, and only its workers are another user. */
function staysRoot(container: PodContainer): boolean {
  const row = officialRowOf(container);
  return row?.imageUser?.starts === 'as root, and stays root' && !container.user && !container.runAsNonRoot;
}

/** A server that drops its groups can read only a key of its own user's, or of its own group's. */
function checkKeySurvivesDrop(planning: Planning, bundle: BundleConfig): void {
  const { pod, request } = planning;
  const hasPrivateFiles =
    bundle.source.length + bundle.cert.length + bundle.key.length > 0 && !(bundle.fileMode & 0o004);
  // An adopted volume keeps the access that the server had.
  if (request.runAsUser !== undefined || bundle.adopted || !hasPrivateFiles) return;
  const readers = longRunning(readersOf(planning, bundle.name));
  const row = rowOf(bundle.app);
  for (const reader of readers.filter(({ user, runAsNonRoot }) => !user && !runAsNonRoot)) {
    const { imageUser } = (row && reader === serverAmong(readers, row) ? row : rowOfImage(reader)) ?? {};
    if (imageUser?.starts !== 'as root, and drops its groups') continue;
    if (pod.spec.securityContext?.fsGroup === imageUser.uid && bundle.fileMode & 0o040) continue;
    throw refuse(
      'runAsUser',
      `the server in the container ${quote(reader.name)} starts as root and drops its groups, so it could not read its key. ` +
        `Set this to the server's user ID, which is "${imageUser.uid}" in its official image`,
    );
  }
}

function chooseUser(
  planning: Planning,
  config: SidecarConfig,
  readers: readonly PodContainer[],
  adopted: readonly AdoptedVolume[],
): { user: number; kills: boolean } {
  const { pod, request, warnings } = planning;
  const { runAsUser } = request;
  const signals = sendsSignals(planning, config);
  const ownerOnly = readBits(config).includes(0);
  const fallback = signals || ownerOnly ? undefined : privateReader(adopted)?.user;
  const known = typeof runAsUser === 'number' ? runAsUser : (applicationUser(config, readers) ?? fallback);
  const keepsOwner =
    adopted.some((volume) => mustStayRootOwned(planning, volume, known)) ||
    (!known && config.bundles.some((bundle) => needsRootsKey(planning, bundle)));
  const signalled = signals ? signalledContainers(planning, config) : [];
  const rootMaster = signalled.length > 0 && signalled.every(staysRoot) ? signalled[0] : undefined;
  if (rootMaster && runAsUser)
    throw refuse(
      'runAsUser',
      `the main process of the container ${quote(rootMaster.name)} stays root, so the user ${runAsUser} could not signal it. Remove this annotation`,
    );
  // The kubelet gives a projected token to the pod's user only while all containers share one, so that is kept too.
  if (known && !keepsOwner) return { user: known, kills: false };
  if (!signals && !ownerOnly && !keepsOwner) return { user: IMAGE_ID, kills: false };

  const forFiles = ownerOnly
    ? 'to write files that only their owner may read'
    : 'so that the adopted files keep their owner';
  const need = signals ? 'to signal the application' : forFiles;
  const place = annotationOf('runAsUser');
  const nonRoot = (known === 0 ? readers : pod.application).some(({ runAsNonRoot }) => runAsNonRoot);
  if (nonRoot && (runAsUser === 0 || (known === undefined && !keepsOwner)))
    throw refuse(
      'runAsUser',
      `certferry needs the application's user ${need}, and runAsNonRoot rules out root. Set this to that user's ID`,
    );
  const kills = signals && known !== 0;
  // Beside a master that is root's, a sidecar that is root's is what the pod needs.
  if (known !== 0 && !rootMaster)
    warnings.push(
      `certferry runs as root${kills ? ' with only CAP_KILL' : ''}, ${need}. If the application's main process is not root's, set ${place} to its user ID`,
    );
  if (ownerOnly && runAsUser === undefined && (known !== 0 || isWritten(request.written.shared, 'fileMode')))
    warnings.push(
      `only root may read the key. If the image drops to another user before it does, set ${place} to that user's ID`,
    );
  return { user: 0, kills };
}

/** The platform gives all containers one user. That shows in a pod that it has admitted, and `platform` says so. */
function platformIdentity(planning: Planning, config: SidecarConfig, adopted: readonly AdoptedVolume[]): Identity {
  const reader = privateReader(adopted);
  const user = reader?.user;
  const ownsFiles =
    reader !== undefined && (user === undefined ? planning.request.runAsUser === 'platform' : user !== 0);
  return {
    config: ownsFiles ? withKeptAccess(planning, config, adopted, { user }) : config,
    securityContext: { ...(user && { runAsUser: user }), runAsNonRoot: true, ...CONFINED },
  };
}

/** With the group 0, adopted files keep exactly their readers. With shared processes, those could look into the sidecar. */
function keepsRootGroup(
  planning: Planning,
  config: SidecarConfig,
  adopted: readonly AdoptedVolume[],
  user: number,
): boolean {
  const { hasFsGroup, spec } = planning.pod;
  const sharesProcesses = sendsSignals(planning, config) || spec.shareProcessNamespace || spec.hostPID;
  if (hasFsGroup || sharesProcesses || !config.bundles.every((bundle) => bundle.adopted)) return false;
  const hasKubeletsModes = adopted.every(({ adoption }) => adoption.modes.fileMode);
  return hasKubeletsModes && adopted.some((volume) => dependsOnGroup(volume, user));
}

/** PostgreSQL takes a key that others may read only from root, so it would not start on a mode that the user chose. */
function checkChosenKeyMode(planning: Planning, bundle: BundleConfig): void {
  const row = rowOf(bundle.app);
  const isOpen = isWritten(bundle.written, 'fileMode') && (bundle.fileMode & 0o077) !== 0;
  if (row?.privateKey && isOpen && mayHaveKey(bundle) && serverAmong(readersOf(planning, bundle.name), row))
    throw refuse(
      'fileMode',
      "PostgreSQL refuses a key that others may read unless it is root's, and certferry is not root here. Remove this annotation",
    );
}

export function chooseIdentity(
  planning: Planning,
  asked: SidecarConfig,
  { readers, adoptions }: { readers: readonly PodContainer[]; adoptions: readonly Adoption[] },
): Identity {
  const adopted = adoptions.map((adoption) => adoptedVolume(planning, asked, adoption));
  if (hasPlatformIds(planning)) {
    for (const bundle of asked.bundles) checkChosenKeyMode(planning, bundle);
    return platformIdentity(planning, asked, adopted);
  }

  for (const bundle of asked.bundles) checkKeySurvivesDrop(planning, bundle);
  const { user, kills } = chooseUser(planning, asked, readers, adopted);
  if (user !== 0) for (const bundle of asked.bundles) checkChosenKeyMode(planning, bundle);
  for (const volume of adopted) checkOwner(planning, volume, user);
  const hasRootGroup = keepsRootGroup(planning, asked, adopted, user);
  const config = withKeptAccess(planning, asked, adopted, { user, hasRootGroup });
  const group = hasRootGroup ? 0 : ownGroup(planning.pod, user);
  // With an fsGroup the files get that group, which every container has joined already.
  const needsGroup = !planning.pod.hasFsGroup && !hasRootGroup && readBits(config).includes(0o040);
  return {
    config,
    securityContext: {
      runAsUser: user,
      runAsGroup: group,
      runAsNonRoot: user !== 0,
      ...CONFINED,
      ...(kills && { capabilities: { drop: ['ALL'], add: ['KILL'] } }),
    },
    supplementalGroup: needsGroup ? group : undefined,
  };
}
