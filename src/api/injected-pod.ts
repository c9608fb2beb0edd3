// Finds certferry in a pod's spec, whether injection, a chart or a person put it there, and reads its settings back.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { VARIABLE_SPELLING } from '../config/environment.ts';
import { ANY_POD, forPod, usesPodName, type GivenValue } from '../config/given.ts';
import { hasItems } from '../config/kinds.ts';
import { KEYS_BY_VARIABLE, SETTINGS, flagOf } from '../config/settings.ts';
import {
  originsOf,
  parseSidecarConfig,
  readConfig,
  type BundleConfig,
  type SidecarConfig,
} from '../config/sidecar-config.ts';
import { hasNotifier, type Origin } from '../config/spec.ts';
import { isFault } from '../lib/errors.ts';
import {
  ACCESSES,
  INJECTED,
  annotationOf,
  askingAnnotations,
  type Access,
  type Annotations,
  type Mode,
} from './annotations.ts';
import { describePod, isUnder, notifiedAmong, type PodContainer, type PodDescription } from './pod-description.ts';

/** The annotation `certferry/injected`. It is stored data: a field may be added, and none may change. */
export interface InjectionRecord {
  readonly access: Access;
  readonly mode: Mode;
  /** The sidecar, or in `init` mode the init container. */
  readonly container: string;
  /** Null in `init` mode, where nothing listens. */
  readonly port: number | null;
  /** Why the injector could not choose the access as usual. */
  readonly note?: string;
  /** Injection turned `shareProcessNamespace` on, which is not the pod's consent. */
  readonly sharesProcesses?: boolean;
  /** Of the annotations that were asking at the time. */
  readonly digest: string;
}

interface AnyPod {
  readonly metadata?: { readonly name?: string; readonly annotations?: Annotations };
  readonly spec?: V1PodSpec;
}

export function digestOf(annotations: Annotations | undefined): string {
  const sorted = askingAnnotations(annotations).sort(([a], [b]) => (a < b ? -1 : 1));
  return createHash('sha256').update(JSON.stringify(sorted)).digest('hex').slice(0, 12);
}

/** A record counts only beside the container that it names: annotations get copied from one pod to another. */
export function recordOf({ metadata, spec }: AnyPod): InjectionRecord | undefined {
  let record: InjectionRecord | null;
  try {
    record = JSON.parse(metadata?.annotations?.[INJECTED] ?? 'null') as InjectionRecord | null;
  } catch {
    return undefined;
  }
  if (!record || !spec || !ACCESSES.includes(record.access)) return undefined;
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  return containers.some(({ name }) => name === record.container) ? record : undefined;
}

/** A bundle's folder inside certferry's volume, which the sidecar mounts one level above DIR. */
export const folderInVolume = ({ process, written }: SidecarConfig, bundle = ''): string =>
  posix.join(posix.basename(process.dir), written.bundles ? bundle : '');

const KEYS_BY_FLAG = new Map(Object.keys(SETTINGS).map((key) => [flagOf(key), key]));
const SHELL = /(^|\/)(ba|da|a)?sh$/;

/** A shell's script is taken apart at white space, which is enough to find flags in it. */
function wordsOf({ command = [], args = [] }: V1Container): string[] {
  const words = [...command, ...args];
  return SHELL.test(command[0] ?? '') ? words.flatMap((word) => word.split(/[\s"';]+/)) : words;
}

/** The settings that a container's variables and, over them, its flags show. */
function settingsIn(container: V1Container): Map<string, GivenValue> {
  const given = new Map<string, GivenValue>();
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    const key = KEYS_BY_VARIABLE.get(name);
    if (key && !valueFrom) given.set(key, { input: value.split('$$').join('$'), place: name });
  }
  const words = wordsOf(container);
  for (const [index, word] of words.entries()) {
    const [, place = word, attached] = /^(--[a-z-]+)=(.*)$/s.exec(word) ?? [];
    const key = KEYS_BY_FLAG.get(place);
    const kind = key && SETTINGS[key]?.kind;
    if (!key || !kind) continue;
    const next = words[index + 1];
    const input = attached ?? (next === undefined || next.startsWith('--') ? 'true' : next);
    const earlier = given.get(key);
    const isRepeated = earlier?.place === place && hasItems(kind);
    given.set(key, { input: isRepeated ? `${String(earlier.input)}\n${input}` : input, place });
  }
  return given;
}

const configOf = (given: ReadonlyMap<string, GivenValue>): SidecarConfig =>
  parseSidecarConfig(readConfig(given, VARIABLE_SPELLING));

/** What injection wrote into one of certferry's containers. It throws if a setting is wrong. */
export const readSidecarConfig = (container: V1Container): SidecarConfig => configOf(settingsIn(container));

interface ReadBack {
  readonly config: SidecarConfig;
  /** A setting that this release cannot parse was left out. */
  readonly isPartial: boolean;
}

function tryConfig(given: ReadonlyMap<string, GivenValue>): SidecarConfig | undefined {
  try {
    return configOf(given);
  } catch (error) {
    if (isFault(error, 'settings') || isFault(error, 'refused')) return undefined;
    throw error;
  }
}

/** Replicas have the same settings, and a cluster may have thousands of them. */
const recent = new Map<string, ReadBack>();
const MOST_RECENT = 200;

function readBack(container: V1Container, podName = ANY_POD): ReadBack {
  const given = settingsIn(container);
  for (const [key, { input, place }] of given)
    if (key === 'bundles' || usesPodName(key, input)) given.set(key, { input: forPod(input, podName), place });
  const text = JSON.stringify([...given]);
  let result = recent.get(text);
  if (!result) {
    const whole = tryConfig(given);
    const config = whole ?? configOf(new Map([...given].filter((setting) => tryConfig(new Map([setting])))));
    if (recent.size >= MOST_RECENT) recent.clear();
    recent.set(text, (result = { config, isPartial: !whole }));
  }
  return result;
}

const OWN_NAME = 'certferry';
const COMMANDS = [
  'run',
  'init',
  'check',
  'status',
  'fleet',
  'scan',
  'rotate-ca',
  'inject',
  'webhook',
  'refresh-mounts',
];
/** A companion's script runs under this name. */
export const isCompanion = ({ spec }: PodContainer): boolean => spec.command?.[3] === 'certferry-reload';

// Injection numbers a name that is taken.
const namedPort = ({ tcpPorts }: PodContainer): number | undefined =>
  tcpPorts.find(({ name = '' }) => /^certferry(-\d+)?$/.test(name))?.containerPort;

const isNamedCertferry = ({ name, imageName }: PodContainer): boolean => name === OWN_NAME || imageName === OWN_NAME;

/** The certferry command that a container runs, if it seems to run one. */
function commandOf(container: PodContainer): string | undefined {
  const { name, env, command = [] } = container.spec;
  if (!isNamedCertferry(container) && !env?.some((entry) => entry.name.startsWith('CERTFERRY_'))) return undefined;
  const words = wordsOf(container.spec);
  // The image can also run something else, since it holds Node.
  if (command.length > 0 && name !== OWN_NAME && !words.some((word) => /(^|\/)certferry(\.js)?$/.test(word)))
    return undefined;
  return words.find((word) => COMMANDS.includes(word)) ?? 'run';
}

export interface InjectedBundle {
  readonly settings: BundleConfig;
  /** The application's containers that mount its files or get its variables, long-running or not. */
  readonly consumers: readonly PodContainer[];
  /** The one that its signal, hook or command reaches. Unset if it has none of those, or if the spec does not show. */
  readonly notified?: PodContainer;
}

/** A container that runs `certferry run` or `certferry init`. */
export interface OwnContainer {
  readonly container: PodContainer;
  readonly role: 'sidecar' | 'init';
  /** Unset if it does not listen. */
  readonly port?: number;
  readonly access: Access;
  readonly config: SidecarConfig;
  /** The pod's volume that holds DIR. */
  readonly volume?: string;
  /** One with no name is the sole bundle, or stands for all those of a config file or a selector. */
  readonly bundles: readonly InjectedBundle[];
  /** What it reads, as far as the spec shows. Under `mount` access these are files. */
  readonly origins: readonly Origin[];
  /** A config file, a selector or a setting that the spec does not show may name more. */
  readonly mayReadMore: boolean;
}

export interface InjectedPod {
  readonly pod: PodDescription;
  readonly record?: InjectionRecord;
  /** Those that are certainly certferry's come first. */
  readonly own: readonly OwnContainer[];
  readonly companions: readonly PodContainer[];
}

function hasHiddenSettings({ env = [], envFrom = [], command = [], args = [] }: V1Container): boolean {
  const own = env.filter(({ name }) => name.startsWith('CERTFERRY_'));
  // Kubernetes or a shell fills in what follows a single dollar sign.
  const isFilledIn = (text = ''): boolean => text.replaceAll('$$', '').includes('$');
  const isIndirect = own.some(({ value, valueFrom }) => valueFrom ?? isFilledIn(value));
  return envFrom.length > 0 || isIndirect || [...command, ...args].some(isFilledIn);
}

/** The volume in which the sidecar finds `path`, and where in it that is. */
function placeOf({ mounts }: PodContainer, path: string): { volume: string; folder: string } | undefined {
  const holding = mounts.filter(({ mountPath }) => isUnder(path, mountPath));
  const [mount] = holding.sort((a, b) => b.mountPath.length - a.mountPath.length);
  return (
    mount && { volume: mount.name, folder: posix.join('/', mount.subPath ?? '', posix.relative(mount.mountPath, path)) }
  );
}

function getsFilesOf({ mounts, spec }: PodContainer, { volume, folder }: { volume: string; folder: string }): boolean {
  const overlaps = (inside = ''): boolean => {
    const path = posix.join('/', inside);
    return isUnder(folder, path) || isUnder(path, folder);
  };
  const fed = (spec.env ?? []).flatMap(({ valueFrom }) => valueFrom?.fileKeyRef ?? []);
  return (
    mounts.some(({ name, subPath, subPathExpr }) => name === volume && overlaps(subPath ?? subPathExpr)) ||
    fed.some(({ volumeName, path }) => volumeName === volume && overlaps(path))
  );
}

function takesWatchedVariables({ spec: { env = [], envFrom = [] } }: PodContainer, bundle: BundleConfig): boolean {
  const objects = [
    ...envFrom.map(({ secretRef, configMapRef }) => secretRef ?? configMapRef),
    ...env.map(({ valueFrom }) => valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef),
  ];
  // Under either access, a source's label ends with the object's name.
  const watched = bundle.watchVariables.map(({ reference }) => posix.basename(reference.label));
  return objects.some((object) => object?.name !== undefined && watched.includes(object.name));
}

function bundlesOf(
  sidecar: PodContainer,
  config: SidecarConfig,
  others: readonly PodContainer[],
  reloadIn?: string,
): InjectedBundle[] {
  return config.bundles.map((settings) => {
    const place = placeOf(sidecar, posix.join(config.process.dir, settings.name ?? ''));
    const consumers = others.filter(
      (one) => (place && getsFilesOf(one, place)) || takesWatchedVariables(one, settings),
    );
    const named = settings.reloadCommand && others.find(({ name }) => name === reloadIn);
    const isNotified = hasNotifier({ ...settings, rollout: undefined });
    return { settings, consumers, notified: isNotified ? (named ?? notifiedAmong(consumers, settings)) : undefined };
  });
}

/** It never throws for a wrong setting, which it leaves out. */
export function readInjectedPod({ metadata, spec = { containers: [] } }: AnyPod): InjectedPod {
  const pod = describePod(spec);
  const record = recordOf({ metadata, spec });
  const companions = pod.containers.filter(isCompanion);
  const runsCertferry = (container: PodContainer): boolean => ['run', 'init'].includes(commandOf(container) ?? '');
  const isRecorded = ({ name }: PodContainer): boolean => name === record?.container;
  const certain = pod.containers.filter(
    (one) => isRecorded(one) || namedPort(one) !== undefined || (isNamedCertferry(one) && runsCertferry(one)),
  );
  // An application may have a CERTFERRY_ variable too, but none that names a source.
  const hasSources = ({ config }: ReadBack): boolean =>
    originsOf(config).length > 0 || Boolean(config.process.selector);
  const likely = pod.containers.filter(
    (one) =>
      !certain.includes(one) &&
      runsCertferry(one) &&
      (certain.length === 0 || hasSources(readBack(one.spec, metadata?.name))),
  );
  const found = [...certain, ...likely];
  const others = pod.containers.filter((one) => !found.includes(one) && !companions.includes(one));

  const own = found.map((container): OwnContainer => {
    const read = readBack(container.spec, metadata?.name);
    const { config, isPartial } = read;
    const { listen, dir, config: file, selector } = config.process;
    const role = container.isLongRunning && commandOf(container) !== 'init' ? 'sidecar' : 'init';
    const recordedPort = isRecorded(container) && Number.isInteger(record?.port) ? record?.port : undefined;
    return {
      container,
      role,
      port: role === 'init' || listen === 'off' ? undefined : (recordedPort ?? namedPort(container) ?? listen.port),
      access: record && (isRecorded(container) || role === 'init') ? record.access : 'watch',
      config,
      volume: placeOf(container, dir)?.volume,
      bundles: bundlesOf(container, config, others, metadata?.annotations?.[annotationOf('reloadIn')]?.trim()),
      origins: originsOf(config),
      // An image of the user's own can hold all the settings.
      mayReadMore:
        isPartial || (file ?? selector) !== undefined || hasHiddenSettings(container.spec) || !hasSources(read),
    };
  });
  return { pod, record, own, companions };
}
