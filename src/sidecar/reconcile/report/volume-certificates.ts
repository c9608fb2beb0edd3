// The certificates of a volume, as the status gives them.
import { X509Certificate, createHash } from 'node:crypto';
import type { CertificateStatus } from '../../../api/status-schema.ts';
import { isoTime } from '../../../lib/clock.ts';
import { LIMITS } from '../../../lib/limits.ts';
import { describeCertificate, isSelfIssued } from '../../../pki/certificate.ts';
import { pemBlocks } from '../../../pki/pem.ts';
import type { Volume } from '../../volume/volume.ts';
import { contentsOf } from '../volume-contents.ts';

interface Described {
  readonly status: CertificateStatus;
  readonly canAnchor: boolean;
}

// Parsing a root store for each scrape, or for each bundle that holds it, would cost more than all other work together.
const byDigest = new Map<string, Described>();
const byVolume = new WeakMap<Volume, { readonly generation: string; readonly statuses: CertificateStatus[] }>();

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

export function describeVolume(volume: Volume): CertificateStatus[] {
  const { current } = volume;
  if (!current) return [];
  const known = byVolume.get(volume);
  if (known?.generation === current.name) return withRetirement(known.statuses, current.retiring);
  const chain = contentsOf(volume)
    .chain()
    .map((certificate, index) => describeCertificate(certificate, index ? 'chain' : 'leaf'));
  const cas = new Map(describeFile(volume.read(current.caFile)).map(({ status }) => [status.fingerprint, status]));
  for (const file of current.files.filter((name) => name !== current.certFile && name !== current.caFile)) {
    const found = describeFile(volume.read(file));
    // A format or a template that repeats the chain trusts nobody by that.
    const repeatsChain = found.some(({ status }) => status.fingerprint === chain[0]?.fingerprint);
    for (const { status, canAnchor } of found) {
      if (!canAnchor || cas.has(status.fingerprint)) continue;
      if (!repeatsChain || !chain.some(({ fingerprint }) => fingerprint === status.fingerprint))
        cas.set(status.fingerprint, { ...status, file });
    }
  }
  const statuses = [...chain, ...cas.values()];
  byVolume.set(volume, { generation: current.name, statuses });
  return withRetirement(statuses, current.retiring);
}

function withRetirement(
  statuses: CertificateStatus[],
  retiring: Readonly<Record<string, number>>,
): CertificateStatus[] {
  return statuses.map((status) => {
    const since = status.kind === 'ca' ? retiring[status.fingerprint] : undefined;
    return since === undefined ? status : { ...status, retiringSince: isoTime(since) };
  });
}
