// The Secret `certferry-NAME`, in which the last proven set of each bundle outlives its pods. Its format is stored
// data: every later release must read it. It holds what the sources gave and not the files, so a pod that reads it
// checks it like any source, and shapes the files by its own settings.
import * as v from 'valibot';
import {
  canBeKept,
  keptSecretOf,
  sourcesOf,
  type BundleSpec,
  type Origin,
  type Reference,
} from '../../../config/spec.ts';
import type { ObjectApi } from '../../../kube/object.ts';
import { explainRequest, hasStatus } from '../../../kube/request.ts';
import { fromBase64 } from '../../../lib/base64.ts';
import { withDeadline } from '../../../lib/clock.ts';
import type { Reading } from '../../../lib/data.ts';
import { Fault } from '../../../lib/errors.ts';
import type { Readings } from '../../bundle/inputs.ts';
import { readOnce, readingOf } from '../../sources/source.ts';
import { versionOf } from '../../sources/watcher.ts';
import type { GateDependencies } from '../gate.ts';

const REQUEST_DEADLINE = 5000;
const SOURCE_DEADLINE = 15_000;
/** Kubernetes allows no more in one Secret. */
const MOST_BYTES = 1024 * 1024;

const KEPT_SOURCE = v.object({
  reference: v.string(),
  /** Null for an optional source that was absent. It ends up in requests and logs, so it is held to a strict form. */
  version: v.nullable(v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/))),
  /** Only for a Secret or a ConfigMap. Values are in base64. */
  fields: v.optional(v.array(v.object({ name: v.string(), value: v.string() }))),
});

const KEPT_SET = v.object({
  format: v.literal(1),
  /** The set's name, as in the Lease. */
  set: v.string(),
  /** For people: who kept it, and when. */
  pod: v.string(),
  keptAt: v.string(),
  sources: v.array(KEPT_SOURCE),
});

export type KeptSet = v.InferOutput<typeof KEPT_SET>;
type KeptSource = v.InferOutput<typeof KEPT_SOURCE>;

/** One bundle's part of the Secret. */
export interface KeptEntry {
  readonly resourceVersion: string;
  readonly kept?: KeptSet;
  /** The Secret has a key for the bundle, whether or not it can be understood. */
  readonly exists: boolean;
  /** The size of the other bundles' parts. */
  readonly otherBytes: number;
}

export const missingSecret = (name: string): string =>
  `the Secret ${name} does not exist. Create it in the pod's namespace: kubectl create secret generic ${name}`;

/** The sources that are kept. An expectation always comes from its live source, and so does a variable that the kubelet sets. */
export function keptReferences(spec: BundleSpec, podNamespace: string | undefined): Reference[] {
  if (spec.discovered) return [];
  const references = sourcesOf({ ...spec, expectIssuer: [], watchVariables: [] });
  return references.filter(({ origin }) => canBeKept(origin, podNamespace));
}

export function toKeptSource({ label, origin }: Reference, readings: Readings): KeptSource {
  const reading = readings.get(label);
  const kept = { reference: label, version: versionOf(reading) };
  if (origin.kind === 'aws' || reading?.state !== 'present') return kept;
  return { ...kept, fields: [...reading.fields].map(([name, bytes]) => ({ name, value: bytes.toString('base64') })) };
}

export function parseKeptSet(text: string): KeptSet | undefined {
  try {
    return v.parse(KEPT_SET, JSON.parse(text));
  } catch {
    // Both parsers quote their input, which here holds keys.
    return undefined;
  }
}

function decodeField({ name, value }: { name: string; value: string }): [string, Buffer] {
  const bytes = fromBase64(value);
  if (!bytes) throw new Fault('refused', 'a kept value is not base64');
  return [name, bytes];
}

/** Reads and writes one bundle's part of the Secret. */
export class KeptSecret {
  readonly name: string;
  readonly references: readonly Reference[];
  readonly #key: string;
  readonly #spec: BundleSpec;
  readonly #api: Pick<ObjectApi, 'get' | 'patch'>;
  readonly #dependencies: GateDependencies;

  constructor(spec: BundleSpec, api: Pick<ObjectApi, 'get' | 'patch'>, dependencies: GateDependencies) {
    this.name = keptSecretOf(spec.canary ?? '');
    this.references = keptReferences(spec, dependencies.pod.namespace);
    this.#key = `${spec.name}.json`;
    this.#spec = spec;
    this.#api = api;
    this.#dependencies = dependencies;
  }

  async read(): Promise<KeptEntry> {
    const { clock } = this.#dependencies;
    const { metadata, data } = await withDeadline(clock, REQUEST_DEADLINE, (signal) => this.#api.get(signal));
    const values = new Map(Object.entries(data ?? {}).map(([key, text]) => [key, Buffer.from(String(text), 'base64')]));
    const own = values.get(this.#key);
    values.delete(this.#key);
    return {
      resourceVersion: metadata.resourceVersion,
      kept: own && parseKeptSet(own.toString()),
      exists: own !== undefined,
      otherBytes: [...values.values()].reduce((total, { length }) => total + length, 0),
    };
  }

  /** Replaces the entry if the Secret is still as it was read. A set that does not fit still removes the one before it. */
  async replace({ resourceVersion, exists, otherBytes }: KeptEntry, kept: KeptSet): Promise<void> {
    const bytes = Buffer.from(JSON.stringify(kept));
    const fits = otherBytes + bytes.length <= MOST_BYTES;
    if (fits || exists) {
      const body = { metadata: { resourceVersion }, data: { [this.#key]: fits ? bytes.toString('base64') : null } };
      await withDeadline(this.#dependencies.clock, REQUEST_DEADLINE, (signal) => this.#api.patch(body, signal));
    }
    if (!fits) throw new Fault('refused', 'the proven set does not fit in the 1 MiB that a Secret may hold');
  }

  /** The readings of a kept source. For AWS, the kept version is fetched under the bundle's own role. */
  async restore({ origin }: Reference, { version, fields = [] }: KeptSource): Promise<Reading> {
    if (version === null) return { state: 'absent' };
    if (origin.kind !== 'aws') return readingOf(version, () => new Map(fields.map(decodeField)));
    // A parameter's name may end in a label, which the version replaces.
    const id = origin.service === 'aws-ssm' ? origin.id.replace(/:[\w.-]+$/, '') : origin.id;
    return this.readSource({ ...origin, id, version, stage: undefined });
  }

  /** Asks a source afresh. */
  readSource(origin: Origin): Promise<Reading> {
    const { clock, openSource } = this.#dependencies;
    return withDeadline(clock, SOURCE_DEADLINE, async (signal) =>
      readOnce(await openSource(origin, this.#spec), signal),
    );
  }

  /** Why a request failed, and what to do about it. */
  explain(verb: 'get' | 'patch', error: unknown): string {
    if (hasStatus(error, 404)) return missingSecret(this.name);
    const cause = explainRequest(error, verb, 'Grant get and patch on secrets of that name');
    return `cannot ${verb === 'get' ? 'read' : 'update'} the Secret ${this.name}: ${cause}`;
  }
}
