// A pod has one identity: a leaf in one volume and its CAs in another behave as they do in one bundle.
import { hash, type X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { NO_OTHER_CAS, type Leaf, type OtherCas, type SetContents } from '../bundle/plan-types.ts';
import type { ClockReading } from '../volume/change-times.ts';
import type { NamedBundle, PodVerifier } from './pod-verifier.ts';

interface BundleWithFiles {
  readonly spec: BundleSpec;
  readonly contents: SetContents;
}

/** What the bundles of one process know of their pod. */
export interface PodContext {
  readonly verifier: PodVerifier;
  /** The bundles that have a name in the settings. */
  readonly podBundles: () => BundleWithFiles[];
  /** The CAs in the volumes of the pod's other bundles. A discovered bundle has none. */
  readonly otherCas: (spec: BundleSpec) => OtherCas;
  /** False only if the listeners have been asked, and none presents the leaf. */
  readonly isServed: (spec: BundleSpec, leaf: Leaf) => boolean;
  readonly readClock: () => ClockReading;
}

/** What the other bundles may care about in one bundle's files. */
interface SharedFiles {
  /** A digest of its files of CAs. It is empty if there are none. */
  readonly cas: string;
  readonly leaves: string;
}

const NOTHING: SharedFiles = { cas: '', leaves: '' };

function sharedFilesOf(contents: SetContents): SharedFiles {
  const caFiles = contents.caFiles.flatMap((file) => contents.read(file) ?? []);
  return { cas: caFiles.length > 0 ? hash('sha256', Buffer.concat(caFiles)) : '', leaves: contents.leafIds.join() };
}

/**
 * Most bundles hold their leaf's own CA, and never ask for the others'. So a change of CAs concerns only the bundles
 * that have asked since the last one, and a thousand bundles do not all plan again for each other.
 */
export class PodBundles {
  readonly #bundles: ReadonlyMap<string, NamedBundle>;
  readonly #shared = new Map<string, SharedFiles>();
  /** The bundles that have read the others' CAs as they are now. */
  readonly #readers = new Set<string>();
  /** For each bundle, how often the CAs that it had read have changed. */
  readonly #versions = new Map<string, number>();
  /** By their digest, since many bundles may hold the same ones. */
  readonly #parsedCas = new Map<string, readonly X509Certificate[]>();

  constructor(bundles: ReadonlyMap<string, NamedBundle>) {
    this.#bundles = bundles;
  }

  /** Looks at a bundle that may have new files or be gone, and gives the names of those that must be planned again. */
  update(name: string): string[] {
    const before = this.#shared.get(name) ?? NOTHING;
    // A lone bundle is nobody's other bundle, and so need not be read.
    const contents = this.#bundles.size > 1 ? this.#bundles.get(name)?.contents : undefined;
    const now = contents ? sharedFilesOf(contents) : NOTHING;
    if (contents) this.#shared.set(name, now);
    else this.#shared.delete(name);
    if (!this.#bundles.has(name)) this.#versions.delete(name);

    const hasOtherCas = now.cas !== before.cas;
    if (!hasOtherCas && now.leaves === before.leaves) return [];
    if (hasOtherCas) this.#parsedCas.delete(before.cas);
    const readers = hasOtherCas ? [...this.#readers].filter((reader) => reader !== name) : [];
    for (const reader of readers) {
      this.#readers.delete(reader);
      this.#versions.set(reader, (this.#versions.get(reader) ?? 0) + 1);
    }
    const clients = [...this.#bundles.values()].filter(({ spec }) => spec.name !== name && spec.tryUpstream.length > 0);
    return [...new Set([...readers, ...clients.map(({ spec }) => spec.name)])];
  }

  otherCas({ name, discovered }: BundleSpec): OtherCas {
    if (discovered) return NO_OTHER_CAS;
    const read = (): X509Certificate[] => {
      this.#readers.add(name);
      const holders = new Map<string, string>();
      for (const [other, { cas }] of this.#shared) if (other !== name && cas !== '') holders.set(cas, other);
      return [...holders].flatMap(([digest, holder]) => this.#casOf(holder, digest));
    };
    return { version: this.#versions.get(name) ?? 0, read };
  }

  withFiles(): BundleWithFiles[] {
    return [...this.#bundles.values()].flatMap(({ spec, contents }) => (contents ? { spec, contents } : []));
  }

  #casOf(holder: string, digest: string): readonly X509Certificate[] {
    const known = this.#parsedCas.get(digest);
    if (known) return known;
    const contents = this.#bundles.get(holder)?.contents;
    const cas = contents?.cas() ?? [];
    // The holder may have swapped its files, and not yet have said so.
    if (contents && sharedFilesOf(contents).cas === digest) this.#parsedCas.set(digest, cas);
    return cas;
  }
}
