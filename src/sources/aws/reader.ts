import { fromTemporaryCredentials } from '@aws-sdk/credential-providers';
import { sleep, withDeadline } from '../../core/clock.ts';
import { Fault } from '../../core/errors.ts';
import type { Role } from '../../core/spec.ts';
import type { SourceContext } from '../source.ts';
import { explainAws, isDenied } from './errors.ts';
import { choosePodIdentity, sessionName, type PodIdentity } from './pod-identity.ts';
import { Session, type Credentials } from './session.ts';
import { AWS_DEADLINE, type ClientConfig } from './transport.ts';

const NAME_WAIT = 1000;

type Way = 'itself' | 'exchange' | 'assume';

/** A role as partition, account and final name. The ARN of a session drops the role's path, so paths are left out. */
function roleOf(arn: string): string | undefined {
  const [, partition, , , account, resource = ''] = arn.split(':');
  const [type, ...path] = resource.split('/');
  const name = type === 'role' ? path.at(-1) : type === 'assumed-role' ? path[0] : undefined;
  return name && `${partition}:${account}:${name}`;
}

/** The identity that reads secrets: the declared role or nothing, or the pod's own if no role is declared. */
export class Reader {
  readonly #role: Role;
  readonly #context: SourceContext;
  readonly #config: ClientConfig;
  readonly #session: Session;
  #pod?: PodIdentity;
  #podArn?: string;
  #way?: Way;
  #logged?: string;

  constructor(role: Role, context: SourceContext, config: ClientConfig) {
    this.#role = role;
    this.#context = context;
    this.#config = config;
    this.#session = new Session(() => withDeadline(context.clock, AWS_DEADLINE, () => this.#obtain()), context.clock);
  }

  credentials(): Promise<Credentials> {
    return this.#session.credentials();
  }

  /** Drops credentials that AWS no longer accepts. */
  forget(): void {
    this.#session.forget();
  }

  /** Who reads and how, as far as it is known. */
  get name(): string {
    const { roleArn } = this.#role;
    if (!roleArn || this.#way === 'itself') return this.#podName;
    return `${roleArn} (${this.#way === 'exchange' ? 'by the web identity token' : `assumed from ${this.#podName}`})`;
  }

  /** Like `name`, but asks STS if it has to. */
  async introduce(): Promise<string> {
    const credentials = await this.credentials();
    if (!this.#role.roleArn) this.#podArn ??= await this.#whoIs(credentials);
    return this.name;
  }

  get #podName(): string {
    const origin = this.#pod?.origin ?? "the pod's own identity";
    return this.#podArn ? `${this.#podArn}, by ${origin}` : origin;
  }

  async #whoIs(credentials: Credentials): Promise<string> {
    return (await import('./caller.ts')).callerArn(credentials, this.#config);
  }

  async #obtain(): Promise<Credentials> {
    const pod = (this.#pod ??= await choosePodIdentity(this.#context, this.#config));
    this.#podArn ??= pod.arn;
    const { roleArn } = this.#role;
    try {
      const credentials = await (roleArn ? this.#become(roleArn, pod) : pod.fetch());
      // Without a role, the name costs a call to STS. Reading must not depend on that, so it waits only a moment.
      await Promise.race([this.#log(credentials), sleep(this.#context.clock, NAME_WAIT)]);
      return credentials;
    } catch (error) {
      if (isDenied(error)) this.#way = undefined;
      throw new Fault('failed', this.#describe(error, pod));
    }
  }

  async #become(roleArn: string, pod: PodIdentity): Promise<Credentials> {
    const { externalId } = this.#role;
    const isRole = (arn: string | undefined): boolean => arn !== undefined && roleOf(arn) === roleOf(roleArn);
    if (pod.exchange && !externalId && !isRole(pod.arn) && this.#way !== 'assume') {
      try {
        return this.#by('exchange', await pod.exchange(roleArn));
      } catch (error) {
        if (!isDenied(error) || !pod.arn) throw error;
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
    return this.#by(
      'assume',
      await fromTemporaryCredentials({ masterCredentials, params, clientConfig: this.#config })(),
    );
  }

  #by(way: Way, credentials: Credentials): Credentials {
    this.#way = way;
    return credentials;
  }

  async #log(credentials: Credentials): Promise<void> {
    if (!this.#role.roleArn) this.#podArn ??= await this.#whoIs(credentials).catch(() => undefined);
    if (this.#logged !== this.name)
      this.#context.log.info({ identity: this.name }, `reading AWS secrets as ${this.name}`);
    this.#logged = this.name;
  }

  #describe(error: unknown, pod: PodIdentity): string {
    const { roleArn, externalId } = this.#role;
    if (!roleArn) return `cannot get credentials from ${this.#podName}: ${explainAws(error)}`;
    const problem = `cannot become ${roleArn} from ${this.#podName}: ${explainAws(error)}`;
    if (!isDenied(error)) return problem;
    const actions = {
      'container credentials': 'sts:AssumeRole and sts:TagSession',
      'web identity': 'sts:AssumeRoleWithWebIdentity or sts:AssumeRole',
    }[pod.kind as string];
    const condition = externalId ? ', with this external ID' : '';
    return `${problem}. The role's trust policy must allow that identity ${actions ?? 'sts:AssumeRole'}${condition}`;
  }
}
