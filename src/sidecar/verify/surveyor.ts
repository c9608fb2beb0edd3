// Asks every listener about one bundle's leaves and CAs, and says what each showed.
import { rowOf } from '../../apps/known-servers.ts';
import type { Warning } from '../../api/conditions.ts';
import type { BundleSpec } from '../../config/spec.ts';
import { sleep, type Clock } from '../../lib/clock.ts';
import type { Answer } from '../../lib/net/tls-probe.ts';
import { dnsNamesOf } from '../../pki/names.ts';
import { usageProblem } from '../../pki/usage.ts';
import type { Leaf, SetContents } from '../bundle/plan-types.ts';
import { idOf } from '../bundle/provenance.ts';
import { askForCaResults } from './ca-lists.ts';
import type { CaVersion, History, KnownLeaf } from './history.ts';
import { keyPairOf } from './key-pairs.ts';
import {
  searchForLeaf,
  searchForOtherResult,
  sightingOfOther,
  type Search,
  type Sighting,
  type WantedLeaf,
} from './leaf-search.ts';
import type { Listener, Request } from './listener.ts';
import type { PodListeners } from './pod-listeners.ts';
import type { CaSighting, Depth, LeafSighting, Survey, SurveyRequest } from './survey.ts';

/** A listener that does not present a leaf is not searched for it again sooner than this. */
const SEARCH_SPACING = 5000;
/** How long a quick survey waits for a port that is still being explored. */
const QUICK_WAIT = 500;
/** How long one listener is asked before the next is asked beside it. */
const TURN = 50;
/** The handshakes that confirm a listener. They miss one old worker among four once in 10,000 times. */
const CONFIRMATIONS = 32;
/** The same, for a listener that has presented the old leaf after the new one. */
const CONFIRMATIONS_IF_MIXED = 128;

/** What a bundle's survey needs to know of the other bundles in its pod. */
export interface RestOfPod {
  contents(): readonly SetContents[];
  /** Their files of CAs as they are now. */
  caFiles(): readonly CaVersion[];
  /** Whether the listener presented a leaf of theirs when it was last asked. */
  isServedAt(listener: Listener): boolean;
}

export interface SurveyContext {
  readonly clock: Clock;
  readonly listeners: PodListeners;
  readonly history: History;
  readonly rest: RestOfPod;
}

/** What one listener is known to do about the leaf in one place of the bundle. */
type Memory =
  | {
      readonly presents: true;
      readonly request: Request;
      readonly socket: number;
      /** The fingerprint of the newest leaf that it has presented while the volume held that leaf. */
      readonly hasPresented?: string;
      /** It has presented an earlier leaf since. */
      readonly isMixed: boolean;
    }
  | { readonly presents: false; readonly fingerprint: string; readonly until: number; readonly socket: number };

type Finding = Sighting & { readonly leaf: Leaf; readonly listener: Listener };

const NO_LEAF: Warning = {
  reason: 'NoLeafToVerify',
  message:
    'VERIFY_ADDRESS is set, but no leaf is recognised among the files. If it is in a keystore, give the password in PASSPHRASE_FROM. If there is none, set VERIFY_ADDRESS=off',
};

/** Whether a set in which no leaf was recognised looks as if it had one. */
const mayHoldKey = (contents: SetContents): boolean =>
  contents.files.some(
    (name) => /^(?!trust).*\.(key|p12|pfx|jks)$/i.test(name) || contents.read(name)?.includes('PRIVATE KEY-----'),
  );

const hasWildcard = ({ certificate }: Leaf): boolean => dnsNamesOf(certificate).some((name) => name.startsWith('*.'));
const shareFile = (one: Pick<Leaf, 'files'>, other: Pick<Leaf, 'files'>): boolean =>
  one.files.some((file) => other.files.includes(file));

export class Surveyor {
  readonly #spec: BundleSpec;
  readonly #context: SurveyContext;
  /** For each listener, by the first file of each leaf. */
  readonly #memory = new WeakMap<Listener, Map<string, Memory>>();
  readonly #servedFiles = new Set<string>();

  constructor(spec: BundleSpec, context: SurveyContext) {
    this.#spec = spec;
    this.#context = context;
  }

  /** Whether the listener presented a leaf of the bundle when it was last asked. */
  isServedAt(listener: Listener): boolean {
    return [...(this.#memory.get(listener)?.values() ?? [])].some(({ presents }) => presents);
  }

  /** Whether a listener has ever presented the leaf in these files, or was expected to. */
  hasServed({ files }: Leaf): boolean {
    return files.some((file) => this.#servedFiles.has(file));
  }

  async survey({ contents, container, depth }: SurveyRequest): Promise<Survey> {
    const isQuick = depth === 'quick';
    const { listeners: pod } = this.#context;
    const isAuto = this.#spec.verifyAddress === 'auto';
    if (isAuto) pod.scan();
    const { generation } = pod;
    const listeners = pod.for(this.#spec);
    const leaves = contents.leaves();
    const wanted = this.#wanted(leaves, contents);

    const findings = await this.#inTurn(listeners, (listener) => {
      const asked = this.#askForLeaves(listener, wanted, depth);
      return isQuick && this.#maySkip(listener) ? this.#within(QUICK_WAIT, asked).then((found) => found ?? []) : asked;
    });
    const sightings = findings.flat().map(({ listener, ...finding }) => ({
      ...finding,
      label: listener.label,
      owner: listener.owner,
      files: finding.leaf.files.filter((file) => finding.result !== 'new' || !this.#hasChangedCas(contents, file)),
      belongsToApplication: this.#belongsToApplication(listener, listeners, container),
    }));
    const caLists = isQuick ? [] : await this.#inTurn(listeners, (one) => this.#askForCas(one, contents, depth));

    const mayHide = (listener: Listener): boolean => listener.state === 'tls';
    const isUnseen = (leaf: Leaf): boolean => !sightings.some((sighting) => sighting.leaf === leaf);
    const unreached = leaves.filter((leaf) => isUnseen(leaf) && hasWildcard(leaf) && listeners.some(mayHide));
    const absence = sightings.length + unreached.length === 0 ? this.#absence(contents, listeners) : undefined;
    const served = absence ? leaves : [...sightings, ...unreached];
    for (const file of served.flatMap(({ files }) => files)) this.#servedFiles.add(file);
    const problem = (isAuto ? pod.problem : undefined) ?? absence;
    return { leaves: sightings, caLists: caLists.flat(), unreached, problem, generation };
  }

  #wanted(leaves: readonly Leaf[], contents: SetContents): WantedLeaf[] {
    const { history, rest } = this.#context;
    const present = leaves.map(({ certificate }) => certificate.fingerprint256);
    const earlier = history.leaves.filter(({ fingerprint }) => !present.includes(fingerprint)).reverse();
    const heirOf = (known: KnownLeaf): Leaf | undefined => leaves.find((leaf) => shareFile(leaf, known)) ?? leaves[0];
    return leaves.map((leaf) => ({
      leaf,
      earlier: earlier.filter((known) => heirOf(known) === leaf),
      serverName: this.#spec.verifyServerName,
      own: keyPairOf(leaf),
      isHeldElsewhere: (answer) => this.#isHeldElsewhere(answer),
      cas: () => [contents, ...rest.contents()].flatMap((one) => one.cas()),
    }));
  }

  #maySkip(listener: Listener): boolean {
    const isUsualPort = rowOf(this.#spec.app)?.ports.includes(listener.address.port) ?? false;
    return !listener.isRequired && !isUsualPort && !this.isServedAt(listener);
  }

  /** Nothing if the work takes longer. It goes on, and the next survey has the benefit. */
  #within<T>(time: number, work: Promise<T>): Promise<T | void> {
    const done = new AbortController();
    return Promise.race([work, sleep(this.#context.clock, time, done.signal)]).finally(() => done.abort());
  }

  /** Handshakes at the same time need memory that the process then keeps. Only a slow listener is not waited for. */
  async #inTurn<T>(listeners: readonly Listener[], ask: (listener: Listener) => Promise<T>): Promise<T[]> {
    const answers: Promise<T>[] = [];
    for (const listener of listeners) {
      const previous = answers.at(-1);
      if (previous) await this.#within(TURN, previous);
      answers.push(ask(listener));
    }
    return Promise.all(answers);
  }

  async #askForLeaves(listener: Listener, wanted: readonly WantedLeaf[], depth: Depth): Promise<Finding[]> {
    const findings: Finding[] = [];
    let firstAnswer: Answer | undefined;
    for (const one of wanted) {
      const { sightings, answer } = await this.#askForLeaf(listener, one, wanted, depth);
      findings.push(...sightings.map((sighting) => ({ ...sighting, leaf: one.leaf, listener })));
      firstAnswer ??= answer;
    }
    const [first] = wanted;
    if (findings.length > 0 || !listener.isRequired || !first || !firstAnswer) return findings;
    if (this.#servesAnotherBundle(listener, firstAnswer)) return [];
    if (firstAnswer.reaction === 'refuses' && wanted.some(({ leaf }) => hasWildcard(leaf))) return [];
    return [{ ...sightingOfOther(firstAnswer), leaf: first.leaf, listener }];
  }

  async #askForLeaf(
    listener: Listener,
    wanted: WantedLeaf,
    all: readonly WantedLeaf[],
    depth: Depth,
  ): Promise<{ sightings: readonly Sighting[]; answer?: Answer }> {
    const { clock, history } = this.#context;
    const { socket } = listener;
    const [file = ''] = wanted.leaf.files;
    const fingerprint = wanted.leaf.certificate.fingerprint256;
    const memories = this.#memory.get(listener) ?? new Map<string, Memory>();
    this.#memory.set(listener, memories);
    const memory = memories.get(file);
    const isSameSocket = memory?.socket === socket;
    const wasJustSearched = memory?.presents === false && memory.fingerprint === fingerprint && isSameSocket;
    if (wasJustSearched && clock.elapsed() < memory.until && !listener.isRequired) return { sightings: [] };

    const search = await searchForLeaf(listener, wanted, memory?.presents ? memory.request : undefined);
    if (search.found) {
      const { request } = search;
      const hadPresented = memory?.presents === true && isSameSocket && memory.hasPresented === fingerprint;
      const wasMixed = hadPresented && memory.isMixed;
      const sightings = await this.#withOtherAnswers(listener, wanted, search, { depth, hadPresented, wasMixed });
      const hasPresented = hadPresented || sightings.some(({ result }) => result === 'new') ? fingerprint : undefined;
      const isMixed = hasPresented !== undefined && sightings.some(({ result }) => result !== 'new');
      memories.set(file, { presents: true, request, socket, hasPresented, isMixed });
      listener.lastRequest = request;
      for (const known of wanted.earlier)
        if (sightings.some(({ presented }) => presented?.fingerprint256 === known.fingerprint)) history.keep(known);
      return { sightings };
    }

    // It had the leaf, and now fails or presents a stand-in, as servers do with a pair that they refuse.
    const { answer } = search;
    const hasLostLeaf = memory?.presents && isSameSocket && answer !== undefined && listener.state === 'tls';
    const own = all.map(({ leaf }) => leaf);
    if (hasLostLeaf && !presentsOneOf(answer, own) && !this.#isHeldElsewhere(answer))
      return { sightings: [sightingOfOther(answer)] };
    memories.set(file, { presents: false, fingerprint, until: clock.elapsed() + SEARCH_SPACING, socket });
    return { sightings: [], answer };
  }

  /** Discovered bundles are many, and share their listeners' workers, so each is confirmed only by its names. */
  #confirmations(isMixed = false): number {
    if (isMixed) return CONFIRMATIONS_IF_MIXED;
    return this.#spec.discovered ? 0 : CONFIRMATIONS;
  }

  /** A listener may present the new leaf to some clients and an earlier one to others. Then both are reported. */
  async #withOtherAnswers(
    listener: Listener,
    wanted: WantedLeaf,
    { request, sightings }: Search & { found: true },
    { depth, hadPresented, wasMixed }: { depth: Depth; hadPresented: boolean; wasMixed: boolean },
  ): Promise<readonly Sighting[]> {
    const [seen] = sightings;
    if (!seen || sightings.length > 1 || wanted.earlier.length === 0) return sightings;
    const isNew = seen.result === 'new';
    const isInDoubt = isNew ? depth === 'thorough' || wasMixed : hadPresented;
    if (!isInDoubt) return sightings;
    const times = this.#confirmations(isNew && wasMixed);
    const other = await searchForOtherResult(listener, wanted, seen, { usual: request, times });
    return other ? [seen, other] : sightings;
  }

  /** Whether another bundle of the pod holds the leaf that was presented. Only one that has its ID is parsed. */
  #isHeldElsewhere(answer: Answer): boolean {
    const [presented] = answer.chain ?? [];
    if (!presented) return false;
    const id = idOf(presented);
    return this.#context.rest.contents().some((one) => one.leafIds.includes(id) && presentsOneOf(answer, one.leaves()));
  }

  /** An address that was given for all bundles need present the leaf of only one. */
  #servesAnotherBundle(listener: Listener, answer: Answer): boolean {
    if (!this.#spec.inheritsVerifyAddress) return false;
    return this.#context.rest.isServedAt(listener) || this.#isHeldElsewhere(answer);
  }

  #belongsToApplication(
    listener: Listener,
    all: readonly Listener[],
    container: string | undefined,
  ): LeafSighting['belongsToApplication'] {
    const { ports = [], portsLeftOut = [] } = rowOf(this.#spec.app) ?? {};
    const { port, container: owner } = listener.owner;
    if (portsLeftOut.some((leftOut) => leftOut.port === port)) return 'no';
    if (container !== undefined && owner !== undefined) return container === owner ? 'yes' : 'no';
    const isUsual = ({ address, state }: Listener): boolean =>
      state === 'tls' && ports.some((one) => one === address.port);
    if (isUsual(listener) || (listener.isRequired && all.length === 1)) return 'yes';
    return all.some(isUsual) ? 'unlikely' : 'likely';
  }

  /** No listener presents a leaf of this bundle. That is how it is for a client's leaf, unless a server should have it. */
  #absence(contents: SetContents, listeners: readonly Listener[]): Warning | undefined {
    const spec = this.#spec;
    const leaves = contents.leaves();
    if (listeners.some(({ isRequired }) => isRequired)) {
      const isExempt = leaves.length > 0 || (spec.inheritsVerifyAddress === true && !mayHoldKey(contents));
      return isExempt ? undefined : NO_LEAF;
    }
    const row = rowOf(spec.app);
    const mayBeServed = leaves.some(({ chain }) => usageProblem(chain, 'server') === undefined);
    if (
      !row ||
      row.optionalTls ||
      !mayBeServed ||
      listeners.some((listener) => this.#context.rest.isServedAt(listener))
    )
      return undefined;
    const usual = listeners.find(({ address, state }) => row.ports.includes(address.port) && state !== 'closed');
    if (!usual) return { reason: 'NotListening', message: 'no port of the pod presents the leaf yet' };
    usual.forgetFailures();
    const what = usual.state === 'tls' ? 'presents none of its leaves' : 'does not speak TLS';
    return {
      reason: 'NoLeafServed',
      message: `no port of the pod presents the leaf, and ${usual.label} ${what}. Check that ${spec.app} reads it from the volume. If it is only a client's, set VERIFY_ADDRESS=off`,
    };
  }

  /** A file may hold CAs beside a leaf, and a handshake says nothing about those. */
  #hasChangedCas(contents: SetContents, file: string): boolean {
    return contents.caFiles.includes(file) && this.#context.history.versionsOf(file).length > 1;
  }

  /** A list shows nothing about a file that has never changed, so until then it is not asked for. */
  async #askForCas(listener: Listener, contents: SetContents, depth: Depth): Promise<CaSighting[]> {
    const changed = contents.caFiles.filter((file) => this.#hasChangedCas(contents, file));
    if (changed.length === 0 || !listener.mayBeAsked) return [];
    const { history, rest } = this.#context;
    const hasLeaf = ({ leafIds }: SetContents): boolean => leafIds.length > 0;
    const leaf = (hasLeaf(contents) ? contents : rest.contents().find(hasLeaf))?.leaves()[0];
    const results = await askForCaResults(listener, {
      files: changed,
      versionsOf: (file) => history.versionsOf(file),
      presentFiles: () => [
        ...contents.caFiles.flatMap((file) => history.versionsOf(file).slice(-1)),
        ...rest.caFiles(),
      ],
      leaf,
      own: keyPairOf(leaf),
      serverName: this.#spec.verifyServerName,
      confirmations: depth === 'thorough' ? CONFIRMATIONS : 0,
    });
    return [...results].map(([file, result]) => ({
      result,
      label: listener.label,
      owner: listener.owner,
      files: [file],
    }));
  }
}

function presentsOneOf({ chain }: Answer, leaves: readonly Leaf[]): boolean {
  return leaves.some(({ certificate }) => certificate.fingerprint256 === chain?.[0]?.fingerprint256);
}
