// A source keeps its two regions from taking a secret back, but forgets at a restart. The volume does not.
import { sourcesOf, type BundleSpec } from '../../config/spec.ts';
import type { Replicated } from '../../lib/data.ts';
import { refuse, type Readings } from './inputs.ts';
import type { Provenance, ReplicatedRecord } from './provenance.ts';

function replicatedIn(spec: BundleSpec, readings: Readings): (Replicated & { label: string })[] {
  return sourcesOf(spec).flatMap(({ label }) => {
    const reading = readings.get(label);
    return reading?.state === 'present' && reading.replicated ? { label, ...reading.replicated } : [];
  });
}

export const recordReplicated = (spec: BundleSpec, readings: Readings): ReplicatedRecord[] =>
  replicatedIn(spec, readings).map(({ label, createdAt, fromReplica }) => ({ label, createdAt, fromReplica }));

export function refuseOlderVersions(spec: BundleSpec, readings: Readings, before: Provenance | undefined): void {
  for (const { label, createdAt, fromReplica, isRollback } of replicatedIn(spec, readings)) {
    const held = before?.replicated?.find((record) => record.label === label);
    if (!held || createdAt >= held.createdAt || isRollback || !(fromReplica || held.fromReplica)) continue;
    throw refuse(
      `${label}: ${fromReplica ? 'the replica' : 'its own region'} gives an older version than the one in the files. ` +
        'If it was rolled back, store that value anew or recreate the pod',
      'AwsVersionBehind',
    );
  }
}
