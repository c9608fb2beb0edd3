// All that the bundles of one pod share when they verify: its listeners, and each other's leaves and CAs.
import type { BundleSettings, BundleSpec } from '../../config/spec.ts';
import type { Leaf, SetContents } from '../bundle/plan-types.ts';
import type { Disk } from '../volume/disk.ts';
import { History, caVersionOf } from './history.ts';
import type { ListenerDependencies } from './listener.ts';
import { PodListeners } from './pod-listeners.ts';
import type { SeenOnWire } from './reload-evidence.ts';
import type { Survey, SurveyRequest } from './survey.ts';
import { Surveyor, type RestOfPod } from './surveyor.ts';

/** A bundle that has a name in the settings. Discovered ones belong to others, and are no part of the pod's identity. */
export interface NamedBundle {
  readonly spec: BundleSpec;
  /** Nothing while it has no files. */
  readonly contents: SetContents | undefined;
}

interface BundleRecord {
  readonly history: History;
  readonly surveyor: Surveyor;
  hasBeenSurveyed?: boolean;
  seenOnWire?: SeenOnWire;
}

export const isVerified = (spec: BundleSettings): boolean => spec.verifyAddress.length > 0;

export class PodVerifier {
  readonly listeners: PodListeners;
  readonly #dependencies: ListenerDependencies & { readonly disk: Disk };
  readonly #bundles: () => readonly NamedBundle[];
  readonly #mayWrite: boolean;
  /** By the settings, so that a bundle that is edited or removed leaves nothing behind. */
  readonly #records = new WeakMap<BundleSpec, BundleRecord>();

  constructor(
    dependencies: ListenerDependencies & { readonly disk: Disk },
    bundles: () => readonly NamedBundle[],
    mayWrite: boolean,
  ) {
    this.listeners = new PodListeners(dependencies);
    this.#dependencies = dependencies;
    this.#bundles = bundles;
    this.#mayWrite = mayWrite;
  }

  /** Notes a bundle's leaves and CAs. It must see each set before the next one replaces it. */
  record(spec: BundleSpec, contents: SetContents, changedAt: (file: string) => number): void {
    // A listener's CAs are not those of one team among many, and a team's file may hold a thousand.
    const own = spec.discovered ? { ...contents, caFiles: [] } : contents;
    if (isVerified(spec)) this.#recordOf(spec).history.record(own, changedAt);
  }

  async survey(spec: BundleSpec, request: SurveyRequest): Promise<Survey> {
    const record = this.#recordOf(spec);
    const survey = await record.surveyor.survey(request);
    record.hasBeenSurveyed = true;
    for (const { result, belongsToApplication, leaf, owner } of survey.leaves) {
      const known = record.history.leaves.find(({ fingerprint }) => fingerprint === leaf.certificate.fingerprint256);
      const isNewer = known !== undefined && known.firstWrittenAt >= (record.seenOnWire?.since ?? -Infinity);
      if (result === 'new' && belongsToApplication === 'yes' && isNewer)
        record.seenOnWire = { ...owner, since: known.firstWrittenAt };
    }
    return survey;
  }

  /** The newest leaf that the bundle's known server has presented, from whichever bundle. */
  seenOnWire(spec: BundleSpec): SeenOnWire | undefined {
    const sameServer = [spec, ...this.#others(spec).map((other) => other.spec)].filter(({ app }) => app === spec.app);
    const seen = sameServer.flatMap((one) => this.#records.get(one)?.seenOnWire ?? []);
    return seen.sort((one, other) => other.since - one.since)[0];
  }

  /** False only if the listeners have been asked, and none presents the leaf. */
  isServed(spec: BundleSpec, leaf: Leaf): boolean {
    const record = this.#records.get(spec);
    if (!record?.hasBeenSurveyed) return true;
    return record.surveyor.hasServed(leaf);
  }

  #others(spec: BundleSpec): NamedBundle[] {
    return spec.discovered ? [] : this.#bundles().filter((other) => other.spec.name !== spec.name);
  }

  #restOf(spec: BundleSpec): RestOfPod {
    return {
      contents: () => this.#others(spec).flatMap(({ contents }) => contents ?? []),
      caFiles: () =>
        this.#others(spec).flatMap(
          ({ contents }) => contents?.caFiles.map((file) => caVersionOf(contents, file)) ?? [],
        ),
      isServedAt: (listener) =>
        this.#others(spec).some((other) => this.#records.get(other.spec)?.surveyor.isServedAt(listener)),
    };
  }

  #recordOf(spec: BundleSpec): BundleRecord {
    const known = this.#records.get(spec);
    if (known) return known;
    const { disk, clock } = this.#dependencies;
    // An address must present a discovered bundle's leaf, so any other is wrong, and no history is needed to tell.
    const isSaved = this.#mayWrite && (!spec.discovered || spec.verifyAddress === 'auto');
    const history = new History(disk, spec.dir, isSaved);
    const surveyor = new Surveyor(spec, { clock, history, listeners: this.listeners, rest: this.#restOf(spec) });
    this.#records.set(spec, { history, surveyor });
    return this.#recordOf(spec);
  }
}
