// An application's environment variables: those that certferry feeds, and those whose sources it only watches.
import type { Fields } from '../lib/data.ts';
import type { Reference } from './reference.ts';

/** What the kubelet reads through `fileKeyRef`. */
export const VARIABLES_FILE = 'variables.env';
/** It changes when a watched key does. */
export const WATCHED_FILE = 'watched.sha256';

export const RESTART_SIGNALS: readonly NodeJS.Signals[] = ['SIGTERM', 'SIGINT', 'SIGQUIT'];

interface SignalSettings {
  readonly process?: string;
  readonly pidFile?: string;
  readonly signal: NodeJS.Signals;
}

export const sendsSignal = ({ process, pidFile }: SignalSettings): boolean => (process ?? pidFile) !== undefined;

export const restartsBySignal = (settings: SignalSettings): boolean =>
  sendsSignal(settings) && RESTART_SIGNALS.includes(settings.signal);

export interface FedVariable {
  readonly name: string;
  readonly reference: Reference;
}

/** One key, as in `secretKeyRef`, or all of a source's, as in `envFrom`. */
export interface WatchedKeys {
  readonly reference: Reference;
  /** The keys that other variables of the container override. */
  readonly except: readonly string[];
}

export interface VariableSettings {
  readonly variables: readonly FedVariable[];
  readonly watchVariables: readonly WatchedKeys[];
  /** A folder that has each source of `watchVariables` as the kubelet sees it, in KIND/NAME. */
  readonly kubeletCopies?: string;
}

export const variableSourcesOf = ({ variables, watchVariables }: VariableSettings): Reference[] =>
  [...variables, ...watchVariables].map(({ reference }) => reference);

/** What is needed of Node's Hash, which this folder may not import. */
interface Hash {
  update(data: string | Buffer): Hash;
  digest(encoding: 'hex'): string;
}

/** The content of WATCHED_FILE. It stays in the volume, which has no need of the values themselves. */
export function watchedDigest(
  createHash: (algorithm: string) => Hash,
  watched: readonly WatchedKeys[],
  fieldsOf: (reference: Reference) => Fields,
): Buffer {
  const hash = createHash('sha256');
  for (const [index, { reference, except }] of watched.entries()) {
    const used = [...fieldsOf(reference)]
      .filter(([key]) => key === (reference.field ?? key) && !except.includes(key))
      .sort(([a], [b]) => (a < b ? -1 : 1));
    for (const [key, bytes] of used) hash.update(JSON.stringify([index, key, bytes.length])).update(bytes);
  }
  return Buffer.from(`${hash.digest('hex')}\n`);
}
