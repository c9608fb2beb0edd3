import { Fault } from './errors.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** Every bound on input. The limits table in the docs is generated from this one. */
export const LIMITS = {
  valueBytes: { most: MIB, of: 'bytes in one value' },
  sourceBytes: { most: 4 * MIB, of: 'bytes in one folder that is read as a source' },
  fields: { most: 1000, of: 'fields in one source' },
  references: { most: 100, of: 'references in one setting' },
  bundleBytes: { most: 8 * MIB, of: 'bytes in the files of one bundle' },
  certificates: { most: 1000, of: 'certificates and keys in one bundle' },
  // OpenSSL takes no longer chain from a peer.
  certificateBytes: { most: 100 * KIB, of: 'bytes in one certificate' },
  // A thousand certificates have fewer. Parsing cannot be done in turns, and each element costs time and memory.
  elements: { most: 100_000, of: 'elements in one ASN.1 structure' },
  chain: { most: 16, of: 'certificates in one chain' },
  rounds: { most: 10_000_000, of: 'key-derivation rounds to open the encrypted values of one bundle' },
  bundles: { most: 2000, of: 'bundles' },
  listeners: { most: 100, of: 'listening ports that are verified in one pod' },
  namespaceBundles: { most: 1000, of: 'bundles that SELECTOR makes of one namespace' },
  namespaceBytes: { most: 16 * MIB, of: 'bytes that SELECTOR takes from one namespace' },
  // With the state files, and one namespace's old generations during a swap, it fits the default volume.
  discoveredBytes: { most: 32 * MIB, of: 'bytes that SELECTOR takes in all' },
  configBytes: { most: 512 * KIB, of: 'bytes in the config file' },
  configTokens: { most: 150_000, of: 'YAML tokens in the config file' },
  nesting: { most: 32, of: 'levels of nesting in YAML or ASN.1' },
  aliases: { most: 2000, of: 'YAML aliases' },
  filters: { most: 8, of: 'filters in one template expression' },
  replyBytes: { most: 4 * MIB, of: 'bytes in one reply or watch event' },
  reviewBytes: { most: 7 * MIB, of: 'bytes in one admission review' },
  reviewValues: { most: 100_000, of: 'JSON values in one admission review' },
  annotationBytes: { most: 64 * KIB, of: 'bytes in the certferry/ annotations of a pod that the injector admits' },
  annotationBundles: { most: 200, of: 'bundles in the annotations of a pod that the injector admits' },
  connections: {
    most: 500,
    of: 'connections to a port that have sent no request, and as many that have; the oldest is closed',
  },
  injectedBytes: { most: 64 * MIB, of: 'bytes in the documents that inject rewrites' },
  rewrittenValues: { most: 500_000, of: 'values in one document that inject rewrites' },
  manifestBytes: { most: 16 * MIB, of: 'bytes in the manifests given to inject' },
  requestBytes: { most: 16 * KIB, of: 'bytes in the headers or the body of a request to certferry' },
} as const;

export type Limit = keyof typeof LIMITS;

export function enforce(limit: Limit, amount: number): void {
  const { most, of } = LIMITS[limit];
  if (amount > most) throw new Fault('refused', `over the limit of ${most} ${of}`);
}

/** Running totals, for limits that several values share. */
export class Budget {
  readonly #spent = new Map<Limit, number>();

  /** Gives the new total. */
  spend(limit: Limit, amount: number): number {
    const total = (this.#spent.get(limit) ?? 0) + amount;
    enforce(limit, total);
    this.#spent.set(limit, total);
    return total;
  }
}
