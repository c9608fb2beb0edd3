// A server that asks its clients for certificates names the CAs that it accepts. This tells from those names whether it
// has a file of CAs as it is now, or as it was.
import { serverNamesFor } from '../../lib/net/tls-probe.ts';
import type { KeyPair } from '../../lib/net/tls-question.ts';
import { inside } from '../../pki/der.ts';
import { dnsNamesOf } from '../../pki/names.ts';
import type { Leaf } from '../bundle/plan-types.ts';
import { nameId, type CaVersion } from './history.ts';
import { sweepOf } from './leaf-search.ts';
import type { Listener, Request } from './listener.ts';

/** Each is a DER sequence, as a server sends it. */
const idsOfNames = (names: readonly Buffer[]): Set<string> =>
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

export interface WantedCas {
  readonly files: readonly string[];
  versionsOf(file: string): readonly CaVersion[];
  /** All of the pod's files of CAs as they are now. */
  presentFiles(): readonly CaVersion[];
  /** One of the pod's, for its names. */
  readonly leaf?: Leaf;
  readonly own?: KeyPair;
  readonly serverName?: string;
  /** How often a good answer is asked for again. Unless that is 0, it is also asked for by each name. */
  readonly confirmations: number;
}

type CaResults = Map<string, 'new' | 'old'>;

/** What a listener's list shows of each file. A file of which it shows nothing is left out. */
export async function askForCaResults(listener: Listener, wanted: WantedCas): Promise<CaResults> {
  const { leaf, own, serverName, confirmations } = wanted;
  let presentFiles: readonly CaVersion[] | undefined;

  async function ask(request: Request): Promise<CaResults> {
    const names = await listener.askAcceptableCas(request, own);
    const results: CaResults = new Map();
    if (names.length === 0) return results;
    listener.acceptableCas = names.map(showName);
    presentFiles ??= wanted.presentFiles();
    for (const file of wanted.files) {
      const versions = wanted.versionsOf(file);
      const others = presentFiles.filter((other) => other !== versions.at(-1));
      const result = judgeCaList(idsOfNames(names), versions, others);
      if (result) results.set(file, result);
    }
    return results;
  }

  const [leafName] = leaf ? serverNamesFor(dnsNamesOf(leaf.certificate)) : [];
  const usual = listener.lastRequest ?? { serverName: serverName ?? leafName };
  const hasOld = (results: CaResults): boolean => [...results.values()].includes('old');
  const first = await ask(usual);
  if (confirmations === 0 || first.size === 0 || hasOld(first)) return first;
  for (const request of sweepOf(listener, leaf && { leaf, earlier: [], serverName }, usual, confirmations)) {
    const results = await ask(request);
    // Another name may have no list. If the usual one has none now, the first answer is not confirmed.
    if (hasOld(results) || (request === usual && results.size === 0)) return results;
  }
  return first;
}
