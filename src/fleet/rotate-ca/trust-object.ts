// A ConfigMap or Secret that holds the roots: what it holds now, and conditional edits of it.
import type { V1ObjectMeta } from '@kubernetes/client-node';
import { withConnection, type Connection } from '../../kube/connection.ts';
import { hasStatus, parseObject } from '../../kube/request.ts';
import type { Clock } from '../../lib/clock.ts';
import { Fault, quote, within } from '../../lib/errors.ts';
import type { Environment } from '../../lib/runtime.ts';
import type { ClusterName } from '../ask-fleet.ts';
import { request, type Request } from '../collect/api-request.ts';
import { CLAIM_ANNOTATION, checkStillOwn, checkTakeover, parseClaim, type Claim } from './claim.ts';
import { holdsRoot, isChain, withNewRoot, withoutOldRoot, type Roots } from './root-edits.ts';
import type { TrustReference } from './rotation-request.ts';

const DEADLINE = 30_000;
// An object holds 1 MiB, which JSON can spell at six times the length.
const MOST_BYTES = 8 * 1024 * 1024;
const MOST_CONFLICTS = 10;

export type Edit = 'add' | 'remove';

type Section = 'data' | 'binaryData';

interface StoredObject extends Partial<Record<Section, Readonly<Record<string, string>>>> {
  readonly metadata: V1ObjectMeta;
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

/** A merge patch, or nothing if there is nothing to change. */
type Patch = (Partial<Record<Section, Record<string, string>>> & { annotations?: object }) | undefined;

const claimOn = ({ metadata }: StoredObject): Claim | undefined => parseClaim(metadata.annotations?.[CLAIM_ANNOTATION]);

const settingClaim = (claim: Claim | null): Patch => ({
  annotations: { [CLAIM_ANNOTATION]: claim && JSON.stringify(claim) },
});

export interface TrustContext {
  readonly roots: Roots;
  readonly claim: Claim;
  readonly clock: Clock;
  readonly environment: Environment;
}

export class TrustObject {
  readonly cluster: ClusterName;
  readonly reference: TrustReference & { readonly namespace: string };
  readonly #context: TrustContext;
  /** An object that has lost the old root needs no edit, and is never claimed. */
  #claimState: 'none' | 'held' | 'reissuing' = 'none';

  constructor(cluster: ClusterName, reference: TrustObject['reference'], context: TrustContext) {
    this.cluster = cluster;
    this.reference = reference;
    this.#context = context;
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
      const state = this.#stateOf(object);
      if (state.pending.remove.length > 0) {
        checkEditable(object);
        this.#checkMayClaim(object);
        await this.#patch(this.#editing(object, state.pending.add.length > 0 ? 'add' : 'remove'), 'dry run');
      }
      return state;
    } catch (error) {
      throw within(this.label, error);
    }
  }

  /** Gives its state at that moment. */
  async claim(): Promise<TrustState> {
    const object = await this.#update((stored) => {
      if (this.#claimState === 'none' && this.#stateOf(stored).pending.remove.length === 0) return undefined;
      this.#checkMayClaim(stored);
      return claimOn(stored)?.run === this.#context.claim.run ? undefined : settingClaim(this.#context.claim);
    });
    const state = this.#stateOf(object);
    if (state.pending.remove.length > 0) this.#claimState = 'held';
    return state;
  }

  async checkClaim(): Promise<void> {
    if (this.#claimState !== 'none') await this.#updateAsOwner(() => undefined);
  }

  /** Why this run may not go on, if that is so. An object that cannot be read for a moment is not lost. */
  async lossOfClaim(): Promise<Fault | undefined> {
    const object = this.#claimState === 'none' ? undefined : await this.#read().catch(() => undefined);
    try {
      if (object) checkStillOwn(claimOn(object), this.#context.claim);
      return undefined;
    } catch (error) {
      return within(this.label, error);
    }
  }

  async beginReissue(): Promise<void> {
    if (this.#claimState === 'none') return;
    await this.#updateAsOwner(() => settingClaim({ ...this.#context.claim, isReissuing: true }));
    this.#claimState = 'reissuing';
  }

  async endReissue(): Promise<void> {
    if (this.#claimState !== 'reissuing') return;
    this.#claimState = 'held';
    const { claim } = this.#context;
    // The command may have replaced the object, and the annotation with it.
    await this.#update((stored) => ((claimOn(stored) ?? claim).run === claim.run ? settingClaim(claim) : undefined));
  }

  async edit(edit: Edit): Promise<void> {
    if (this.#claimState !== 'none') await this.#updateAsOwner((stored) => this.#editing(stored, edit));
  }

  async release(): Promise<void> {
    if (this.#claimState === 'none') return;
    this.#claimState = 'none';
    await this.#update((stored) => (claimOn(stored)?.run === this.#context.claim.run ? settingClaim(null) : undefined));
  }

  #checkMayClaim(object: StoredObject): void {
    if (this.#claimState !== 'none') return checkStillOwn(claimOn(object), this.#context.claim);
    const { kind, namespace, name } = this.reference;
    const removal = `kubectl -n ${namespace} annotate ${kind} ${name} ${CLAIM_ANNOTATION}-`;
    checkTakeover(claimOn(object), this.#context.claim, removal);
  }

  #stateOf(object: StoredObject): TrustState {
    const { from, to } = this.#context.roots;
    const fields = this.#trustFields(object);
    const withOld = fields.filter(({ value }) => holdsRoot(value, from));
    const withoutNew = fields.filter(({ value }) => !holdsRoot(value, to));
    return {
      pending: { add: withoutNew.map(({ name }) => name), remove: withOld.map(({ name }) => name) },
      hasBegunRemoval: withOld.length < fields.length,
      risks: risksOf(object),
    };
  }

  #updateAsOwner(patchFor: (object: StoredObject) => Patch): Promise<StoredObject> {
    return this.#update((stored) => {
      checkStillOwn(claimOn(stored), this.#context.claim);
      return patchFor(stored);
    });
  }

  /**
   * Someone else's edit in between is kept: the object is read again, and the patch is made for that.
   * Gives the object as it was before the patch.
   */
  async #update(patchFor: (object: StoredObject) => Patch): Promise<StoredObject> {
    for (let conflicts = 0; ; conflicts++) {
      try {
        const object = await this.#read();
        await this.#patch(patchFor(object), object.metadata);
        return object;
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
    const { from, to } = this.#context.roots;
    const fields = candidates.filter(({ value }) => holdsRoot(value, from) || holdsRoot(value, to));
    if (fields.length > 0) return fields;
    const place = wanted === undefined ? 'it' : `its field ${quote(wanted)}`;
    throw refused(`${place} holds neither root as plain PEM. Check --from and --trust`);
  }

  #editing(object: StoredObject, edit: Edit): Patch {
    const { roots } = this.#context;
    const changes: NonNullable<Patch> = {};
    for (const { section, name, encoding, value } of this.#trustFields(object)) {
      if (edit === 'remove' && !holdsRoot(value, roots.to))
        throw refused(`the new root has gone from its field ${quote(name)}. Find what removed it`);
      const edited = (edit === 'add' ? withNewRoot : withoutOldRoot)(value, roots);
      if (!edited.equals(value)) changes[section] = { ...changes[section], [name]: edited.toString(encoding) };
    }
    return Object.keys(changes).length > 0 ? changes : undefined;
  }

  /** The patch applies only to the version in `condition`. */
  async #patch(patch: Patch, condition: V1ObjectMeta | 'dry run'): Promise<void> {
    if (!patch) return;
    const { annotations, ...sections } = patch;
    const resourceVersion = condition === 'dry run' ? undefined : condition.resourceVersion;
    await this.#send('patch', {
      method: 'PATCH',
      patchType: 'merge',
      query: { fieldManager: 'certferry', ...(condition === 'dry run' && { dryRun: 'All' }) },
      body: { metadata: { resourceVersion, annotations }, ...sections },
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
      (await request({ connection, clock: this.#context.clock }, wanted)).body;
    return withConnection(this.#context.environment, send, this.cluster.context);
  }
}

function checkEditable({ immutable, metadata }: StoredObject): void {
  const controller = controllerOf(metadata);
  if (controller)
    throw refused(
      `${controller} manages it, and would put it back. Make the three steps at its source, as "Rotate a CA" shows`,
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

/** Who else writes the object, and would put an edit back. */
export function controllerOf(metadata: V1ObjectMeta): string | undefined {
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
