// The inventory of a bundle's files. What certferry made is known already; the rest is inspected once, in the background.
import type { CertificateStatus, FileStatus, Inventory } from '../../../api/status-schema.ts';
import type { BundleSpec } from '../../../config/spec.ts';
import { restartsBySignal } from '../../../config/variables.ts';
import { isoTime } from '../../../lib/clock.ts';
import { CA_FILE, CERT_FILE, KEY_FILE } from '../../../lib/data.ts';
import type { Copies } from '../../../pki/inventory-copies.ts';
import { FORMAT_FILES, TRUSTSTORE_FILE } from '../../bundle/files.ts';
import { decoded, soleField, withoutLineEnd } from '../../bundle/inputs.ts';
import { readProvenance } from '../../bundle/provenance.ts';
import { versionOf, type WatchedSource } from '../../sources/watcher.ts';
import { FILE_NAMES, changedAt, writtenBeforeStartAt } from '../../volume/change-times.ts';
import type { Volume } from '../../volume/volume.ts';

/** No certificate and no key in PEM is shorter. */
const SMALLEST_MATERIAL = 100;
const JAVA_DEFAULT_PASSWORD = Buffer.from('changeit');

type Watchers = readonly Pick<WatchedSource, 'label' | 'reading'>[];

interface MadeFile extends Pick<FileStatus, 'fingerprints' | 'isIdentity'> {
  /** A store is salted anew for each set, so it counts as changed when this file does. */
  readonly follows?: string;
}

interface Inspection {
  /** Another set or another password calls for another inspection. */
  readonly key: string;
  copies: Copies;
}

const inspections = new WeakMap<Volume, Inspection>();
/** One at a time, however many bundles there are. */
let queue = Promise.resolve();

function madeFiles(
  spec: BundleSpec,
  files: readonly string[],
  all: readonly CertificateStatus[],
): Map<string, MadeFile> {
  const { formats, rename, keystorePasswordFrom } = spec;
  const nameOf = (name: string): string => rename.get(name) ?? name;
  const isMade = (name: string): boolean =>
    files.includes(nameOf(name)) && [...rename].every(([from, to]) => to !== nameOf(name) || from === name);
  const chain = all.filter(({ kind }) => kind !== 'ca').map(({ fingerprint }) => fingerprint);
  const cas = all.filter(({ kind, file }) => kind === 'ca' && !file).map(({ fingerprint }) => fingerprint);
  const made = new Map<string, MadeFile>();
  if (chain.length > 0 && isMade(CERT_FILE) && isMade(KEY_FILE)) {
    const ofFormats = formats.flatMap((format) => (format === 'env' ? [] : FORMAT_FILES[format]));
    for (const name of [CERT_FILE, KEY_FILE, ...ofFormats].filter((one) => one !== TRUSTSTORE_FILE)) {
      const fingerprints = [KEY_FILE, 'tls-key.der'].includes(name)
        ? []
        : name === 'tls.der'
          ? chain.slice(0, 1)
          : chain;
      made.set(nameOf(name), { fingerprints, isIdentity: true });
    }
  }
  if (cas.length > 0 && isMade(CA_FILE)) {
    made.set(nameOf(CA_FILE), { fingerprints: cas });
    const follows = keystorePasswordFrom ? undefined : nameOf(CA_FILE);
    if (formats.includes('pkcs12')) made.set(nameOf(TRUSTSTORE_FILE), { fingerprints: cas, follows });
  }
  return made;
}

function passwordsOf({ passphraseFrom, keystorePasswordFrom }: BundleSpec, watchers: Watchers): Buffer[] {
  const readings = new Map(watchers.flatMap(({ label, reading }) => (reading ? [[label, reading] as const] : [])));
  const given = [passphraseFrom, keystorePasswordFrom].flatMap((reference) => {
    try {
      const field = soleField(reference, readings);
      return field ? [withoutLineEnd(decoded(field).bytes)] : [];
    } catch {
      // The bundle's conditions say what is wrong with it.
      return [];
    }
  });
  return [...given, JAVA_DEFAULT_PASSWORD];
}

function startInspection(
  key: string,
  read: () => ReadonlyMap<string, Buffer | undefined>,
  certificates: readonly CertificateStatus[],
  passwords: readonly Buffer[],
): Inspection {
  const allAre = (opaque: FileStatus['opaque']): Copies => {
    const names = [...read()].filter(([, bytes]) => !bytes || bytes.length >= SMALLEST_MATERIAL);
    return { files: new Map(names.map(([name]) => [name, { fingerprints: [], opaque }])), cas: [], leaves: [] };
  };
  const inspection = { key, copies: allAre('opening') };
  if (inspection.copies.files.size === 0) return inspection;
  const inspect = async (): Promise<Copies> => {
    const { inspectCopies } = await import('../../../pki/inventory-copies.ts');
    const contents = [...read()];
    const intact = contents.flatMap(([name, bytes]) => (bytes ? [[name, bytes] as const] : []));
    return intact.length < contents.length
      ? allAre('unreadable')
      : inspectCopies(new Map(intact), certificates, passwords);
  };
  queue = queue.then(async () => {
    inspection.copies = await inspect().catch(() => allAre('unreadable'));
  });
  return inspection;
}

/** `certificates` are those of the bundle's status. */
export function inventoryOf(
  volume: Volume,
  spec: BundleSpec,
  watchers: Watchers,
  certificates: readonly CertificateStatus[],
): Inventory | undefined {
  const { current } = volume;
  if (!current) return undefined;
  const made = madeFiles(spec, current.files, certificates);
  // An adopted tls.crt, tls.key or ca.crt that is written as it is stored may hold anything besides.
  const verbatim = (readProvenance(current.provenance)?.verbatim ?? []).map((name) => spec.rename.get(name) ?? name);
  const others = current.files.filter((name) => !made.has(name) || verbatim.includes(name));
  const passwordVersions = [spec.passphraseFrom, spec.keystorePasswordFrom].map((reference) =>
    versionOf(watchers.find(({ label }) => label === reference?.label)?.reading),
  );
  const key = JSON.stringify([current.name, others, volume.damaged, passwordVersions]);
  let inspection = inspections.get(volume);
  if (inspection?.key !== key) {
    const read = (): Map<string, Buffer | undefined> => new Map(others.map((name) => [name, volume.read(name)]));
    inspection = startInspection(key, read, certificates, passwordsOf(spec, watchers));
    inspections.set(volume, inspection);
  }
  const { files, cas, leaves } = inspection.copies;
  const beforeStart = writtenBeforeStartAt(current);
  return {
    files: current.files.map((name): FileStatus => {
      const { follows = name, ...own } = made.get(name) ?? { fingerprints: [] };
      return { name, ...own, ...files.get(name), changedAt: isoTime(changedAt(current, follows)) };
    }),
    cas,
    leaves,
    noFileRemovedSince: isoTime(changedAt(current, FILE_NAMES)),
    writtenBeforeStartAt: beforeStart === undefined ? undefined : isoTime(beforeStart),
    restartsApplication: restartsBySignal(spec),
  };
}
