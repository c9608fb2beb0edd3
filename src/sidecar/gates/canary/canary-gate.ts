// CANARY: a new set waits until one replica has tried it, and the last proven set is kept for new pods.
//
//   records.ts, lease.ts         what the Lease holds, and its watch and writes
//   replica.ts                   what the protocol needs to know of this pod
//   clearance.ts, protocol.ts    the protocol, with no I/O: may this pod take the set, and what must it write?
//   participant.ts               carries out the protocol's answers
//   kept-set.ts                  what the kept Secret holds; keeper.ts writes it, and first-set.ts reads it
import { hostname } from 'node:os';
import { pending, type Warning } from '../../../api/conditions.ts';
import { keptSecretOf, sourcesOf, type BundleSpec } from '../../../config/spec.ts';
import { checkAccess } from '../../../kube/access.ts';
import { withConnection } from '../../../kube/connection.ts';
import { listOne, objectApi, type ObjectApi } from '../../../kube/object.ts';
import { hasStatus } from '../../../kube/request.ts';
import type { Finding } from '../../../lib/data.ts';
import type { Environment } from '../../../lib/runtime.ts';
import type { Gate, GateContext, GateDecision, GateInput } from '../gate.ts';
import { admits, describeClearance } from './clearance.ts';
import { FirstSetChooser } from './first-set.ts';
import { Keeper } from './keeper.ts';
import { KeptSecret, keptReferences, missingSecret } from './kept-set.ts';
import { SharedLease, missingLease } from './lease.ts';
import { Participant } from './participant.ts';
import { ReplicaTracker } from './replica.ts';

const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };

/** The two objects of one canary. The simulation passes its own. */
interface CanaryObjects {
  readonly lease: SharedLease;
  readonly secretApi: Pick<ObjectApi, 'get' | 'patch'>;
}

/** Bundles that name the same Lease share its watch. */
const leases = new Map<string, SharedLease>();

const secretApiOf = (canary: string, environment: Environment): ObjectApi =>
  objectApi(environment, (namespace) => ({ resource: 'secrets', namespace, name: keptSecretOf(canary) }));

function openObjects({ spec: { canary: name = '' }, dependencies }: GateContext): CanaryObjects {
  const leaseApi = objectApi(dependencies.environment, (namespace) => ({ ...LEASES, namespace, name }));
  const lease = leases.get(name) ?? new SharedLease(name, leaseApi, dependencies);
  leases.set(name, lease);
  return { lease, secretApi: secretApiOf(name, dependencies.environment) };
}

export function openGate(context: GateContext, { lease, secretApi } = openObjects(context)): Gate {
  const { spec, dependencies, wake } = context;
  const { pod, clock } = dependencies;
  const tracker = new ReplicaTracker(spec, { name: pod.name ?? hostname(), uid: pod.uid });
  const participant = new Participant(lease, dependencies, wake);
  const secret = new KeptSecret(spec, secretApi, dependencies);
  const keeper = new Keeper(secret, context);
  const chooser = new FirstSetChooser(secret, lease, context);
  const keepsSets = secret.references.length > 0;

  function firstSet(input: GateInput): GateDecision['firstSet'] {
    const haveAllAnswered = sourcesOf(spec).every(({ label }) => input.readings.has(label));
    return keepsSets && !input.ledger.current && haveAllAnswered ? chooser.choose(input) : undefined;
  }

  function warnings({ ledger }: GateInput): Warning[] {
    const { trouble } = lease;
    // What would hold the next set is worth knowing now. An outage may be over by then.
    const lasting = trouble?.reason === 'CanaryLeaseUnreachable' ? undefined : trouble;
    return [lasting, keeper.warning, ledger.proven ? undefined : chooser.warning].flatMap((warning) =>
      warning ? { reason: warning.reason, message: warning.message } : [],
    );
  }

  return {
    admit(input) {
      const clearance = participant.step(tracker.observe(input, clock.elapsed()));
      if (keepsSets && lease.isRead) keeper.step(input, lease.records, lease.time.now);
      const choice = firstSet(input);
      if (choice === 'undecided') return { ...pending('ReadingKeptSet'), mayWrite: false, firstSet: choice };
      const mayWrite = admits(clearance);
      const isWaiting = clearance.is === 'unclaimed' || clearance.is === 'claimed';
      if (lease.trouble && isWaiting) return { ...lease.trouble, mayWrite };
      return { ...describeClearance(clearance), mayWrite, warnings: warnings(input), firstSet: choice };
    },
    refresh() {
      lease.relist();
      keeper.refresh();
    },
    async stop() {
      chooser.stop();
      await Promise.all([participant.stop(), keeper.stop()]);
    },
  };
}

/** For `certferry check`. Without the kept Secret the canary still works, so that is only a warning. */
export function checkCanary(spec: BundleSpec, environment: Environment, signal: AbortSignal): Promise<Finding[]> {
  const name = spec.canary ?? '';
  return withConnection(environment, async (connection) => {
    const { namespace } = connection;

    async function checkLease(): Promise<Finding[]> {
      const target = { ...LEASES, namespace, name };
      const access = await checkAccess(connection, target, ['get', 'list', 'watch', 'patch'], signal);
      if (access.result !== 'ok' || (await listOne(connection, target, signal)).object) return [access];
      if ((await checkAccess(connection, target, ['create'], signal)).result === 'ok') return [access];
      return [access, { result: 'fail', check: 'canary', detail: missingLease(name).message }];
    }

    async function checkSecret(): Promise<Finding[]> {
      if (keptReferences(spec, namespace).length === 0) return [];
      const target = { resource: 'secrets', namespace, name: keptSecretOf(name) };
      const access = await checkAccess(connection, target, ['get', 'patch'], signal);
      if (access.result !== 'ok') return [{ ...access, result: 'warn' }];
      try {
        await secretApiOf(name, environment).get(signal);
        return [access];
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
        return [access, { result: 'warn', check: 'canary', detail: missingSecret(target.name) }];
      }
    }

    return [...(await checkLease()), ...(await checkSecret())];
  });
}
