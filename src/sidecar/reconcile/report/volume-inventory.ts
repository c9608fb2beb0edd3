// The inventory of a bundle's files. The leaves and the lists of CAs are known already. Other files are inspected
// once, in the background.
import type { CertificateStatus, FileStatus, Inventory } from '../../../api/status-schema.ts';
import type { BundleSpec } from '../../../config/spec.ts';
import { restartsBySignal } from '../../../config/variables.ts';
import { isoTime } from '../../../lib/clock.ts';
import type { Copies } from '../../../pki/inventory-copies.ts';
import { TRUSTSTORE_FILE } from '../../bundle/files.ts';
import { decoded, soleField, withoutLineEnd } from '../../bundle/inputs.ts';
import { versionOf, type WatchedSource } from '../../sources/watcher.ts';
import { FILE_NAMES, changedAt, writtenBeforeStartAt } from '../../volume/change-times.ts';
import type { Volume } from '../../volume/volume.ts';
import type { VolumeCertificates } from './volume-certificates.ts';

/** No certificate and no key in PEM is shorter. */
const SMALLEST_MATERIAL = 100;
const JAVA_DEFAULT_PASSWORD = Buffer.from('changeit');

type Watchers = readonly Pick<WatchedSource, 'label' | 'reading'>[];

interface Inspection {
  /** Another set or another password calls for another inspection. */
  readonly key: string;
  copies: Copies;
}

const inspections = new WeakMap<Volume, Inspection>();
/** One at a time, however many bundles there are. */
let queue = Promise.resolve();

/** The truststore that FORMATS makes of the CA file. It has no key, and so is not known by its content. */
function madeTruststore({ formats, rename }: BundleSpec): string | undefined {
  return formats.includes('pkcs12') ? (rename.get(TRUSTSTORE_FILE) ?? TRUSTSTORE_FILE) : undefined;
}

/** The OID of a PKCS#12 bag that holds an encrypted key. It lies in the clear. */
const SHROUDED_KEY_BAG = Buffer.from('060b2a864886f70d010c0a0102', 'hex');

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

export function inventoryOf(
  volume: Volume,
  spec: BundleSpec,
  watchers: Watchers,
  certificates: VolumeCertificates,
): Inventory | undefined {
  const { current } = volume;
  if (!current) return undefined;
  const known = new Map(certificates.files);
  const caFile = known.get(current.caFile);
  const truststore = caFile && madeTruststore(spec);
  if (caFile && truststore !== undefined) known.set(truststore, caFile);
  const others = current.files.filter((name) => !known.has(name));
  const passwordVersions = [spec.passphraseFrom, spec.keystorePasswordFrom].map((reference) =>
    versionOf(watchers.find(({ label }) => label === reference?.label)?.reading),
  );
  const key = JSON.stringify([current.name, others, volume.damaged, passwordVersions]);
  let inspection = inspections.get(volume);
  if (inspection?.key !== key) {
    const read = (): Map<string, Buffer | undefined> => new Map(others.map((name) => [name, volume.read(name)]));
    inspection = startInspection(key, read, certificates.statuses, passwordsOf(spec, watchers));
    inspections.set(volume, inspection);
  }
  const { files, cas, leaves } = inspection.copies;
  const beforeStart = writtenBeforeStartAt(current);
  return {
    files: current.files.map((name): FileStatus => {
      // A truststore is salted anew for each set, so with a fixed password it changes only when its CAs do.
      const follows = name === truststore && !spec.keystorePasswordFrom ? current.caFile : name;
      const content = known.get(name) ?? files.get(name) ?? { fingerprints: [] };
      const hasNoKey = files.get(name)?.opaque === 'locked' && !volume.read(name)?.includes(SHROUDED_KEY_BAG);
      return { name, ...content, ...(hasNoKey && { hasNoKey }), changedAt: isoTime(changedAt(current, follows)) };
    }),
    cas,
    leaves,
    noFileRemovedSince: isoTime(changedAt(current, FILE_NAMES)),
    writtenBeforeStartAt: beforeStart === undefined ? undefined : isoTime(beforeStart),
    restartsApplication: restartsBySignal(spec),
  };
}
