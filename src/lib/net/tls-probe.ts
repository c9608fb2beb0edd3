// Finds out how a port must be asked before it presents its certificates. The sidecar and `scan` both use it.
import type { X509Certificate } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { systemClock, withDeadline, type Clock } from '../clock.ts';
import { Fault, codeOf } from '../errors.ts';
import type { Protocol } from './preambles.ts';
import { HandshakeFault, KEY_TYPES, type KeyType, type Question, type Reaction } from './tls-question.ts';

export const HANDSHAKE_DEADLINE = 5000;
const MOST_NAMES = 100;

export type Answer =
  | { readonly chain: readonly X509Certificate[]; readonly reaction?: undefined }
  | { readonly chain?: undefined; readonly reaction: Reaction; readonly fault: Fault };

/** Gives one handshake a deadline, and turns its failure into an answer. An error that is no Fault is thrown. */
export async function answerOf(
  clock: Clock,
  handshake: (signal: AbortSignal) => Promise<X509Certificate[]>,
  deadline = HANDSHAKE_DEADLINE,
): Promise<Answer> {
  try {
    return { chain: await withDeadline(clock, deadline, handshake) };
  } catch (fault) {
    if (!(fault instanceof Fault)) throw fault;
    if (fault instanceof HandshakeFault) return { reaction: fault.reaction, fault };
    return { reaction: fault.reason === 'NotListening' ? 'closed' : 'silent', fault };
  }
}

export interface Exploration {
  readonly state: 'tls' | 'plain' | 'silent' | 'closed';
  /** The one that led to TLS, or else the one that was tried first. */
  readonly protocol: Protocol;
  readonly answer: Answer;
  /** The port answered in another protocol, so asking again would show the same. */
  readonly isCertain?: boolean;
}

/** Servers that wait for the client to speak first hang up on the wrong protocol, and do not say which they want. */
const CLIENT_SPEAKS_FIRST: readonly Protocol[] = ['tls', 'postgres', 'proxy'];

/** Tries protocols until one leads to TLS, `likely` first. That takes at most four connections. */
export async function findProtocol(
  ask: (protocol: Protocol) => Promise<Answer>,
  likely: Protocol = 'tls',
  others = CLIENT_SPEAKS_FIRST,
): Promise<Exploration> {
  let first: Pick<Exploration, 'protocol' | 'answer'> | undefined;
  let remaining = [...new Set([likely, ...others])];
  for (let protocol = remaining.shift(); protocol; protocol = remaining.shift()) {
    const answer = await ask(protocol);
    const { reaction } = answer;
    first ??= { protocol, answer };
    if (reaction === undefined || reaction === 'refuses') return { state: 'tls', protocol, answer };
    if (reaction === 'closed') return { ...first, state: 'closed' };
    if (reaction === 'plain') return { ...first, state: 'plain', isCertain: true };
    // Every protocol that is known here reacts to the start of a TLS handshake.
    if (reaction === 'silent' && protocol === 'tls') return { ...first, state: 'silent' };
    if (reaction !== 'silent' && reaction !== 'hangs up') remaining = protocol === 'tls' ? [reaction] : [];
  }
  return { ...(first as Pick<Exploration, 'protocol' | 'answer'>), state: 'plain' };
}

const USUAL_PROTOCOLS: Readonly<Record<number, Protocol>> = {
  3306: 'mysql',
  4222: 'nats',
  5432: 'postgres',
  6432: 'postgres',
  33060: 'mysqlx',
};

/** Trying it first keeps a failed handshake out of a database's log. */
export const usualProtocolOf = (port: number): Protocol => USUAL_PROTOCOLS[port] ?? 'tls';

/** The server names that may reach a leaf with these DNS names: the exact ones, and then a name below each wildcard. */
export function serverNamesFor(dnsNames: readonly string[]): string[] {
  const valid = dnsNames.filter((name) => /^(\*\.)?(?![\d.]+$)[\w.-]{1,243}$/.test(name));
  const exact = valid.filter((name) => !name.startsWith('*'));
  const belowWildcards = valid.filter((name) => name.startsWith('*')).map((name) => name.replace('*', 'certferry'));
  return [...new Set([...exact, ...belowWildcards])].slice(0, MOST_NAMES);
}

export interface SearchOptions {
  /** The DNS names of the certificates that are looked for. */
  readonly names?: readonly string[];
  /** The protocol to try first. */
  readonly protocol?: Protocol;
  /** For each connection. */
  readonly timeout?: number;
  /** Ends the search early, given the leaves that were found so far. */
  readonly isEnough?: (leaves: X509Certificate[]) => boolean;
  readonly signal?: AbortSignal;
}

export type Presented =
  | { readonly state: 'tls'; readonly protocol: Protocol; readonly chains: X509Certificate[][] }
  | { readonly state: 'plain' | 'silent' | 'closed' };

/** Every chain that a port presents, by any of the names and for any type of key. It closes each stream that it opens. */
export async function findCertificates(
  open: (signal: AbortSignal) => Promise<Duplex>,
  { names = [], protocol: likely, timeout, isEnough, signal: stop }: SearchOptions = {},
): Promise<Presented> {
  const { chainOver } = await import('./tls-handshake.ts');

  async function ask(question: Question): Promise<Answer> {
    const done = new AbortController();
    const signal = AbortSignal.any(stop ? [done.signal, stop] : [done.signal]);
    let stream: Duplex | undefined;
    try {
      signal.throwIfAborted();
      // Outside the deadline, so that a slow way to the port does not make the port seem silent.
      const opened = (stream = await open(signal)).on('error', () => undefined);
      signal.addEventListener('abort', () => opened.destroy());
      return await answerOf(systemClock, () => chainOver(opened, question, signal), timeout);
    } catch (error) {
      if (codeOf(error) !== 'ECONNREFUSED') throw error;
      return { reaction: 'closed', fault: new Fault('waiting', 'nothing listens there', 'NotListening') };
    } finally {
      done.abort();
      stream?.destroy();
    }
  }

  const [firstName, ...otherNames] = [...serverNamesFor(names), undefined];
  const { state, protocol, answer } = await findProtocol(
    (one) => ask({ protocol: one, serverName: firstName }),
    likely,
  );
  if (state !== 'tls') return { state };

  const chains = new Map<string, X509Certificate[]>();
  const isDone = (): boolean => isEnough?.([...chains.values()].flatMap((chain) => chain.slice(0, 1))) ?? false;
  async function collect({ chain }: Answer, serverName: string | undefined): Promise<void> {
    const [leaf] = chain ?? [];
    if (!chain || !leaf || chains.has(leaf.fingerprint256)) return;
    chains.set(leaf.fingerprint256, [...chain]);
    const keyType = keyTypeOf(leaf) === 'rsa' ? 'ec' : 'rsa';
    if (!isDone()) await collect(await ask({ protocol, serverName, keyType }), serverName);
  }
  await collect(answer, firstName);
  for (const serverName of otherNames) if (!isDone()) await collect(await ask({ protocol, serverName }), serverName);
  return { state, protocol, chains: [...chains.values()] };
}

export function keyTypeOf(certificate: X509Certificate): KeyType | undefined {
  try {
    const type = certificate.publicKey.asymmetricKeyType;
    return KEY_TYPES.find((known) => known === type);
  } catch {
    // OpenSSL loads a certificate whose public key it cannot read.
    return undefined;
  }
}
