// The source of every AWS service: polls under the declared role, backs off, and reports.
import { isParameterPath } from '../../../config/reference.ts';
import type { AwsOrigin, Role } from '../../../config/spec.ts';
import { Backoff } from '../../../lib/backoff.ts';
import { sleep, type Clock } from '../../../lib/clock.ts';
import type { Finding } from '../../../lib/data.ts';
import { ownTurn, type Observer, type Source, type SourceContext } from '../source.ts';
import { faultOf } from './aws-errors.ts';
import { Clients, inRegion, regionsOf, type Endpoint } from './endpoint.ts';
import { Poller } from './poll.ts';
import type { Service } from './service.ts';

const ASK_AGAIN_IN_DOUBT = 2000;

/** Each service's SDK is loaded only if a source needs it. */
async function loadService(origin: AwsOrigin): Promise<Service> {
  switch (origin.service) {
    case 'aws-sm':
      return (await import('./secrets-manager.ts')).service;
    case 'aws-acm':
      return (await import('./acm.ts')).service;
    case 'aws-ssm': {
      const { service, pathService } = await import('./parameter-store.ts');
      return isParameterPath(origin) ? pathService : service;
    }
  }
}

interface Access {
  readonly own: Endpoint;
  readonly replica?: () => Endpoint;
  readonly poller: Poller;
}

let shared: Clients | undefined;

async function accessTo(service: Service, origin: AwsOrigin, role: Role, context: SourceContext): Promise<Access> {
  const clients = (shared ??= new Clients(context));
  const regions = await regionsOf(origin, context.environment);
  const own = clients.endpoint(service, inRegion(origin, regions.own), role, regions.sts);
  const { failover } = origin;
  const replicaIn = (region: string): Endpoint => {
    // Without a session, it is STS that did not answer, so the replica's region is asked for one.
    const stsRegion = own.identity.session.fresh ? regions.sts : region;
    return clients.endpoint(service, inRegion(origin, region), role, stsRegion);
  };
  const replica = failover === undefined ? undefined : () => replicaIn(failover);
  return { own, replica, poller: new Poller({ own, replica, now: () => clients.transport.now() }, context) };
}

/** A replica that cannot be read would otherwise show only in an outage. */
async function checkReplica(replica: Endpoint, { id }: AwsOrigin): Promise<Finding> {
  const finding = (result: Finding['result'], text: string): Finding => ({
    result,
    check: 'failover',
    detail: `${id} in ${replica.region}: ${text}`,
  });
  try {
    const { revision } = await replica.read();
    return revision ? finding('ok', `has version ${revision.id}`) : finding('warn', 'there is no replica. Create it');
  } catch (error) {
    return finding('warn', faultOf(error).message);
  }
}

export async function awsSource(origin: AwsOrigin, role: Role, context: SourceContext): Promise<Source> {
  const service = await loadService(origin);
  const { clock, random } = context;
  const interval = context.pollInterval * service.intervals;
  const backoff = new Backoff(1000, Math.max(interval, 10_000), random);
  const jitteredInterval = (): number => interval * (0.9 + random() / 5);
  let access: Access | undefined;
  const open = async (): Promise<Access> => {
    const opened = access ?? (await accessTo(service, origin, role, context));
    return (access ??= opened);
  };

  /** Gives the time until the next poll. */
  async function poll(observer: Observer): Promise<number> {
    await ownTurn();
    const asOf = clock.now();
    const outcome = await open()
      .then(({ poller }) => poller.poll())
      .catch(faultOf);
    if (outcome instanceof Error) {
      observer.failed(`cannot read the AWS ${service.noun} ${origin.id}: ${outcome.message}`, outcome.reason);
      return backoff.next();
    }
    // Nothing is reported, so a refresh stays open until the doubt is settled.
    if (!outcome) return Math.min(ASK_AGAIN_IN_DOUBT * service.intervals, interval);
    observer.read(outcome, asOf);
    const failover = access?.poller.failover;
    if (failover) observer.failed(`for the AWS ${service.noun} ${origin.id}, ${failover.message}`, failover.reason);
    else observer.working();
    // A pod that waits for its secret to be created should not wait a whole interval.
    if (outcome.state === 'absent') return Math.min(backoff.next(), jitteredInterval());
    backoff.reset();
    return jitteredInterval();
  }

  return {
    round: inRounds(clock, context.pollInterval * 1.1, poll),
    async check() {
      try {
        const { own, replica } = await open();
        const detail = `${origin.id} is read as ${await own.identity.introduce()}`;
        return [
          { result: 'ok', check: 'identity', detail },
          ...(replica ? [await checkReplica(replica(), origin)] : []),
        ];
      } catch (error) {
        return [{ result: 'fail', check: 'identity', detail: faultOf(error).message }];
      }
    },
  };
}

/**
 * Turns a poll, which gives the time until the next one, into rounds. A wait is spread over rounds of `longest` each,
 * since the liveness probe takes a round that outlasts the poll interval for a stuck one.
 */
export function inRounds(
  clock: Clock,
  longest: number,
  poll: (observer: Observer) => Promise<number>,
): Source['round'] {
  let left = 0;
  return async (observer, interrupt) => {
    if (left <= 0) left = await poll(observer);
    await sleep(clock, Math.min(left, longest), interrupt);
    left = interrupt.aborted ? 0 : left - longest;
  };
}
