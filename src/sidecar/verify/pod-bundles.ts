// A pod has one identity: a leaf in one volume and its CAs in another behave as they do in one bundle.
import { createHash } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { distinct } from '../../pki/certificate.ts';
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

interface Digests {
  readonly cas: string;
  readonly leaves: string;
}

const NOTHING: Digests = { cas: '', leaves: '' };

function digestOf(parts: readonly (Buffer | string | undefined)[]): string {
  if (parts.length === 0) return '';
  return parts.reduce((hash, part) => hash.update(part ?? ''), createHash('sha256')).digest('base64');
}

const digestsOf = (contents: SetContents): Digests => ({
  cas: digestOf(contents.caFiles.map((file) => contents.read(file))),
  leaves: digestOf(contents.leaves().map(({ certificate }) => certificate.fingerprint256)),
});

export class PodBundles {
  readonly #bundles: ReadonlyMap<string, NamedBundle>;
  readonly #digests = new Map<string, Digests>();

  constructor(bundles: ReadonlyMap<string, NamedBundle>) {
    this.#bundles = bundles;
  }

  /** Looks at a bundle that may have new files or be gone, and gives the names of those that must be planned again. */
  update(name: string): string[] {
    const bundle = this.#bundles.get(name);
    const before = this.#digests.get(name) ?? NOTHING;
    // A lone bundle is nobody's other bundle, and so need not be read.
    const contents = this.#bundles.size > 1 ? bundle?.contents : undefined;
    const now = contents ? digestsOf(contents) : NOTHING;
    if (contents) this.#digests.set(name, now);
    else this.#digests.delete(name);

    const hasOtherCas = now.cas !== before.cas;
    if (!hasOtherCas && now.leaves === before.leaves) return [];
    const isAffected = ({ spec }: NamedBundle): boolean =>
      spec.tryUpstream.length > 0 || (hasOtherCas && this.#digests.get(spec.name)?.leaves !== '');
    return [...this.#bundles.values()]
      .filter((other) => other !== bundle && isAffected(other))
      .map(({ spec }) => spec.name);
  }

  otherCas(spec: BundleSpec): OtherCas {
    if (spec.discovered) return NO_OTHER_CAS;
    // Many bundles may hold the same CAs, which are then read once.
    const holders = new Map<string, string>();
    for (const [name, { cas }] of this.#digests) if (name !== spec.name && cas !== '') holders.set(cas, name);
    return {
      digest: digestOf([...holders.keys()].sort()),
      read: () => distinct([...holders.values()].flatMap((name) => this.#bundles.get(name)?.contents?.cas() ?? [])),
    };
  }

  withFiles(): BundleWithFiles[] {
    return [...this.#bundles.values()].flatMap(({ spec, contents }) => (contents ? { spec, contents } : []));
  }
}
