// The one place where a service's client is made, and so the one place that decides whose credentials it signs with.
import type { AwsOrigin, Role } from '../../../config/spec.ts';
import { quote, type Fault } from '../../../lib/errors.ts';
import type { Environment } from '../../../lib/runtime.ts';
import type { SourceContext } from '../source.ts';
import { failure, faultOf, isRefusedByKms, refusedIdentity } from './aws-errors.ts';
import { readProfile } from './pod-credentials.ts';
import { RoleCredentials } from './role-credentials.ts';
import type { Answer, Revision, SdkClient, Service, RevisionState } from './service.ts';
import { Transport } from './transport.ts';

/** What all AWS sources of a process share, so that each does not cost a client and a call to STS. */
export class Clients {
  readonly transport: Transport;
  readonly #context: SourceContext;
  readonly #credentials = new Map<string, RoleCredentials>();
  readonly #clients = new Map<string, SdkClient>();

  constructor(context: SourceContext) {
    this.#context = context;
    this.transport = new Transport(context);
  }

  endpoint(service: Service, origin: AwsOrigin & { region: string }, role: Role, stsRegion: string): Endpoint {
    const { roleArn, externalId } = role;
    const identityKey = JSON.stringify([stsRegion, roleArn, externalId]);
    const identity =
      this.#credentials.get(identityKey) ??
      new RoleCredentials({ roleArn, externalId }, stsRegion, this.transport, this.#context);
    this.#credentials.set(identityKey, identity);

    const clientKey = JSON.stringify([identityKey, origin.service, origin.region]);
    // Marked as memoized, or the client would keep a second copy that `forget` cannot reach.
    const credentials = Object.assign(() => identity.session.credentials(), { memoized: true });
    const client =
      this.#clients.get(clientKey) ?? new service.Client({ ...this.transport.config(origin.region), credentials });
    this.#clients.set(clientKey, client);
    return new Endpoint(service, origin, identity, client, this.transport);
  }
}

/** One value in one region, as one identity reads it. */
export class Endpoint {
  readonly identity: RoleCredentials;
  readonly region: string;
  readonly #service: Service;
  readonly #origin: AwsOrigin;
  readonly #client: SdkClient;
  readonly #transport: Transport;

  constructor(
    service: Service,
    origin: AwsOrigin & { region: string },
    identity: RoleCredentials,
    client: SdkClient,
    transport: Transport,
  ) {
    this.identity = identity;
    this.region = origin.region;
    this.#service = service;
    this.#origin = origin;
    this.#client = client;
    this.#transport = transport;
  }

  async read(last?: Answer): Promise<Answer> {
    try {
      return await this.#call(() => this.#service.read(this.#client, this.#origin, last));
    } catch (error) {
      const fault = this.#service.explain?.(error) ?? faultOf(error);
      if (fault.reason === 'AwsCredentialsRejected') this.identity.session.forget();
      throw fault.reason === 'AwsAccessDenied' ? this.#denial(error) : fault;
    }
  }

  /** A policy may allow only the read itself, so any failure leaves this unknown. */
  async revisionState(revision: Revision): Promise<RevisionState> {
    const ask = async (): Promise<RevisionState | undefined> =>
      this.#service.revisionState?.(this.#client, this.#origin, revision);
    return (await this.#call(ask).catch(() => undefined)) ?? 'unknown';
  }

  async #call<T>(work: () => Promise<T>): Promise<T> {
    await this.identity.session.credentials();
    return this.#transport.withRightClock(() => {
      this.#client.config.systemClockOffset = this.#transport.clockOffset;
      return work();
    });
  }

  #denial(error: unknown): Fault {
    const { noun, actions } = this.#service;
    const arn = refusedIdentity(error);
    const { name } = this.identity;
    const denied = `access is denied to ${arn && !name.includes('arn:') ? `${arn}, by ${name}` : name}`;
    if (isRefusedByKms(error))
      return failure('AwsKeyUnusable', `${denied}. Allow that identity kms:Decrypt on the ${noun}'s key`);
    const sentences = [
      denied,
      `Either that identity lacks ${actions} on it, or the ${noun} does not exist: under a narrow policy AWS gives one answer for both`,
      this.#service.hint?.(this.#origin),
      'So ?optional does not forgive this, and any files stay as they are',
    ];
    return failure('AwsAccessDenied', sentences.filter(Boolean).join('. '));
  }
}

/** Credentials from one partition, such as China or GovCloud, mean nothing in another. */
const partitionOf = (region: string): string | undefined => /^(cn|eusc|\w+-gov|\w+-iso\w*)-/.exec(region)?.[1];

/** Where a value is read, and where STS is asked: in the pod's region, the only one that a private cluster may reach. */
export async function regionsOf(origin: AwsOrigin, environment: Environment): Promise<{ own: string; sts: string }> {
  const given = environment.AWS_REGION || environment.AWS_DEFAULT_REGION || (await readProfile(environment)).region;
  const pod = given !== undefined && /^[a-z0-9-]{1,40}$/i.test(given) ? given.toLowerCase() : undefined;
  const own = origin.region ?? pod;
  if (own === undefined) {
    const problem = given ? `${quote(given)} is not a region` : 'no region is set';
    throw failure('AwsSettingsWrong', `${problem}. Set AWS_REGION, add ?region=, or use the ARN`);
  }
  if (own === origin.failover) {
    const fix = "Add ?region= for the secret's own, or give ?failover that of its replica";
    throw failure('AwsSettingsWrong', `?failover names ${own}, where the secret is read anyway. ${fix}`);
  }
  return { own, sts: pod !== undefined && partitionOf(pod) === partitionOf(own) ? pod : own };
}

/** The same value in another region. A replica's ARN differs in nothing else. */
export function inRegion(origin: AwsOrigin, region: string): AwsOrigin & { region: string } {
  return { ...origin, region, id: origin.id.replace(/^(arn:[^:]+:[^:]+:)[^:]+/, `$1${region}`) };
}
