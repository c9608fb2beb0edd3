import { X509Certificate } from 'node:crypto';
import tls, { type PeerCertificate } from 'node:tls';

/** Node's own check of a server's name, which matches no IPv6 address in 24.17 to 24.19 and in some releases of 22. */
export function checkServerIdentity(host: string, certificate: PeerCertificate): Error | undefined {
  if (host.includes(':') && new X509Certificate(certificate.raw).checkIP(host)) return undefined;
  return tls.checkServerIdentity(host, certificate);
}
