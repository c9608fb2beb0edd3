// `certferry/env` and `certferry/watch-env`. They share one bundle, which no container of the application mounts.
import { posix } from 'node:path';
import { annotationOf } from '../../api/annotations.ts';
import { folderInVolume } from '../../api/injected-pod.ts';
import { longRunning, type PodContainer } from '../../api/pod-description.ts';
import { ANY_POD, forPod, isSetIn, parseAt, type Given } from '../../config/given.ts';
import { isKubernetes } from '../../config/parse-reference.ts';
import type { Request } from '../../config/read-annotations.ts';
import { isAws } from '../../config/reference.ts';
import { fedVariables } from '../../config/setting-syntax.ts';
import { BUNDLE_SETTINGS } from '../../config/settings.ts';
import type { Inputs, SidecarConfig } from '../../config/sidecar-config.ts';
import { sourcesOf, type BundleSettings, type KubernetesOrigin } from '../../config/spec.ts';
import { VARIABLES_FILE, restartsBySignal, type FedVariable } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import type { Variable } from '../pod-types.ts';
import { chosenContainers, refuse, showNames, type NewVolumes, type Planning, type SidecarPart } from './planning.ts';
import { envFromOf, watchedBy } from './variable-sources.ts';

export const VARIABLES_BUNDLE = 'variables';
/** Any of these gives a bundle files. */
export const SOURCE_KEYS = ['source', 'cert', 'key', 'ca'];
const COPIES_FOLDER = '/var/run/certferry-kubelet';

/** The pod's other settings are about its files. */
const INHERITED: readonly string[] = [
  'roleArn',
  'externalId',
  'rollout',
  'splay',
  'trial',
  'healthUrl',
  'healthHeaders',
  'canary',
] satisfies (keyof BundleSettings)[];

/** With a rollout these are for the files too: a signal would give a wrong value to the pods that it should spare. */
const SIGNAL_SETTINGS = ['process', 'pidFile', 'signal'];

export const wantsVariables = ({ env, watchEnv }: Request): boolean => env !== undefined || watchEnv;

function parseEnv({ env }: Request): readonly FedVariable[] {
  if (env === undefined) return [];
  const variables = parseAt(annotationOf('env'), () => fedVariables.parse(forPod(env, ANY_POD)));
  if (variables.length === 0) throw refuse('env', 'it has only comments; write NAME=REFERENCE');
  return variables;
}

/** What `bundles` says of this one. No container mounts it, so files that end up in it, or in none, would be lost. */
function ownSettings({ written: { shared, bundles }, volumes }: Request): Given {
  const own: Given = bundles?.find(({ name }) => name === VARIABLES_BUNDLE)?.given ?? new Map();
  if (SOURCE_KEYS.some((key) => isSetIn(own, key)))
    throw refuse('bundles', `"${VARIABLES_BUNDLE}" is the bundle of the variables. Give these files another name`);
  const content = SOURCE_KEYS.find((key) => isSetIn(shared.given, key));
  if (content && volumes.length === 0 && bundles?.every(({ name }) => name === VARIABLES_BUNDLE))
    throw refuse(content, `beside ${annotationOf('bundles')} it is only a default. Give it a bundle of its own there`);
  return own;
}

/** The settings of the bundle, if the pod has one. An empty one undoes a default that is meant for the files. */
export function variablesBundle(planning: Planning): Inputs | undefined {
  const { request } = planning;
  if (!wantsVariables(request)) return undefined;
  const alwaysSet = parseEnv(request)
    .filter(({ reference }) => !reference.optional)
    .map(({ name }) => name);
  const containers = request.watchEnv ? chosenContainers(planning) : [];
  const watched = new Set(containers.flatMap(({ spec }) => watchedBy(spec, alwaysSet)));
  if (request.watchEnv && watched.size === 0)
    throw refuse(
      'watchEnv',
      'no container takes a variable from a Secret or a ConfigMap, so there is nothing to watch. Remove it',
    );
  const { given } = request.written.shared;
  const rolls = isSetIn(new Map([...given, ...ownSettings(request)]), 'rollout');
  const inherited = rolls ? INHERITED : [...INHERITED, ...SIGNAL_SETTINGS];
  const unrelated = [...given.keys()].filter((key) => key in BUNDLE_SETTINGS && !inherited.includes(key));
  // A later step derives this default for the files.
  unrelated.push('verifyAddress');
  return {
    ...Object.fromEntries(unrelated.map((key) => [key, ''])),
    ...(request.env !== undefined && { variables: request.env }),
    ...(request.watchEnv && { watchVariables: [...watched].join('\n') }),
  };
}

/** The minor version from which `fileKeyRef` is on by default, and reads the syntax that certferry writes. */
const FIRST_RELEASE = 35;
const OTHER_WAY = `use ${annotationOf('source')} with "${annotationOf('formats')}: env", and source secrets.env in a shell`;

/** A signal restarts one container, and a rollout all of them. */
function checkSignal(
  { pod, warnings }: Planning,
  bundle: BundleSettings,
  users: readonly PodContainer[],
  key: string,
): void {
  const rollout = `"${annotationOf('rollout')}: self"`;
  const [user, another] = longRunning(users);
  if (!user)
    throw refuse(key, `only init containers use the variables, and no signal runs those again. Set ${rollout}`);
  if (another)
    throw refuse(
      key,
      `a signal restarts one container, but ${showNames([user, another])} both have the variables. ` +
        `Set ${rollout}, or name one in ${annotationOf('containers')}`,
    );
  const finished = users.filter((container) => container !== user);
  if (finished.length > 0)
    warnings.push(`a restart signal does not run ${showNames(finished)} again with new variables. ${rollout} would`);
  const running = longRunning(pod.application);
  if (running.length > 1 && bundle.process !== user.name)
    warnings.push(`the signalled process must run in the container ${quote(user.name)}, which has the variables`);
}

/** `users` are the containers that get the variables, or whose variables are watched. */
function checkRestart(planning: Planning, bundle: BundleSettings, users: readonly PodContainer[]): void {
  const isWatched = bundle.watchVariables.length > 0;
  const key = isWatched ? 'watchEnv' : 'env';
  if (!bundle.required) throw refuse(key, 'the application must wait for its variables. Remove "required: false"');
  if (planning.request.mode === 'init') {
    if (isWatched) throw refuse(key, `only a sidecar can watch. Remove ${annotationOf('mode')}: init`);
    return;
  }
  if (bundle.rollout) return;
  if (!restartsBySignal(bundle))
    throw refuse(
      key,
      `only a restart changes a variable. Set "${annotationOf('rollout')}: self", or ${annotationOf('process')} with ` +
        `"${annotationOf('signal')}: SIGTERM"${isWatched ? '' : `. For a Job, set "${annotationOf('mode')}: init"`}`,
    );
  if (isWatched && bundle.trial > 0)
    throw refuse(
      'trial',
      `the kubelet reads a Secret afresh at each restart, so ${annotationOf(key)} cannot take a change back. ` +
        `Set "${annotationOf('rollout')}: self", whose new pods are the trial`,
    );
  checkSignal(planning, bundle, users, key);
}

/** The API server drops a field whose feature is off, and the pod is then refused with no word of why. */
function checkFileKeyRef({ options: { minorVersion }, warnings }: Planning): void {
  const place = annotationOf('env');
  const needs = `needs fileKeyRef, which Kubernetes has from 1.${FIRST_RELEASE}`;
  if (minorVersion === undefined) warnings.push(`${place} ${needs}. On an older cluster, ${OTHER_WAY}`);
  else if (minorVersion < FIRST_RELEASE - 1)
    throw refuse('env', `it ${needs}, and this cluster is 1.${minorVersion}. Instead, ${OTHER_WAY}`);
  else if (minorVersion < FIRST_RELEASE)
    warnings.push(
      `${place} ${needs}. This 1.${minorVersion} cluster refuses the pods or, with EnvFiles on, leaves quotes around values. Instead, ${OTHER_WAY}`,
    );
}

/** A restart for a change in AWS gives the application whatever its Secret holds, which may still be the old value. */
function warnOfUnfedVariables(
  { warnings }: Planning,
  { bundles }: SidecarConfig,
  readers: readonly PodContainer[],
): void {
  const restartsForAws = (bundle: BundleSettings): boolean =>
    (bundle.rollout !== undefined || restartsBySignal(bundle)) &&
    bundle.variables.length === 0 &&
    sourcesOf(bundle).some(({ origin }) => isAws(origin));
  if (!bundles.some(restartsForAws) || bundles.some(({ watchVariables }) => watchVariables.length > 0)) return;
  const secrets = readers.flatMap(({ spec: container }) => [
    ...envFromOf(container).flatMap(({ secretRef }) => secretRef?.name ?? []),
    // Those are the pod's identity, and no copy of what it reads.
    ...(container.env ?? []).flatMap(({ name, valueFrom }) =>
      name.startsWith('AWS_') ? [] : (valueFrom?.secretKeyRef?.name ?? []),
    ),
  ]);
  for (const secret of new Set(secrets))
    warnings.push(
      `certferry does not feed the variables from the Secret ${quote(String(secret))}, so a restart for a change in AWS ` +
        `may leave them old. Use ${annotationOf('env')} or ${annotationOf('watchEnv')}`,
    );
}

/** First in the list, so that the container's own variables may refer to them as $(NAME). */
function withFed(
  container: PodContainer,
  variables: readonly FedVariable[],
  volumeName: string,
  path: string,
): Variable[] {
  const own = container.spec.env ?? [];
  const clash = variables.find(({ name }) => own.some((variable) => variable.name === name));
  if (clash)
    throw refuse(
      'env',
      `the container ${quote(container.name)} already sets the variable ${clash.name}. Remove one of the two`,
    );
  const fed = variables.map(({ name, reference: { optional } }) => ({
    name,
    valueFrom: { fileKeyRef: { volumeName, path, key: name, ...(optional && { optional }) } },
  }));
  return [...fed, ...own];
}

/** With only the keys in use, so that the kubelet rewrites a copy for no other. A missing one must not stop the pod. */
function mountKubeletCopies({ watchVariables }: BundleSettings, volumes: NewVolumes): SidecarPart {
  const sources = new Map<string, { origin: KubernetesOrigin; keys: Set<string | undefined> }>();
  for (const { reference } of watchVariables) {
    const { origin, label, field } = reference;
    if (!isKubernetes(origin)) continue;
    sources.set(label, { origin, keys: (sources.get(label)?.keys ?? new Set()).add(field) });
  }
  const mounts = [...sources.values()].map(({ origin, keys }) => {
    const items = [...keys].flatMap((key) => (key === undefined ? [] : { key, path: key }));
    const common = { defaultMode: 0o444, optional: true, ...(!keys.has(undefined) && { items }) };
    const name = volumes.add(
      'certferry-kubelet',
      origin.kind === 'secret'
        ? { secret: { secretName: origin.name, ...common } }
        : { configMap: { name: origin.name, ...common } },
    );
    return { name, mountPath: posix.join(COPIES_FOLDER, origin.kind, origin.name), readOnly: true };
  });
  return mounts.length > 0 ? { mounts, settings: { kubeletCopies: COPIES_FOLDER } } : {};
}

export function planVariables(
  planning: Planning,
  config: SidecarConfig,
  { readers, volumes, filesVolume }: { readers: readonly PodContainer[]; volumes: NewVolumes; filesVolume: string },
): { sidecar: SidecarPart; containers: ReadonlyMap<string, Variable[]> } {
  warnOfUnfedVariables(planning, config, readers);
  const containers = new Map<string, Variable[]>();
  const bundle = config.bundles.find(({ variables, watchVariables }) => variables.length + watchVariables.length > 0);
  if (!bundle) return { sidecar: {}, containers };

  const isFed = bundle.variables.length > 0;
  const users = chosenContainers(planning).filter(({ spec }) => isFed || watchedBy(spec, []).length > 0);
  checkRestart(planning, bundle, users);
  if (isFed) {
    checkFileKeyRef(planning);
    const path = posix.join(folderInVolume(config, bundle.name), VARIABLES_FILE);
    for (const user of users) containers.set(user.name, withFed(user, bundle.variables, filesVolume, path));
  }
  return { sidecar: mountKubeletCopies(bundle, volumes), containers };
}
