// Holds what certferry says and does against the pod as it really is.
import { isDeepStrictEqual } from 'node:util';
import { MARK } from '../../support/secrets.ts';
import { MISSPELT } from './application.ts';
import { CAS, OVERLAP, derivedFrom, login, pairOf, sourceOf, wantedFiles } from './values.ts';

export const RESYNC = 20_000;
// What a resync may take to run.
const SLACK = 2000;

const isEmpty = (files) => Object.keys(files).length === 0;
const casIn = (files) => CAS.filter(({ cert }) => files['ca.crt']?.includes(cert));

/** The agent catches what its disk and notifiers throw, so a breach is kept in `breach` and not thrown. */
export class Judge {
  breach;
  /** How often a settled bundle was held against the disk and the application. */
  claims = 0;
  /** Bundles that have had files, and have been in every config since. */
  filled = new Set();
  /** Bundles that some config lacked, whose files may therefore vanish at any later time. */
  dropped = new Set();
  /** Bundles whose files somebody has damaged, and which have not been seen whole since. */
  damaged = new Set();
  /** For each target, how many more deliveries the swaps and faults so far can account for. */
  credit = { app: 0, helper: 0 };
  deliveries = 0;
  mayRepeat = false;
  /** A sidecar that finds an empty volume cannot know that the application is already running. */
  startedBlind = false;
  /** False once a jump of the clock or damage may have cut an overlap short. */
  timesOverlaps = true;
  #pod;
  #lastSwap = {};
  #lastWanted = new Map();
  #disturbedAt = -Infinity;
  #refreshedAt = 0;
  #judged = {};

  constructor(pod) {
    this.#pod = pod;
    pod.onSwap = (name, files) => this.#checkSwap(name, files);
    pod.onDelivery = (target) => {
      this.deliveries++;
      this.require(this.mayRepeat || this.credit[target]-- > 0, 'a non-change was announced');
    };
    pod.onKill = () => ((this.#lastSwap = {}), this.excuse(3));
  }

  require(holds, promise) {
    if (!holds) this.breach ??= promise;
  }

  excuse(count) {
    for (const target in this.credit) this.credit[target] += count;
  }

  /** Something has happened that certferry can only find by looking, so it has until the next resync. */
  disturbed() {
    this.#disturbedAt = this.#pod.clock.elapsed();
  }

  /** After a start or a request to refresh, nothing that happened before is an excuse. */
  mustLookAgain() {
    [this.#disturbedAt, this.#refreshedAt] = [-Infinity, ++this.#pod.revision];
  }

  newVolume() {
    for (const known of [this.filled, this.damaged, this.#lastWanted]) known.clear();
  }

  /** Promise 6. `isSettled` may be as cheap or as thorough as the caller likes. */
  checkClaims(isSettled) {
    const pod = this.#pod;
    const isDue = pod.clock.elapsed() > this.#disturbedAt + RESYNC + SLACK;
    for (const reconciler of pod.agent?.reconcilers ?? []) {
      const { name } = reconciler;
      const moment = `${pod.revision} ${isDue}`;
      if (this.#judged[name] === moment || !isSettled(reconciler)) continue;
      this.#judged[name] = moment;
      const problem =
        this.#whyNotRead(name) ?? (isDue ? (this.whyNotWritten(name) ?? this.#whyNotLoaded(name)) : undefined);
      this.require(!problem, `${name} is settled, but ${problem}`);
      if (!isDue) continue;
      this.claims++;
      this.damaged.delete(name);
      if (name === 'web') this.#lastWanted.set(casIn(this.#wanted(name) ?? {})[0], pod.clock.elapsed());
    }
  }

  /** The volume holds whole, good sets at every moment, and no value is logged. */
  checkVolume(names) {
    const pod = this.#pod;
    for (const name of names.filter((one) => !this.damaged.has(one))) {
      const { extra, ...files } = pod.files(name);
      if (isEmpty(files)) {
        this.require(
          extra === undefined && (this.dropped.has(name) || !this.filled.has(name)),
          `${name} lost its last good files`,
        );
        continue;
      }
      this.filled.add(name);
      const pair = pairOf(files);
      const derived = pair ? derivedFrom(pair) : {};
      const isWhole =
        name === 'web'
          ? pair &&
            files['ca.crt']?.includes(pair.fields['ca.crt']) &&
            Object.keys(derived).every((file) => (files[file] ?? derived[file]) === derived[file])
          : [0, 1, 2].some((version) => isDeepStrictEqual(login(name, version), files));
      this.require(isWhole, `${name} holds a set that is mixed, bad or another role's`);
    }
    const lines = pod.log.lines.splice(0);
    this.require(!lines.some((line) => line.includes(MARK)), 'a value was logged');
    this.require(
      !lines.some((line) => line.includes('InternalError')),
      `a bug was met: ${lines.find((line) => line.includes('InternalError'))}`,
    );
  }

  /** The bundles of the config that the process was last given. */
  get specs() {
    return this.#pod.configs[Number(this.#pod.answers.get('config')?.reading?.fields?.get('index'))];
  }

  whyNotWritten(name) {
    const [wanted, files] = [this.#wanted(name), this.#pod.files(name)];
    if (!wanted) return undefined;
    if (name === 'web' && pairOf(wanted).end < this.#pod.clock.now()) return 'its leaf has expired';
    const retains = this.#specOf(name).caOverlap > 0 && files['ca.crt']?.includes(wanted['ca.crt']);
    return isDeepStrictEqual(retains ? { ...files, 'ca.crt': wanted['ca.crt'] } : files, wanted)
      ? undefined
      : 'the disk does not hold its values';
  }

  #specOf = (name) => this.specs?.find((spec) => spec.name === name);
  #wanted = (name) =>
    this.#specOf(name) && wantedFiles(this.#specOf(name), (source) => this.#pod.answers.get(source)?.lastRead);

  #whyNotRead(name) {
    const spec = this.#specOf(name);
    if (!spec) return 'the config is unreadable or refused, or has dropped it';
    for (const source of ['config', sourceOf(name), ...(spec.source.length > 1 ? ['extra'] : [])]) {
      const answer = this.#pod.answers.get(source);
      if (!answer?.reading) return `${source} cannot be read`;
      if (answer.revision < this.#refreshedAt) return `${source} was not read since the refresh`;
    }
    return this.#wanted(name) ? undefined : 'its values are missing or bad';
  }

  #whyNotLoaded(name) {
    const { app, files } = this.#pod;
    const { process, rollout, verifyAddress } = this.#specOf(name);
    if (process === MISSPELT) return 'its PROCESS is misspelt';
    if (process && !app) return 'the application is not running';
    const canTell = process ? verifyAddress.length > 0 || !app.wentBack : rollout && app && !this.startedBlind;
    return canTell && !isDeepStrictEqual(app.files[name], files(name))
      ? 'the application has not loaded its files'
      : undefined;
  }

  #checkSwap(name, files) {
    const now = this.#pod.clock.elapsed();
    const before = this.#pod.files(name);
    const isSound = !isEmpty(before) && !this.damaged.has(name);
    if (isSound) {
      this.require(!isDeepStrictEqual(files, before), 'a non-change was written');
      this.require(!(now - this.#lastSwap[name] < 1000), 'two swaps came within a second');
    }
    if (isSound && this.timesOverlaps && this.#specOf(name)?.caOverlap > 0) {
      const gone = casIn(before).filter((ca) => !casIn(files).includes(ca));
      this.require(
        !gone.some((ca) => now - this.#lastWanted.get(ca) < OVERLAP),
        'a CA left before its overlap was over',
      );
    }
    this.#lastSwap[name] = isSound ? now : undefined;
    this.excuse(1);
  }
}
