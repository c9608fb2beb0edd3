// A ConfigMap or Secret that holds the roots: what it holds now, and conditional edits of it.
import { withConnection, type Connection } from '../../kube/connection.ts';
import { hasStatus, parseObject } from '../../kube/request.ts';
import type { Clock } from '../../lib/clock.ts';
import { Fault, quote, within } from '../../lib/errors.ts';
import type { Environment } from '../../lib/runtime.ts';
import type { ClusterName } from '../ask-fleet.ts';
import { request, type Request } from '../collect/api-request.ts';
import { holdsRoot, isChain, withNewRoot, withoutOldRoot, type Roots } from './root-edits.ts';
import type { TrustReference } from './rotation-request.ts';

const DEADLINE = 30_000;
// An object holds 1 MiB, which JSON can spell at six times the length.
const MOST_BYTES = 8 * 1024 * 1024;
const MOST_CONFLICTS = 10;

export type Edit = 'add' | 'remove';

type Section = 'data' | 'binaryData';

interface StoredObject extends Partial<Record<Section, Readonly<Record<string, string>>>> {
  readonly metadata: ObjectMetadata;
  readonly immutable?: boolean;
}

interface Field {
  readonly section: Section;
  readonly name: string;
  readonly encoding: BufferEncoding;
  readonly value: Buffer;
}

export interface TrustState {
  /** The names of the fields that each edit would change. */
  readonly pending: Readonly<Record<Edit, readonly string[]>>;
  /** Whether a field has lost the old root already. */
  readonly hasBegunRemoval: boolean;
  /** What else may rewrite it during the rotation. */
  readonly risks: readonly string[];
}

const refused = (message: string): Fault => new Fault('failed', message);

export class TrustObject {
  readonly cluster: ClusterName;
  readonly reference: TrustReference & { readonly namespace: string };
  readonly #roots: Roots;
  readonly #clock: Clock;
  readonly #environment: Environment;

  constructor(
    cluster: ClusterName,
    reference: TrustObject['reference'],
    { roots, clock, environment }: { roots: Roots; clock: Clock; environment: Environment },
  ) {
    this.cluster = cluster;
    this.reference = reference;
    this.#roots = roots;
    this.#clock = clock;
    this.#environment = environment;
  }

  get address(): string {
    const { kind, namespace, name } = this.reference;
    return `${kind}://${namespace}/${name}`;
  }

  get label(): string {
    return `${this.cluster.name}: ${this.address}`;
  }

  /** Throws unless the edits that remain can be made, and would last. The API server tries the next one, to no effect. */
  async inspect(): Promise<TrustState> {
    try {
      const object = await this.#read();
      const fields = this.#trustFields(object);
      const withOld = fields.filter(({ value }) => holdsRoot(value, this.#roots.from));
      const withoutNew = fields.filter(({ value }) => !holdsRoot(value, this.#roots.to));
      if (withOld.length > 0) {
        checkEditable(object);
        await this.#patch(object, withoutNew.length > 0 ? 'add' : 'remove', { dryRun: true });
      }
      return {
        pending: { add: withoutNew.map(({ name }) => name), remove: withOld.map(({ name }) => name) },
        hasBegunRemoval: withOld.length < fields.length,
        risks: risksOf(object),
      };
    } catch (error) {
      throw within(this.label, error);
    }
  }

  /** Someone else's edit in between is kept: the object is read again, and this edit is made on top of it. */
  async edit(edit: Edit): Promise<void> {
    for (let conflicts = 0; ; conflicts++) {
      try {
        return await this.#patch(await this.#read(), edit, { dryRun: false });
      } catch (error) {
        if (!hasStatus(error, 409) || conflicts === MOST_CONFLICTS) throw within(this.label, error);
      }
    }
  }

  /** As a sidecar reads CAs: ca.crt stands alone, and otherwise any field may hold some. */
  #trustFields(object: StoredObject): Field[] {
    const all = (['data', 'binaryData'] as const).flatMap((section) => {
      const encoding = section === 'data' && this.reference.kind === 'configmap' ? 'utf8' : 'base64';
      return Object.entries(object[section] ?? {}).map(([name, text]): Field => ({
        section,
        name,
        encoding,
        value: Buffer.from(text, encoding),
      }));
    });
    const wanted = this.reference.field ?? all.find(({ name }) => name === 'ca.crt')?.name;
    const candidates = all.filter(({ name, value }) => (wanted === undefined ? !isChain(value) : name === wanted));
    if (wanted !== undefined && candidates.length === 0) throw refused(`it has no field ${quote(wanted)}`);
    const { from, to } = this.#roots;
    const fields = candidates.filter(({ value }) => holdsRoot(value, from) || holdsRoot(value, to));
    if (fields.length > 0) return fields;
    const place = wanted === undefined ? 'it' : `its field ${quote(wanted)}`;
    throw refused(`${place} holds neither root as plain PEM. Check --from and --trust`);
  }

  async #patch(object: StoredObject, edit: Edit, { dryRun }: { dryRun: boolean }): Promise<void> {
    const changes: Partial<Record<Section, Record<string, string>>> = {};
    for (const { section, name, encoding, value } of this.#trustFields(object)) {
      if (edit === 'remove' && !holdsRoot(value, this.#roots.to))
        throw refused(`the new root has gone from its field ${quote(name)}. Find what removed it`);
      const edited = (edit === 'add' ? withNewRoot : withoutOldRoot)(value, this.#roots);
      if (!edited.equals(value)) changes[section] = { ...changes[section], [name]: edited.toString(encoding) };
    }
    if (Object.keys(changes).length === 0) return;
    const condition = dryRun ? {} : { metadata: { resourceVersion: object.metadata.resourceVersion } };
    await this.#send('patch', {
      method: 'PATCH',
      patchType: 'merge',
      query: { fieldManager: 'certferry', ...(dryRun && { dryRun: 'All' }) },
      body: { ...condition, ...changes },
    });
  }

  async #read(): Promise<StoredObject> {
    try {
      return parseObject(await this.#send('get', {})) as StoredObject;
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      throw refused(
        `it does not exist. If the pods share one elsewhere, write ${this.reference.kind}://NAMESPACE/NAME`,
      );
    }
  }

  /** A connection for each request, since a login may expire during a step. */
  #send(verb: string, details: Partial<Request>): Promise<Buffer> {
    const { kind, namespace, name } = this.reference;
    const path = `/api/v1/namespaces/${namespace}/${kind}s/${name}`;
    const wanted = { path, right: `"${verb}" on it`, deadline: DEADLINE, mostBytes: MOST_BYTES, ...details };
    const send = async (connection: Connection): Promise<Buffer> =>
      (await request({ connection, clock: this.#clock }, wanted)).body;
    return withConnection(this.#environment, send, this.cluster.context);
  }
}

function checkEditable({ immutable, metadata }: StoredObject): void {
  const controller = controllerOf(metadata);
  if (controller)
    throw refused(
      `${controller} manages it, and would put it back. Make the three steps at its source, as "Rotating a CA" shows`,
    );
  if (immutable) throw refused('it is immutable. Give the pods one that can be edited');
}

function risksOf({ metadata, data = {} }: StoredObject): string[] {
  const release = metadata.annotations?.['meta.helm.sh/release-name'];
  return [
    release !== undefined && `the next upgrade of the Helm release ${quote(release)} rewrites it`,
    'tls.key' in data && 'it holds a leaf too, and reissuing that must keep both roots. Better keep trust apart',
  ].filter((risk) => risk !== false);
}

// Who else writes an object, and would put an edit back.

export interface ObjectMetadata {
  readonly name: string;
  readonly resourceVersion: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly managedFields?: readonly { readonly manager?: string }[];
  readonly ownerReferences?: readonly { readonly kind: string; readonly name: string; readonly controller?: boolean }[];
}

/** The label or annotation of each controller that need not leave an owner reference. */
const MARKS: Readonly<Record<string, string>> = {
  'argocd.argoproj.io/tracking-id': 'Argo CD',
  'argocd.argoproj.io/instance': 'Argo CD',
  'kustomize.toolkit.fluxcd.io/name': 'Flux',
  'helm.toolkit.fluxcd.io/name': 'Flux',
  'cert-manager.io/certificate-name': 'cert-manager',
  'trust.cert-manager.io/bundle': 'trust-manager',
  'reconcile.external-secrets.io/data-hash': 'External Secrets',
  'reflector.v1.k8s.emberstack.com/reflects': 'Reflector',
  'replicator.v1.mittwald.de/replicated-from-version': 'kubernetes-replicator',
  'config.openshift.io/inject-trusted-cabundle': 'OpenShift',
  'service.beta.openshift.io/inject-cabundle': 'OpenShift',
};

export function controllerOf(metadata: ObjectMetadata): string | undefined {
  const { name, labels, annotations, ownerReferences, managedFields } = metadata;
  const owner = ownerReferences?.find(({ controller }) => controller);
  if (owner) return `the ${owner.kind} ${quote(owner.name)}`;
  if (name === 'kube-root-ca.crt') return 'Kubernetes';
  // Before 3.0, Argo CD leaves only a label that Helm sets too.
  if (managedFields?.some(({ manager }) => manager?.startsWith('argocd'))) return 'Argo CD';
  const marks = { ...labels, ...annotations };
  if (marks['kustomize.toolkit.fluxcd.io/reconcile'] === 'disabled') delete marks['kustomize.toolkit.fluxcd.io/name'];
  return Object.entries(MARKS).find(([mark]) => mark in marks)?.[1];
}
