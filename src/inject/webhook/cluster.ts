// What the webhook asks the API server. A review waits for these answers, so each is quick or is given up.
import type { V1ResourceAttributes, V1SubjectAccessReview } from '@kubernetes/client-node';
import { connect, type ApiRequest, type Connection } from '../../kube/connection.ts';
import { call, hasStatus } from '../../kube/request.ts';
import { withDeadline, type Clock } from '../../lib/clock.ts';
import { Fault, explain } from '../../lib/errors.ts';
import type { Environment, Runtime } from '../../lib/runtime.ts';

/** Long enough for the pods of one ReplicaSet to share an answer, and short enough that a new Role counts soon. */
const ACCESS_LIFETIME = 5000;
const PLATFORM_LIFETIME = 3_600_000;
/** A connection holds the token that it was made with, and the kubelet replaces that well before it expires. */
const CONNECTION_LIFETIME = 60_000;
const MOST_CACHE_ENTRIES = 10_000;

export interface ServiceAccount {
  readonly namespace: string;
  readonly name: string;
}

export type Permission = V1ResourceAttributes & { readonly resource: string; readonly verb: string };

export interface Cluster {
  /** Rejects if the API server gives no answer. */
  allows(account: ServiceAccount, permission: Permission, useCache: boolean): Promise<boolean>;
  isOpenShift(): Promise<boolean>;
  /** The 35 of 1.35. Nothing if the API server does not say. */
  minorVersion(): Promise<number | undefined>;
}

/** Remembers answers for a while. Callers who ask while one is on its way share it. */
export class ExpiringCache<T> {
  readonly #entries = new Map<string, { readonly answer: Promise<T>; readonly askedAt: number }>();
  readonly #clock: Clock;
  readonly #lifetime: number;

  constructor(clock: Clock, lifetime: number) {
    this.#clock = clock;
    this.#lifetime = lifetime;
  }

  get(key: string, ask: () => Promise<T>): Promise<T> {
    const now = this.#clock.elapsed();
    // A Map keeps the order of insertion, so the oldest come first.
    for (const [oldest, { askedAt }] of this.#entries) {
      if (now - askedAt < this.#lifetime && this.#entries.size < MOST_CACHE_ENTRIES) break;
      this.#entries.delete(oldest);
    }
    const known = this.#entries.get(key);
    if (known) return known.answer;
    const entry = { answer: ask(), askedAt: now };
    this.#entries.set(key, entry);
    // A failure is not remembered.
    entry.answer.catch(() => this.#entries.get(key) === entry && this.#entries.delete(key));
    return entry.answer;
  }
}

/** Gives a connection that is kept open, and replaced every minute. No request on it may take longer than `timeout`. */
export function renewedConnection(environment: Environment, clock: Clock, timeout: number): () => Promise<Connection> {
  const connections = new ExpiringCache<Connection>(clock, CONNECTION_LIFETIME);
  return () =>
    connections.get('', async () => {
      const connection = await connect(environment);
      clock.after(CONNECTION_LIFETIME + timeout, () => connection.close());
      return connection;
    });
}

export function openCluster(environment: Environment, { clock, log }: Runtime, timeout: number): Cluster {
  const access = new ExpiringCache<boolean>(clock, ACCESS_LIFETIME);
  const platform = new ExpiringCache<boolean>(clock, PLATFORM_LIFETIME);
  const platformAttempts = new ExpiringCache<boolean>(clock, ACCESS_LIFETIME);
  const versions = new ExpiringCache<number | undefined>(clock, CONNECTION_LIFETIME);
  const connection = renewedConnection(environment, clock, timeout);

  const ask = <Reply>(request: Omit<ApiRequest, 'signal'>): Promise<Reply> =>
    withDeadline(clock, timeout, async (signal) => call<Reply>(await connection(), { ...request, signal }));

  async function review({ namespace, name }: ServiceAccount, resourceAttributes: Permission): Promise<boolean> {
    const user = `system:serviceaccount:${namespace}:${name}`;
    const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'];
    const { status } = await ask<V1SubjectAccessReview>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
      body: { spec: { user, groups, resourceAttributes } },
    });
    // An authorizer that timed out gives no verdict either. RBAC says the same of a binding whose Role is missing.
    const failure = status?.allowed || status?.denied ? undefined : status?.evaluationError;
    if (failure && !/not found/.test(failure)) throw new Fault('failed', `the authorizer failed: ${failure}`);
    return status?.allowed === true;
  }

  async function servesSecurityContextConstraints(): Promise<boolean> {
    try {
      await ask({ path: '/apis/security.openshift.io' });
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return false;
      throw error;
    }
  }

  /** A control plane that emulates an earlier release has that release's features. EKS writes "35+". */
  async function askMinorVersion(): Promise<number | undefined> {
    const { minor, emulationMinor } = await ask<{ minor?: string; emulationMinor?: string }>({ path: '/version' });
    return parseInt(emulationMinor || minor || '') || undefined;
  }

  function assumeKubernetes(error: unknown): false {
    log.warn({}, `cannot tell whether this cluster is OpenShift, so it is taken not to be: ${explain(error)}`);
    return false;
  }

  return {
    allows: (account, permission, useCache) =>
      useCache
        ? access.get(JSON.stringify([account, permission]), () => review(account, permission))
        : review(account, permission),
    minorVersion: () => versions.get('', askMinorVersion).catch(() => undefined),
    isOpenShift: () =>
      platformAttempts.get('', () => platform.get('', servesSecurityContextConstraints).catch(assumeKubernetes)),
  };
}
