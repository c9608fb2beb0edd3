// A pod that has certferry already. Other webhooks may have changed the sidecar since, as EKS's does, so it stays as
// it is, apart from what a later webhook's containers call for.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isKubernetes, parseReference } from '../config/parse-reference.ts';
import { ROLLOUT_VARIABLE, type BundleSettings, type Reference } from '../config/spec.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { cannotAdopt, contentsOf, volumeNamed, type Contents } from './adoption/adopt.ts';
import { addMountPoints, isOfOneFile, moveMounts } from './adoption/adopted-mounts.ts';
import { INJECTED, annotationOf, type Request } from './annotations.ts';
import { bundleOf, bundleTree, parseSettings, type Parsed } from './bundle-settings.ts';
import { allowsMountAccess, offlineWarnings, startsOffline } from './mesh.ts';
import { mountedPathOf, withMountedSources } from './mount-access.ts';
import { folderInVolume } from './mounts.ts';
import { containersOf, deepCopy, hasFsGroup, userOf } from './pod-spec.ts';
import type { Container, InjectOptions, Injection, Pod, PodSpec } from './pod-types.ts';
import { digestOf, type InjectionRecord } from './record.ts';
import { rulesFor } from './rules.ts';
import { mountSources, settingVariables, settingsOf } from './sidecar.ts';

const mountAt = ({ volumeMounts }: Container, path: string): string | undefined =>
  volumeMounts?.find(({ mountPath }) => mountPath === path)?.name;

/** The same under either access. */
const spelling = ({ origin, field, optional }: Reference): string =>
  JSON.stringify([
    isKubernetes(origin) ? mountedPathOf(origin) : origin.kind === 'file' && origin.path,
    field,
    optional,
  ]);

function readsSameFiles(
  spec: PodSpec,
  sidecar: Container,
  bundle: BundleSettings,
  { settings, mounted }: Contents,
): boolean {
  const wanted = (settings.source ?? '').split(',').map(parseReference);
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
  spec: PodSpec,
  container: Container,
  sidecar: Container,
  { fileMode, certMode }: BundleSettings,
): boolean {
  const { runAsUser, runAsGroup } = sidecar.securityContext ?? {};
  const isInGroup = hasFsGroup(spec) || spec.securityContext?.supplementalGroups?.some((group) => group === runAsGroup);
  const isOwner = runAsUser !== undefined && userOf(spec, container) === runAsUser;
  return isOwner || [fileMode, certMode].every((mode) => mode & 0o004 || (mode & 0o040 && isInGroup));
}

function keepAdopted(
  spec: PodSpec,
  request: Request,
  parsed: Parsed,
  own: readonly Container[],
  warnings: string[],
): void {
  const [sidecar] = own;
  const given = bundleTree(request.settings);
  const late = new Map<Container, string>();
  for (const name of request.volumes) {
    const contents = contentsOf(volumeNamed(name, spec));
    const bundle = bundleOf(parsed, name);
    const to = sidecar && mountAt(sidecar, posix.dirname(parsed.process.dir));
    if (!sidecar || !bundle || !to) continue;
    if (given[name]?.source === undefined && !readsSameFiles(spec, sidecar, bundle, contents))
      throw cannotAdopt(
        name,
        'it has changed since certferry was injected here. Change the original manifest, and inject that',
      );

    for (const container of containersOf(spec).filter((other) => !own.includes(other))) {
      const mounts = container.volumeMounts?.filter((mount) => mount.name === name) ?? [];
      if (mounts.length === 0) continue;
      if (mayRead(spec, container, sidecar, bundle) && !mounts.some((mount) => isOfOneFile(mount, contents.folder))) {
        moveMounts(container, { from: name, folder: contents.folder, to, subPath: folderInVolume(parsed, name) });
        late.set(container, to);
      } else
        warnings.push(
          `the container ${quote(container.name)} came after certferry, and gets ${quote(name)} from the kubelet, unchecked. ` +
            `To have it checked, mount the whole volume and set ${annotationOf('fileMode')}: "0644"`,
        );
    }
  }
  for (const [container, volume] of late) addMountPoints(container, volume);
}

/** Gives whether anything is mounted now. */
function switchToMountAccess(spec: PodSpec, own: readonly Container[], namespace: string | undefined): boolean {
  const { settings, sources } = withMountedSources(own.map(settingsOf)[0] ?? {}, { namespace, asked: false });
  const values = new Map(settingVariables(settings).map((variable) => [variable.name, variable]));
  const mounts = mountSources(spec, sources);
  for (const container of sources.length > 0 ? own : []) {
    container.env = container.env?.map((variable) => values.get(variable.name) ?? variable);
    container.volumeMounts = [...(container.volumeMounts ?? []), ...structuredClone(mounts)];
  }
  return sources.length > 0;
}

export function reinject(pod: Pod, record: InjectionRecord, request: Request, { namespace }: InjectOptions): Injection {
  if (record.digest !== digestOf(pod.metadata?.annotations))
    throw wrongSetting(
      'certferry was injected here under other annotations. Change the original manifest, and inject that',
    );
  let copy = deepCopy(pod);
  const { spec } = copy;
  const recorded = containersOf(spec).filter(({ name }) => name === record.container);
  const isItsInit = ({ args, env }: Container): boolean =>
    record.mode === 'classic' && args?.[0] === 'init' && (env ?? []).some(({ name }) => name === ROLLOUT_VARIABLE);
  const own = [...recorded, ...(spec.initContainers ?? []).filter(isItsInit)];
  const parse = (): Parsed => parseSettings(own.map(settingsOf)[0] ?? {});

  let parsed = parse();
  const warnings: string[] = [];
  keepAdopted(spec, request, parsed, own, warnings);
  if (startsOffline(spec)) {
    if (request.access === undefined && allowsMountAccess(parsed) && switchToMountAccess(spec, own, namespace)) {
      parsed = parse();
      const annotations = { ...copy.metadata?.annotations, [INJECTED]: JSON.stringify({ ...record, access: 'mount' }) };
      copy = { ...copy, metadata: { ...copy.metadata, annotations } };
    }
    warnings.push(...offlineWarnings(parsed));
  }
  return { pod: copy, rules: rulesFor(parsed, request.mode, namespace), warnings };
}
