// APP: a row of the table becomes defaults for other settings, written as a user would write them.
import { clientIn, rowOf, trialSecondsOf, type Application } from '../apps/known-servers.ts';
import { isSetIn, parseTable, textOf, type Given } from './given.ts';
import { splitList, type Input } from './kinds.ts';
import { BUNDLE_SETTINGS } from './settings.ts';
import type { BundleSettings } from './spec.ts';

type Key = keyof BundleSettings;
type Inputs = Partial<Record<Key, Input>>;

/** All that a row can give, and what can take its place. */
const SHOWN: readonly Key[] = [
  'app',
  'process',
  'pidFile',
  'signal',
  'reloadCommand',
  'rollout',
  'formats',
  'fileMode',
  'verifyAddress',
  'trial',
];

/** A user's way of reloading replaces the row's. One that names only the process, or only the signal, keeps the other. */
function reloadOf(row: Application, name: string, isSet: (key: Key) => boolean): Inputs {
  const signal = row.signal && { signal: row.signal };
  if (isSet('process') || isSet('pidFile')) return { ...signal };
  if (isSet('signal')) return { process: row.process };
  if (isSet('reloadUrl') || isSet('reloadCommand') || isSet('rollout')) return {};
  // A signal is the way only where there is no companion, since it needs the pod to share its processes.
  if (row.client && (!signal || isSet('reloadPipes'))) return { reloadCommand: ['sh', '-c', row.client.script, name] };
  return signal ? { process: row.process, ...signal } : {};
}

/** What was given, over the defaults of its APP. A setting that is given empty stays empty. */
export function withAppDefaults(given: Given): Given {
  const { app } = parseTable<Pick<BundleSettings, 'app'>>({ app: BUNDLE_SETTINGS.app }, given);
  const row = rowOf(app);
  if (!row || !app) return given;
  const all = new Map(given);
  const isSet = (key: Key): boolean => isSetIn(all, key);
  const add = (defaults: Inputs): void => {
    for (const [key, input] of Object.entries(defaults))
      if (!all.has(key)) all.set(key, { input, place: given.get('app')?.place ?? app });
  };

  add(reloadOf(row, app, isSet));
  if (row.formats) add({ formats: row.formats });
  if (row.privateKey) add({ fileMode: '0600' });
  if (isSet('source') || isSet('cert')) add({ verifyAddress: `127.0.0.1:${row.ports[0]}` });
  const address = all.get('verifyAddress');
  const withProtocol = (item: string): string =>
    /:\/\/|^(auto|off)$/i.test(item) ? item : `${row.protocol}://${item}`;
  if (row.protocol && address)
    all.set('verifyAddress', { ...address, input: splitList(textOf(all, 'verifyAddress')).map(withProtocol) });
  if (!/^(off)?$/i.test(textOf(all, 'verifyAddress')) || isSet('healthUrl')) add({ trial: `${trialSecondsOf(row)}s` });
  return all;
}

/** For `check` and `status`. It takes the result of `withAppDefaults`. */
export function describeApp(all: Given, settings: BundleSettings): Record<string, string> {
  const { reloadCommand, reloadUrl } = settings;
  const shown = Object.fromEntries(SHOWN.map((key) => [key, textOf(all, key)] as const).filter(([, text]) => text));
  // A user's arguments or URL may hold a token.
  if (reloadCommand) shown.reloadCommand = clientIn(settings)?.request ?? reloadCommand[0];
  if (reloadUrl) shown.reloadUrl = new URL(reloadUrl).origin;
  return shown;
}
