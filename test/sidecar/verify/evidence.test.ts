// The rules by which a list of CAs, a reload and the clock count as evidence.
import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { judgeCaList } from '../../../src/sidecar/verify/ca-lists.ts';
import { History } from '../../../src/sidecar/verify/history.ts';
import { reloadEvidence } from '../../../src/sidecar/verify/reload-evidence.ts';
import { changeTimesAfter, changedAt, clockReader } from '../../../src/sidecar/volume/change-times.ts';
import { issue } from '../../support/certs.ts';
import { memoryDisk } from '../../support/memory-disk.ts';

describe('a list of acceptable CAs', () => {
  // Each letter is a CA. A small one is another CA with the same name.
  const version = (cas) => ({ file: 'ca.crt', digest: cas, names: [...cas.toUpperCase()] });
  it.each([
    ['has the added root', 'AB', ['A', 'AB'], [], 'new'],
    ['lacks the added root', 'A', ['A', 'AB'], [], 'old'],
    ['has lost the removed root', 'B', ['A', 'AB', 'B'], [], 'new'],
    ['keeps the removed root', 'AB', ['A', 'AB', 'B'], [], 'old'],
    ['is two changes behind', 'A', ['A', 'AB', 'B'], [], 'old'],
    ['is back where it began', 'A', ['A', 'AB', 'A'], [], 'new'],
    ['joins the file with others', 'ABX', ['A', 'AB'], ['X'], 'new'],
    ['cannot tell two roots with one name apart', 'A', ['A', 'Aa'], [], undefined],
    ['cannot tell the present file from one before the last', 'A', ['A', 'AB', 'a'], [], undefined],
    ['may have the added root from another file', 'AB', ['A', 'AB'], ['AB'], undefined],
    ['may be all from another file', 'A', ['A', 'AB'], ['A'], undefined],
    ['has nothing to do with the file', 'X', ['A', 'AB'], [], undefined],
    ['is empty', '', ['A', 'AB'], [], undefined],
  ])('%s', (_, listed, versions, otherFiles, result) => {
    expect(judgeCaList(new Set(listed), versions.map(version), otherFiles.map(version))).toBe(result);
  });
});

describe('a reload', () => {
  const file = (name, kind, changed) => ({ name, kinds: [kind], changedAt: changed, isFromBeforeStart: changed === 0 });
  const files = [file('tls.crt', 'leaf', 10), file('ca.crt', 'cas', 10), file('users', 'other', 20)];
  const summary = (...args) =>
    reloadEvidence(...args).map((one) => `${one.kind} ${one.result}: ${one.files.join(' ')}`);
  const told = (outcome, kind = 'signal') => [{ kind, outcome }];

  it.each([
    ['confirmed', ['reload new: tls.crt ca.crt users']],
    ['refused', ['reload old: tls.crt ca.crt users']],
    ['sent', ['reload unknown: tls.crt ca.crt users']],
    [undefined, ['reload pending: tls.crt ca.crt users']],
  ])('of nginx that is %s', (outcome, evidence) => {
    expect(summary({ app: 'nginx' }, told(outcome), files)).toEqual(evidence);
  });

  it('that put a leaf on the wire speaks for no file that changed after that leaf', () => {
    expect(summary({ app: 'nginx' }, told('sent'), files, { since: 10, port: 443 })).toEqual([
      'reload new: tls.crt ca.crt',
      'reload unknown: users',
    ]);
  });

  it("is a no for etcd's CAs once they have changed, and says to restart it", () => {
    const cas = (changed) => reloadEvidence({ app: 'etcd' }, [], [file('ca.crt', 'cas', changed)], { since: 99 });
    expect([cas(0), cas(10)]).toMatchObject([[], [{ result: 'old', detail: expect.stringMatching(/Restart it/) }]]);
  });

  it.each([
    ['a signal', {}, told('sent'), { kind: 'signal', result: 'unknown' }],
    ['a command', {}, told('confirmed', 'command'), { kind: 'command', result: 'new' }],
    ['a hook', { reloadUrl: 'http://localhost:9090/x' }, told('confirmed', 'http'), { result: 'new', port: 9090 }],
    ['a hook elsewhere', { reloadUrl: 'http://deploy.ci/x' }, told('confirmed', 'http'), { result: 'unknown' }],
  ])('of another application by %s', (_, spec, reloads, evidence) => {
    expect(reloadEvidence(spec, reloads, files)).toMatchObject([evidence]);
  });
});

it('dates a change after a start that it followed, though the clock was set back and the sidecar restarted', () => {
  let [now, ticks] = [1_000_000, 500];
  const write = (previous, checksum) => {
    const checksums = { password: checksum };
    const clock = clockReader(
      () => now,
      () => ticks,
    )();
    return JSON.parse(JSON.stringify({ writtenAt: now, checksums, ...changeTimesAfter(previous, checksums, clock) }));
  };
  const first = write(undefined, 'a');
  const containerStart = now + 2000;
  [now, ticks] = [now + 10_000 - 300_000, ticks + 1000];
  const second = write(first, 'b');
  expect(second.writtenAt).toBeLessThan(containerStart);
  expect(changedAt(second, 'password')).toBe(1_010_000);
  expect(changedAt(write(second, 'b'), 'password')).toBe(1_010_000);
});

describe('the history of a bundle', () => {
  const setOf = ({ der }) => {
    const leaf = { certificate: new X509Certificate(der), files: ['tls.crt'], certFile: 'tls.crt' };
    return { leaves: () => [leaf], caFiles: [] };
  };
  function emptyVolume() {
    const disk = memoryDisk();
    disk.makeFolder('/certs/..state', 0o700);
    return disk;
  }

  it('is bounded, and keeps the first leaf and one that a listener still presents', () => {
    const disk = emptyVolume();
    const history = new History(disk, '/certs', true);
    const leaves = Array.from({ length: 100 }, () => issue());
    for (const [index, leaf] of leaves.entries()) {
      history.record(setOf(leaf), () => index);
      const presented = history.leaves.find(({ firstWrittenAt }) => firstWrittenAt === 5);
      if (presented) history.keep(presented);
    }
    const kept = new History(disk, '/certs', true).leaves.map(({ firstWrittenAt }) => firstWrittenAt);
    expect(kept.length).toBeLessThan(40);
    expect(kept).toEqual(expect.arrayContaining([0, 5, 99]));
  });

  it('opens with every field of format 1', () => {
    const leaf = { fingerprint: 'AA:BB', files: ['tls.crt'], serverNames: ['web'], keyType: 'ec', firstWrittenAt: 7 };
    const cas = { file: 'ca.crt', digest: 'd', names: ['n'] };
    const disk = emptyVolume();
    disk.write(
      '/certs/..state/history.json',
      Buffer.from(JSON.stringify({ format: 1, leaves: [leaf], cas: [cas] })),
      0o600,
    );
    const history = new History(disk, '/certs', true);
    expect([history.leaves, history.versionsOf('ca.crt')]).toEqual([[leaf], [cas]]);
  });

  it.each(['', '{"format":1}', '{"format":1,"leaves":[{"files":3}],"cas":[]}', 'null'])(
    'starts anew from %j',
    (text) => {
      const disk = emptyVolume();
      disk.write('/certs/..state/history.json', Buffer.from(text), 0o600);
      expect(new History(disk, '/certs', true).leaves).toEqual([]);
    },
  );
});
