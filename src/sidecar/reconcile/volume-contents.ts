// What a volume holds. It is read back from the disk, so that it is known after a restart too.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE } from '../../lib/data.ts';
import { certificatesFromPem, isIssuedBy, isSelfSigned } from '../../pki/certificate.ts';
import type { VolumeContents } from '../bundle/plan-types.ts';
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

// A verification or a trial asks for the same chain many times. One is kept for all bundles, since it is large.
let lastChain: { readonly file?: Buffer; readonly chain: readonly X509Certificate[] } = { chain: [] };

function chainIn(file: Buffer | undefined): readonly X509Certificate[] {
  if (!file || !lastChain.file?.equals(file)) lastChain = { file, chain: certificatesIn(file) };
  return lastChain.chain;
}

export const contentsOf = (volume: Volume): VolumeContents => ({
  files: volume.current?.files ?? [],
  read: (name) => volume.read(name),
  chain: () => chainIn(volume.read(volume.current?.certFile ?? '')),
  cas: () => certificatesIn(volume.read(volume.current?.caFile ?? '')),
  retiring: volume.current?.retiring ?? {},
  leafSource: volume.current?.leafSource ?? undefined,
  provenance: volume.current?.provenance,
});

/** As PEM: the issuers of the leaf, and of earlier ones that the application may still serve. */
export function issuersOf(current: Revision | undefined, files?: Pick<VolumeContents, 'chain' | 'cas'>): string[] {
  const earlier = current?.earlierIssuers ?? [];
  if (current?.issuers) return [...earlier, ...current.issuers];
  // The leaf was written before PUBLISH_CA was set.
  const chain = files?.chain() ?? [];
  const own = files?.cas().filter((ca) => chain.some((link) => isIssuedBy(link, ca))) ?? [];
  return [...earlier, ...[...own, ...chain.slice(0, 1).filter(isSelfSigned)].map(String)];
}
