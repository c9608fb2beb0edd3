// The credentials with which AWS sources sign: how the declared role is reached, and how its session is renewed.
import { fromTemporaryCredentials } from '@aws-sdk/credential-providers';
import type { Role } from '../../../config/spec.ts';
import { withDeadline } from '../../../lib/clock.ts';
import { within, type Fault } from '../../../lib/errors.ts';
import type { SourceContext } from '../source.ts';
import { failure, faultOf, isError, isOutage } from './aws-errors.ts';
import { chooseOwnIdentity, sessionName, type OwnIdentity } from './pod-credentials.ts';
import { AWS_DEADLINE, type ClientConfig, type Credentials, type Transport } from './transport.ts';

const NAME_WAIT = 3000;
// Past one request's deadline, so that a silent server is reported by the request that met it.
const SESSION_DEADLINE = AWS_DEADLINE + 5000;

type Way = 'itself' | 'exchange' | 'assume';

/** A role as partition, account and final name. The ARN of a session drops the role's path, so paths are left out. */
function roleOf(arn: string): string | undefined {
  const [, partition, , , account, resource = ''] = arn.split(':');
  const [type, ...path] = resource.split('/');
  const name = type === 'role' ? path.at(-1) : type === 'assumed-role' ? path[0] : undefined;
  return name && `${partition}:${account}:${name}`;
}

/** An account that does not know the cluster's OIDC provider rejects the token, where another denies the role. */
const isRefusal = ({ reason }: Fault): boolean => reason === 'AwsAccessDenied' || reason === 'AwsIdentityTokenRejected';

/** The credentials of every AWS source: the declared role's or none, or the pod's own if no role is declared. */
export class RoleCredentials {
  readonly session: Session;
  readonly #role: Role;
  readonly #stsRegion: string;
  readonly #context: SourceContext;
  readonly #config: () => ClientConfig;
  #pod?: OwnIdentity;
  #podArn?: string;
  #way?: Way;
  #logged?: string;

  constructor(role: Role, stsRegion: string, transport: Transport, context: SourceContext) {
    this.#role = role;
    this.#stsRegion = stsRegion;
    this.#context = context;
    this.#config = () => transport.config(stsRegion);
    const obtain = (): Promise<Credentials> =>
      withDeadline(context.clock, SESSION_DEADLINE, () => transport.withRightClock(() => this.#obtain()));
    this.session = new Session(obtain, () => transport.now());
  }

  /** Who reads and how, as far as it is known. */
  get name(): string {
    const { roleArn } = this.#role;
    if (!roleArn || this.#way === 'itself') return this.#podName;
    return `${roleArn} (${this.#way === 'exchange' ? 'by the web identity token' : `assumed from ${this.#podName}`})`;
  }

  /** Like `name`, but asks STS if it has to. Reading does not depend on that answer, so neither does this. */
  async introduce(): Promise<string> {
    const credentials = await this.session.credentials();
    if (this.#role.roleArn || this.#podArn) return this.name;
    try {
      this.#podArn = await withDeadline(this.#context.clock, NAME_WAIT, () => this.#whoIs(credentials));
      return this.name;
    } catch {
      return `${this.name} (STS did not give its name, and is not needed)`;
    }
  }

  get #podName(): string {
    const origin = this.#pod?.origin ?? "the pod's own identity";
    return this.#podArn ? `${this.#podArn}, by ${origin}` : origin;
  }

  async #whoIs(credentials: Credentials): Promise<string> {
    return (await import('./caller.ts')).callerArn(credentials, this.#config());
  }

  async #obtain(): Promise<Credentials> {
    const pod = (this.#pod ??= await chooseOwnIdentity(this.#context, this.#config));
    this.#podArn ??= pod.arn;
    const { roleArn } = this.#role;
    try {
      const credentials = await (roleArn ? this.#become(roleArn, pod) : pod.fetch());
      if (this.#logged !== this.name)
        this.#context.log.info({ identity: this.name }, `reading AWS secrets as ${this.name}`);
      this.#logged = this.name;
      return credentials;
    } catch (error) {
      if (isRefusal(faultOf(error))) this.#way = undefined;
      throw this.#describe(error, pod);
    }
  }

  async #become(roleArn: string, pod: OwnIdentity): Promise<Credentials> {
    const { externalId } = this.#role;
    const isRole = (arn: string | undefined): boolean => arn !== undefined && roleOf(arn) === roleOf(roleArn);
    if (pod.exchange && !externalId && !isRole(pod.arn) && this.#way !== 'assume') {
      try {
        return this.#by('exchange', await pod.exchange(roleArn));
      } catch (error) {
        if (!isRefusal(faultOf(error)) || !pod.arn) throw error;
      }
    }
    const masterCredentials = await pod.fetch();
    // Asked at each renewal: the role behind a profile or an endpoint can change.
    this.#podArn = pod.arn ?? (await this.#whoIs(masterCredentials));
    if (isRole(this.#podArn)) return this.#by('itself', masterCredentials);
    const params = {
      RoleArn: roleArn,
      ExternalId: externalId,
      RoleSessionName: sessionName(this.#context.environment),
    };
    const assume = fromTemporaryCredentials({ masterCredentials, params, clientConfig: this.#config() });
    return this.#by('assume', await assume());
  }

  #by(way: Way, credentials: Credentials): Credentials {
    this.#way = way;
    return credentials;
  }

  #describe(error: unknown, pod: OwnIdentity): Fault {
    const { roleArn, externalId } = this.#role;
    const attempt = roleArn ? `cannot become ${roleArn}` : 'cannot get credentials';
    const fault = within(`${attempt} from ${this.#podName}`, faultOf(error));
    if (isOutage(fault) && pod.kind !== 'node role') {
      const route = `This needs STS in ${this.#stsRegion}, which a private cluster reaches by a VPC endpoint`;
      return failure('AwsUnavailable', `${fault.message}. ${route}`);
    }
    if (isError(error, 'InvalidIdentityTokenException') || isError(error, 'InvalidIdentityToken')) {
      const fix = "Register the cluster's OIDC provider in the role's account, with the audience sts.amazonaws.com";
      return failure('AwsIdentityTokenRejected', `${fault.message}. ${fix}`);
    }
    if (fault.reason !== 'AwsAccessDenied') return fault;
    const actions = {
      'container credentials': 'sts:AssumeRole and sts:TagSession',
      'web identity': `sts:AssumeRoleWithWebIdentity${roleArn ? ' or sts:AssumeRole' : ''}`,
    }[pod.kind as string];
    const condition = externalId ? ', with this external ID' : '';
    const fix = `The role's trust policy must allow that identity ${actions ?? 'sts:AssumeRole'}${condition}`;
    return failure('AwsRoleRefused', `${fault.message}. ${fix}`);
  }
}

const RENEW_BEFORE = 5 * 60_000;

/**
 * Credentials that are fetched once for all callers and renewed before they expire. The SDK's own cache is not used:
 * it hides a failed renewal behind expired credentials.
 */
export class Session {
  readonly #fetch: () => Promise<Credentials>;
  readonly #now: () => number;
  #held?: Credentials;
  #fetching?: Promise<Credentials>;

  /** `now` is the time by AWS's clock, which set the expiry. */
  constructor(fetch: () => Promise<Credentials>, now: () => number) {
    this.#fetch = fetch;
    this.#now = now;
  }

  /** The credentials, if they need no renewal. */
  get fresh(): Credentials | undefined {
    const expiry = this.#held?.expiration?.getTime() ?? Infinity;
    return expiry - this.#now() > RENEW_BEFORE ? this.#held : undefined;
  }

  async credentials(): Promise<Credentials> {
    const { fresh } = this;
    if (fresh) return fresh;
    this.#fetching ??= this.#fetch().finally(() => (this.#fetching = undefined));
    return (this.#held = await this.#fetching);
  }

  forget(): void {
    this.#held = undefined;
  }
}
