// All that concerns the records of version 0.1, which had no checksums, receipts or pod. They are mapped once, on load.
import { KEY_FILE, type OutputFile } from '../../lib/data.ts';
import type { PodIdentity } from '../../lib/pod-identity.ts';
import type { Revision } from './ledger.ts';
import { checksumsOf, digestOf, type State } from './state-file.ts';

/** It recorded only a digest of the set, and counted a keystore by its password, which is not known here. */
function soundFiles(state: State, record: Revision, found: readonly OutputFile[]): readonly OutputFile[] {
  if (found.length < record.files.length) return found;
  const mayHoldKeystore = found.some(({ bytes }) => bytes[0] === 0x30 && (bytes[1] ?? 0) > 0x80);
  if (!mayHoldKeystore) return digestOf(state, found) === record.digest ? found : [];
  const isNeverEmpty = (name: string): boolean =>
    [record.certFile, KEY_FILE].includes(name) || name.endsWith('store.p12');
  return found.filter(({ name, bytes }) => bytes.length > 0 || !isNeverEmpty(name));
}

export function fromOlderRecord(state: State, record: Revision, readFiles: () => readonly OutputFile[]): Revision {
  const { owed, told, first, checksums } = record;
  const isUntold = !told && (owed === 'notification' || owed === 'if-running');
  return {
    ...record,
    ...(isUntold && { told: {} }),
    ...(!first && owed === 'if-running' && { first: 'early' }),
    ...(!checksums && { checksums: checksumsOf(state, soundFiles(state, record, readFiles())) }),
  };
}

/** For a record that names no pod: one that a rollout made after the write is the replacement. */
export const wasReplaced = ({ owed, writtenAt }: Revision, { rolledAt = '' }: PodIdentity): boolean =>
  owed === 'replacement' && Date.parse(rolledAt) >= writtenAt;
