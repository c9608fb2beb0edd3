// A leaf waits until its CA is in every target of PUBLISH_CA.
import type { X509Certificate } from 'node:crypto';
import { certificatesFromPem } from '../../../pki/certificate.ts';
import { issuersOf } from '../../reconcile/volume-contents.ts';
import type { Gate, GateContext } from '../gate.ts';
import { openPublisher } from './publisher.ts';

export function openGate({ spec, dependencies, wake }: GateContext, open = openPublisher): Gate {
  const publisher = open(spec, dependencies, wake);
  let inUse: { readonly pem: string; readonly issuers: X509Certificate[] } | undefined;
  return {
    admit({ candidate, present, ledger }) {
      const pem = issuersOf(ledger.current, present).join('\n');
      if (pem !== inUse?.pem) inUse = { pem, issuers: certificatesFromPem(pem) };
      return publisher.publish({ wanted: candidate?.trust, inUse: inUse.issuers });
    },
    refresh: () => publisher.refresh(),
    stop: () => publisher.stop(),
  };
}
