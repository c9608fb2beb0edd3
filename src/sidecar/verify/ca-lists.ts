// A server that asks its clients for certificates names the CAs that it accepts. This tells from those names whether it
// has a file of CAs as it is now, or as it was. It is pure.
import { inside } from '../../pki/der.ts';
import { nameId, type CaVersion } from './history.ts';

/** Each is a DER sequence, as a server sends it. */
export const idsOfNames = (names: readonly Buffer[]): Set<string> =>
  new Set(names.map((name) => nameId(inside({ content: name })[0]?.content ?? name)));

const ATTRIBUTES: Readonly<Record<string, string>> = {
  '550403': 'CN',
  '550406': 'C',
  '550407': 'L',
  '550408': 'ST',
  '55040a': 'O',
  '55040b': 'OU',
};

/** The usual parts of a subject, for people. */
export function showName(name: Buffer): string {
  const attributes = inside(inside({ content: name })[0]).flatMap(inside);
  const parts = attributes.flatMap((attribute) => {
    const [type, value] = inside(attribute);
    const label = ATTRIBUTES[type?.content.toString('hex') ?? ''];
    return label && value ? [`${label}=${value.content.toString().replace(/\p{C}/gu, '')}`] : [];
  });
  return parts.join(', ');
}

/**
 * Nothing if the list cannot tell: two versions have the same names, or it may come from another file.
 *
 * @param versions Of the file, with the present one last.
 * @param otherFiles The pod's other files of CAs as they are now. A server may list several files together.
 */
export function judgeCaList(
  listed: ReadonlySet<string>,
  versions: readonly CaVersion[],
  otherFiles: readonly CaVersion[],
): 'new' | 'old' | undefined {
  const present = versions.at(-1);
  if (!present || listed.size === 0) return undefined;
  const inOtherFiles = new Set(otherFiles.flatMap(({ names }) => names));
  const onlyInThisFile = versions.flatMap(({ names }) => names).filter((name) => !inOtherFiles.has(name));
  const isListed = ({ names }: CaVersion): boolean => names.length > 0 && names.every((name) => listed.has(name));
  const matches = (version: CaVersion): boolean =>
    isListed(version) && onlyInThisFile.every((name) => !listed.has(name) || version.names.includes(name));

  const matchesEarlier = versions.some((version) => version.digest !== present.digest && matches(version));
  if (matches(present)) return matchesEarlier ? undefined : 'new';
  const isAnotherFile = otherFiles.some((other) => other.names.length === listed.size && isListed(other));
  return matchesEarlier && !isAnotherFile ? 'old' : undefined;
}
