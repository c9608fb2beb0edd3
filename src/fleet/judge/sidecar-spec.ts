// Finds certferry in a pod's spec, whether a chart, the injector or a person put it there.
import { posix } from 'node:path';
import { REFRESH_MARK } from '../../api/refresh-mark.ts';
import type { Origin } from '../../config/reference.ts';
import { objectsInVolume, originOf, type LocalObject, type Named, type VolumeSpec } from './pod-uses.ts';

const OWN_NAME = 'certferry';
const INJECTED = 'certferry/injected';
const COMMANDS = ['run', 'init', 'check', 'status', 'fleet', 'rotate-ca', 'inject', 'webhook'];
const REFERENCE = /(?:(?:secret|configmap|aws-[a-z]+):\/\/|arn:aws)[^\s,"'\\\]}]+/gi;
const TOKEN_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';
const DEFAULT_PORT = 9753;

export interface ContainerSpec {
  readonly name: string;
  readonly image?: string;
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly restartPolicy?: string;
  readonly env?: readonly {
    readonly name: string;
    readonly value?: string;
    readonly valueFrom?: {
      readonly secretKeyRef?: Named;
      readonly configMapKeyRef?: Named;
      readonly fileKeyRef?: { readonly volumeName: string };
    };
  }[];
  readonly envFrom?: readonly { readonly secretRef?: Named; readonly configMapRef?: Named }[];
  readonly ports?: readonly { readonly name?: string; readonly containerPort: number }[];
  readonly volumeMounts?: readonly { readonly name: string; readonly mountPath: string; readonly subPath?: string }[];
  readonly startupProbe?: object;
}

/** Secrets and ConfigMaps that the kubelet mounts into a sidecar. */
export interface SourceMount {
  readonly path: string;
  readonly objects: readonly LocalObject[];
  /** The annotation that `--refresh` sets is projected into the same volume. */
  readonly showsRefresh: boolean;
}

export interface Sidecar {
  readonly container: string;
  readonly port: number;
  /** Why the port would not give this sidecar's own status. */
  readonly unreachable?: string;
  /** It was injected with `mount` access, so a change waits for the kubelet. */
  readonly hasMountAccess: boolean;
  readonly mounts: readonly SourceMount[];
  /** The volumes to which it may write. */
  readonly outputs: readonly string[];
  /** Two settings that a sidecar without conditions does not show in its status. */
  readonly allowsExpired: boolean;
  readonly verifies: boolean;
}

/** Where a sidecar would be, in a pod whose spec shows none. */
export const UNSEEN_SIDECAR: Sidecar = {
  container: OWN_NAME,
  port: DEFAULT_PORT,
  hasMountAccess: false,
  mounts: [],
  outputs: [],
  allowsExpired: false,
  verifies: false,
};

export type Annotations = Readonly<Record<string, string>> | undefined;

function injectedRecord(annotations: Annotations): { container?: unknown; port?: unknown; access?: unknown } {
  try {
    return { ...(JSON.parse(annotations?.[INJECTED] ?? '{}') as object) };
  } catch {
    // The spec still shows the sidecar.
    return {};
  }
}

/** Whether the pod has asked for injection. certferry writes some annotations itself. */
export function asksForInjection(annotations: Annotations = {}): boolean {
  if (/^(false|no|off|0)$/i.test(annotations['certferry/inject']?.trim() ?? '')) return false;
  return Object.keys(annotations).some((name) =>
    /^certferry\/(?!(injected|refreshed-at|rolled-at|force)$)/i.test(name),
  );
}

export const isTrue = (text = ''): boolean => /^(true|yes|on|1)$/i.test(text.trim());

const wordsOf = ({ command = [], args = [] }: ContainerSpec): string[] => [...command, ...args];

/** A setting, from its flag or else its variable. */
function setting(container: ContainerSpec, name: string): string {
  const flag = new RegExp(`(?:^|\\s)--${name.toLowerCase().replaceAll('_', '-')}[= ](\\S+)`);
  const variable = container.env?.findLast((entry) => entry.name === `CERTFERRY_${name}`)?.value;
  return (flag.exec(wordsOf(container).join(' '))?.[1] ?? variable ?? '').trim();
}

// Injection numbers a name that is taken.
const namedPort = ({ ports }: ContainerSpec): number | undefined =>
  ports?.find(({ name = '' }) => /^certferry(-\d+)?$/.test(name))?.containerPort;

const isNamedCertferry = ({ name, image = '' }: ContainerSpec): boolean =>
  name === OWN_NAME || (image.includes(OWN_NAME) && posix.basename(image).split(/[:@]/)[0] === OWN_NAME);

/** The certferry command that a container runs, if it runs one. */
function commandOf(container: ContainerSpec): string | undefined {
  const { name, env, command = [] } = container;
  if (!isNamedCertferry(container) && !env?.some((entry) => entry.name.startsWith('CERTFERRY_'))) return undefined;
  const isProgram = (word: string): boolean => /(^|[\s/])certferry(\.js)?(\s|$)/.test(word);
  // The image can also run something else, since it holds Node.
  if (command.length > 0 && name !== OWN_NAME && !wordsOf(container).some(isProgram)) return undefined;
  return wordsOf(container).find((word) => COMMANDS.includes(word)) ?? 'run';
}

/** Whether it is a sidecar or an init container of certferry's. */
export const isCertferry = (container: ContainerSpec, annotations: Annotations): boolean =>
  namedPort(container) !== undefined ||
  ['run', 'init'].includes(commandOf(container) ?? '') ||
  (annotations?.[INJECTED] !== undefined && injectedRecord(annotations).container === container.name);

const settingsText = (container: ContainerSpec): string =>
  [
    ...wordsOf(container),
    ...(container.env ?? []).map(({ name, value = '' }) => (name.startsWith('CERTFERRY_') ? value : '')),
  ].join(' ');

const namesSource = (container: ContainerSpec): boolean => /:\/\/|arn:aws/i.test(settingsText(container));

const findsSources = (container: ContainerSpec): boolean =>
  setting(container, 'CONFIG') !== '' || setting(container, 'SELECTOR') !== '';

/** What the settings of one of certferry's containers refer to. */
export const originsInSettings = (container: ContainerSpec): Origin[] =>
  (settingsText(container).match(REFERENCE) ?? []).flatMap((text) => originOf(text) ?? []);

/** Whether it may read what its spec does not name. */
export function hasHiddenSettings(container: ContainerSpec): boolean {
  const { env = [], envFrom = [] } = container;
  const isIndirect = ({ name, valueFrom }: (typeof env)[number]): boolean =>
    name.startsWith('CERTFERRY_') && valueFrom !== undefined;
  return (
    envFrom.length > 0 ||
    env.some(isIndirect) ||
    // Kubernetes, a shell or certferry fills these in.
    /\$|\{pod\}/.test(settingsText(container)) ||
    findsSources(container) ||
    // An image of the user's own can hold the settings.
    !namesSource(container)
  );
}

function mountsOf({ volumeMounts = [] }: ContainerSpec, volumes: readonly VolumeSpec[]): SourceMount[] {
  return volumeMounts.flatMap(({ name, mountPath }) => {
    const volume = volumes.find((one) => one.name === name);
    const objects = volume && mountPath !== TOKEN_FOLDER ? objectsInVolume(volume) : [];
    const items = volume?.projected?.sources?.flatMap(({ downwardAPI }) => downwardAPI?.items ?? []) ?? [];
    const showsRefresh = items.some(({ path }) => path === REFRESH_MARK);
    return objects.length > 0 ? [{ path: mountPath.replace(/\/+$/, ''), objects, showsRefresh }] : [];
  });
}

const outputsOf = ({ volumeMounts = [] }: ContainerSpec, volumes: readonly VolumeSpec[]): string[] =>
  volumeMounts
    .map(({ name }) => name)
    .filter((name) => !volumes.some((one) => one.name === name && (one.secret ?? one.configMap ?? one.projected)));

/** `containers` are those that run for the life of the pod. */
export function findSidecars(
  containers: readonly ContainerSpec[],
  volumes: readonly VolumeSpec[],
  annotations: Annotations,
): Sidecar[] {
  const injected = injectedRecord(annotations);
  const isRecorded = ({ name }: ContainerSpec): boolean => name === injected.container;
  const isCertain = (container: ContainerSpec): boolean =>
    isRecorded(container) ||
    namedPort(container) !== undefined ||
    (isNamedCertferry(container) && commandOf(container) === 'run');
  const certain = containers.filter(isCertain);
  // An application may have a CERTFERRY_ variable too, but none that names a source.
  const hasSources = (container: ContainerSpec): boolean => namesSource(container) || findsSources(container);
  const likely = containers.filter(
    (container) =>
      !certain.includes(container) && commandOf(container) === 'run' && (certain.length === 0 || hasSources(container)),
  );

  const sidecars: Sidecar[] = [];
  for (const container of [...certain, ...likely]) {
    const listen = setting(container, 'LISTEN');
    const recordedPort = isRecorded(container) && Number.isInteger(injected.port) ? Number(injected.port) : undefined;
    const port = recordedPort ?? namedPort(container) ?? (Number(/(?:^|:)(\d+)$/.exec(listen)?.[1]) || DEFAULT_PORT);
    const isOff = listen.toLowerCase() === 'off';
    const holder = isOff ? undefined : sidecars.find((other) => other.port === port && !other.unreachable);
    if (holder && likely.includes(container)) continue;
    sidecars.push({
      container: container.name,
      port,
      unreachable: isOff
        ? 'LISTEN is off, so the sidecar cannot be asked'
        : holder && `the port ${port} is that of the sidecar ${holder.container}. Declare its own port in LISTEN`,
      hasMountAccess: isRecorded(container) && injected.access === 'mount',
      mounts: mountsOf(container, volumes),
      outputs: outputsOf(container, volumes),
      allowsExpired: isTrue(setting(container, 'ALLOW_EXPIRED')),
      verifies: setting(container, 'VERIFY_ADDRESS') !== '',
    });
  }
  return sidecars;
}
