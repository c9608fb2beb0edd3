// Gathers what the verdict needs from the pods of one list.
import { labelOf } from '../../config/parse-reference.ts';
import { FORCE_ANNOTATION, type KubernetesOrigin } from '../../config/spec.ts';
import { hasStatus, parseObject } from '../../kube/request.ts';
import { sleep } from '../../lib/clock.ts';
import { Fault, explain } from '../../lib/errors.ts';
import type { FleetQuery } from '../fleet-query.ts';
import { reportOn, type PodReport } from '../fleet-report.ts';
import { finding, findingOf, type Finding, type Need } from '../judge/answer.ts';
import type { Pod } from '../judge/listed-pod.ts';
import type { ListedPod, Observation, SidecarReply } from '../judge/observation.ts';
import { checkUnasked } from '../judge/pod-checks.ts';
import { judge, type Verdict } from '../judge/pod-verdict.ts';
import { UNSEEN_SIDECAR, type Sidecar } from '../judge/sidecar-spec.ts';
import { request, type Api } from './api-request.ts';
import { annotate, type Refresher } from './refresher.ts';
import { unreadable, type SidecarApi, type StatusReader } from './sidecar-client.ts';

/** For a sidecar that is still inspecting its files. They add up to about five seconds. */
const PAUSES = [25, 50, 100, 200, 400, 800, 1600, 1600];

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

export class PodAsker {
  readonly #context: AskContext;
  readonly #presentVersions = new PresentVersions();

  constructor(context: AskContext) {
    this.#context = context;
  }

  /** Asks, judges, and fetches what the verdict still needs until it needs no more. */
  async ask(listed: ListedPod): Promise<PodReport> {
    const { cluster, api, query, refresher, mayForce } = this.#context;
    const { pod } = listed;
    const hasMounts = pod.sidecars.some((one) => one.hasMountAccess || one.mounts.some((mount) => mount.showsRefresh));
    if (query.refresh) refresher.choose(pod, hasMounts);
    let seen = await this.#observe(listed);
    if (mayForce) seen = await this.#force(seen);
    const pauses = [...PAUSES];
    let hasRefreshed = false;
    for (;;) {
      const verdict = this.#judge(seen);
      const lookUps = verdict.needs.filter((need) => need.action === 'look-up');
      const refreshes = verdict.needs.filter((need) => need.action === 'refresh');
      if (lookUps.length > 0) {
        for (const { object } of lookUps) await this.#presentVersions.lookUp(api, object);
      } else if (refreshes.length > 0 && !hasRefreshed) {
        hasRefreshed = true;
        seen = await this.#refresh(seen, refreshes);
      } else if (pauses.length > 0 && verdict.needs.some(({ action }) => action === 'ask-again')) {
        await sleep(api.clock, pauses.shift() ?? 0);
        seen = await this.#observe(listed);
      } else return reportOn(cluster, seen, verdict, query.keepsBundles);
    }
  }

  #sidecarsToAsk({ phase, sidecars, lacksSidecar }: Pod): readonly Sidecar[] {
    if (phase === 'terminating' || phase === 'unscheduled') return [];
    if (sidecars.length > 0) return sidecars;
    // Whoever chose it by its labels may know of a sidecar that its spec does not show.
    const { selector, used } = this.#context.query;
    return selector && used.length === 0 && lacksSidecar !== 'never-injected' ? [UNSEEN_SIDECAR] : [];
  }

  async #observe({ pod, listedAt, sharedPorts }: ListedPod): Promise<Observation> {
    const replies: SidecarReply[] = [];
    for (const sidecar of this.#sidecarsToAsk(pod)) replies.push(await this.#askSidecar(pod, sidecar));
    const forced = this.#context.forced.get(pod.uid);
    return { pod, listedAt, sharedPorts, replies, forced, presentVersions: this.#presentVersions.known };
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

  async #refresh(seen: Observation, needs: readonly (Need & { action: 'refresh' })[]): Promise<Observation> {
    const { query, refresher } = this.#context;
    const isOptional = needs.every((need) => need.isOptional);
    if (query.isReadOnly || (isOptional && !query.wait)) return seen;
    const touchesPod = needs.some((need) => need.touchesPod);
    if (!refresher.choose(seen.pod, touchesPod)) return seen;
    const refreshed = await this.#observe(seen);
    if (!isOptional || !refreshed.replies.some(({ failure }) => failure)) return refreshed;
    refresher.forget(seen.pod);
    return seen;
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

  #judge(seen: Observation): Verdict {
    try {
      return judge(seen, this.#context.query);
    } catch {
      // Such as a certificate in the status that does not parse.
      const failed = withFailure(seen, ({ port }) => findingOf(unreadable(port), 'StatusUnreadable'));
      return judge(failed, this.#context.query);
    }
  }
}

const withFailure = (seen: Observation, failure: (sidecar: Sidecar) => Finding): Observation => ({
  ...seen,
  replies: seen.replies.map(({ sidecar }) => ({ sidecar, failure: failure(sidecar) })),
});

/** Reads only the object's metadata. Gives null if that fails: most operators may not read Secrets. */
async function readPresentVersion(api: Api, { namespace, kind, name }: KubernetesOrigin): Promise<string | null> {
  try {
    const { body } = await request(api, {
      path: `/api/v1/namespaces/${namespace}/${kind}s/${name}`,
      accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1',
      right: `"get" on ${kind}s`,
      deadline: 5000,
    });
    return (parseObject(body) as { metadata?: { resourceVersion?: string } }).metadata?.resourceVersion ?? null;
  } catch (error) {
    return hasStatus(error, 404) ? 'none' : null;
  }
}

/** The versions of objects during one pass over the pods. Each is read once. */
export class PresentVersions {
  readonly known = new Map<string, string | null>();
  readonly #reads = new Map<string, Promise<string | null>>();

  async lookUp(api: Api, object: KubernetesOrigin): Promise<void> {
    const label = labelOf(object);
    const read = this.#reads.get(label) ?? readPresentVersion(api, object);
    this.#reads.set(label, read);
    this.known.set(label, await read);
  }
}
