// The leaves and CAs of a set that was planned earlier. Its record says where they are, so reading them back needs no
// search, no password and no waiting.
import { X509Certificate, createPrivateKey, hash } from 'node:crypto';
import { KEY_FILE } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import type { CaList, FoundLeaf } from '../../pki/contents.ts';
import { KEY_TYPES } from '../../pki/key.ts';
import { pemBlocks } from '../../pki/pem.ts';
import type { Leaf, SetContents } from './plan-types.ts';
import { idOf, readProvenance, type ContentsRecord, type LeafRecord } from './provenance.ts';

export interface StoredSet extends Pick<SetContents, 'files' | 'read'> {
  readonly provenance?: unknown;
  readonly openedKeys?: ReadonlyMap<string, Buffer>;
  /** Where tls.crt and ca.crt are after RENAME, for a set with no record of its contents. */
  readonly certFile: string;
  readonly caFile: string;
}

const idOfDer = (der: Buffer): string => hash('sha256', der).slice(0, 16).toUpperCase();

/** The certificates that a file holds as PEM, by their IDs. They are not parsed yet. */
function pemCertificatesIn(file: Buffer | undefined): Map<string, Buffer> {
  if (!file?.includes('CERTIFICATE-----')) return new Map();
  try {
    const blocks = [...pemBlocks(file.toString())].filter(({ type }) => type === 'CERTIFICATE');
    return new Map(blocks.map(({ der }) => [idOfDer(der), der]));
  } catch (error) {
    if (error instanceof Fault) return new Map();
    throw error;
  }
}

/** A set whose state was lost, or that an earlier release wrote, is known by tls.crt, tls.key and ca.crt. */
function recordByNames({ files, read, provenance, certFile, caFile }: StoredSet): ContentsRecord {
  const keyName = new Map(readProvenance(provenance)?.rename).get(KEY_FILE) ?? KEY_FILE;
  const keyFile = files.includes(keyName) ? keyName : undefined;
  const chain = [...pemCertificatesIn(read(certFile)).keys()];
  const ids = [...pemCertificatesIn(read(caFile)).keys()];
  return {
    leaves:
      chain.length > 0
        ? [
            {
              chain,
              files: keyFile ? [certFile, keyFile] : [certFile],
              certFile,
              keyFile,
              hasKey: keyFile !== undefined,
            },
          ]
        : [],
    cas: ids.length > 0 ? [{ file: caFile, ids }] : [],
    embedded: [],
  };
}

/** The record that `setContentsOf` reads. Names are those in the volume. */
export function recordContents(
  leaves: readonly (FoundLeaf & Pick<LeafRecord, 'isAnchored'>)[],
  caLists: readonly CaList[],
  read: SetContents['read'],
): ContentsRecord {
  const missingIn = (files: readonly string[], wanted: readonly X509Certificate[]): X509Certificate[] => {
    const stored = new Set(files.flatMap((file) => [...pemCertificatesIn(read(file)).keys()]));
    return wanted.filter((certificate) => !stored.has(idOf(certificate)));
  };
  const embedded = [
    ...leaves.flatMap(({ chain, certFile }) => missingIn(certFile ? [certFile] : [], chain)),
    ...missingIn(
      caLists.map(({ file }) => file),
      caLists.flatMap(({ cas }) => cas),
    ),
  ];
  return {
    leaves: leaves.map(({ chain, files, certFile, keyFile, hasKey, isAnchored }) => ({
      chain: chain.map(idOf),
      files,
      certFile,
      keyFile,
      hasKey,
      isAnchored,
    })),
    cas: caLists.map(({ file, cas }) => ({ file, ids: cas.map(idOf) })),
    embedded: [...new Set(embedded.map(({ raw }) => raw.toString('base64')))],
  };
}

function plainKeyIn(file: Buffer | undefined): Buffer | undefined {
  if (!file) return undefined;
  const inputs = [{ key: file }, ...KEY_TYPES.map((type) => ({ key: file, format: 'der' as const, type }))];
  for (const input of inputs) {
    try {
      return Buffer.from(createPrivateKey(input).export({ type: 'pkcs8', format: 'pem' }));
    } catch {
      // The key may be in the next form.
    }
  }
  return undefined;
}

// A verification or a trial asks for the same chains many times. Parsed certificates are large, so only the last
// bundle's are kept.
let lastChains: readonly X509Certificate[] = [];

export function setContentsOf(set: StoredSet): SetContents {
  const { files, read, openedKeys } = set;
  let known: ContentsRecord | undefined;
  const record = (): ContentsRecord => (known ??= readProvenance(set.provenance)?.contents ?? recordByNames(set));

  /** One that cannot be read, as when its file is damaged, is left out. */
  function certificates(
    ids: readonly string[],
    places: readonly string[],
    parsed: readonly X509Certificate[],
  ): X509Certificate[] {
    const embedded = record().embedded.map((text) => Buffer.from(text, 'base64'));
    const stored = new Map([
      ...embedded.map((der) => [idOfDer(der), der] as const),
      ...places.flatMap((place) => [...pemCertificatesIn(read(place))]),
    ]);
    const byId = new Map(parsed.map((certificate) => [idOf(certificate), certificate]));
    return ids.flatMap((id) => {
      const der = stored.get(id);
      if (!der) return [];
      const certificate = byId.get(id);
      try {
        return certificate?.raw.equals(der) ? certificate : new X509Certificate(der);
      } catch {
        return [];
      }
    });
  }

  function leafOf({ chain: ids, files: own, certFile, keyFile }: LeafRecord): Leaf[] {
    const names = { files: own, certFile, keyFile };
    const chain = certificates(ids, names.certFile ? [names.certFile] : [], lastChains);
    const [certificate] = chain;
    if (!certificate || chain.length < ids.length) return [];
    const keyFiles = names.keyFile ? [names.keyFile] : names.files;
    const key = (): Buffer | undefined =>
      openedKeys?.get(idOf(certificate)) ?? keyFiles.map((name) => plainKeyIn(read(name))).find(Boolean);
    return [{ ...names, certificate, chain, key }];
  }

  function leaves(): Leaf[] {
    const found = record().leaves.flatMap(leafOf);
    lastChains = found.flatMap(({ chain }) => chain);
    return found;
  }

  function casOf(lists: ContentsRecord['cas'], parsed: readonly X509Certificate[] = []): X509Certificate[] {
    const places = record().cas.map(({ file }) => file);
    return lists.length > 0 ? certificates([...new Set(lists.flatMap(({ ids }) => ids))], places, parsed) : [];
  }

  return {
    files,
    read,
    leaves,
    leafIds: record().leaves.flatMap(({ chain }) => chain.slice(0, 1)),
    chain: () => leaves()[0]?.chain ?? [],
    hasOnlyWorkableLeaves: record().hasOnlyWorkableLeaves,
    caFiles: record().cas.map(({ file }) => file),
    cas: (parsed) => casOf(record().cas, parsed),
    casIn: (wanted, parsed) =>
      casOf(
        record().cas.filter(({ file }) => file === wanted),
        parsed,
      ),
  };
}
