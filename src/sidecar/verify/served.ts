// Whether what an application presents is what the volume holds.
import type { X509Certificate } from 'node:crypto';
import type { Warning } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import { isoTime } from '../../lib/clock.ts';
import { Fault } from '../../lib/errors.ts';
import { isAmong, isSelfSigned, notAfter } from '../../pki/certificate.ts';
import { dnsNamesOf } from '../../pki/names.ts';
import type { VolumeContents } from '../bundle/plan-types.ts';

/** Discovered bundles share one address, at which the application tells them apart by the server name. Caddy needs one too. */
export function serverNameFor(
  { verifyServerName, discovered, app }: BundleSpec,
  contents: VolumeContents,
): string | undefined {
  if (verifyServerName !== undefined || !(discovered ?? app)) return verifyServerName;
  const names = contents
    .chain()
    .slice(0, 1)
    .flatMap(dnsNamesOf)
    .filter((name) => /^(\*\.)?(?![\d.]+$)[\w.-]{1,243}$/.test(name));
  return names.find((name) => !name.startsWith('*')) ?? names[0]?.replace('*', 'certferry');
}

/** Throws if it is not. A root may be left out or added, since no client believes it for being sent. */
export function compareServed(presented: readonly X509Certificate[], contents: VolumeContents): Warning[] {
  const [leaf, ...chain] = contents.chain();
  const [servedLeaf, ...servedChain] = presented;
  if (!leaf || !servedLeaf?.raw.equals(leaf.raw)) {
    const which = servedLeaf
      ? `, with the serial ${servedLeaf.serialNumber}, valid until ${isoTime(notAfter(servedLeaf))}`
      : '';
    throw new Fault('failed', `it presents another certificate${which}`, 'OtherLeafServed');
  }
  const missing = chain.filter((link) => !isAmong(link, servedChain) && !isSelfSigned(link));
  if (missing.length > 0 && servedChain.length === 0)
    return [
      {
        reason: 'ChainNotServed',
        message: 'the application presents the leaf without its intermediates, which clients may need',
      },
    ];
  // OpenSSL completes a chain from the CAs that it trusts.
  const isForeign = (link: X509Certificate): boolean =>
    !isAmong(link, [leaf, ...chain]) && !isSelfSigned(link) && !isAmong(link, contents.cas());
  if (missing.length > 0 || servedChain.some(isForeign))
    throw new Fault('failed', 'it presents that leaf with another chain', 'OtherChainServed');
  return [];
}

/** Whether a set in which no leaf was recognised looks as if it had one. */
export function mayHoldKey(contents: VolumeContents): boolean {
  return contents.files.some(
    (name) => /^(?!trust).*\.(key|p12|pfx|jks)$/i.test(name) || contents.read(name)?.includes('PRIVATE KEY-----'),
  );
}
