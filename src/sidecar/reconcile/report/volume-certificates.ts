// The certificates of a volume, as the status gives them.
import { X509Certificate, createHash } from 'node:crypto';
import type { CertificateStatus, FileStatus } from '../../../api/status-schema.ts';
import { isoTime } from '../../../lib/clock.ts';
import { LIMITS } from '../../../lib/limits.ts';
import { describeCertificate, isSelfIssued } from '../../../pki/certificate.ts';
import { pemBlocks } from '../../../pki/pem.ts';
import type { SetContents } from '../../bundle/plan-types.ts';
import type { Volume } from '../../volume/volume.ts';
import { contentsOf } from '../volume-contents.ts';

interface Described {
  readonly status: CertificateStatus;
  readonly canAnchor: boolean;
}

// Parsing a root store for each scrape, or for each bundle that holds it, would cost more than all other work together.
const byDigest = new Map<string, Described>();
const byVolume = new WeakMap<Volume, VolumeCertificates & { readonly generation: string }>();

function describeCa(der: Buffer): Described {
  const digest = createHash('sha256').update(der).digest('base64');
  let described = byDigest.get(digest);
  if (!described) {
    const certificate = new X509Certificate(der);
    described = {
      status: describeCertificate(certificate, 'ca'),
      // By name alone: a thousand signatures could take seconds to check.
      canAnchor: certificate.ca || isSelfIssued(certificate),
    };
    if (byDigest.size >= LIMITS.certificates.most) byDigest.clear();
    byDigest.set(digest, described);
  }
  return described;
}

/** A file that was copied unchecked may hold anything, so whatever does not parse is passed over. */
function describeFile(bytes: Buffer = Buffer.alloc(0)): Described[] {
  const tried = (parse: () => Described[]): Described[] => {
    try {
      return parse();
    } catch {
      return [];
    }
  };
  if (!bytes.includes('CERTIFICATE-----')) return bytes[0] === 0x30 ? tried(() => [describeCa(bytes)]) : [];
  const blocks = bytes.toString().split(/(?=-----BEGIN )/, LIMITS.certificates.most);
  return blocks.flatMap((block) => tried(() => [...pemBlocks(block)].map(({ der }) => describeCa(der))));
}

/** The certificates that a set is known to hold, without searching its other files. */
export interface VolumeCertificates {
  /** Each leaf and then its issuers, and after them the CAs. */
  readonly statuses: readonly CertificateStatus[];
  /** For the files that hold a leaf or its key, or are lists of CAs. */
  readonly files: ReadonlyMap<string, KnownFile>;
}

export type KnownFile = Pick<FileStatus, 'fingerprints' | 'isIdentity'>;

/** A key as PEM, or as DER, where it begins with the version 0 or 1. */
const isKey = (bytes: Buffer): boolean =>
  bytes.includes('PRIVATE KEY-----') || /^30(?:82....|81..|..)02010[01]/.test(bytes.toString('hex', 0, 8));

const fingerprintsOf = (statuses: readonly CertificateStatus[]): string[] =>
  statuses.map(({ fingerprint }) => fingerprint);

function describeContents(contents: SetContents, mainCaFile: string): VolumeCertificates {
  const statuses = new Map<string, CertificateStatus>();
  const files = new Map<string, KnownFile>();
  for (const leaf of contents.leaves()) {
    const chain = leaf.chain.map((certificate, index) => describeCertificate(certificate, index ? 'chain' : 'leaf'));
    for (const status of chain) statuses.set(`${status.kind} ${status.fingerprint}`, status);
    for (const file of leaf.files) {
      const bytes = contents.read(file) ?? Buffer.alloc(0);
      const plain = describeFile(bytes).map(({ status }) => status);
      // What is neither plain certificates nor a key is a keystore.
      const held = plain.length > 0 || isKey(bytes) ? plain : chain;
      const fingerprints = [...new Set([...(files.get(file)?.fingerprints ?? []), ...fingerprintsOf(held)])];
      files.set(file, { fingerprints, isIdentity: !contents.caFiles.includes(file) || undefined });
    }
  }

  const inChains = new Set(fingerprintsOf([...statuses.values()]));
  function casIn(file: string): CertificateStatus[] {
    const isList = contents.caFiles.includes(file);
    if (files.has(file) && !isList) return [];
    const found = files.has(file) ? [] : describeFile(contents.read(file));
    if (isList && found.length > 0) return found.map(({ status }) => status);
    if (isList) return contents.casIn(file).map(({ raw }) => describeCa(raw).status);
    // A template that repeats a chain trusts nobody by that.
    const repeatsChain = found.some(({ status }) => statuses.has(`leaf ${status.fingerprint}`));
    const anchors = found.filter(
      ({ status, canAnchor }) => canAnchor && !(repeatsChain && inChains.has(status.fingerprint)),
    );
    return anchors.map(({ status }) => status);
  }

  for (const file of new Set([mainCaFile, ...contents.files])) {
    const cas = casIn(file);
    for (const ca of cas)
      if (!statuses.has(`ca ${ca.fingerprint}`))
        statuses.set(`ca ${ca.fingerprint}`, file === mainCaFile ? ca : { ...ca, file });
    if (contents.caFiles.includes(file))
      files.set(file, {
        fingerprints: [...new Set([...(files.get(file)?.fingerprints ?? []), ...fingerprintsOf(cas)])],
      });
  }
  return { statuses: [...statuses.values()], files };
}

export function certificatesOf(volume: Volume): VolumeCertificates {
  const { current } = volume;
  if (!current) return { statuses: [], files: new Map() };
  const cached = byVolume.get(volume);
  const known = cached?.generation === current.name ? cached : describeContents(contentsOf(volume), current.caFile);
  byVolume.set(volume, { ...known, generation: current.name });
  return { statuses: withRetirement(known.statuses, current.retiring), files: known.files };
}

function withRetirement(
  statuses: readonly CertificateStatus[],
  retiring: Readonly<Record<string, number>>,
): CertificateStatus[] {
  return statuses.map((status) => {
    const since = status.kind === 'ca' ? retiring[status.fingerprint] : undefined;
    return since === undefined ? status : { ...status, retiringSince: isoTime(since) };
  });
}
