import { posix } from 'node:path';
import { quote, wrongSetting } from '../lib/errors.ts';
import { awsOrigin, serviceOfArn } from './reference-aws.ts';
import {
  OPTIONS,
  parseOptions,
  parsePointer,
  showPointer,
  splitOnce,
  type Options,
  type Scheme,
} from './reference-options.ts';
import type { KubernetesOrigin, Origin, Reference } from './spec.ts';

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
