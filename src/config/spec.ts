// What the operator asked for, after parsing.

import { isParameterPath, type Origin, type Reference } from './reference.ts';
import { variableSourcesOf, type VariableSettings } from './variables.ts';
import type { Workload } from './workload.ts';

export type * from './reference.ts';

export const FORMATS = ['combined', 'der', 'pkcs12', 'env'] as const;
export type Format = (typeof FORMATS)[number];

export const FILTERS = ['json', 'base64', 'properties', 'shell', 'url'] as const;
export type Filter = (typeof FILTERS)[number];

export type Template = readonly (string | { readonly field: string; readonly filters: readonly Filter[] })[];

export interface Address {
  readonly host: string;
  readonly port: number;
}

export const PROTOCOLS = ['tls', 'postgres', 'mysql', 'nats'] as const;

export interface VerifyAddress extends Address {
  readonly protocol: (typeof PROTOCOLS)[number];
}

/** Where the application serves its leaves. With `auto`, the sidecar finds the pod's listeners. */
export type VerifyTargets = 'auto' | readonly VerifyAddress[];

/** A server that the application calls. With a `url`, it must also answer that request. */
export interface Upstream extends VerifyAddress {
  readonly url?: string;
}

export const CA_TARGET_KINDS = [
  'validatingwebhookconfiguration',
  'mutatingwebhookconfiguration',
  'crd',
  'apiservice',
  'provider',
] as const;

/** An object whose caBundle must trust a bundle's leaf. */
export interface CaTarget {
  readonly kind: (typeof CA_TARGET_KINDS)[number];
  readonly name: string;
}

export const USAGES = ['server', 'client'] as const;
export type Usage = (typeof USAGES)[number];

export interface Role {
  readonly roleArn?: string;
  readonly externalId?: string;
}

export interface BundleSettings extends Role, VariableSettings {
  readonly source: readonly Reference[];
  readonly cert: readonly Reference[];
  readonly key: readonly Reference[];
  /** `public` stands for Node's public roots. */
  readonly ca: readonly (Reference | 'public')[];
  readonly passphraseFrom?: Reference;
  readonly adopted: boolean;
  readonly allowExpired: boolean;
  readonly expectNames: readonly string[];
  /** `public` stands for Node's public roots. */
  readonly expectIssuer: readonly (Reference | 'public')[];
  readonly expectUsage: readonly Usage[];
  readonly expectFields: readonly string[];
  readonly caOverlap: number;
  readonly publishCa: readonly CaTarget[];
  readonly publishDelay: number;
  readonly formats: readonly Format[];
  readonly keyFormat: 'pkcs8' | 'stored';
  readonly keystorePasswordFrom?: Reference;
  readonly rename: ReadonlyMap<string, string>;
  readonly fileMode: number;
  readonly certMode: number;
  readonly required: boolean;
  /** A row in the table of applications. */
  readonly app?: string;
  readonly process?: string;
  readonly pidFile?: string;
  readonly signal: NodeJS.Signals;
  readonly signalUnchecked: boolean;
  readonly reloadUrl?: string;
  readonly reloadMethod: string;
  readonly reloadCommand?: readonly [string, ...string[]];
  readonly reloadPipes?: string;
  readonly rollout?: Workload | 'self';
  readonly splay: number;
  /** Empty if it is off or unset. */
  readonly verifyAddress: VerifyTargets;
  /** The addresses are the pod's declared ports. Like those that `auto` finds, one may present no leaf. */
  readonly declaredPorts: boolean;
  readonly verifyServerName?: string;
  readonly trial: number;
  readonly healthUrl?: string;
  readonly healthHeaders: readonly (readonly [name: string, value: string])[];
  readonly tryUpstream: readonly Upstream[];
  /** The name of a Lease in the pod's namespace. */
  readonly canary?: string;
}

export interface BundleSpec extends BundleSettings {
  readonly name: string;
  readonly dir: string;
  readonly templates: ReadonlyMap<string, Template>;
  /** VERIFY_ADDRESS is a default for all bundles, and was not set for this one in particular. */
  readonly inheritsVerifyAddress?: boolean;
  /** The settings that a named bundle has only from the defaults for all. */
  readonly inherited?: readonly (keyof BundleSettings)[];
  /** With APP: what each setting that a row can give came to, as one would write it. */
  readonly appSettings?: Readonly<Record<string, string>>;
  /** SELECTOR found its Secret. */
  readonly discovered?: boolean;
}

export interface ProcessSettings {
  readonly dir: string;
  readonly config?: Reference;
  /** YAML: what a config file holds under `bundles`. */
  readonly bundles?: string;
  readonly selector?: string;
  /** Empty for the pod's own, and `*` alone for all. */
  readonly namespaces: readonly string[];
  /** Unset, they are recorded where the pod may write them, and nothing is said where it may not. */
  readonly events?: boolean;
  readonly listen: Address | 'off';
  readonly pollInterval: number;
  readonly resyncInterval: number;
  readonly allowNodeRole: boolean;
  readonly forceFile?: string;
  readonly timeout: number;
  readonly logLevel: string;
}

/** The pod-template annotation that ROLLOUT changes, and the variable that gives a pod its own copy of it. */
export const ROLLOUT_ANNOTATION = 'certferry/rolled-at';
export const ROLLOUT_VARIABLE = 'POD_ROLLED_AT';

/** The pod annotation by which `fleet --force` ends holds: the names of the held sets, with commas between them. */
export const FORCE_ANNOTATION = 'certferry/force';

/** The Secret in which the pods of a canary keep the last proven set. */
export const keptSecretOf = (canary: string): string => `certferry-${canary}`;

/** A copy must not leave its namespace, and only two kinds of AWS source can be asked for an earlier version. */
export function canBeKept(origin: Origin, podNamespace: string | undefined): boolean {
  if (origin.kind === 'file') return false;
  if (origin.kind === 'aws') return origin.service !== 'aws-acm' && !isParameterPath(origin);
  return origin.namespace === undefined || origin.namespace === podNamespace;
}

/** Each source of a bundle, once. */
export function sourcesOf(spec: BundleSettings): Reference[] {
  const cas = [...spec.ca, ...spec.expectIssuer].filter((issuer) => issuer !== 'public');
  const all = [
    spec.source,
    spec.cert,
    spec.key,
    cas,
    spec.passphraseFrom ?? [],
    spec.keystorePasswordFrom ?? [],
    variableSourcesOf(spec),
  ];
  return [...new Map(all.flat().map((reference) => [reference.label, reference])).values()];
}

export function hasNotifier(spec: BundleSettings): boolean {
  return (spec.process ?? spec.pidFile ?? spec.reloadUrl ?? spec.reloadCommand ?? spec.rollout) !== undefined;
}

export function showAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
