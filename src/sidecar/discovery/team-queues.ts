// Each namespace's share of the work queue, and when a pod's start stops waiting for it.
import type { BundleSettings } from '../../config/spec.ts';
import type { TeamQueue, WorkQueue } from '../work-queue.ts';
import { namespaceOf } from './bundle-names.ts';

/** The CPU time that all namespaces together may take of a pod's start, beyond what as many sound Secrets would. */
const LONGEST_JUDGING = 2500;
const SOUND_SECRET = 4;
const SOUND_SECRET_WITH_COSTLY_SETTINGS = 250;

/** No team is to blame for the keystores and the shared CAs that the pod's own settings add to every bundle. */
function allowanceFor({ formats, passphraseFrom, ca, cert, expectIssuer }: BundleSettings): number {
  const isCostly = formats.includes('pkcs12') || passphraseFrom || [...ca, ...cert, ...expectIssuer].length > 0;
  return isCostly ? SOUND_SECRET_WITH_COSTLY_SETTINGS : SOUND_SECRET;
}

/** Its methods take the names of bundles. */
export class TeamQueues {
  readonly #workQueue: WorkQueue;
  readonly #allowance: number;
  readonly #byNamespace = new Map<string, TeamQueue>();

  constructor(workQueue: WorkQueue, defaults: BundleSettings) {
    this.#workQueue = workQueue;
    this.#allowance = allowanceFor(defaults);
  }

  queueOf(name: string): TeamQueue {
    const namespace = namespaceOf(name);
    const queue = this.#byNamespace.get(namespace) ?? this.#workQueue.forNewTeam(this.#allowance);
    this.#byNamespace.set(namespace, queue);
    return queue;
  }

  /** No namespace counts for more than this one's own excess, so a sound one is waited for beside any slow ones. */
  isTooSlow(name: string): boolean {
    const own = this.queueOf(name).excessTime();
    if (own === 0) return false;
    const shares = [...this.#byNamespace.values()].map((team) => Math.min(team.excessTime(), own));
    return shares.reduce((sum, share) => sum + share) >= LONGEST_JUDGING;
  }

  /** With `*`, namespaces may come and go for as long as the pod lives. */
  keepOnly(names: Iterable<string>): void {
    const kept = new Set([...names].map(namespaceOf));
    for (const namespace of this.#byNamespace.keys()) if (!kept.has(namespace)) this.#byNamespace.delete(namespace);
  }
}
