import type { CaTarget } from '../../../config/spec.ts';
import { checkObjectAccess } from '../../../kube/access.ts';
import { hasStatus } from '../../../kube/request.ts';
import type { Finding } from '../../../lib/data.ts';
import type { Environment } from '../../../lib/runtime.ts';
import { addressOf, requestFailure, targetApi } from './target-api.ts';
import { heldCas } from './target-contents.ts';
import { labelOf } from './target-kinds.ts';
import { stateOf, type TargetState } from './target-view.ts';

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

/** Changes nothing. */
export async function checkTarget(target: CaTarget, environment: Environment, signal: AbortSignal): Promise<Finding[]> {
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
