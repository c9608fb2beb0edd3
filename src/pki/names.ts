// The names that a certificate is valid for, and those that a CA may vouch for.
import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { inside, type Element } from './der.ts';
import { extensionOf, isCritical } from './extensions.ts';

const [EMAIL, DNS, URI, IP] = [0x81, 0x82, 0x86, 0x87];
const CONSTRAINED = [EMAIL, DNS, URI, IP];
const [PERMITTED, EXCLUDED] = [0xa0, 0xa1];

function textOf({ tag, content }: Element): string {
  if (tag !== IP) return content.toString('latin1');
  if (content.length !== 16) return content.join('.');
  return new URL(`http://[${content.toString('hex').replace(/.{4}(?=.)/g, '$&:')}]`).hostname.slice(1, -1);
}

const alternativeNames = (certificate: X509Certificate, tags: readonly number[]): Element[] =>
  inside(extensionOf(certificate, 'subjectAltName')).filter(({ tag }) => tags.includes(tag));

/** Its DNS names, IP addresses and URIs. */
export const namesOf = (certificate: X509Certificate): string[] =>
  alternativeNames(certificate, [DNS, URI, IP]).map(textOf);

export const dnsNamesOf = (certificate: X509Certificate): string[] => alternativeNames(certificate, [DNS]).map(textOf);

/** The scheme and the host ignore letter case, and the path does not. */
const plainUri = (uri: string): string => uri.replace(/^[^:]*:(\/\/[^/?#]*)?/, (start) => start.toLowerCase());

/** As the stricter clients judge it: the common name does not count, and a wildcard is one whole label. */
export function isValidFor(certificate: X509Certificate, name: string): boolean {
  // Node throws on a name that is not plain text, and on an address with a zone.
  if (!/^[!-~]+$/.test(name)) return false;
  if (isIP(name)) return !name.includes('%') && certificate.checkIP(name) !== undefined;
  if (name.includes(':'))
    return alternativeNames(certificate, [URI]).some((uri) => plainUri(textOf(uri)) === plainUri(name));
  return certificate.checkHost(name, { subject: 'never', partialWildcards: false }) !== undefined;
}

/** With its text in lower case. */
type Name = Element & { readonly text: string };

const toName = (element: Element): Name => ({ ...element, text: textOf(element).toLowerCase() });

/** RFC 5280, section 4.2.1.10. */
function isWithin(name: Name, base: Name): boolean {
  if (name.tag === IP) {
    const { length } = name.content;
    const [network, mask] = [base.content.subarray(0, length), base.content.subarray(length)];
    return (
      mask.length === length &&
      name.content.every((byte, index) => ((byte ^ network.readUInt8(index)) & mask.readUInt8(index)) === 0)
    );
  }
  const { text } = name;
  const limit = base.text;
  if (name.tag === EMAIL && limit.includes('@')) return text === limit;
  const host = name.tag === DNS ? text : (/(?:@|:\/\/)([^/:?#]*)/.exec(text)?.[1] ?? '');
  if (limit.startsWith('.')) return host.endsWith(limit);
  return host === limit || (name.tag === DNS && (limit === '' || host.endsWith(`.${limit}`)));
}

/** A wildcard is valid for every name one label below its domain, so it may stand for an excluded one. */
const standsFor = ({ tag, text }: Name, base: Name): boolean =>
  tag === DNS && text.startsWith('*.') && base.text.replace(/^[^.]+/, '*') === text;

/** Go refuses a CA that insists on constraints of a kind that it does not check, as on directory names. */
export const hasUncheckedConstraints = (ca: X509Certificate): boolean =>
  isCritical(ca, 'nameConstraints') &&
  inside(extensionOf(ca, 'nameConstraints'))
    .flatMap(inside)
    .some((subtree) => !CONSTRAINED.includes(inside(subtree)[0]?.tag ?? 0));

/** How many comparisons it takes to hold these certificates to the CA's name constraints. */
export function comparisonsFor(certificates: readonly X509Certificate[], ca: X509Certificate): number {
  const constraints = inside(extensionOf(ca, 'nameConstraints')).flatMap(inside).length;
  return constraints && constraints * certificates.flatMap((one) => alternativeNames(one, CONSTRAINED)).length;
}

/** A name of the certificate that the CA's name constraints rule out, if there is one. */
export function forbiddenName(certificate: X509Certificate, ca: X509Certificate): string | undefined {
  const lists = inside(extensionOf(ca, 'nameConstraints'));
  if (lists.length === 0) return undefined;
  const basesIn = (kind: number): Name[] =>
    inside(lists.find(({ tag }) => tag === kind)).flatMap((subtree) => inside(subtree).slice(0, 1).map(toName));
  const [permitted, excluded] = [basesIn(PERMITTED), basesIn(EXCLUDED)];
  const forbidden = alternativeNames(certificate, CONSTRAINED)
    .map(toName)
    .find((name) => {
      const applies = (base: Name): boolean => base.tag === name.tag;
      if (excluded.some((base) => applies(base) && (isWithin(name, base) || standsFor(name, base)))) return true;
      return permitted.some(applies) && !permitted.some((base) => applies(base) && isWithin(name, base));
    });
  return forbidden && textOf(forbidden);
}
