// TRY_UPSTREAM: a client's new set waits until the servers that it calls take it.
import { failed, passed, pending, type StepResult, type Warning } from '../../api/conditions.ts';
import { showAddress, type Upstream } from '../../config/spec.ts';
import { Backoff } from '../../lib/backoff.ts';
import { sleep } from '../../lib/clock.ts';
import { reportBug } from '../../lib/errors.ts';
import { usageProblem } from '../../pki/usage.ts';
import type { SetContents } from '../bundle/plan-types.ts';
import type { FileSet, Gate, GateContext, GateInput, GateDecision } from './gate.ts';
import { tryUpstream, type Credentials, type Failure, type TryUpstream } from './upstream-client.ts';

/** An address may stand for several replicas, which come to trust a CA one after the other. */
const CONNECTIONS = 3;
const LONGEST_RETRY = 30_000;
/** MySQL blocks a client after 100 connections in a row that do not log in, so there the pauses go on doubling. */
const LONGEST_MYSQL_RETRY = 86_400_000;

const CLEARED: GateDecision = { ...passed('UpstreamsCleared'), mayWrite: true };
const held = (result: StepResult): GateDecision => ({ ...result, mayWrite: false, keepsRetiringCas: true });

/** What the application would connect with: a client's leaf, the set's own if it has one, and all of the pod's CAs. */
function credentialsOf(set: SetContents, otherBundles: readonly SetContents[]): Credentials {
  const sets = [set, ...otherBundles];
  const leaves = sets.flatMap((one) => one.leaves()).filter((leaf) => leaf.key());
  // A set whose own leaf is not for clients is tried with it all the same, unless another bundle has the client's.
  const leaf = leaves.find(({ chain }) => !usageProblem(chain, 'client')) ?? leaves[0];
  const ca = sets.flatMap((one) => one.cas()).join('');
  return { cert: leaf?.chain.join(''), key: leaf?.key(), ca: ca || undefined };
}

/** Whether the present set gets no further than the new one, so that waiting would keep nothing working. */
const failsAlike = (present: Failure | undefined, candidate: Failure): boolean =>
  present?.kind === 'refused' || (present?.kind === 'denied' && present.why === candidate.why);

/** One new set, tried again and again against the one in the volume. */
interface Attempt {
  readonly candidate: string;
  readonly present: string;
  readonly over: AbortController;
  decision: GateDecision;
}

class UpstreamGate implements Gate {
  readonly #context: GateContext;
  readonly #connect: TryUpstream;
  #attempt?: Attempt;
  /** What is to be said of a set for as long as it stays, because it went in unproven. */
  #unproven?: { readonly digest: string; readonly warnings?: readonly Warning[] };

  constructor(context: GateContext, connect: TryUpstream) {
    this.#context = context;
    this.#connect = connect;
  }

  admit({ candidate, present }: GateInput): GateDecision {
    const last = this.#attempt;
    if (last?.decision.mayWrite && last.candidate === present?.digest)
      this.#unproven = { digest: last.candidate, warnings: last.decision.warnings };
    if (!candidate || !present || candidate.digest === present.digest) {
      this.stop();
      return { ...CLEARED, warnings: this.#unproven?.digest === present?.digest ? this.#unproven?.warnings : [] };
    }
    if (last?.candidate === candidate.digest && last.present === present.digest) return last.decision;
    this.stop();
    this.#attempt = this.#start(candidate, present);
    return this.#attempt.decision;
  }

  refresh(): void {
    this.stop();
  }

  stop(): void {
    this.#attempt?.over.abort();
    this.#attempt = undefined;
  }

  #start(candidate: FileSet, present: FileSet): Attempt {
    const attempt = { candidate: candidate.digest, present: present.digest, over: new AbortController() };
    const [next, now] = this.#credentialsOf(candidate, present);
    // A new password beside the same certificates is nothing that a handshake could show.
    if (next.cert === now.cert && next.ca === now.ca) return { ...attempt, decision: CLEARED };
    const started = { ...attempt, decision: held(pending('TryingUpstream')) };
    void this.#keepTrying(started, candidate, present);
    return started;
  }

  #credentialsOf(candidate: FileSet, present: FileSet): [Credentials, Credentials] {
    const others = this.#context.otherBundles();
    return [credentialsOf(candidate, others), credentialsOf(present, others)];
  }

  /** The tries go on after a success too, because another gate may hold the set for a long time. */
  async #keepTrying(attempt: Attempt, candidate: FileSet, present: FileSet): Promise<void> {
    const { spec, dependencies, wake } = this.#context;
    const { signal } = attempt.over;
    const hasMysql = spec.tryUpstream.some(({ protocol }) => protocol === 'mysql');
    const backoff = new Backoff(1000, hasMysql ? LONGEST_MYSQL_RETRY : LONGEST_RETRY, dependencies.random);
    while (!signal.aborted) {
      try {
        // The other bundles may have changed since the last try.
        const [next, now] = this.#credentialsOf(candidate, present);
        const decisions = await Promise.all(spec.tryUpstream.map((one) => this.#judge(one, next, now, signal)));
        const warnings = decisions.flatMap((decision) => decision.warnings ?? []);
        attempt.decision = decisions.find(({ mayWrite }) => !mayWrite) ?? { ...CLEARED, warnings };
      } catch (error) {
        attempt.decision = held(failed('InternalError', reportBug(error, dependencies.log).message));
      }
      if (!signal.aborted) wake();
      await sleep(dependencies.clock, backoff.next(), signal);
    }
  }

  /** A few connections. It gives the first outcome that `settles` the question, or else the last. */
  async #sample(
    upstream: Upstream,
    credentials: Credentials,
    signal: AbortSignal,
    settles: (failure: Failure | undefined) => boolean,
  ): Promise<Failure | undefined> {
    for (let made = 1; ; made++) {
      const failure = await this.#connect(upstream, credentials, this.#context.dependencies.clock);
      if (made === CONNECTIONS || signal.aborted || settles(failure)) return failure;
    }
  }

  async #judge(upstream: Upstream, next: Credentials, now: Credentials, signal: AbortSignal): Promise<GateDecision> {
    // A URL's path or query may hold a token.
    const server = showAddress(upstream);
    const failure = await this.#sample(upstream, next, signal, (one) => one !== undefined);
    if (!failure) return CLEARED;
    if (failure.kind === 'unreachable')
      return held(
        failed('UpstreamUnreachable', `the new set waits, since it cannot be tried on ${server}: ${failure.why}`),
      );
    const before = await this.#sample(upstream, now, signal, (one) => !failsAlike(one, failure));
    if (!failsAlike(before, failure))
      return held(failed('UpstreamRefused', `the new set waits, since it fails with ${server}: ${failure.why}`));
    // The application may work all the same, by checking less of the server. With public roots, that would trust anyone.
    if (before?.kind === 'refused' && !now.isLenient && now.ca && next.ca)
      return this.#judge(upstream, { ...next, isLenient: true }, { ...now, isLenient: true }, signal);
    const message = `the set did not wait for ${server}, since the one before it failed there too: ${before?.why}`;
    return { ...CLEARED, warnings: [{ reason: 'UpstreamRefusesBoth', message }] };
  }
}

export const openGate = (context: GateContext, connect: TryUpstream = tryUpstream): Gate =>
  new UpstreamGate(context, connect);
