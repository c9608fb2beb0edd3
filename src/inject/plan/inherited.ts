// What the sidecar inherits from the application's containers: the AWS identity, and the mounts behind paths.
import { isDeepStrictEqual } from 'node:util';
import { annotationOf } from '../../api/annotations.ts';
import { isUnder, longRunning, type PodContainer } from '../../api/pod-description.ts';
import { isAws } from '../../config/reference.ts';
import { originsOf, type SidecarConfig } from '../../config/sidecar-config.ts';
import { sourcesOf } from '../../config/spec.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import type { Mount, Variable } from '../pod-types.ts';
import { SOURCES_FOLDER } from './adoption.ts';
import { readersOf, refuse, type Planning, type SidecarPart } from './planning.ts';

/** An identity that a container's author gave it. */
const OWN_IDENTITY =
  /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|PROFILE|CONFIG_FILE|SHARED_CREDENTIALS_FILE)$/;
/** The service account's, which EKS gives to each container. */
const POD_IDENTITY = /^AWS_(ROLE_ARN|WEB_IDENTITY_TOKEN_FILE|CONTAINER_\w+)$/;
const AWS_OPTIONS =
  /^(AWS_((DEFAULT_)?REGION|ROLE_SESSION_NAME|STS_REGIONAL_ENDPOINTS|ENDPOINT_URL\w*|USE_\w+_ENDPOINT|CA_BUNDLE|EC2_METADATA_\w+)|HTTPS_PROXY|NO_PROXY|https_proxy|no_proxy)$/;
const PROFILE_FILE = /^AWS_(CONFIG|SHARED_CREDENTIALS)_FILE$/;
const NAMES_A_FILE = /_FILE$|^AWS_CA_BUNDLE$/;

/** The mount that puts a path in a container. */
function mountHolding({ mounts }: PodContainer, path: string): Mount | undefined {
  const holding = mounts.filter(({ mountPath }) => isUnder(path, mountPath));
  return holding.sort((a, b) => b.mountPath.length - a.mountPath.length)[0];
}

/** A subPathExpr would need the application's variables. */
function mountFor(containers: readonly PodContainer[], path: string): Mount | undefined {
  const mount = containers
    .map((container) => mountHolding(container, path))
    .find((found) => found && !found.subPathExpr);
  return (
    mount && {
      name: mount.name,
      mountPath: mount.mountPath,
      ...(mount.subPath && { subPath: mount.subPath }),
      readOnly: true,
    }
  );
}

const variablesOf = ({ spec: { env } }: PodContainer, ...patterns: RegExp[]): Variable[] =>
  (env ?? []).filter(({ name }) => patterns.some((pattern) => pattern.test(name)));

const identityOf = (container: PodContainer): Variable[] =>
  variablesOf(container, OWN_IDENTITY, POD_IDENTITY).toSorted((a, b) => a.name.localeCompare(b.name));

/** The container whose identity reads, among those that get the files. It is nothing if none has one. */
function identitySource(readers: readonly PodContainer[], warnings: string[]): PodContainer | undefined {
  const withIdentity = readers.filter((reader) => identityOf(reader).length > 0);
  const [first] = readers;
  const [source] = withIdentity;
  if (!first || !source) return undefined;
  const fix = `Name those that need the files in ${annotationOf('containers')}`;
  const onlyFirstLasts = first.isLongRunning && longRunning(withIdentity).length === 0;
  // The first may yet get the pod's identity from EKS, and the source's keys would then outrank that in the sidecar.
  const passesOverFirst = source !== first && variablesOf(source, OWN_IDENTITY).length > 0;
  const rival =
    withIdentity.find((other) => !isDeepStrictEqual(identityOf(other), identityOf(source))) ??
    (passesOverFirst && onlyFirstLasts ? first : undefined);
  if (rival) {
    const names = readers.filter((reader) => reader === source || reader === rival).map(({ name }) => quote(name));
    throw wrongSetting(
      `the containers ${names.join(' and ')} get certferry's files, but differ in their AWS identities, and it can read with only one. ${fix}`,
    );
  }
  if (passesOverFirst)
    warnings.push(
      `certferry reads with the AWS identity of the container ${quote(source.name)}. If that is wrong: ${fix}`,
    );
  return source;
}

/** Without it the sidecar would read as somebody else, and could find another account's secret of the same name. */
const cannotInherit = (variable: string, why: string): Error =>
  wrongSetting(
    `certferry reads from AWS with the application's identity, but cannot use its ${variable}, since ${why}`,
  );

/** EKS's webhook gives the identity to the containers that it sees. If it ran before this one, it missed the sidecar. */
function inheritAwsIdentity(readers: readonly PodContainer[], warnings: string[]): SidecarPart {
  const source = identitySource(readers, warnings);
  const withOptions = [...(source ? [source] : []), ...readers].find(
    (reader) => variablesOf(reader, AWS_OPTIONS).length > 0,
  );
  const env: Variable[] = [];
  const mounts: Mount[] = [];
  for (const container of new Set([source, withOptions].flatMap((found) => found ?? []))) {
    const options = container === withOptions ? [AWS_OPTIONS] : [];
    for (const variable of variablesOf(container, OWN_IDENTITY, POD_IDENTITY, ...options)) {
      const namesFile = NAMES_A_FILE.test(variable.name);
      const mount = namesFile && mountFor([container], String(variable.value));
      if (mount) mounts.push(mount);
      if (mount || !namesFile) env.push(variable);
      else if (AWS_OPTIONS.test(variable.name))
        warnings.push(`certferry does not get ${variable.name}, since that file is in none of the pod's volumes`);
      else throw cannotInherit(variable.name, "that file is in none of the pod's volumes. Mount it from one");
    }
  }
  if (env.some(({ name }) => name === 'AWS_PROFILE') && !env.some(({ name }) => PROFILE_FILE.test(name)))
    throw cannotInherit(
      'AWS_PROFILE',
      "it cannot see the application's home folder. Mount the profile's file, and name it in AWS_CONFIG_FILE",
    );
  return { env, mounts };
}

function mountsOfFileSources({ pod, warnings }: Planning, config: SidecarConfig): Mount[] {
  const paths = new Set(originsOf(config).flatMap((origin) => (origin.kind === 'file' ? origin.path : [])));
  return [...paths].flatMap((path) => {
    if (isUnder(path, SOURCES_FOLDER) || isUnder(path, config.process.dir)) return [];
    const mount = mountFor(pod.application, path);
    if (!mount)
      warnings.push(`no container mounts a volume at ${quote(path)}, so certferry looks for it in its own image`);
    return mount ?? [];
  });
}

function mountsOfPidFiles({ pod, request }: Planning, { bundles }: SidecarConfig): Mount[] {
  const paths = request.mode === 'init' ? [] : bundles.flatMap(({ pidFile }) => pidFile ?? []);
  return paths.map((path) => {
    const mount = mountFor(pod.application, path);
    if (mount) return mount;
    const fix = `Mount an emptyDir at its folder, or use ${annotationOf('process')}`;
    throw refuse('pidFile', `${quote(path)} is in none of the pod's volumes, so certferry cannot read it. ${fix}`);
  });
}

export function inheritFromApplication(planning: Planning, config: SidecarConfig): SidecarPart {
  const { bundles, process } = config;
  // A config file may come to name an AWS source.
  const fromAws = bundles.filter((bundle) => process.config ?? sourcesOf(bundle).some(({ origin }) => isAws(origin)));
  const readers = new Set(fromAws.flatMap(({ name }) => readersOf(planning, name)));
  const { env, mounts = [] } = inheritAwsIdentity([...readers], planning.warnings);
  const all = [...mounts, ...mountsOfFileSources(planning, config), ...mountsOfPidFiles(planning, config)];
  return { env, mounts: [...new Map(all.map((mount) => [JSON.stringify(mount), mount])).values()] };
}
