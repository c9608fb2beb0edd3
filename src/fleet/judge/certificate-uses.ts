// `--certificates`: the fleet by certificate instead of by pod.
import type { CertificateStatus } from '../../api/status-schema.ts';
import type { PodReport } from './fleet-report.ts';

export interface CertificateUse {
  readonly certificate: CertificateStatus;
  /** One certificate can be a CA in one pod and part of a chain in another. */
  readonly kinds: Set<CertificateStatus['kind']>;
  readonly pods: Set<PodReport>;
}

/** Each distinct certificate that ends by that time, the soonest first. */
export function certificatesInUse(pods: readonly PodReport[], endsBy: number): CertificateUse[] {
  const uses = new Map<string, CertificateUse>();
  for (const pod of pods) {
    for (const certificate of pod.certificates) {
      const { fingerprint, notAfter, kind } = certificate;
      if (Date.parse(notAfter) > endsBy) continue;
      const use = uses.get(fingerprint) ?? { certificate, kinds: new Set(), pods: new Set() };
      use.kinds.add(kind);
      use.pods.add(pod);
      uses.set(fingerprint, use);
    }
  }
  return [...uses.values()].sort((a, b) => a.certificate.notAfter.localeCompare(b.certificate.notAfter));
}

/** The pods that run and may hold a certificate that is not listed. */
export const unheardPods = (pods: readonly PodReport[]): PodReport[] =>
  pods.filter(({ wasHeard, pod }) => !wasHeard && pod.phase === 'running');
