import { posix } from 'node:path';
import { quote, wrongSetting } from '../core/errors.ts';
import type { AwsOrigin, KubernetesOrigin, Origin, Reference } from '../core/spec.ts';
import { nearest } from './suggest.ts';

const FLAGS = ['optional', 'base64'];
const AWS_OPTIONS = ['region', 'stage', 'version'] as const;
const SECRET_ARN = /^arn:aws[a-z-]*:secretsmanager:([a-z0-9-]+):\d{12}:secret:[\w/+=.@!-]+$/;
const FORMS = 'write secret://NAME, configmap://NAME, aws-sm://NAME, an ARN or file:///PATH';

export const KUBERNETES_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

type Options = ReadonlyMap<string, string | undefined>;

export function splitOnce(text: string, separator: string): [string, string | undefined] {
  const index = text.indexOf(separator);
  return index < 0 ? [text, undefined] : [text.slice(0, index), text.slice(index + separator.length)];
}

function parseOptions(query: string | undefined, known: readonly string[]): Options {
  const options = new Map<string, string | undefined>();
  for (const part of query?.split('&') ?? []) {
    const [typed, value] = splitOnce(part, '=');
    const name = typed.toLowerCase();
    if (!known.includes(name))
      throw wrongSetting(`unknown option ${quote(typed)}; did you mean "${nearest(name, known)}"?`);
    if (options.has(name)) throw wrongSetting(`the option "${name}" is given twice`);
    if (FLAGS.includes(name) ? value !== undefined : !value) {
      throw wrongSetting(`write the option as ?${name}${FLAGS.includes(name) ? ', with no value' : '=VALUE'}`);
    }
    options.set(name, value);
  }
  return options;
}

function kubernetesOrigin(kind: KubernetesOrigin['kind'], path: string): KubernetesOrigin {
  const [first, second] = splitOnce(path, '/');
  if (!KUBERNETES_NAME.test(first) || !KUBERNETES_NAME.test(second ?? first)) {
    throw wrongSetting(`${quote(path)} is not NAME or NAMESPACE/NAME; use lower-case letters, digits, "-" and "."`);
  }
  return second === undefined ? { kind, name: first } : { kind, namespace: first, name: second };
}

function awsOrigin(id: string, options: Options): AwsOrigin {
  const arnRegion = SECRET_ARN.exec(id)?.[1];
  if (arnRegion === undefined && !/^[\w/+=.@!-]{1,512}$/.test(id)) {
    throw wrongSetting(`${quote(id)} is neither a secret's name nor arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME`);
  }
  const region = options.get('region')?.toLowerCase() ?? arnRegion;
  if (region !== undefined && !/^[a-z0-9-]{1,40}$/.test(region)) throw wrongSetting('write a region such as eu-west-1');
  if (arnRegion !== undefined && region !== arnRegion) throw wrongSetting(`the ARN is in ${arnRegion}; remove ?region`);
  return { kind: 'aws', id, region, stage: options.get('stage'), version: options.get('version') };
}

function parseOrigin(scheme: string, path: string, options: Options): Origin {
  if (scheme === 'secret' || scheme === 'configmap') return kubernetesOrigin(scheme, path);
  if (scheme === 'aws-sm') return awsOrigin(path, options);
  if (scheme !== 'file') throw wrongSetting(`unknown kind of source ${quote(scheme)}; ${FORMS}`);
  if (!path.startsWith('/') || path.includes('\0')) throw wrongSetting('write an absolute path: file:///PATH');
  return { kind: 'file', path: posix.resolve(path) };
}

export function labelOf(origin: Origin): string {
  if (origin.kind === 'file') return `file://${origin.path}`;
  if (origin.kind !== 'aws') return `${origin.kind}://${origin.namespace ? `${origin.namespace}/` : ''}${origin.name}`;
  const query = AWS_OPTIONS.filter((name) => origin[name] && !(name === 'region' && origin.id.startsWith('arn:')))
    .map((name) => `${name}=${origin[name]}`)
    .join('&');
  return `aws-sm://${origin.id}${query && `?${query}`}`;
}

/** References are not URLs: names hold ":", "@" and "+", and nothing is percent-decoded. */
export function parseReference(text: string): Reference {
  const [head, field] = splitOnce(text, '#');
  const [address, query] = splitOnce(head, '?');
  const [typed, path] = splitOnce(address.startsWith('arn:') ? `aws-sm://${address}` : address, '://');
  // The text is not shown: it may be a secret that was pasted where its reference belongs.
  if (path === undefined) throw wrongSetting(`this is not a reference; ${FORMS}`);
  if (field === '') throw wrongSetting('name a field after "#", or remove the "#"');
  const scheme = typed.toLowerCase();
  const options = parseOptions(query, scheme === 'aws-sm' ? [...FLAGS, ...AWS_OPTIONS] : FLAGS);
  const origin = parseOrigin(scheme, path, options);
  return { origin, label: labelOf(origin), field, optional: options.has('optional'), base64: options.has('base64') };
}
