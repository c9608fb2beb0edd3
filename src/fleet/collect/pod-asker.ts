// Asks a pod's sidecars, and gathers whatever else the verdict on it needs.
import type { V1ObjectMeta, V1Pod } from '@kubernetes/client-node';
import type { BundleStatus } from '../../api/status-schema.ts';
import { labelOf } from '../../config/parse-reference.ts';
import { FORCE_ANNOTATION, type KubernetesOrigin } from '../../config/spec.ts';
import { hasStatus, parseObject } from '../../kube/request.ts';
import { sleep } from '../../lib/clock.ts';
import { Fault, explain } from '../../lib/errors.ts';
import { queryFrom, type FleetQuery } from '../fleet-query.ts';
import { reportOn, type PodReport } from '../fleet-report.ts';
import { finding, findingOf, type Finding, type Need } from '../judge/answer.ts';
import { UNSEEN_SIDECAR, toPod, type Pod, type Sidecar } from '../judge/listed-pod.ts';
import type { ListedPod, Observation, PresentObject, SidecarReply } from '../judge/observation.ts';
import { checkUnasked } from '../judge/pod-checks.ts';
import { inContext, usesOrigin } from '../judge/pod-uses.ts';
import { judge, type PodVerdict } from '../judge/pod-verdict.ts';
import { request, type Api } from './api-request.ts';
import { Refresher, annotate } from './refresher.ts';
import { StatusReader, unreadable, type SidecarApi } from './sidecar-client.ts';

/** Before a sidecar that is busy is asked again. They add up to about five seconds. */
const PAUSES = [25, 50, 100, 200, 400, 800, 1600, 1600];
/** After this much of a pass, a sidecar that awaits something outside it is left for the next pass. */
const PATIENCE = 2000;
const LOOK_UP_DEADLINE = 5000;

export interface AskContext {
  readonly cluster: string;
  readonly api: SidecarApi;
  readonly query: FleetQuery;
  readonly statuses: StatusReader;
  readonly refresher: Refresher;
  /** By UID, the sets that this run has forced. */
  readonly forced: Map<string, readonly string[]>;
  /** Only the first pass forces, so that a set that comes later is never forced. */
  readonly mayForce: boolean;
}

function failureOf(error: unknown, pod: Pod, { port }: Sidecar): Finding {
  if (error instanceof Fault && error.reason) return findingOf(error, error.reason);
  if (pod.lacksSidecar) return checkUnasked(pod);
  const cause = `port ${port} is unreachable (${explain(error)})`;
  if (pod.sidecars.length === 0) return finding('NoSidecar', `it shows no certferry sidecar, and ${cause}`);
  return finding(
    'SidecarUnreachable',
    `${cause}. Check that certferry runs, and that firewalls and network policies let the API server reach the port or you may port-forward`,
  );
}

const withFailure = (seen: Observation, failure: (sidecar: Sidecar) => Finding): Observation => ({
  ...seen,
  replies: seen.replies.map(({ sidecar }) => ({ sidecar, failure: failure(sidecar) })),
});

/** Reads only the object's metadata. Gives null if that fails: most operators may not read Secrets. */
async function readMetadata(api: Api, { namespace, kind, name }: KubernetesOrigin): Promise<PresentObject | null> {
  try {
    const { body } = await request(api, {
      path: `/api/v1/namespaces/${namespace}/${kind}s/${name}`,
      accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1',
      right: `"get" on ${kind}s`,
      deadline: LOOK_UP_DEADLINE,
    });
    const { resourceVersion, creationTimestamp, managedFields } = (parseObject(body) as { metadata: V1ObjectMeta })
      .metadata;
    if (!resourceVersion) return null;
    // The metadata says who has set `immutable`, and hardly anyone sets it to false.
    const isImmutable = managedFields?.some(({ fieldsV1 = {} }) => 'f:immutable' in fieldsV1);
    return { version: resourceVersion, createdAt: creationTimestamp?.toString(), isImmutable };
  } catch (error) {
    return hasStatus(error, 404) ? { version: 'none' } : null;
  }
}

const hasMounts = ({ sidecars }: Pod): boolean =>
  sidecars.some(({ hasMountAccess, mounts }) => hasMountAccess || mounts.some((mount) => mount.showsRefresh));

/** One for each pass over a list of pods. */
export class PodAsker {
  readonly #context: AskContext;
  readonly #startedAt: number;
  /** Each object is read once in a pass. */
  readonly #lookUps = new Map<string, Promise<PresentObject | null>>();
  readonly #presentObjects = new Map<string, PresentObject | null>();

  constructor(context: AskContext) {
    this.#context = context;
    this.#startedAt = context.api.clock.elapsed();
  }

  /** Begins the refresh that the query asks for. `ask` finishes it, and reports if it fails. */
  async beginRefresh(listed: ListedPod): Promise<void> {
    const { api, query, refresher } = this.#context;
    const { pod } = listed;
    if (!query.refresh || !this.#isSurelyChosen(listed) || !this.#chooseForRefresh(pod, hasMounts(pod))) return;
    for (const sidecar of this.#sidecarsToAsk(pod).filter(({ unreachable }) => !unreachable))
      await refresher.refresh(api, pod, sidecar).catch(() => undefined);
  }

  /** Asks, judges, and fetches what the verdict still needs until it needs no more. */
  async ask(listed: ListedPod): Promise<PodReport> {
    const { cluster, api, query, mayForce } = this.#context;
    let seen = await this.#observe(listed);
    if (mayForce) seen = await this.#force(seen);
    const pauses = [...PAUSES];
    for (;;) {
      const verdict = this.#judge(seen);
      const lookUps = verdict.needs.filter((need) => need.action === 'look-up');
      if (lookUps.length > 0) {
        for (const { object } of lookUps) await this.#lookUp(object);
      } else if (this.#needsRefresh(seen.pod, verdict)) {
        seen = await this.#observe(listed);
      } else if (pauses.length > 0 && verdict.needs.some((need) => this.#isWorthPause(need))) {
        await sleep(api.clock, pauses.shift() ?? 0);
        seen = await this.#observe(listed);
      } else return reportOn(cluster, seen, verdict, query.keepsBundles);
    }
  }

  /** Another team's pod is not disturbed just because its sidecar might read the object of `--uses`. */
  #isSurelyChosen({ pod, contextNamespace }: ListedPod): boolean {
    const { used } = this.#context.query;
    return used.length === 0 || used.some((one) => usesOrigin(pod.sources, inContext(one, contextNamespace)) === 'yes');
  }

  /** False if that adds nothing. */
  #chooseForRefresh(pod: Pod, touchesPod: boolean): boolean {
    const { query, refresher } = this.#context;
    return !query.isReadOnly && refresher.choose(pod, touchesPod);
  }

  #needsRefresh(pod: Pod, { needs, bundles, isPassedOver }: PodVerdict): boolean {
    const refreshes = needs.filter((need) => need.action === 'refresh');
    const isAskedFor = this.#context.query.refresh && !isPassedOver && bundles.length > 0;
    if (refreshes.length === 0 && !isAskedFor) return false;
    return this.#chooseForRefresh(pod, (isAskedFor && hasMounts(pod)) || refreshes.some((need) => need.touchesPod));
  }

  #isWorthPause(need: Need): boolean {
    if (need.action !== 'ask-again') return false;
    return !need.mayLast || this.#context.api.clock.elapsed() - this.#startedAt < PATIENCE;
  }

  async #lookUp(object: KubernetesOrigin): Promise<void> {
    const label = labelOf(object);
    const lookUp = this.#lookUps.get(label) ?? readMetadata(this.#context.api, object);
    this.#lookUps.set(label, lookUp);
    this.#presentObjects.set(label, await lookUp);
  }

  #sidecarsToAsk({ phase, sidecars, lacksSidecar }: Pod): readonly Sidecar[] {
    if (phase === 'terminating' || phase === 'unscheduled') return [];
    if (sidecars.length > 0) return sidecars;
    // Whoever chose it by its labels may know of a sidecar that its spec does not show.
    const { selector, used } = this.#context.query;
    return selector && used.length === 0 && lacksSidecar !== 'never-injected' ? [UNSEEN_SIDECAR] : [];
  }

  async #observe(listed: ListedPod): Promise<Observation> {
    const { pod, listedAt, contextNamespace, sharedPorts } = listed;
    const replies: SidecarReply[] = [];
    for (const sidecar of this.#sidecarsToAsk(pod)) replies.push(await this.#askSidecar(pod, sidecar));
    const forced = this.#context.forced.get(pod.uid);
    return { pod, listedAt, contextNamespace, sharedPorts, replies, forced, presentObjects: this.#presentObjects };
  }

  async #askSidecar(pod: Pod, sidecar: Sidecar): Promise<SidecarReply> {
    const { api, statuses, refresher } = this.#context;
    if (sidecar.unreachable) return { sidecar, failure: finding('SidecarUnreachable', sidecar.unreachable) };
    try {
      const refresh = await refresher.refresh(api, pod, sidecar);
      return { sidecar, refresh, status: await statuses.read(api, { pod, port: sidecar.port }) };
    } catch (error) {
      return { sidecar, failure: failureOf(error, pod, sidecar) };
    }
  }

  async #force(seen: Observation): Promise<Observation> {
    const { api, forced } = this.#context;
    const sets = [...new Set(this.#judge(seen).bundles.flatMap(({ held }) => (held?.forceable ? held.set : [])))];
    if (sets.length === 0) return seen;
    try {
      await annotate(api, seen.pod, FORCE_ANNOTATION, sets.join(','));
    } catch (error) {
      const { reason, message } = findingOf(error, 'NotForceable');
      return withFailure(seen, () => finding(reason, `cannot force it: ${message}`));
    }
    forced.set(seen.pod.uid, sets);
    return { ...seen, forced: sets };
  }

  #judge(seen: Observation): PodVerdict {
    try {
      return judge(seen, this.#context.query);
    } catch {
      // Such as a certificate in the status that does not parse.
      const failed = withFailure(seen, ({ port }) => findingOf(unreadable(port), 'StatusUnreadable'));
      return judge(failed, this.#context.query);
    }
  }
}

export interface SecretAnswer {
  /** It is `no` only where something is seen or known to be old. */
  readonly answer: 'yes' | 'no' | 'unknown';
  readonly message: string;
  readonly bundles: readonly BundleStatus[];
}

/**
 * What `fleet --uses` says of one pod and one Secret, without a refresh or any other write. Under `mount` access that
 * cannot show that the pod has the Secret's present value, so it asks only whether the pod uses the files that it has.
 */
export async function askAboutSecret(
  api: SidecarApi,
  object: V1Pod,
  { namespace, name }: { readonly namespace: string; readonly name: string },
): Promise<SecretAnswer> {
  const pod = toPod(object);
  const query = await queryFrom({ uses: [`secret://${namespace}/${name}`], json: true, timeout: '0s' });
  const questions = query.questions.map((one) => (hasMounts(pod) ? { ...one, ask: () => [] } : one));
  const asker = new PodAsker({
    cluster: '',
    api,
    query: { ...query, questions, isReadOnly: true },
    statuses: new StatusReader(),
    refresher: new Refresher(false),
    forced: new Map(),
    mayForce: false,
  });
  const { answer, behind, bundles } = await asker.ask({ pod, listedAt: api.clock.now(), contextNamespace: namespace });
  return { answer: answer === 'unverified' ? 'unknown' : answer, message: behind?.message ?? '', bundles };
}
