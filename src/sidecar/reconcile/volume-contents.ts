// What a volume holds. It is read back from the disk, so that it is known after a restart too.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE, type OutputFile } from '../../lib/data.ts';
import { certificatesFromPem, isIssuedBy, isSelfSigned } from '../../pki/certificate.ts';
import { readerOf } from '../bundle/files.ts';
import { EMPTY_VOLUME, type AcceptedPlan, type SetContents, type VolumeContents } from '../bundle/plan-types.ts';
import { setContentsOf } from '../bundle/set-contents.ts';
import type { Revision } from '../volume/ledger.ts';
import type { FileNames } from '../volume/survey.ts';
import type { Volume } from '../volume/volume.ts';

export const fileNamesOf = ({ rename }: BundleSpec): FileNames => ({
  certFile: rename.get(CERT_FILE) ?? CERT_FILE,
  caFile: rename.get(CA_FILE) ?? CA_FILE,
});

export const keyFileOf = ({ rename }: BundleSpec): string => rename.get(KEY_FILE) ?? KEY_FILE;

export function certificatesIn(file: Buffer | undefined): X509Certificate[] {
  try {
    return certificatesFromPem(file ?? '');
  } catch {
    // RENAME can give that name to a file that holds something else.
    return [];
  }
}

function recordedContents(revision: Revision, read: SetContents['read']): VolumeContents {
  const { files, retiring, leafSource, provenance, certFile, caFile } = revision;
  const contents = setContentsOf({ files, read, provenance, certFile, caFile });
  return { ...contents, retiring, leafSource: leafSource ?? undefined, provenance };
}

export const contentsOf = (volume: Volume): VolumeContents =>
  volume.current ? recordedContents(volume.current, (name) => volume.read(name)) : EMPTY_VOLUME;

/** For a generation other than the current one, such as the proven one. */
export const contentsOfRevision = (revision: Revision, files: readonly OutputFile[]): VolumeContents =>
  recordedContents(revision, readerOf(files));

export function contentsOfPlan(
  set: Pick<AcceptedPlan, 'files' | 'provenance' | 'openedKeys'> & { readonly spec: BundleSpec },
): SetContents {
  const { files, provenance, openedKeys, spec } = set;
  const names = files.map(({ name }) => name);
  return setContentsOf({ files: names, read: readerOf(files), provenance, openedKeys, ...fileNamesOf(spec) });
}

/** As PEM: the issuers of the leaf, and of earlier ones that the application may still serve. */
export function issuersOf(current: Revision | undefined, files?: Pick<VolumeContents, 'chain' | 'cas'>): string[] {
  const earlier = current?.earlierIssuers ?? [];
  if (current?.issuers) return [...earlier, ...current.issuers];
  // The leaf was written before PUBLISH_CA was set.
  const chain = files?.chain() ?? [];
  const own = files?.cas().filter((ca) => chain.some((link) => isIssuedBy(link, ca))) ?? [];
  return [...earlier, ...[...own, ...chain.slice(0, 1).filter(isSelfSigned)].map(String)];
}
