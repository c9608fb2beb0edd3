// Quick delivery for pods with no RBAC. The kubelet updates a mounted Secret about once a minute, but at once when the
// pod changes. So when a Secret or ConfigMap changes, this annotates the injected pods whose sidecar mounts it.
//
// The annotation is not the one that `fleet --refresh` sets and waits for, so neither can be taken for the other.
import { call } from '../../kube/request.ts';
import { asObject, pathOf } from '../../kube/watch.ts';
import { withDeadline } from '../../lib/clock.ts';
import { formatMetric, type Metric, type Sample } from '../../lib/server/metrics.ts';
import { renewedConnection } from '../webhook/cluster.ts';
import { Annotator, type PatchPod } from './annotator.ts';
import { Follower, metadataOnly, type Context, type Subscription } from './follow.ts';
import { MountingPods, isNewer, type SourceResource } from './mounting-pods.ts';

const WRITE_DEADLINE = 15_000;
/** A pod that has no node yet gets the newest values when it starts. */
const LIVE_PODS = 'spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed';

const WATCHING: Metric = {
  name: 'refresh_mounts_watching',
  type: 'gauge',
  help: '1 while pods, Secrets and ConfigMaps are all being watched.',
};
const PODS: Metric = { name: 'refresh_mounts_pods', type: 'gauge', help: 'Injected pods that mount a source.' };
const PENDING: Metric = { name: 'refresh_mounts_pending_pods', type: 'gauge', help: 'Pods that wait to be annotated.' };
const WRITES: Metric = { name: 'refresh_mounts_writes_total', type: 'counter', help: 'Attempts to annotate a pod.' };

function podPatcher({ environment, clock }: Context): PatchPod {
  const connection = renewedConnection(environment, clock, WRITE_DEADLINE);
  return ({ namespace, name }, body) =>
    withDeadline(clock, WRITE_DEADLINE, async (signal) => {
      const path = `${pathOf({ resource: 'pods', namespace })}/${name}`;
      const accept = metadataOnly('PartialObjectMetadata');
      return asObject(
        await call(await connection(), { method: 'PATCH', patchType: 'merge', path, accept, body, signal }),
      );
    });
}

const podSubscription = (namespace: string | undefined, pods: MountingPods): Subscription => ({
  collection: { resource: 'pods', namespace },
  selectors: { fieldSelector: LIVE_PODS },
  onList: (objects) => pods.replaceAll(objects),
  onEvent: ({ type, object }) => (type === 'DELETED' ? pods.podDeleted(object) : pods.podChanged(object)),
});

const sourceSubscription = (
  resource: SourceResource,
  namespace: string | undefined,
  pods: MountingPods,
): Subscription => ({
  collection: { resource, namespace },
  isMetadataOnly: true,
  async onList(objects, since) {
    // What changed before this process started is left to the kubelet.
    if (since === undefined) return;
    for await (const object of objects)
      if (isNewer(object.metadata.resourceVersion, since)) pods.sourceChanged(resource, object);
  },
  onEvent: ({ object }) => pods.sourceChanged(resource, object),
});

export class MountRefresher {
  readonly #annotator: Annotator;
  readonly #pods: MountingPods[] = [];
  readonly #followers: Follower[] = [];

  /** With no namespaces, it serves all. */
  constructor(namespaces: readonly string[], context: Context) {
    this.#annotator = new Annotator(podPatcher(context), context);
    for (const namespace of namespaces.length > 0 ? namespaces : [undefined]) {
      const pods = new MountingPods((pod) => this.#annotator.add(pod));
      const subscriptions = [
        podSubscription(namespace, pods),
        sourceSubscription('secrets', namespace, pods),
        sourceSubscription('configmaps', namespace, pods),
      ];
      this.#pods.push(pods);
      this.#followers.push(...subscriptions.map((subscription) => new Follower(subscription, context)));
    }
  }

  get isWatching(): boolean {
    return this.#followers.every(({ isWorking }) => isWorking);
  }

  /** It never ends. */
  async run(): Promise<void> {
    await Promise.all(this.#followers.map((follower) => follower.run()));
  }

  renderMetrics(): string {
    const { writes, pendingPods } = this.#annotator;
    const results = Object.entries(writes).map(([result, count]): Sample => [{ result }, count]);
    return [
      formatMetric(WATCHING, [[{}, Number(this.isWatching)]]),
      formatMetric(PODS, [[{}, this.#pods.reduce((total, { size }) => total + size, 0)]]),
      formatMetric(PENDING, [[{}, pendingPods]]),
      formatMetric(WRITES, results),
    ].join('');
  }
}
