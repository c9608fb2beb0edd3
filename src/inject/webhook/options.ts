// The flags of the two commands that the injector's chart runs.
import { parseAt } from '../../config/given.ts';
import * as kinds from '../../config/kinds.ts';
import { PROCESS_SETTINGS, flagOf } from '../../config/settings.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import type { Address } from '../../config/spec.ts';
import { parseResources } from '../plan/resources.ts';
import { IMAGE_NAME } from '../pod-spec.ts';
import type { InjectOptions } from '../pod-types.ts';

type Flags = Readonly<Record<string, unknown>>;

interface ServiceOptions {
  readonly healthListen: Address;
  readonly logLevel: string;
}

export interface WebhookOptions extends ServiceOptions {
  /** What the injector's administrator decides. */
  readonly sidecar: Pick<InjectOptions, 'image' | 'imagePullPolicy' | 'resources' | 'allowResources'>;
  readonly certDir: string;
  readonly listen: Address;
  readonly apiTimeout: number;
  readonly shutdownDelay: number;
}

export interface RefreshMountsOptions extends ServiceOptions {
  /** None means all. */
  readonly namespaces: readonly string[];
}

const image = kinds.matching('image', IMAGE_NAME, 'write an image, such as example.com/certferry:0.4.0');
const pullPolicy = kinds.oneOf('policy', ['Always', 'IfNotPresent', 'Never']);

const address = kinds.single('address', (text) => {
  const parsed = kinds.listenAddress.parse(text);
  if (parsed === 'off') throw wrongSetting('it cannot be off; write an address such as :10250');
  return parsed;
});

const resources = kinds.single('json', parseResources);

const NAMESPACE_NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

const namespaces = kinds.list('names', (names) => {
  const wrong = names.find((name) => !NAMESPACE_NAME.test(name));
  if (wrong !== undefined)
    throw wrongSetting(`${quote(wrong)} cannot be a namespace; use lower-case letters, digits and "-"`);
  // None would mean all.
  if (names.length === 0) throw wrongSetting('it names no namespace; leave the flag out to serve all');
  return [...new Set(names)];
});

const required = <T>(flags: Flags, key: string, kind: kinds.Kind<T>): T =>
  parseAt(flagOf(key), () => {
    const text = String(flags[key]).trim();
    if (!text) throw wrongSetting('it is empty; give it a value');
    return kind.parse(text);
  });

const optional = <T>(flags: Flags, key: string, kind: kinds.Kind<T>): T | undefined =>
  flags[key] === undefined ? undefined : required(flags, key, kind);

const readServiceOptions = (flags: Flags): ServiceOptions => ({
  healthListen: required(flags, 'healthListen', address),
  logLevel: required(flags, 'logLevel', PROCESS_SETTINGS.logLevel.kind),
});

export const readWebhookOptions = (flags: Flags): WebhookOptions => ({
  sidecar: {
    image: required(flags, 'image', image),
    imagePullPolicy: optional(flags, 'imagePullPolicy', pullPolicy),
    resources: optional(flags, 'resources', resources),
    allowResources: flags.allowResources === true,
  },
  certDir: required(flags, 'certDir', kinds.path),
  listen: required(flags, 'listen', address),
  apiTimeout: required(flags, 'apiTimeout', kinds.duration()),
  shutdownDelay: required(flags, 'shutdownDelay', kinds.duration()),
  ...readServiceOptions(flags),
});

export const readRefreshMountsOptions = (flags: Flags): RefreshMountsOptions => ({
  namespaces: optional(flags, 'namespaces', namespaces) ?? [],
  ...readServiceOptions(flags),
});
