// One port of the pod, and what has been learned about how to ask it.
import type { ListenerOwner, ListenerStatus } from '../../api/status-schema.ts';
import { showAddress, type Address } from '../../config/spec.ts';
import { withDeadline, type Clock } from '../../lib/clock.ts';
import { Fault } from '../../lib/errors.ts';
import type { Protocol } from '../../lib/net/preambles.ts';
import {
  HANDSHAKE_DEADLINE,
  answerOf,
  findProtocol,
  usualProtocolOf,
  type Answer,
  type Exploration,
} from '../../lib/net/tls-probe.ts';
import type { KeyPair, Question } from '../../lib/net/tls-question.ts';
import type { VerifyDependencies } from './dependencies.ts';

/** How often in a row a port may be tried and turn out not to be TLS. After that it is never tried again. */
export const MOST_FAILED_EXPLORATIONS = 4;
/** Before a port that gave no clear answer is tried again. Each pause is four times the last. */
const FIRST_PAUSE = 10_000;

export type ListenerDependencies = Omit<VerifyDependencies, 'askHealth'> & { readonly clock: Clock };

/** The protocol is the listener's to choose. */
export type Request = Omit<Question, 'protocol'>;

export interface ListenerOptions {
  /** Those that may reach it. A socket that is bound to `::` may take IPv4 or not. */
  readonly hosts: readonly [string, ...string[]];
  readonly port: number;
  /** It was given in VERIFY_ADDRESS as one that must present a leaf, so it is asked whatever it did before. */
  readonly isRequired: boolean;
  readonly protocol?: Protocol;
}

export class Listener {
  readonly isRequired: boolean;
  /** The request by which it last presented one of the pod's leaves. */
  lastRequest?: Request;
  acceptableCas?: readonly string[];
  readonly #dependencies: ListenerDependencies;
  readonly #options: ListenerOptions;
  #address: Address;
  #owner: Omit<ListenerOwner, 'port'> = {};
  #state: ListenerStatus['state'] = 'pending';
  #protocol: Protocol;
  #exploring?: Promise<Exploration>;
  #socket = 0;
  #failedExplorations = 0;
  #exploreAt = -Infinity;

  constructor(options: ListenerOptions, dependencies: ListenerDependencies) {
    const { hosts, port, isRequired, protocol = 'tls' } = options;
    this.#dependencies = dependencies;
    this.#options = options;
    this.isRequired = isRequired;
    this.#address = { host: hosts[0], port };
    this.#protocol = protocol === 'tls' && !isRequired ? usualProtocolOf(port) : protocol;
  }

  get address(): Address {
    return this.#address;
  }

  get state(): ListenerStatus['state'] {
    return this.#state;
  }

  /** It goes up each time that the port is opened anew. */
  get socket(): number {
    return this.#socket;
  }

  get owner(): ListenerOwner & { readonly port: number } {
    return { port: this.#address.port, ...this.#owner };
  }

  /** Such as `127.0.0.1:8443 in the container "web"`. */
  get label(): string {
    const { container } = this.#owner;
    return `${showAddress(this.#address)}${container === undefined ? '' : ` in the container "${container}"`}`;
  }

  /** MySQL has one certificate for all names and connections, and blocks a host that breaks off too many of them. */
  get mayAnswerDifferently(): boolean {
    return this.#protocol !== 'mysql' && this.#protocol !== 'mysqlx';
  }

  /** Whether `ask` would connect to it now. */
  get mayBeAsked(): boolean {
    if (this.isRequired || this.#state === 'tls') return true;
    const hasTriesLeft = this.#failedExplorations < MOST_FAILED_EXPLORATIONS;
    return hasTriesLeft && this.#dependencies.clock.elapsed() >= this.#exploreAt;
  }

  /** A new socket is bound to the port, and so perhaps another program. */
  opened(owner: Omit<ListenerOwner, 'port'>): void {
    this.#socket++;
    this.#owner = owner;
    this.#exploreAt = -Infinity;
    this.acceptableCas = undefined;
    if (this.#failedExplorations < MOST_FAILED_EXPLORATIONS) this.#state = 'pending';
  }

  /** For a port that ought to speak TLS. A server may turn that on after it has opened the port. */
  forgetFailures(): void {
    [this.#failedExplorations, this.#exploreAt] = [0, -Infinity];
  }

  /** True once each time that a port which gave no clear answer is due for another try. */
  becomesPending(): boolean {
    const isDue = (this.#state === 'silent' || this.#state === 'plain') && this.mayBeAsked && !this.#exploring;
    if (isDue) this.#state = 'pending';
    return isDue;
  }

  /** Nothing if the port is not TLS, and is therefore left alone. */
  async ask(request: Request, own?: KeyPair): Promise<Answer | undefined> {
    // Another bundle is finding out the protocol already.
    if (this.#exploring) {
      const { state, answer } = await this.#exploring;
      if (state !== 'tls') return this.isRequired ? answer : undefined;
    }
    if (this.#state === 'tls') return this.#askAsBefore(request, own);
    if (!this.mayBeAsked) return undefined;
    this.#exploring = this.#explore(request, own).finally(() => (this.#exploring = undefined));
    const { state, answer } = await this.#exploring;
    return state === 'tls' || this.isRequired ? answer : undefined;
  }

  /** The DER subjects of the CAs whose clients it accepts. It is empty if the listener does not say. */
  async askAcceptableCas(request: Request, own?: KeyPair): Promise<Buffer[]> {
    const { clock, askAcceptableCas } = this.#dependencies;
    if (this.#state !== 'tls') await this.ask(request, own);
    if (this.#state !== 'tls' || !askAcceptableCas) return [];
    const question = { ...request, protocol: this.#protocol };
    try {
      return await withDeadline(clock, HANDSHAKE_DEADLINE, (signal) =>
        askAcceptableCas(this.#address, question, signal, own),
      );
    } catch (error) {
      // It may speak only TLS 1.3.
      if (error instanceof Fault) return [];
      throw error;
    }
  }

  status(): ListenerStatus {
    return {
      address: showAddress(this.#address),
      ...this.owner,
      state: this.#state,
      ...(this.#state === 'tls' && { protocol: this.#protocol }),
      ...(this.acceptableCas && { acceptableCas: this.acceptableCas }),
    };
  }

  #handshake(address: Address, question: Question, own?: KeyPair): Promise<Answer> {
    const { clock, probe } = this.#dependencies;
    return answerOf(clock, (signal) => probe(address, question, signal, own));
  }

  async #askAsBefore(request: Request, own?: KeyPair): Promise<Answer> {
    const answer = await this.#handshake(this.#address, { ...request, protocol: this.#protocol }, own);
    if (answer.reaction === 'closed') this.#state = 'closed';
    // A reload has turned TLS off.
    if (answer.reaction === 'plain') this.#leaveAlone('plain', false);
    return answer;
  }

  async #explore(request: Request, own?: KeyPair): Promise<Exploration> {
    const { hosts, port, protocol: given = 'tls' } = this.#options;
    const exploreAt = async (host: string): Promise<Exploration> => {
      const ask = (protocol: Protocol): Promise<Answer> =>
        this.#handshake({ host, port }, { ...request, protocol }, own);
      const found = await findProtocol(ask, this.#protocol, this.isRequired && given !== 'tls' ? [] : undefined);
      if (found.state !== 'closed') this.#address = { host, port };
      return found;
    };
    let found = await exploreAt(hosts[0]);
    for (const host of hosts.slice(1)) if (found.state === 'closed') found = await exploreAt(host);

    // A server that is slow each time that it starts must not use up its tries.
    if (found.state === 'tls') [this.#protocol, this.#failedExplorations] = [found.protocol, 0];
    if (found.state === 'tls' || found.state === 'closed') this.#state = found.state;
    else this.#leaveAlone(found.state, found.isCertain === true);
    return found;
  }

  #leaveAlone(state: 'plain' | 'silent', isCertain: boolean): void {
    const pause = isCertain ? Infinity : FIRST_PAUSE * 4 ** this.#failedExplorations;
    this.#state = state;
    this.#failedExplorations++;
    this.#exploreAt = this.#dependencies.clock.elapsed() + pause;
  }
}
