// Which answers of AWS's regions are believed, on a virtual clock.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { planBundle } from '../../../src/sidecar/bundle/plan.ts';
import { EMPTY_VOLUME } from '../../../src/sidecar/bundle/plan-types.ts';
import { failure } from '../../../src/sidecar/sources/aws/aws-errors.ts';
import { isExempt } from '../../../src/sidecar/sources/aws/proxy.ts';
import { Poller } from '../../../src/sidecar/sources/aws/poll.ts';
import { regionsOf } from '../../../src/sidecar/sources/aws/endpoint.ts';
import { inRounds } from '../../../src/sidecar/sources/aws/aws-source.ts';
import { present, specOf } from '../../support/specs.ts';
import { recordingLog, virtualClock } from '../../support/virtual-clock.ts';

const [DOWN, DENIED, THROTTLED] = ['AwsUnavailable', 'AwsAccessDenied', 'AwsThrottled'];

/** A region gives a version, which is a number that grows with its age; or a reason; or `absent`. */
function regions() {
  const clock = virtualClock(1_000_000);
  const region = (name) => ({
    region: name,
    gives: DOWN,
    knows: 'unknown',
    async read() {
      if (this.gives === 'absent') return { reading: { state: 'absent' } };
      if (typeof this.gives === 'string') throw failure(this.gives, 'injected');
      const id = String(this.gives);
      return { reading: present({ db: id }, id), revision: { id, createdAt: this.gives } };
    },
    async revisionState() {
      return this.knows;
    },
  });
  const [own, replica] = [region('own'), region('replica')];
  const poller = new Poller({ own, replica: () => replica, now: clock.now }, { clock, log: recordingLog() });
  const scene = { own, clock, poller };
  /** Polls after a pause, and gives the version that was taken, `doubt`, `absent` or a reason. */
  scene.poll = async (ownGives, replicaGives = DOWN, pause = 2000) => {
    [own.gives, replica.gives] = [ownGives, replicaGives];
    await clock.advance(pause);
    try {
      const reading = (scene.reading = await poller.poll());
      return reading?.version ? Number(reading.version) : (reading?.state ?? 'doubt');
    } catch (error) {
      return error.reason;
    }
  };
  return scene;
}

describe('an earlier version from the own region', () => {
  it.each([
    ['replaced', 10_000, 1],
    ['unknown', 10_000, 1],
    ['unseen', 10_000, 'AwsVersionBehind'],
    ['unseen', 600_000, 1],
  ])('where the newer one is %s, gives after %d ms: %s', async (knows, pause, outcome) => {
    const { own, poll } = regions();
    own.knows = knows;
    expect([await poll(2), await poll(1), await poll(1, DOWN, pause)]).toEqual([2, 'doubt', outcome]);
  });

  it('starts its wait again after any other answer', async () => {
    const { poll } = regions();
    const outcomes = [await poll(2), await poll(1), await poll(2), await poll(1, DOWN, 60_000)];
    expect(outcomes).toEqual([2, 'doubt', 2, 'doubt']);
  });

  it("replaces the replica's version only once the replica agrees", async () => {
    const { poll } = regions();
    const outcomes = [await poll(DOWN, 2), await poll(1, 2), await poll(1, 2, 86_400_000), await poll(1, 1)];
    expect(outcomes).toEqual([2, 'doubt', 'AwsVersionBehind', 1]);
  });

  it('includes "no such secret" just after it was created', async () => {
    const { poll, clock } = regions();
    const young = clock.now();
    const outcomes = [await poll(young), await poll('absent'), await poll('absent', DOWN, 10_000)];
    expect(outcomes).toEqual([young, 'doubt', 'absent']);
  });
});

describe('the replica', () => {
  it.each([
    [[DOWN], 2],
    [[THROTTLED], THROTTLED],
    [[DENIED], DENIED],
    [[DENIED, DOWN], DOWN],
    [['absent', DOWN], DOWN],
    [[DENIED, 1, DOWN], 2],
  ])('after %j from the own region gives %s', async (answers, outcome) => {
    const { poll } = regions();
    let last;
    for (const answer of answers) last = await poll(answer, 2);
    expect(last).toBe(outcome);
  });

  it('cannot delete a secret', async () => {
    const { poll } = regions();
    expect([await poll(1), await poll(DOWN, 'absent')]).toEqual([1, DOWN]);
  });

  it('never leads back, in any order of outages and lags', async () => {
    const answer = fc.oneof(fc.integer({ min: 1, max: 4 }), fc.constantFrom(DOWN, DENIED));
    const step = fc.tuple(answer, answer, fc.constantFrom(100, 11_000));
    const property = fc.asyncProperty(fc.array(step, { maxLength: 20 }), async (steps) => {
      const { own, poll } = regions();
      own.knows = 'unseen';
      const taken = [];
      // Both regions on one version is a rollback, not a lag.
      for (const [ownGives, replicaGives, pause] of steps.filter(([a, b]) => a !== b))
        taken.push(await poll(ownGives, replicaGives, pause));
      const versions = taken.filter(Number.isInteger);
      expect(versions).toEqual(versions.toSorted());
    });
    await fc.assert(property, { seed: 7, numRuns: 200 });
  });
});

describe('a volume that outlives the sidecar', () => {
  const source = 'aws-sm://db?failover=us-west-2';
  const plan = (reading, provenance) =>
    planBundle(specOf({ source }), new Map([[source, reading]]), { ...EMPTY_VOLUME, provenance }, 0);

  it.each([
    [[2], [[DOWN, 1]], 'AwsVersionBehind'],
    [[DOWN, 2], [[1]], 'AwsVersionBehind'],
    [[2], [[1]], 'accepted'],
    [[2], [[DOWN, 3]], 'accepted'],
    [[DOWN, 2], [[2], [1], [1, 1, 10_000], [1]], 'accepted'],
  ])('written from %j, and then given %j, is %s', async (first, later, outcome) => {
    const [before, after] = [regions(), regions()];
    await before.poll(...first);
    const { provenance } = await plan(before.reading);
    for (const step of later) await after.poll(...step);
    const { reason, verdict } = await plan(after.reading, JSON.parse(JSON.stringify(provenance)));
    expect(reason ?? verdict).toBe(outcome);
  });
});

it('spreads a long wait over short rounds, and polls at once after an interrupt', async () => {
  const [clock, polls, ends] = [virtualClock(), [], []];
  const round = inRounds(clock, 100, async () => (polls.push(clock.elapsed()), 250));
  const interrupt = new AbortController();
  clock.after(300, () => interrupt.abort());
  void (async () => {
    for (const signal of [0, 0, 0, interrupt.signal, 0]) {
      await round({}, signal || new AbortController().signal);
      ends.push(clock.elapsed());
    }
  })();
  await clock.advance(1000);
  expect({ polls, ends }).toEqual({ polls: [0, 250, 300], ends: [100, 200, 250, 300, 400] });
});

it.each([
  ['eu-west-1', 'EU-Central-1', 'eu-central-1'],
  ['us-gov-west-1', 'us-gov-east-1', 'us-gov-east-1'],
  ['us-gov-west-1', 'us-east-1', 'us-gov-west-1'],
  ['cn-north-1', 'us-east-1', 'cn-north-1'],
])('asks STS for a value in %s, from a pod in %s, in %s', async (region, AWS_REGION, sts) => {
  expect(await regionsOf({ region }, { AWS_REGION })).toEqual({ own: region, sts });
});

it.each([
  ['sts.example.com', '*', true],
  ['sts.example.com', 'example.com', true],
  ['sts.example.com', 'a.test, .EXAMPLE.com.', true],
  ['sts.example.com', 'a.test\n*.example.com:443', true],
  ['sts.example.com', 'example.com:80', false],
  ['sts.example.com', 'ample.com,,.,10.0.0.0/8', false],
  ['sts.example.com', '', false],
  ['10.1.2.3', 'example.com,10.0.0.0/8', true],
  ['10.1.2.3', '10.1.2.3:443', true],
  ['10.1.2.3', '2.3,10.2.0.0/16,10.0.0.0/99,10.0.0.0/x,::/0', false],
  ['[fd00::1]', 'fd00::/8', true],
  ['[fd00::1]:8443', '[fd00:0::1]:8443', true],
])('takes %s to be in NO_PROXY=%j: %s', (host, noProxy, expected) => {
  expect(isExempt(new URL(`https://${host}`), noProxy)).toBe(expected);
});
