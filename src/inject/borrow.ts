// What the sidecar takes over from the application's containers: the AWS identity, and the mounts behind paths.
import { isDeepStrictEqual } from 'node:util';
import { wrongAt } from '../config/given.ts';
import { isAws } from '../config/reference.ts';
import { sourcesOf } from '../config/spec.ts';
import { quote, wrongSetting } from '../lib/errors.ts';
import { annotationOf } from './annotations.ts';
import { originsOf } from './bundle-settings.ts';
import { SOURCES_FOLDER } from './mount-access.ts';
import { readersOf } from './mounts.ts';
import { applicationOf, isUnder, lastingAmong, mountHolding } from './pod-spec.ts';
import type { Container, Mount, PodSpec, Variable } from './pod-types.ts';
import type { Plan } from './sidecar-plan.ts';

/** An identity that a container's author gave it. */
const OWN_IDENTITY =
  /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|PROFILE|CONFIG_FILE|SHARED_CREDENTIALS_FILE)$/;
/** The service account's, which EKS gives to each container. */
const POD_IDENTITY = /^AWS_(ROLE_ARN|WEB_IDENTITY_TOKEN_FILE|CONTAINER_\w+)$/;
const AWS_OPTIONS =
  /^(AWS_((DEFAULT_)?REGION|ROLE_SESSION_NAME|STS_REGIONAL_ENDPOINTS|ENDPOINT_URL\w*|USE_\w+_ENDPOINT|CA_BUNDLE|EC2_METADATA_\w+)|HTTPS_PROXY|NO_PROXY|https_proxy|no_proxy)$/;
const PROFILE_FILE = /^AWS_(CONFIG|SHARED_CREDENTIALS)_FILE$/;
const NAMES_A_FILE = /_FILE$|^AWS_CA_BUNDLE$/;

export interface Borrowed {
  readonly env: Variable[];
  readonly mounts: Mount[];
}

/** A subPathExpr would need the application's variables. */
function mountFor(containers: readonly Container[], path: string): Mount | undefined {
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

const variablesOf = ({ env }: Container, ...patterns: RegExp[]): Variable[] =>
  (env ?? []).filter(({ name }) => patterns.some((pattern) => pattern.test(name)));

const identityOf = (container: Container): Variable[] =>
  variablesOf(container, OWN_IDENTITY, POD_IDENTITY).toSorted((a, b) => a.name.localeCompare(b.name));

/** The container whose identity reads, among those that get the files. It is nothing if none has one. */
function chooseLender(spec: PodSpec, readers: readonly Container[], warnings: string[]): Container | undefined {
  const lenders = readers.filter((reader) => identityOf(reader).length > 0);
  const [first] = readers;
  const [lender] = lenders;
  if (!first || !lender) return undefined;
  const fix = `Name those that need the files in ${annotationOf('containers')}`;
  const onlyFirstLasts = lastingAmong(spec, [first]).length > 0 && lastingAmong(spec, lenders).length === 0;
  // The first may yet get the pod's identity from EKS, and the lender's keys would then outrank that in the sidecar.
  const passesOverFirst = lender !== first && variablesOf(lender, OWN_IDENTITY).length > 0;
  const rival =
    lenders.find((other) => !isDeepStrictEqual(identityOf(other), identityOf(lender))) ??
    (passesOverFirst && onlyFirstLasts ? first : undefined);
  if (rival) {
    const names = readers.filter((reader) => reader === lender || reader === rival).map(({ name }) => quote(name));
    throw wrongSetting(
      `the containers ${names.join(' and ')} get certferry's files, but differ in their AWS identities, and it can read with only one. ${fix}`,
    );
  }
  if (passesOverFirst)
    warnings.push(
      `certferry reads with the AWS identity of the container ${quote(lender.name)}. If that is wrong: ${fix}`,
    );
  return lender;
}

/** EKS's webhook gives the identity to the containers that it sees. If it ran before this one, it missed the sidecar. */
function awsIdentity(spec: PodSpec, readers: readonly Container[], warnings: string[]): Borrowed {
  const lender = chooseLender(spec, readers, warnings);
  const withOptions = [...(lender ? [lender] : []), ...readers].find(
    (reader) => variablesOf(reader, AWS_OPTIONS).length > 0,
  );
  const borrowed: Borrowed = { env: [], mounts: [] };
  for (const container of new Set([lender, withOptions].flatMap((found) => found ?? []))) {
    const options = container === withOptions ? [AWS_OPTIONS] : [];
    for (const variable of variablesOf(container, OWN_IDENTITY, POD_IDENTITY, ...options)) {
      if (NAMES_A_FILE.test(variable.name)) {
        const mount = mountFor([container], String(variable.value));
        if (!mount) {
          warnings.push(`certferry does not get ${variable.name}, since that file is in none of the pod's volumes`);
          continue;
        }
        borrowed.mounts.push(mount);
      }
      borrowed.env.push(structuredClone(variable));
    }
  }
  const profile = borrowed.env.find(({ name }) => name === 'AWS_PROFILE');
  if (!profile || borrowed.env.some(({ name }) => PROFILE_FILE.test(name))) return borrowed;
  warnings.push(
    "certferry does not get AWS_PROFILE, since it cannot see the application's home folder. Mount the profile's file, and name it in AWS_CONFIG_FILE",
  );
  return { ...borrowed, env: borrowed.env.filter((variable) => variable !== profile) };
}

export function borrow(spec: PodSpec, plan: Plan, warnings: string[]): Borrowed {
  const { bundles, process, request } = plan;
  // A config file may come to name an AWS source.
  const fromAws = bundles.filter((bundle) => process.config ?? sourcesOf(bundle).some(({ origin }) => isAws(origin)));
  const readers = new Set(fromAws.flatMap(({ name }) => readersOf(spec, request, name)));
  const { env, mounts } = awsIdentity(spec, [...readers], warnings);

  for (const path of new Set(originsOf(plan).flatMap((origin) => (origin.kind === 'file' ? origin.path : [])))) {
    if (isUnder(path, SOURCES_FOLDER) || isUnder(path, process.dir)) continue;
    const mount = mountFor(applicationOf(spec), path);
    if (mount) mounts.push(mount);
    else warnings.push(`no container mounts a volume at ${quote(path)}, so certferry looks for it in its own image`);
  }
  for (const { pidFile } of request.mode === 'init' ? [] : bundles) {
    if (pidFile === undefined) continue;
    const mount = mountFor(applicationOf(spec), pidFile);
    if (!mount) {
      const fix = `Mount an emptyDir at its folder, or use ${annotationOf('process')}`;
      throw wrongAt(
        annotationOf('pidFile'),
        `${quote(pidFile)} is in none of the pod's volumes, so certferry cannot read it. ${fix}`,
      );
    }
    mounts.push(mount);
  }
  return { env, mounts: [...new Map(mounts.map((mount) => [JSON.stringify(mount), mount])).values()] };
}
