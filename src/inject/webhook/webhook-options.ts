import { parseAt } from '../../config/given.ts';
import { PROCESS_SETTINGS, flagOf } from '../../config/settings.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import type { Address } from '../../config/spec.ts';
import type { InjectOptions } from '../pod-types.ts';
import { IMAGE_NAME } from '../sidecar.ts';
import { asObject, type JsonObject } from './review.ts';
import * as kinds from '../../config/kinds.ts';

export interface WebhookOptions {
  /** What the injector's administrator decides. */
  readonly sidecar: Pick<InjectOptions, 'image' | 'imagePullPolicy' | 'resources' | 'allowResources'>;
  readonly certDir: string;
  readonly listen: Address;
  readonly healthListen: Address;
  readonly apiTimeout: number;
  readonly shutdownDelay: number;
  readonly logLevel: string;
}

const image = kinds.matching('image', IMAGE_NAME, 'write an image, such as example.com/certferry:0.3.0');
const pullPolicy = kinds.oneOf('policy', ['Always', 'IfNotPresent', 'Never']);

const address = kinds.single('address', (text) => {
  const parsed = kinds.listenAddress.parse(text);
  if (parsed === 'off') throw wrongSetting('it cannot be off; write an address such as :10250');
  return parsed;
});

const resources = kinds.single('json', (text) => {
  let parsed: JsonObject | undefined;
  try {
    parsed = asObject(JSON.parse(text));
  } catch {
    // Reported below.
  }
  if (!parsed) throw wrongSetting('write a JSON object, such as {"limits":{"memory":"128Mi"}}');
  const stray = Object.keys(parsed).find((key) => !['requests', 'limits'].includes(key));
  if (stray !== undefined) throw wrongSetting(`${quote(stray)} is not known; use requests and limits`);
  return parsed;
});

export function readWebhookOptions(flags: Readonly<Record<string, unknown>>): WebhookOptions {
  const required = <T>(key: string, kind: kinds.Kind<T>): T =>
    parseAt(flagOf(key), () => {
      const text = String(flags[key]).trim();
      if (!text) throw wrongSetting('it is empty; give it a value');
      return kind.parse(text);
    });
  const optional = <T>(key: string, kind: kinds.Kind<T>): T | undefined =>
    flags[key] === undefined ? undefined : required(key, kind);
  return {
    sidecar: {
      image: required('image', image),
      imagePullPolicy: optional('imagePullPolicy', pullPolicy),
      resources: optional('resources', resources),
      allowResources: flags.allowResources === true,
    },
    certDir: required('certDir', kinds.path),
    listen: required('listen', address),
    healthListen: required('healthListen', address),
    apiTimeout: required('apiTimeout', kinds.duration()),
    shutdownDelay: required('shutdownDelay', kinds.duration()),
    logLevel: required('logLevel', PROCESS_SETTINGS.logLevel.kind),
  };
}
