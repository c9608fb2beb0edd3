// CANARY: a new set waits until one replica has tried it. The protocol is in src/sidecar/gates/canary.
import { hostname } from 'node:os';
import type { Gate, GateContext } from '../gate.ts';
import { ReplicaTracker } from './canary-replica.ts';
import { describeStanding } from './describe.ts';
import { Participant } from './participant.ts';
import { admits } from './standing.ts';

export async function openGate({ spec, dependencies, wake }: GateContext): Promise<Gate> {
  const { pod, clock } = dependencies;
  const lease = await dependencies.openLease(spec.canary ?? '');
  const tracker = new ReplicaTracker(spec, { name: pod.name ?? hostname(), uid: pod.uid });
  const participant = new Participant(lease, dependencies, wake);
  return {
    admit(input) {
      const standing = participant.step(tracker.look(input, clock.elapsed()));
      const mayWrite = admits(standing);
      const { trouble } = lease;
      const isWaiting = standing.is === 'unclaimed' || standing.is === 'claimed';
      if (trouble && isWaiting) return { ...trouble, mayWrite };
      // What would hold the next set is worth knowing now. An outage may be over by then.
      const lasts = trouble && trouble.reason !== 'CanaryLeaseUnreachable';
      const warnings = lasts ? [{ reason: trouble.reason, message: trouble.message }] : [];
      return { ...describeStanding(standing), mayWrite, warnings };
    },
    refresh: () => lease.relist(),
    stop: () => participant.stop(),
  };
}
