import type { BundleStatus } from '../../../api/status-schema.ts';
import { isoTime } from '../../../lib/clock.ts';
import type { Volume } from '../../volume/volume.ts';
import { conditions, warnings } from '../bundle-conditions.ts';
import type { Time } from '../bundle-state.ts';
import type { Host } from '../effects/host.ts';
import { choose } from '../holds.ts';
import { failureIn, isSettled, isTaken, stageOf } from '../settled.ts';
import { evidenceOf } from './bundle-evidence.ts';
import { certificatesOf } from './volume-certificates.ts';
import { inventoryOf } from './volume-inventory.ts';

/** `volume` is absent unless it has usable files now, which the loop may have yet to learn. */
export function statusOf(host: Host, volume: Volume | undefined, time: Time): BundleStatus {
  const known = host.state();
  const state = volume ? known : { ...known, disk: { ...known.disk, hasFiles: false } };
  const steps = conditions(state, time);
  const current = volume?.current;
  const served = state.application.verification?.value.served ?? [];
  const { hold } = choose(state, time);
  const certificates = volume && certificatesOf(volume);
  return {
    name: state.spec.name,
    required: state.spec.required,
    stage: stageOf(steps, current !== undefined),
    taken: isTaken(steps),
    settled: isSettled(steps),
    error: failureIn(steps)?.message ?? null,
    conditions: steps.map((step) => ({ ...step, lastTransitionTime: isoTime(host.reporter.since(step) ?? time.now) })),
    warnings: warnings(state, time),
    ...(hold && {
      held: {
        set: hold.set.exactName,
        until: hold.until === undefined ? null : isoTime(hold.until),
        forceable: state.observed?.value.forced !== undefined,
      },
    }),
    writtenAt: current ? isoTime(current.writtenAt) : null,
    files: current?.files ?? [],
    certificates: [...(certificates?.statuses ?? []), ...served],
    inventory: volume && certificates && inventoryOf(volume, state.spec, host.watchers(), certificates),
    evidence: volume ? evidenceOf(host, volume) : [],
    sources: host.watchers().map((watcher) => ({
      ...watcher.status(),
      appliedVersion: current?.versions[watcher.label] ?? null,
    })),
    ...host.reporter.counters,
    ...(state.spec.appSettings && { appSettings: state.spec.appSettings }),
  };
}
