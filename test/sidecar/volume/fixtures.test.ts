// The fixtures have every field that their release wrote. Never regenerate them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ledgerOf } from '../../../src/sidecar/volume/ledger.ts';
import { loadState } from '../../../src/sidecar/volume/state-file.ts';
import { Volume } from '../../../src/sidecar/volume/volume.ts';
import { ROOT } from '../../support/build.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { memoryDisk } from '../../support/memory-disk.ts';
import { podWith } from '../../simulation/bundle/pod.ts';

const fixture = (name) => readFileSync(join(ROOT, 'test/fixtures', name));

it('opens a state file of format 1 with every field, and keeps each when it saves', () => {
  const [disk, bytes] = [memoryDisk(), fixture('state-format-1.json')];
  const [record] = JSON.parse(bytes).generations;
  expect(Object.keys(record).sort().join(' ')).toBe(
    'caFile certFile digest files leafSource name owed retiring swapTicks versions writtenAt',
  );
  for (const folder of ['..state', record.name]) disk.makeFolder(`/v/${folder}`, 0o755);
  disk.write('/v/..state/state.json', bytes, 0o600);
  disk.link(record.name, '/v/..data');
  const volume = new Volume(disk, '/v', 0);
  // Its files are not there, so none has a checksum.
  const opened = { ...record, checksums: {}, told: {} };
  expect([volume.current, volume.stateProblem]).toEqual([opened, undefined]);
  volume.amend({ told: {} });
  expect(loadState(disk, '/v').state).toEqual({ ...JSON.parse(bytes), generations: [opened] });
});

it.each(['state-with-receipts.json', 'state-with-trial.json'])('opens %s as it is, and saves it unchanged', (name) => {
  const [disk, bytes] = [memoryDisk(), fixture(name)];
  const [record] = JSON.parse(bytes).generations;
  for (const folder of ['..state', record.name]) disk.makeFolder(`/v/${folder}`, 0o755);
  disk.write('/v/..state/state.json', bytes, 0o600);
  disk.link(record.name, '/v/..data');
  const volume = new Volume(disk, '/v', 0);
  expect([volume.ledger, volume.stateProblem]).toEqual([
    { current: record, proven: record.proven, rejected: record.rejected },
    undefined,
  ]);
  volume.amend({});
  expect(loadState(disk, '/v').state).toEqual(JSON.parse(bytes));
});

/** As the build of that commit wrote them. */
const captured = (name) => fixture(`state-013a2c8-${name}.json`);

it.each([
  ['on-trial', { proven: 'checks', isCurrent: false }],
  ['rolled-back', { proven: 'checks', isCurrent: true, rejected: 'unhealthy' }],
  ['forced', { isCurrent: false }],
  ['proven', { proven: 'trial', isCurrent: true }],
])('reads the ledger that 013a2c8 wrote for a set that was %s', (name, expected) => {
  const disk = memoryDisk();
  disk.makeFolder('/v/..state', 0o755);
  disk.write('/v/..state/state.json', captured(name), 0o600);
  const loaded = loadState(disk, '/v');
  expect(loaded).toEqual({ condition: 'sound', state: JSON.parse(captured(name)) });
  const { current, proven, rejected } = ledgerOf(loaded.state.generations[0]);
  expect({ proven: proven?.proof, isCurrent: proven === current, rejected: rejected?.symptom }).toEqual(expected);
});

it('has every field of a record among the state files of 013a2c8', () => {
  const records = ['on-trial', 'rolled-back', 'forced', 'proven'].map(
    (name) => JSON.parse(captured(name)).generations[0],
  );
  const fields = new Set(records.flatMap((record) => Object.keys({ ...record, ...record.proven })));
  expect([...fields].sort().join(' ')).toBe(
    'caFile certFile checksums digest earlierIssuers files first issuers leafSource name owed pod proof proven provenance ' +
      'rejected restarted retiring set swapTicks told unchangedSince versions waiver writtenAt writtenBeforeStartAt',
  );
});

it('gives every field of status schema 1', async () => {
  const pathsOf = (value, path = '') =>
    value && typeof value === 'object'
      ? Object.entries(value).flatMap(([key, inner]) => pathsOf(inner, Array.isArray(value) ? path : `${path}.${key}`))
      : [path];
  const fieldsOf = (ca) => tlsFields(issue({ issuer: ca }), ca);
  const pod = await podWith(fieldsOf(newCa()), { caOverlap: '1h' });
  pod.put('tls', fieldsOf(newCa()));
  await pod.clock.advance(5000);
  const { bundles, ...head } = pod.agent.status();
  const released = JSON.parse(fixture('status-schema-1.json'));
  expect(head.schema).toBe(released.schema);
  expect(pathsOf({ ...head, bundles: bundles.map((one) => one.status()) })).toEqual(
    expect.arrayContaining(pathsOf(released)),
  );
});
