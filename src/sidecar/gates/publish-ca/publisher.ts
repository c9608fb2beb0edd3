// PUBLISH_CA: a leaf waits until its CA is in every target. A target is an object with a caBundle, such as a webhook
// configuration. Each has a TargetKeeper, which watches it and patches in what merge.ts computes.
import type { X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { CaTarget } from '../../../config/spec.ts';
import { checkObjectAccess } from '../../../kube/access.ts';
import type { ObjectApi } from '../../../kube/object.ts';
import { hasStatus } from '../../../kube/request.ts';
import type { Finding } from '../../../lib/data.ts';
import type { Environment, Runtime } from '../../../lib/runtime.ts';
import { certificatesFromPem } from '../../../pki/certificate.ts';
import { issuersOf } from '../../reconcile/volume-contents.ts';
import type { Gate, GateContext } from '../gate.ts';
import { neededCas, publicationOf, type CaNeeds, type Publication } from './published-condition.ts';
import { heldCas } from './target-contents.ts';
import { TargetKeeper } from './target-keeper.ts';
import { addressOf, labelOf, requestFailure, targetApi } from './target-kinds.ts';
import { stateOf, type TargetState } from './target-view.ts';
import { timingOf, type PublisherSettings } from './timing.ts';

/** Keeps one bundle's CAs in the targets of PUBLISH_CA. */
export interface CaPublisher {
  /** Answers at once from what it has seen, and goes on working towards these needs. */
  publish(needs: CaNeeds): Publication;
  /** Reads the targets again now. */
  refresh(): void;
  stop(): void;
}

export interface PublisherContext extends Runtime {
  readonly environment: Environment;
  readonly resyncInterval: number;
}

const fingerprintsOf = (needs: CaNeeds): string[] => neededCas(needs).map(({ fingerprint256 }) => fingerprint256);

export function startPublisher(
  settings: PublisherSettings,
  context: Omit<PublisherContext, 'environment'>,
  onChange: () => void,
  apiFor: (target: CaTarget) => ObjectApi,
): CaPublisher {
  const timing = timingOf(settings, context.resyncInterval);
  let needs: CaNeeds = { inUse: [] };
  let answered: Publication | undefined;
  let isAnswering = false;

  function publication(): Publication {
    const reports = keepers.map((keeper) => keeper.report());
    return publicationOf(reports, needs, timing);
  }
  // Leases are renewed and targets listed all the time, and the reconcile need not run for that.
  const notify = (): void => {
    if (!isAnswering && !isDeepStrictEqual(publication(), answered)) onChange();
  };
  const keepers = settings.publishCa.map((target) => new TargetKeeper(target, apiFor(target), context, timing, notify));

  return {
    publish(next) {
      const isNew = !isDeepStrictEqual(fingerprintsOf(needs), fingerprintsOf(next));
      needs = next;
      isAnswering = true;
      if (isNew) for (const keeper of keepers) keeper.need(neededCas(next));
      isAnswering = false;
      return (answered = publication());
    },
    refresh: () => keepers.forEach((keeper) => keeper.refresh()),
    stop: () => keepers.forEach((keeper) => keeper.stop()),
  };
}

/** `onChange` is called whenever `publish` may answer differently. */
export function openPublisher(
  settings: PublisherSettings,
  context: PublisherContext,
  onChange: () => void,
): CaPublisher {
  return startPublisher(settings, context, onChange, (target) => targetApi(target, context.environment));
}

/** Permissions and the state of each target, for `certferry check`. */
export async function checkTargets(
  { publishCa }: PublisherSettings,
  { environment }: PublisherContext,
  signal: AbortSignal,
): Promise<Finding[]> {
  return (await Promise.all(publishCa.map((target) => checkTarget(target, environment, signal)))).flat();
}

const VERBS = ['get', 'list', 'watch', 'patch'];
const check = 'publishing';

/** Annotations that ask cert-manager or OpenShift to replace the caBundle. */
const RIVALS =
  /^(cert-manager\.io\/inject-(ca-from|ca-from-secret|apiserver-ca)|service\.beta\.openshift\.io\/inject-cabundle)$/;

function describe(label: string, state: TargetState): Finding {
  if (state.is === 'invalid') return { result: 'fail', check, detail: state.problem.message };
  if (state.is !== 'present')
    return { result: 'warn', check, detail: `${label} does not exist yet, or has no webhooks. Check the name` };
  const count = heldCas(state.contents).length;
  const rival = Object.keys(state.object.metadata.annotations ?? {}).find((key) => RIVALS.test(key));
  return rival
    ? { result: 'warn', check, detail: `${label} asks another controller to set its caBundle. Remove ${rival}` }
    : { result: 'ok', check, detail: `${label} can take a CA, and holds ${count} now` };
}

async function checkTarget(target: CaTarget, environment: Environment, signal: AbortSignal): Promise<Finding[]> {
  const findings: Finding[] = [];
  const api = targetApi(target, environment);
  try {
    findings.push(await checkObjectAccess(environment, () => addressOf(target), VERBS, signal));
    const { object } = await api.list(signal);
    findings.push(describe(labelOf(target), stateOf(target, object)));
  } catch (error) {
    const isReported = hasStatus(error, 403) && findings[0]?.result === 'fail';
    if (!isReported) findings.push({ result: 'fail', check, detail: requestFailure(target, 'list', error).message });
  } finally {
    api.close?.();
  }
  return findings;
}

export function openGate({ spec, dependencies, wake }: GateContext, open = openPublisher): Gate {
  const publisher = open(spec, dependencies, wake);
  let inUse: { readonly pem: string; readonly issuers: X509Certificate[] } | undefined;
  return {
    admit({ candidate, present, ledger }) {
      const pem = issuersOf(ledger.current, present).join('\n');
      if (pem !== inUse?.pem) inUse = { pem, issuers: certificatesFromPem(pem) };
      return publisher.publish({ wanted: candidate?.trust, inUse: inUse.issuers });
    },
    refresh: () => publisher.refresh(),
    stop: () => publisher.stop(),
  };
}
