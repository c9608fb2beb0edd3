import { posix } from 'node:path';
import { quote, wrongSetting } from '../lib/errors.ts';
import {
  OPTIONS,
  parseOptions,
  parsePointer,
  showPointer,
  splitOnce,
  type Options,
  type Scheme,
} from './reference-options.ts';
import { AWS_SERVICES } from './reference.ts';
import type { AwsOrigin, AwsService, KubernetesOrigin, Origin, Reference } from './spec.ts';

const FORMS =
  'write secret://NAME, configmap://NAME, aws-sm://NAME, aws-ssm://NAME, aws-acm://ARN, an ARN, file:///PATH or ./PATH';
const LOCAL_PATH = /^(\/|\.\.?(\/|$))/;
const AWS_OPTIONS = ['region', 'stage', 'version', 'failover'] as const;

export const KUBERNETES_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

export const isKubernetes = (origin: Origin): origin is KubernetesOrigin =>
  origin.kind === 'secret' || origin.kind === 'configmap';

function kubernetesOrigin(kind: KubernetesOrigin['kind'], path: string): KubernetesOrigin {
  const [first, second] = splitOnce(path, '/');
  if (!KUBERNETES_NAME.test(first) || !KUBERNETES_NAME.test(second ?? first)) {
    throw wrongSetting(`${quote(path)} is not NAME or NAMESPACE/NAME; use lower-case letters, digits, "-" and "."`);
  }
  return second === undefined ? { kind, name: first } : { kind, namespace: first, name: second };
}

function parseAddress(address: string): [Scheme, string] {
  if (LOCAL_PATH.test(address)) return ['file', posix.resolve(address)];
  if (address.startsWith('arn:')) return [serviceOfArn(address), address];
  const [typed, path] = splitOnce(address, '://');
  // The text is not shown: it may be a secret that was pasted where its reference belongs.
  if (path === undefined) throw wrongSetting(`this is not a reference; ${FORMS}`);
  const scheme = typed.toLowerCase();
  if (!Object.hasOwn(OPTIONS, scheme)) throw wrongSetting(`unknown kind of source ${quote(scheme)}; ${FORMS}`);
  return [scheme as Scheme, path];
}

function parseOrigin(scheme: Scheme, path: string, options: Options): Origin {
  if (scheme === 'secret' || scheme === 'configmap') return kubernetesOrigin(scheme, path);
  if (scheme !== 'file') return awsOrigin(scheme, path, options);
  if (!path.startsWith('/') || path.includes('\0'))
    throw wrongSetting('write file:///PATH, with three slashes, or ./PATH');
  return { kind: 'file', path: posix.resolve(path) };
}

function addressOf(origin: Origin): string {
  if (origin.kind === 'file') return `file://${origin.path}`;
  if (origin.kind === 'aws') return `${origin.service}://${origin.id}`;
  return `${origin.kind}://${origin.namespace ? `${origin.namespace}/` : ''}${origin.name}`;
}

/** References with one label share a reading, so the label holds every option that changes what is read. */
export function labelOf(origin: Origin): string {
  const options: string[] = [];
  if (origin.kind === 'aws') {
    const given = AWS_OPTIONS.filter((name) => origin[name] && !(name === 'region' && origin.id.startsWith('arn:')));
    options.push(...given.map((name) => `${name}=${origin[name]}`));
  }
  if (origin.pointer) options.push(`path=${showPointer(origin.pointer)}`);
  if (origin.pointer?.optional) options.push('optional');
  if (origin.raw) options.push('raw');
  return `${addressOf(origin)}${options.length > 0 ? `?${options.join('&')}` : ''}`;
}

/** References are not URLs: names hold ":", "@" and "+", and nothing is percent-decoded. */
export function parseReference(text: string): Reference {
  const [head, field] = splitOnce(text, '#');
  const [address, query] = splitOnce(head, '?');
  const [scheme, path] = parseAddress(address);
  if (field === '') throw wrongSetting('name a field after "#", or remove the "#"');
  const options = parseOptions(query, scheme);
  const [pointer, match] = [parsePointer(options), options.get('match')];
  if (match !== undefined && field !== undefined) throw wrongSetting('?match and #FIELD both pick fields; keep one');
  const origin = {
    ...parseOrigin(scheme, path, options),
    ...(pointer && { pointer }),
    ...(options.has('raw') && { raw: true }),
  };
  const [optional, base64] = [options.has('optional'), options.has('base64')];
  return { origin, label: labelOf(origin), field, optional, base64, match };
}

// The names and ARNs of each AWS service.

interface Naming {
  /** The service as an ARN spells it. */
  readonly namespace: string;
  /** What follows the account in an ARN. */
  readonly resource: RegExp;
  readonly name?: RegExp;
  readonly forms: string;
}

const NAMING: Readonly<Record<AwsService, Naming>> = {
  'aws-sm': {
    namespace: 'secretsmanager',
    resource: /^secret:[\w/+=.@!-]+$/,
    name: /^[\w/+=.@!-]{1,512}$/,
    forms: "neither a secret's name nor arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME",
  },
  'aws-ssm': {
    namespace: 'ssm',
    resource: /^parameter\/[\w/.-]{1,2048}(:[\w.-]{1,100})?$/,
    name: /^[\w/.-]{1,2048}(:[\w.-]{1,100})?$/,
    forms: "neither a parameter's name nor arn:aws:ssm:REGION:ACCOUNT:parameter/NAME",
  },
  'aws-acm': {
    namespace: 'acm',
    resource: /^certificate\/[\w-]{1,100}$/,
    forms: "not a certificate's ARN; write arn:aws:acm:REGION:ACCOUNT:certificate/ID",
  },
};

const ARN = /^arn:aws[a-z-]*:([a-z]+):([a-z0-9-]+):\d{12}:(.*)$/;

/** The service that a bare ARN belongs to. */
export function serviceOfArn(arn: string): AwsService {
  const namespace = arn.split(':', 3)[2];
  const service = AWS_SERVICES.find((candidate) => NAMING[candidate].namespace === namespace);
  if (service) return service;
  const hint = namespace === 'iam' ? '. A role belongs in the setting ROLE_ARN (certferry/role-arn)' : '';
  throw wrongSetting(`${quote(arn)} is not the ARN of a secret, a parameter or an ACM certificate${hint}`);
}

/** Checks a name or an ARN, and gives an ARN's region. */
function regionOfId(service: AwsService, id: string): string | undefined {
  const { namespace, resource, name, forms } = NAMING[service];
  const [, arnNamespace, region, rest = ''] = ARN.exec(id) ?? [];
  if (arnNamespace === namespace && resource.test(rest)) return region;
  if (name?.test(id)) return undefined;
  if (arnNamespace && arnNamespace !== namespace) {
    throw wrongSetting(`the ARN belongs to another service; write ${serviceOfArn(id)}://ARN, or the ARN alone`);
  }
  throw wrongSetting(`${quote(id)} is ${forms}`);
}

function regionIn(options: Options, option: 'region' | 'failover'): string | undefined {
  const region = options.get(option)?.toLowerCase();
  if (region === undefined || /^[a-z0-9-]{1,40}$/.test(region)) return region;
  throw wrongSetting(`write a region such as ?${option}=eu-west-1`);
}

function checkPath(id: string, options: Options): void {
  if (id.startsWith('arn:')) throw wrongSetting('a path has no ARN; write aws-ssm:///PATH/, with ?region if need be');
  if (id.includes('//')) throw wrongSetting(`${quote(id)} has an empty level; write aws-ssm:///PATH/`);
  const misfit = (['version', 'path', 'raw'] as const).find((option) => options.has(option));
  if (misfit) throw wrongSetting(`?${misfit} applies to one parameter, and not to a path; write that parameter's name`);
}

function checkParameter(id: string, options: Options): void {
  if (/^[^/:]+\//.test(id)) throw wrongSetting(`a parameter's path starts with a slash; write aws-ssm:///${id}`);
  if (id.endsWith('/')) checkPath(id, options);
  const version = options.get('version');
  if (version === undefined) return;
  if (!/^\d{1,18}$/.test(version)) throw wrongSetting("a parameter's version is a number; write a label as NAME:LABEL");
  if (/:[\w.-]+$/.test(id)) throw wrongSetting('the name already ends in a version or a label; remove ?version');
}

export function awsOrigin(service: AwsService, id: string, options: Options): AwsOrigin {
  const arnRegion = regionOfId(service, id);
  const region = regionIn(options, 'region') ?? arnRegion;
  if (arnRegion !== undefined && region !== arnRegion) throw wrongSetting(`the ARN is in ${arnRegion}; remove ?region`);
  const failover = regionIn(options, 'failover');
  if (failover !== undefined && failover === region) {
    throw wrongSetting(`the secret itself is in ${region}; give ?failover the region of its replica`);
  }
  const version = options.get('version');
  if (service === 'aws-ssm') checkParameter(id, options);
  return { kind: 'aws', service, id, region, stage: options.get('stage'), version, failover };
}
