// A pod's standing and its trouble with the Lease, as the condition `Cleared`.
import { failed, passed, pending, type StepResult } from '../../../api/conditions.ts';
import { explainRequest, hasStatus } from '../../../kube/request.ts';
import { isoTime } from '../../../lib/clock.ts';
import type { Standing } from './standing.ts';

export function describeStanding(standing: Standing): StepResult {
  switch (standing.is) {
    case 'needless':
      return passed('CanaryNotNeeded');
    case 'failingAlready':
      return passed('CanaryNotNeeded', 'the application fails on the files that it has, so it takes the newest set');
    case 'mine':
      return passed('CanaryClaimed');
    case 'passed':
      return passed('CanaryPassed', `the newest set passed its trial in the pod ${standing.verdict.pod}`);
    case 'unclaimed':
      return pending('AwaitingCanary', 'the newest set waits for a pod that is healthy on proven files to claim it');
    case 'claimed': {
      const { pod, until } = standing.claim;
      const set = standing.forThisSet ? 'the newest set' : 'another set';
      return pending('AwaitingCanary', `the pod ${pod} is trying ${set}; its claim lapses at ${isoTime(until)}`);
    }
    case 'failed': {
      const { pod, cause = 'it gave no cause' } = standing.verdict;
      return failed('CanaryFailed', `the newest set failed its trial in the pod ${pod}: ${cause}`);
    }
    case 'lapsed': {
      const pods = standing.claims.map(({ pod }) => pod).join(' and ');
      return failed(
        'CanaryFailed',
        `the pods ${pods} tried the newest set and gave no verdict, so it counts as failed`,
      );
    }
  }
}

export function missingLease(name: string, namespace: string | undefined): StepResult {
  const manifest = JSON.stringify({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name, namespace },
  });
  const fix = `Create it in the pod's namespace: echo '${manifest}' | kubectl apply -f -`;
  return failed('CanaryLeaseMissing', `the Lease ${name} does not exist. ${fix}`);
}

export function leaseFailure(name: string, verb: 'list' | 'watch' | 'patch', error: unknown): StepResult {
  const fix = 'Grant get, list, watch and patch on that name, in the resource leases of the group coordination.k8s.io';
  const message = `cannot ${verb === 'patch' ? 'patch' : 'read'} the Lease ${name}: ${explainRequest(error, verb, fix)}`;
  return failed(hasStatus(error, 403) ? 'CanaryLeaseForbidden' : 'CanaryLeaseUnreachable', message);
}
