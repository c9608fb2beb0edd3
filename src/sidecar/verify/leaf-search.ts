// Finds out whether one listener presents one leaf of a bundle, or an earlier one in its place.
import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Warning } from '../../api/conditions.ts';
import { isoTime } from '../../lib/clock.ts';
import { keyTypeOf, serverNamesFor, type Answer } from '../../lib/net/tls-probe.ts';
import type { KeyPair } from '../../lib/net/tls-question.ts';
import { isAmong, isSelfSigned, notAfter } from '../../pki/certificate.ts';
import { dnsNamesOf } from '../../pki/names.ts';
import type { Leaf } from '../bundle/plan-types.ts';
import type { KnownLeaf } from './history.ts';
import type { Listener, Request } from './listener.ts';

export interface WantedLeaf {
  readonly leaf: Leaf;
  /** Those that its files held before. */
  readonly earlier: readonly KnownLeaf[];
  /** VERIFY_SERVER_NAME, which is then the only name that is tried. */
  readonly serverName?: string;
  /** Presented to a server that asks for a client's certificate. */
  readonly own?: KeyPair;
  /** An earlier leaf that another bundle of the pod still holds is not out of date. */
  isHeldElsewhere(answer: Answer): boolean;
  /** The CAs of the whole pod. */
  cas(): readonly X509Certificate[];
}

type NamesWanted = Pick<WantedLeaf, 'leaf' | 'earlier' | 'serverName'>;

/** What a listener showed of one leaf. */
export interface Sighting {
  /** `unknown` is a listener that should present the leaf, and whose handshake fails. */
  readonly result: 'new' | 'old' | 'unknown';
  /** Unless the result is `new`. Its message is a clause about the listener. */
  readonly problem?: Warning;
  readonly warning?: Warning;
  /** What it presents in the leaf's place. */
  readonly presented?: X509Certificate;
}

export type Search =
  | { readonly found: true; readonly request: Request; readonly sightings: readonly Sighting[] }
  /** `answer` is the first one, and is absent for a port that is not TLS. */
  | { readonly found: false; readonly answer?: Answer };

const CHAIN_NOT_SERVED: Warning = {
  reason: 'ChainNotServed',
  message: 'the application presents the leaf without its intermediates, which clients may need',
};

/** The listener presents the leaf. A root may be left out or added, since no client believes it for being sent. */
function compareChain([, ...served]: readonly X509Certificate[], wanted: WantedLeaf): Sighting {
  const { chain } = wanted.leaf;
  const missing = chain.slice(1).filter((link) => !isAmong(link, served) && !isSelfSigned(link));
  if (missing.length > 0 && served.length === 0) return { result: 'new', warning: CHAIN_NOT_SERVED };
  // OpenSSL completes a chain from the CAs that it trusts.
  const isForeign = (link: X509Certificate): boolean =>
    !isAmong(link, chain) && !isSelfSigned(link) && !isAmong(link, wanted.cas());
  if (missing.length === 0 && !served.some(isForeign)) return { result: 'new' };
  return {
    result: 'old',
    problem: { reason: 'OtherChainServed', message: 'it presents that leaf with another chain' },
  };
}

/** For a listener that should have presented the leaf, and gave this answer. */
export function sightingOfOther({ chain, ...failure }: Answer): Sighting {
  const [presented] = chain ?? [];
  if (presented) {
    const which = `with the serial ${presented.serialNumber}, valid until ${isoTime(notAfter(presented))}`;
    const message = `it presents another certificate, ${which}`;
    return { result: 'old', problem: { reason: 'OtherLeafServed', message }, presented };
  }
  const { reason = 'HandshakeFailed', message = 'it presents no certificate' } =
    'fault' in failure ? failure.fault : {};
  return { result: 'unknown', problem: { reason, message } };
}

/** A server that tells its leaves apart by name may know the new names, the old ones, or none. */
function serverNamesToTry(listener: Listener, { leaf, earlier, serverName }: NamesWanted): (string | undefined)[] {
  if (serverName !== undefined) return [serverName];
  const { host } = listener.address;
  const names = serverNamesFor([...dnsNamesOf(leaf.certificate), ...earlier.flatMap((one) => one.serverNames)]);
  return [...new Set([...(isIP(host) ? [] : [host]), ...names.slice(0, 1), undefined, ...names])];
}

/** Nothing unless the answer has the leaf or an earlier one. */
function sightingIn(answer: Answer | undefined, wanted: WantedLeaf): Sighting | undefined {
  const fingerprint = answer?.chain?.[0]?.fingerprint256;
  if (answer?.chain && fingerprint === wanted.leaf.certificate.fingerprint256)
    return compareChain(answer.chain, wanted);
  const isEarlier = answer && wanted.earlier.some((one) => one.fingerprint === fingerprint);
  return isEarlier && !wanted.isHeldElsewhere(answer) ? sightingOfOther(answer) : undefined;
}

/**
 * One good answer speaks for one name and one worker. These requests cover the rest: each name once, and then `usual`
 * so many times, since each connection may reach another worker.
 */
export function sweepOf(listener: Listener, wanted: NamesWanted | undefined, usual: Request, times: number): Request[] {
  if (!listener.mayAnswerDifferently) return [];
  const otherNames = (wanted ? serverNamesToTry(listener, wanted) : []).filter((name) => name !== usual.serverName);
  return [...otherNames.map((serverName) => ({ ...usual, serverName })), ...Array<Request>(times).fill(usual)];
}

/** Asks until the listener gives the other result than `seen`, and gives that sighting. */
export async function searchForOtherResult(
  listener: Listener,
  wanted: WantedLeaf,
  seen: Sighting,
  { usual, times }: { readonly usual: Request; readonly times: number },
): Promise<Sighting | undefined> {
  for (const request of sweepOf(listener, wanted, usual, times)) {
    const answer = await listener.ask(request, wanted.own);
    // What has not been asked is not known to be new.
    if (answer?.reaction === 'silent' || answer?.reaction === 'closed')
      return seen.result === 'new' ? sightingOfOther(answer) : undefined;
    const sighting = sightingIn(answer, wanted);
    if (!sighting || sighting.result === seen.result) continue;
    if (request === usual || !sighting.problem) return sighting;
    const when = request.serverName === undefined ? 'without a name' : `for the name ${request.serverName}`;
    return { ...sighting, problem: { ...sighting.problem, message: `${when}, ${sighting.problem.message}` } };
  }
  return undefined;
}

/** Tries `remembered` first, and then each name, until the listener presents the leaf or an earlier one. */
export async function searchForLeaf(listener: Listener, wanted: WantedLeaf, remembered?: Request): Promise<Search> {
  const { leaf, earlier, own } = wanted;
  const keyType = keyTypeOf(leaf.certificate);

  /** Some servers add a leaf with a new type of key beside the old one, and give each to the clients that ask for it. */
  async function keptForOtherKeys({ serverName }: Request): Promise<Sighting[]> {
    const kept: Sighting[] = [];
    for (const otherType of new Set(earlier.map((one) => one.keyType))) {
      if (otherType === undefined || otherType === keyType) continue;
      const sighting = sightingIn(await listener.ask({ serverName, keyType: otherType }, own), wanted);
      if (sighting?.presented) kept.push(sighting);
    }
    return kept;
  }

  const requests: Request[] = serverNamesToTry(listener, wanted).map((serverName) => ({ serverName }));
  if (remembered) requests.unshift(remembered);
  const tried = new Set<string>();
  let first: Answer | undefined;
  for (let request = requests.shift(); request; request = requests.shift()) {
    const key = `${request.serverName} ${request.keyType}`;
    if (tried.has(key)) continue;
    tried.add(key);
    const answer = await listener.ask(request, own);
    first ??= answer;
    const sighting = sightingIn(answer, wanted);
    const presented = answer?.chain?.[0];
    const hasOtherKeyType = presented !== undefined && keyType !== undefined && keyTypeOf(presented) !== keyType;
    if (sighting?.result === 'new')
      return { found: true, request, sightings: [sighting, ...(await keptForOtherKeys(request))] };
    if (sighting) {
      const beside = hasOtherKeyType ? sightingIn(await listener.ask({ ...request, keyType }, own), wanted) : undefined;
      return { found: true, request, sightings: beside?.result === 'new' ? [beside, sighting] : [sighting] };
    }
    // Another name changes nothing for a port that is not TLS, or does not answer.
    if (listener.state !== 'tls' || answer?.reaction === 'silent') break;
    if (hasOtherKeyType) requests.unshift({ ...request, keyType });
  }
  return { found: false, answer: first };
}
