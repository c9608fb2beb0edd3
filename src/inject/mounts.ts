// Where the application finds the files.
import { posix } from 'node:path';
import { wrongAt } from '../config/given.ts';
import { PROCESS_SETTINGS } from '../config/settings.ts';
import { quote } from '../lib/errors.ts';
import { addMountPoints, checkChangesArrive, moveMounts } from './adoption/adopted-mounts.ts';
import { annotationOf, type Request } from './annotations.ts';
import { isSet, type Parsed } from './bundle-settings.ts';
import { SOURCES_FOLDER } from './mount-access.ts';
import { TOKEN_PATH, applicationOf, containerNamed, isUnder } from './pod-spec.ts';
import type { Container, Mount, PodSpec } from './pod-types.ts';
import type { Plan } from './sidecar-plan.ts';

/** What the sidecar needs of its own image and mounts. */
const SIDECAR_PATHS = [
  ...['/dev', '/proc', '/sys', '/lib', '/lib64', '/usr/lib', '/usr/local/bin', '/nodejs', '/opt/certferry'],
  ...['/etc/hosts', '/etc/ssl', TOKEN_PATH, SOURCES_FOLDER],
];

/** The sidecar mounts its volume one level above DIR. Where that would hide such a path, only the application uses DIR. */
export function withSafeDir(request: Request): Request {
  const { dir, ...settings } = request.settings;
  if (!isSet(dir)) return request;
  const path = posix.resolve('/', dir.trim());
  const above = posix.dirname(path);
  if (!dir.trim().startsWith('/') || above === '/')
    throw wrongAt(
      annotationOf('dir'),
      `write an absolute path two or more levels deep, or use ${annotationOf('mountPath')}`,
    );
  if (!SIDECAR_PATHS.some((needed) => isUnder(needed, above) || isUnder(above, needed))) return request;
  return { ...request, settings, applicationDir: path };
}

/** The bundle's folder inside the volume, which is mounted one level above DIR. */
export const folderInVolume = ({ process }: Parsed, name: string): string =>
  posix.join(posix.basename(process.dir), process.bundles === undefined ? '' : name);

function mountAdopted(spec: PodSpec, plan: Plan, volume: string): Container[] {
  return plan.adoptions.flatMap((adoption) => {
    const { name, folder } = adoption;
    const readers = readersOf(spec, plan.request, name);
    const move = { from: name, folder, to: volume, subPath: folderInVolume(plan, name) };
    checkChangesArrive(spec, plan, adoption, readers);
    for (const reader of readers) moveMounts(reader, move);
    return readers;
  });
}

/** Beside adopted volumes each bundle is mounted by itself, so that no container gains a Secret that it did not have. */
function otherMounts(plan: Plan, name: string): Mount[] {
  const { request, process, adoptions, unmounted, bundles } = plan;
  const mountPath = request.mountPath ?? request.applicationDir ?? process.dir;
  if (adoptions.length === 0 && unmounted.length === 0) {
    // Only the folder above the default DIR is certferry's own, and so hides nothing.
    return mountPath === PROCESS_SETTINGS.dir.default && mountPath === process.dir
      ? [{ name, mountPath: posix.dirname(mountPath), readOnly: true }]
      : [{ name, mountPath, subPath: posix.basename(process.dir), readOnly: true }];
  }
  return bundles
    .flatMap((bundle) => bundle.name ?? [])
    .filter((bundle) => !request.volumes.includes(bundle) && !unmounted.includes(bundle))
    .map((bundle) => ({
      name,
      mountPath: isSet(request.settings.bundles) ? posix.join(mountPath, bundle) : mountPath,
      subPath: folderInVolume(plan, bundle),
      readOnly: true,
    }));
}

function chosenContainers(spec: PodSpec, { containers: names }: Request): Container[] {
  return names?.length
    ? names.map((name) => containerNamed(spec, name, annotationOf('containers')))
    : applicationOf(spec);
}

/** The containers of the original pod that will get a bundle's files, the ordinary ones first. */
export function readersOf(spec: PodSpec, request: Request, bundle = request.volumes[0]): Container[] {
  const all = [...spec.containers, ...(spec.initContainers ?? [])];
  if (bundle !== undefined && request.volumes.includes(bundle))
    return all.filter(({ volumeMounts }) => volumeMounts?.some(({ name }) => name === bundle));
  const chosen = chosenContainers(spec, request);
  return all.filter((container) => chosen.includes(container));
}

/** A mount point that two volumes claim, if there is one. */
export function clashIn(mounts: readonly Mount[]): string | undefined {
  const seen = new Set<string>();
  return mounts.map(({ mountPath }) => posix.resolve('/', mountPath)).find((path) => seen.size === seen.add(path).size);
}

/** For a pod that gets no mounts but its adopted ones. */
function refuseUnused(request: Request, hasVariables: boolean): void {
  if (hasVariables && request.mountPath)
    throw wrongAt(annotationOf('mountPath'), 'variables are not mounted, and there are no other files. Remove it');
  const unused = (['mountPath', 'containers'] as const).find((key) => request[key]);
  if (unused && !hasVariables)
    throw wrongAt(
      annotationOf(unused),
      'it does not apply to adopted volumes, which stay where they are mounted. Remove it',
    );
}

/** Changes the mounts of the application's containers, and gives those that get files. */
export function mountFiles(spec: PodSpec, plan: Plan, volume: string): Container[] {
  const readers = new Set(mountAdopted(spec, plan, volume));
  const mounts = otherMounts(plan, volume);
  const hasVariables = plan.unmounted.length > 0;
  if (mounts.length > 0 || hasVariables) {
    // Those that get a bundle as variables count as its readers, though they mount nothing.
    for (const container of chosenContainers(spec, plan.request)) {
      if (mounts.length > 0) container.volumeMounts = [...(container.volumeMounts ?? []), ...structuredClone(mounts)];
      readers.add(container);
    }
  }
  if (mounts.length === 0) refuseUnused(plan.request, hasVariables);
  for (const reader of readers) if (reader.volumeMounts) addMountPoints(reader, volume);
  for (const { name, volumeMounts } of readers) {
    const clash = clashIn(volumeMounts ?? []);
    if (!clash) continue;
    const fix = `Choose another path or, if that is a Secret volume, adopt it with ${annotationOf('volume')}`;
    throw wrongAt(
      annotationOf('mountPath'),
      `the container ${quote(name)} already mounts a volume at ${quote(clash)}. ${fix}`,
    );
  }
  return [...readers];
}
