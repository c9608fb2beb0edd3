// Where a value comes from, after parsing.

/** `?path`: where in a source's JSON the fields are. */
export interface Pointer {
  /** The keys to follow, unescaped. */
  readonly keys: readonly string[];
  /** Whether a key that is missing counts as a missing source, and not as a mistake. */
  readonly optional: boolean;
}

/** How a stored value becomes fields. */
export interface Shape {
  /** `?raw`: the value is one field, even if it is a JSON object. */
  readonly raw?: boolean;
  readonly pointer?: Pointer;
}

export interface KubernetesOrigin extends Shape {
  readonly kind: 'secret' | 'configmap';
  readonly namespace?: string;
  readonly name: string;
}

/** Each is also the scheme of its references. */
export const AWS_SERVICES = ['aws-sm', 'aws-ssm', 'aws-acm'] as const;
export type AwsService = (typeof AWS_SERVICES)[number];

/** Every AWS service is this one kind of origin, so none can be read without its bundle's declared role. */
export interface AwsOrigin extends Shape {
  readonly kind: 'aws';
  readonly service: AwsService;
  /** A name or an ARN. */
  readonly id: string;
  readonly region?: string;
  readonly stage?: string;
  readonly version?: string;
  /** The region of a replica. */
  readonly failover?: string;
}

export interface FileOrigin extends Shape {
  readonly kind: 'file';
  readonly path: string;
}

export type Origin = KubernetesOrigin | AwsOrigin | FileOrigin;

export interface Reference {
  readonly origin: Origin;
  /** The origin in one spelling, with each option that changes a reading. It names the source in logs and metrics. */
  readonly label: string;
  readonly field?: string;
  readonly optional: boolean;
  readonly base64: boolean;
  /** `?match`: a pattern, with * and ?, for the names of the fields to take. */
  readonly match?: string;
}

/** Whether a bundle's declared role decides who reads this origin. */
export const isAws = (origin: Origin): origin is AwsOrigin => origin.kind === 'aws';

/** With a final slash, a reference stands for every parameter under that path. */
export const isParameterPath = ({ service, id }: Pick<AwsOrigin, 'service' | 'id'>): boolean =>
  service === 'aws-ssm' && id.endsWith('/');
