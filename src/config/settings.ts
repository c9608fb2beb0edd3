// The one place where settings are defined. Variables, flags, config keys, help, schema and reference come from it.
import { FORMATS, USAGES, type BundleSettings, type ProcessSettings } from './spec.ts';
import * as kinds from './kinds.ts';
import * as syntax from './setting-syntax.ts';

export interface Setting<T = unknown> {
  readonly kind: kinds.Kind<T>;
  readonly default?: string;
  readonly help: string;
  /** Only injection and the library chart set it, so the help and the manual leave it out. */
  readonly isInternal?: true;
}

export type Table<Values> = { readonly [Key in keyof Values]-?: Setting<NonNullable<Values[Key]>> };

export const PROCESS_SETTINGS: Table<ProcessSettings> = {
  dir: {
    kind: kinds.path,
    default: '/var/run/certferry/certs',
    help: 'Where the files go; created if missing. Mount the volume one level up.',
  },
  config: {
    kind: kinds.configLocation,
    help: 'A YAML file of bundles: a path or configmap://NAME#FIELD. Edits apply without a restart.',
  },
  bundles: {
    kind: kinds.single('yaml', (text) => text),
    help: 'Several bundles, as YAML: what a config file holds under "bundles".',
  },
  selector: {
    kind: syntax.labelSelector,
    help: 'A label selector. Each Secret that matches becomes a bundle, in DIR/NAMESPACE_NAME.',
  },
  namespaces: {
    kind: syntax.namespaces,
    help: "Where SELECTOR looks: namespaces, or * for all. Unset, it is the pod's own.",
  },
  events: {
    kind: kinds.boolean,
    help: 'Record what happens as Events on the pod. Unset, they are recorded if the pod may write them.',
  },
  listen: {
    kind: kinds.listenAddress,
    default: ':9753',
    help: 'The address of /healthz, /readyz, /status, /metrics and /refresh, or "off".',
  },
  pollInterval: { kind: kinds.duration(10), default: '60s', help: 'How often AWS is asked, give or take a tenth.' },
  resyncInterval: {
    kind: kinds.duration(1000),
    default: '5m',
    help: 'How often the sources, the volume and the application are all checked again.',
  },
  allowNodeRole: {
    kind: kinds.boolean,
    default: 'false',
    help: "Let the node's instance role serve as the pod's AWS identity.",
  },
  forceFile: {
    isInternal: true,
    kind: kinds.path,
    help: "The pod's annotation certferry/force, as a file of the downward API. fleet --force needs it.",
  },
  timeout: { kind: kinds.duration(1), default: '60s', help: 'How long init and check try.' },
  logLevel: {
    kind: kinds.oneOf('level', ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent']),
    default: 'info',
    help: 'trace, debug, info, warn, error, fatal or silent.',
  },
};

export const BUNDLE_SETTINGS: Table<BundleSettings> = {
  source: { kind: kinds.references, help: 'Sources whose fields each become a file.' },
  cert: { kind: kinds.references, help: "The leaf and its chain. Unset, it is the source's tls.crt." },
  key: {
    kind: kinds.references,
    help: "The private key. Unset, it is looked for beside the certificate, or is the source's tls.key.",
  },
  ca: {
    kind: syntax.caReferences,
    help: "The CAs to trust; public stands for the public roots. Unset, they are the source's ca.crt.",
  },
  variables: {
    isInternal: true,
    kind: syntax.fedVariables,
    help: "Lines of NAME=REFERENCE, for the kubelet's env file. Injection sets it from certferry/env.",
  },
  watchVariables: {
    isInternal: true,
    kind: syntax.watchedVariables,
    help: 'Lines of references that variables come from. Injection sets it from certferry/watch-env.',
  },
  kubeletCopies: {
    isInternal: true,
    kind: kinds.path,
    help: 'Where the kubelet mounts those, as KIND/NAME.',
  },
  passphraseFrom: {
    kind: kinds.reference,
    help: 'The passphrase of an encrypted key or PKCS#12 input. That field is never published.',
  },
  roleArn: {
    kind: kinds.matching(
      'arn',
      /^arn:aws[a-z-]*:iam::\d{12}:role\/[!-~]{0,512}[\w+=,.@-]$/,
      'write the ARN of an IAM role, such as arn:aws:iam::111122223333:role/web',
    ),
    help: 'The IAM role that reads AWS secrets. No other identity is tried.',
  },
  externalId: {
    kind: kinds.matching('id', /^[\w+=,.@:/-]{2,1224}$/, 'write 2 to 1224 letters, digits or _+=,.@:/-'),
    help: "The external ID that the role's trust policy asks for.",
  },
  adopted: {
    isInternal: true,
    kind: kinds.boolean,
    default: 'false',
    help: 'SOURCE stands in for a mounted volume: it may start empty or with half a pair, and every field keeps its bytes.',
  },
  allowExpired: { kind: kinds.boolean, default: 'false', help: 'Publish a leaf that has expired.' },
  expectNames: {
    kind: syntax.expectedNames,
    help: 'Refuse a leaf that is not valid for each of these DNS names, IP addresses and URIs.',
  },
  expectIssuer: {
    kind: syntax.caReferences,
    help: 'Refuse a leaf that does not lead to a CA in these references. "public" stands for the public roots.',
  },
  expectUsage: {
    kind: kinds.someOf('usages', USAGES),
    help: 'Refuse a leaf that may not be used as each of these: server, client.',
  },
  expectFields: { kind: syntax.expectedFields, help: 'Refuse a set in which one of these fields is missing or empty.' },
  caOverlap: { kind: kinds.duration(), default: '0s', help: 'Keep trusting a removed CA this long.' },
  publishCa: {
    kind: syntax.caTargets,
    help: 'Objects whose caBundle must trust the leaf, as KIND/NAME. The kinds are validatingwebhookconfiguration, mutatingwebhookconfiguration, crd, apiservice and provider.',
  },
  publishDelay: {
    kind: kinds.duration(),
    default: '5s',
    help: 'How long each of those must have held a new CA before its leaf is written.',
  },
  formats: { kind: kinds.someOf('formats', FORMATS), help: `More files to write: ${FORMATS.join(', ')}.` },
  keyFormat: {
    kind: kinds.oneOf('format', ['pkcs8', 'stored']),
    default: 'pkcs8',
    help: 'pkcs8, or stored to keep a PKCS#1 or SEC1 key as it is. For an adopted volume, the default is stored.',
  },
  keystorePasswordFrom: {
    kind: kinds.reference,
    help: 'The password of the PKCS#12 outputs. Unset, it is "changeit".',
  },
  rename: { kind: kinds.renames, help: 'Pairs of file names, as old=new.' },
  fileMode: {
    kind: kinds.mode,
    default: '0640',
    help: 'The mode of every file but those that hold only certificates.',
  },
  certMode: { kind: kinds.mode, default: '0644', help: 'The mode of the files that hold only certificates.' },
  required: { kind: kinds.boolean, default: 'true', help: 'Whether /readyz and init wait for this bundle.' },
  app: {
    kind: syntax.appName,
    help: 'A known server, such as nginx or postgres. It gives defaults for its files, reload, verification and trial.',
  },
  process: {
    kind: kinds.matching('name', /^[^\p{Cc}]{1,255}$/u, 'write the name of a process, such as nginx'),
    help: 'The name of the process to signal. Put | between names of which any will do.',
  },
  pidFile: { kind: kinds.path, help: 'A file that holds the ID of the process to signal.' },
  signal: {
    kind: kinds.signal,
    default: 'SIGHUP',
    help: 'SIGHUP, SIGUSR1, SIGUSR2 or SIGWINCH to reload; SIGTERM, SIGINT or SIGQUIT to restart.',
  },
  signalUnchecked: {
    kind: kinds.boolean,
    default: 'false',
    help: 'Send the signal even if /proc does not show that the process handles it.',
  },
  reloadUrl: { kind: kinds.url, help: 'An HTTP hook that reloads the application. It must answer 2xx.' },
  reloadMethod: {
    kind: kinds.oneOf('method', ['POST', 'PUT', 'GET', 'PATCH', 'DELETE', 'HEAD']),
    default: 'POST',
    help: 'The method of that request.',
  },
  reloadCommand: {
    kind: kinds.command,
    help: 'A command to run in the sidecar, as words or a JSON array. No shell is involved.',
  },
  reloadPipes: {
    isInternal: true,
    kind: kinds.path,
    help: 'The folder through which a companion is asked to run that command instead. certferry/reload-in sets it.',
  },
  rollout: {
    kind: kinds.workload,
    help: "What to roll on a change: self, deployment/NAME, statefulset/NAME, daemonset/NAME or Argo's rollout/NAME.",
  },
  splay: {
    kind: kinds.duration(),
    default: '0s',
    help: 'Wait a random time up to this long before notifying. With a signal that restarts, the default is 60s.',
  },
  verifyAddress: {
    kind: kinds.verifyTargets,
    help: "Where the application must come to serve the new leaf: auto for the pod's listeners, off, or a list of host:port. Each may follow postgres://, mysql://, nats:// or tls://.",
  },
  declaredPorts: {
    isInternal: true,
    kind: kinds.boolean,
    default: 'false',
    help: "The addresses to verify are the pod's declared ports, so one may present no leaf.",
  },
  verifyServerName: {
    kind: kinds.matching('name', /^(?![\d.]+$)[\w.-]{1,253}$/, 'write a DNS name, such as web.example.com'),
    help: 'The server name (SNI) to ask for there.',
  },
  trial: {
    kind: kinds.duration(),
    default: '0s',
    help: 'How long a new set is on trial. A set that the application cannot use is taken back.',
  },
  healthUrl: { kind: kinds.url, help: 'Asked during a trial and at each resync. It must answer 200 to 399.' },
  healthHeaders: { kind: syntax.headers, help: 'The headers of that request, as lines of Name: value.' },
  tryUpstream: {
    kind: syntax.upstreams,
    help: 'Servers that this pod calls, as addresses or https URLs. A new set waits until each accepts it.',
  },
  canary: { kind: syntax.leaseName, help: 'A Lease by which the replicas let one of them try a new set first.' },
};

export const SETTINGS: Readonly<Record<string, Setting>> = { ...PROCESS_SETTINGS, ...BUNDLE_SETTINGS };

export const flagOf = (key: string): string => `--${key.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
export const variableOf = (key: string): string => `CERTFERRY_${key.replace(/[A-Z]/g, '_$&').toUpperCase()}`;

export const KEYS_BY_VARIABLE: ReadonlyMap<string, string> = new Map(
  Object.keys(SETTINGS).map((key) => [variableOf(key), key]),
);

/** Whether a setting's value, or each of its items, is a reference. */
export function takesReferences(key: string): boolean {
  const kind = SETTINGS[key]?.kind;
  return kind?.mapReferences !== undefined && kind.shape !== 'lines';
}

/** The part of a table that users set. */
export const publicSettings = (table: Readonly<Record<string, Setting>>): Record<string, Setting> =>
  Object.fromEntries(Object.entries(table).filter(([, { isInternal }]) => !isInternal));
