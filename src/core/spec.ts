// What the operator asked for, after parsing.

export interface KubernetesOrigin {
  readonly kind: 'secret' | 'configmap';
  readonly namespace?: string;
  readonly name: string;
}

export interface AwsOrigin {
  readonly kind: 'aws';
  readonly id: string;
  readonly region?: string;
  readonly stage?: string;
  readonly version?: string;
}

export interface FileOrigin {
  readonly kind: 'file';
  readonly path: string;
}

export type Origin = KubernetesOrigin | AwsOrigin | FileOrigin;

export interface Reference {
  readonly origin: Origin;
  /** The origin in one canonical spelling, without the field. It names the source in logs, status and metrics. */
  readonly label: string;
  readonly field?: string;
  readonly optional: boolean;
  readonly base64: boolean;
}

export const FORMATS = ['combined', 'der', 'pkcs12', 'env'] as const;
export type Format = (typeof FORMATS)[number];

export const FILTERS = ['json', 'base64', 'properties', 'shell'] as const;
export type Filter = (typeof FILTERS)[number];

export type Template = readonly (string | { readonly field: string; readonly filters: readonly Filter[] })[];

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface VerifyAddress extends Address {
  readonly protocol: 'tls' | 'postgres';
}

export interface Workload {
  readonly kind: 'deployment' | 'statefulset' | 'daemonset';
  readonly name: string;
}

export interface Role {
  readonly roleArn?: string;
  readonly externalId?: string;
}

export interface BundleSettings extends Role {
  readonly source: readonly Reference[];
  readonly cert: readonly Reference[];
  readonly key: readonly Reference[];
  readonly ca: readonly Reference[];
  readonly passphraseFrom?: Reference;
  readonly allowExpired: boolean;
  readonly caOverlap: number;
  readonly formats: readonly Format[];
  readonly keystorePasswordFrom?: Reference;
  readonly rename: ReadonlyMap<string, string>;
  readonly fileMode: number;
  readonly required: boolean;
  readonly process?: string;
  readonly pidFile?: string;
  readonly signal: NodeJS.Signals;
  readonly reloadUrl?: string;
  readonly reloadMethod: string;
  readonly reloadCommand?: readonly [string, ...string[]];
  readonly rollout?: Workload;
  readonly splay: number;
  readonly verifyAddress?: VerifyAddress;
  readonly verifyServerName?: string;
}

export interface BundleSpec extends BundleSettings {
  readonly name: string;
  readonly dir: string;
  readonly templates: ReadonlyMap<string, Template>;
}

export interface ProcessSettings {
  readonly dir: string;
  readonly config?: Reference;
  readonly listen: Address | 'off';
  readonly pollInterval: number;
  readonly resyncInterval: number;
  readonly allowNodeRole: boolean;
  readonly timeout: number;
  readonly logLevel: string;
}

/** The pod-template annotation that ROLLOUT changes, and the variable that gives a pod its own copy of it. */
export const ROLLOUT_ANNOTATION = 'certferry/rolled-at';
export const ROLLOUT_VARIABLE = 'POD_ROLLED_AT';

/** Each source of a bundle, once. */
export function sourcesOf(spec: BundleSettings): Reference[] {
  const all = [spec.source, spec.cert, spec.key, spec.ca, spec.passphraseFrom ?? [], spec.keystorePasswordFrom ?? []];
  return [...new Map(all.flat().map((reference) => [reference.label, reference])).values()];
}

export function hasNotifier(spec: BundleSettings): boolean {
  return (spec.process ?? spec.pidFile ?? spec.reloadUrl ?? spec.reloadCommand ?? spec.rollout) !== undefined;
}

export function showAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
