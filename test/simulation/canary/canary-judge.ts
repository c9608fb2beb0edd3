// The canary's promises, judged by what the pods did and what reached the API server.

/** For each of two pods: the resolution of the Date header, and the time that a request is under way. */
const CLOCK_ERROR = 2 * (1000 + 150);

export class CanaryJudge {
  breach;
  #timeline;
  /** For each bad content and group of settings, the pods that tried it. */
  #tried = new Map();
  #claimers = new Map();
  #claimedAt = new Map();

  constructor(timeline) {
    this.#timeline = timeline;
  }

  fail(message) {
    this.breach ??= `at ${this.#timeline.elapsed} ms: ${message}`;
  }

  /** `content.restarts` counts the times that its record was wiped, or it was renamed with no pod to see that. */
  tried(pod, { spec }, { content, kind }) {
    if (kind === 'good') return;
    const key = `${content.digest} ${spec.keyFormat}`;
    const pods = this.#tried.get(key) ?? new Set();
    this.#tried.set(key, pods.add(pod));
    const counted = [...pods].filter(({ wasShutDown }) => !wasShutDown).map(({ name }) => name);
    if (counted.length > 2 * (1 + content.restarts)) this.fail(`the bad set ${key} was tried by ${counted.join(', ')}`);
  }

  /** Takes the annotation's JSON, before and after a write. */
  wrote(before, after) {
    const now = this.#timeline.elapsed;
    const open = (records) =>
      records.flatMap(({ counter, names, claims, verdict }) =>
        (verdict ? [] : claims).map((claim) => ({
          ...claim,
          names,
          key: `${counter} ${claim.pod} ${claim.from}`,
          length: Date.parse(claim.until) - Date.parse(claim.from),
        })),
      );
    const earlier = open(before);
    for (const claim of open(after).filter(({ key, length }) => length > 0 && !this.#claimedAt.has(key))) {
      this.#claimedAt.set(claim.key, now);
      for (const name of claim.names) this.#claimers.set(name, (this.#claimers.get(name) ?? new Set()).add(claim.pod));
      const rival = earlier.find(
        ({ pod, key, length }) => pod !== claim.pod && now < this.#claimedAt.get(key) + length - CLOCK_ERROR,
      );
      if (rival) this.fail(`${claim.pod} claimed while the claim of ${rival.pod} had not lapsed`);
    }
    for (const { counter, names, verdict } of before.filter((record) => record.verdict?.passed)) {
      const kept = after.find((record) => record.counter === counter);
      const isOld = after.filter((record) => record.counter > counter).length >= 8;
      if (kept ? kept.verdict?.pod !== verdict.pod : !isOld) this.fail(`the verdict on ${names} was overwritten`);
    }
  }

  /** Takes the Secret's kept sets, before and after a write. */
  kept(before, after, setNamed) {
    for (const [bundle, { set: name }] of Object.entries(after)) {
      const [set, earlier] = [setNamed(name), setNamed(before[bundle]?.set)];
      if (set.kind !== 'good') this.fail(`the bad set ${name} was kept`);
      if (set.version < earlier?.version) this.fail(`the kept set went back from ${earlier.name} to ${name}`);
    }
  }

  /** For pods that were made in calm, while a bad set was on trial or had failed. */
  startedOnLastGood(pods, good, bundleName) {
    for (const pod of pods) {
      const { firstSet } = pod.bundles.find(({ spec }) => spec.name === bundleName);
      if (firstSet?.digest !== good.digest) this.fail(`the new ${pod.name} started on ${firstSet?.name}`);
    }
  }

  /** Once all is well again. A good set counts as failed only if two of its canaries were lost with no verdict. */
  converged(pods, set, bundleName) {
    const claimers = set.content.names.flatMap((name) => [...(this.#claimers.get(name) ?? [])]);
    const lost = pods.filter((pod) => claimers.includes(pod.name) && pod.isGone && !pod.leftCleanly);
    if (lost.length >= 2) return false;
    for (const pod of pods.filter(({ isGone }) => !isGone)) {
      const { provenSet, verdict } = pod.bundles.find(({ spec }) => spec.name === bundleName);
      if (provenSet?.digest === set.digest) continue;
      this.fail(`the good set ${set.name} did not reach ${pod.name}: ${verdict?.message}`);
    }
    return true;
  }

  /** Once every leaf but the newest has expired. */
  outlived(pods) {
    for (const pod of pods.filter(({ isGone }) => !isGone)) {
      const held = pod.bundles.find(({ currentSet, candidate }) => currentSet.leaf.end < candidate.leaf.end);
      if (held) this.fail(`the leaf of ${pod.name} expired while ${held.candidate.name} was held`);
    }
  }
}
