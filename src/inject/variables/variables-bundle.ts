// `certferry/env` and `certferry/watch-env`. They share one bundle, which no container of the application mounts.
import { posix } from 'node:path';
import { parseAt, wrongAt } from '../../config/given.ts';
import { isKubernetes } from '../../config/parse-reference.ts';
import { ANY_POD, forPod } from '../../config/pod-name.ts';
import { fedVariables } from '../../config/setting-syntax.ts';
import { BUNDLE_SETTINGS } from '../../config/settings.ts';
import type { BundleSettings, KubernetesOrigin } from '../../config/spec.ts';
import { VARIABLES_FILE, type FedVariable } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { annotationOf, type Request, type Settings } from '../annotations.ts';
import { SOURCE_KEYS, bundleTree, isSet, type BundleTree, type Inputs } from '../bundle-settings.ts';
import type { Assembly } from '../inject-pod.ts';
import { readersOf } from '../mounts.ts';
import { volumeAdder } from '../pod-spec.ts';
import type { Container, PodSpec } from '../pod-types.ts';
import type { Original } from '../sidecar-plan.ts';
import { checkFileKeyRef, checkRestart, warnOfUnfedVariables } from './variables-checks.ts';
import { watchedBy } from './variables-used.ts';

const BUNDLE = 'variables';
const COPIES_FOLDER = '/var/run/certferry-kubelet';
const OWN_SETTINGS = ['variables', 'watchVariables', 'kubeletCopies'];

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

const wantsVariables = ({ env, watchEnv }: Request): boolean => env !== undefined || watchEnv;

/** Adopted volumes play no part in who has variables. */
const containersFor = (spec: PodSpec, request: Request): Container[] => readersOf(spec, { ...request, volumes: [] });

function parseEnv({ env }: Request): readonly FedVariable[] {
  if (env === undefined) return [];
  const variables = parseAt(annotationOf('env'), () => fedVariables.parse(forPod(env, ANY_POD)));
  if (variables.length === 0) throw wrongAt(annotationOf('env'), 'it has only comments; write NAME=REFERENCE');
  return variables;
}

/** What `bundles` says of this one. No container mounts it, so files that end up in it, or in none, would be lost. */
function writtenSettings({ settings, volumes }: Request): Inputs {
  if (!isSet(settings.bundles)) return {};
  const { [BUNDLE]: own = {}, ...others } = bundleTree(settings);
  if (SOURCE_KEYS.some((key) => own[key]))
    throw wrongAt(annotationOf('bundles'), `"${BUNDLE}" is the bundle of the variables. Give these files another name`);
  const content = SOURCE_KEYS.find((key) => isSet(settings[key]));
  if (content && volumes.length + Object.keys(others).length === 0)
    throw wrongAt(
      annotationOf(content),
      `beside ${annotationOf('bundles')} it is only a default. Give it a bundle of its own there`,
    );
  return own;
}

export function variablesBundle({ request, spec }: Original): BundleTree {
  if (!wantsVariables(request)) return {};
  const fed = parseEnv(request);
  const alwaysSet = fed.filter(({ reference }) => !reference.optional).map(({ name }) => name);
  const containers = request.watchEnv ? containersFor(spec, request) : [];
  const watched = new Set(containers.flatMap((container) => watchedBy(container, alwaysSet)));
  if (request.watchEnv && watched.size === 0)
    throw wrongAt(
      annotationOf('watchEnv'),
      'no container takes a variable from a Secret or a ConfigMap, so there is nothing to watch. Remove it',
    );
  const { rollout } = { ...request.settings, ...writtenSettings(request) };
  const inherited = rollout ? INHERITED : [...INHERITED, ...SIGNAL_SETTINGS];
  const unrelated = Object.keys(request.settings).filter((key) => key in BUNDLE_SETTINGS && !inherited.includes(key));
  // A later step derives this default from APP.
  if (isSet(request.settings.app)) unrelated.push('verifyAddress');
  return {
    [BUNDLE]: {
      ...Object.fromEntries(unrelated.map((key) => [key, ''])),
      ...(request.env !== undefined && { variables: request.env }),
      ...(request.watchEnv && { watchVariables: [...watched].join('\n') }),
    },
  };
}

/** Alone, the bundle needs only plain settings, which spares the sidecar its YAML parser. */
export function withVariablesAlone(settings: Settings, { request }: Original): Settings {
  if (!wantsVariables(request) || isSet(request.settings.bundles)) return settings;
  const { [BUNDLE]: own = {}, ...others } = bundleTree(settings);
  if (Object.keys(others).length > 0) return settings;
  const defaults = { ...settings };
  delete defaults.bundles;
  const forFiles = ['formats', 'expectFields'].find((key) => isSet(defaults[key]));
  if (forFiles) throw wrongAt(annotationOf(forFiles), 'it is about files, and this pod has only variables. Remove it');
  return { ...defaults, ...(Object.fromEntries(Object.entries(own).filter(([, input]) => input !== '')) as Settings) };
}

/** First in the list, so that the container's own variables may refer to them as $(NAME). */
function feed(container: Container, variables: readonly FedVariable[], volumeName: string, path: string): void {
  const own = container.env ?? [];
  const clash = variables.find(({ name }) => own.some((variable) => variable.name === name));
  if (clash)
    throw wrongAt(
      annotationOf('env'),
      `the container ${quote(container.name)} already sets the variable ${clash.name}. Remove one of the two`,
    );
  const fed = variables.map(({ name, reference: { optional } }) => ({
    name,
    valueFrom: { fileKeyRef: { volumeName, path, key: name, ...(optional && { optional }) } },
  }));
  container.env = [...fed, ...own];
}

/** With only the keys in use, so that the kubelet rewrites a copy for no other. A missing one must not stop the pod. */
function mountKubeletCopies({ spec, sidecar }: Assembly, { watchVariables }: BundleSettings): void {
  const sources = new Map<string, { origin: KubernetesOrigin; keys: Set<string | undefined> }>();
  for (const { reference } of watchVariables) {
    const { origin, label, field } = reference;
    if (!isKubernetes(origin)) continue;
    sources.set(label, { origin, keys: (sources.get(label)?.keys ?? new Set()).add(field) });
  }
  const addCopy = volumeAdder(spec, 'certferry-kubelet');
  for (const { origin, keys } of sources.values()) {
    const items = [...keys].flatMap((key) => (key === undefined ? [] : { key, path: key }));
    const common = { defaultMode: 0o444, optional: true, ...(!keys.has(undefined) && { items }) };
    const name = addCopy(
      origin.kind === 'secret'
        ? { secret: { secretName: origin.name, ...common } }
        : { configMap: { name: origin.name, ...common } },
    );
    sidecar.mounts.push({ name, mountPath: posix.join(COPIES_FOLDER, origin.kind, origin.name), readOnly: true });
    sidecar.settings.kubeletCopies = COPIES_FOLDER;
  }
}

/** Set directly, they would restart an application that gets nothing from them. */
function refuseOwnSettings({ settings }: Request): void {
  const mentioned = /variables|kubeletCopies/i.test(settings.bundles ?? '');
  const given = [settings, ...(mentioned ? Object.values(bundleTree(settings)) : [])];
  const key = OWN_SETTINGS.find((name) => given.some((bundle) => bundle[name] !== undefined));
  if (key)
    throw wrongAt(
      annotationOf(key),
      `injection sets this; write ${annotationOf('env')} or ${annotationOf('watchEnv')}`,
    );
}

export function addVariables(assembly: Assembly): void {
  const { spec, plan, filesVolume } = assembly;
  const { request } = plan;
  refuseOwnSettings(request);
  warnOfUnfedVariables(assembly);
  const bundle = plan.bundles.find(({ variables, watchVariables }) => variables.length + watchVariables.length > 0);
  if (!bundle) return;

  const isFed = bundle.variables.length > 0;
  const users = containersFor(spec, request).filter((container) => isFed || watchedBy(container, []).length > 0);
  checkRestart(assembly, bundle, users);
  mountKubeletCopies(assembly, bundle);
  if (!isFed) return;
  checkFileKeyRef(assembly);
  const path = posix.join(posix.basename(plan.process.dir), bundle.name ?? '', VARIABLES_FILE);
  for (const container of users) feed(container, bundle.variables, filesVolume, path);
}
