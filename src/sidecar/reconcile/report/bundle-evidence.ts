// A bundle's evidence, as its status gives it: what its listeners showed, and what became of its notifications.
import type { FileKind } from '../../../apps/known-servers.ts';
import type { Evidence } from '../../../api/status-schema.ts';
import { outcomeOf, signalledPid } from '../../notify/notifier.ts';
import type { VerifyDependencies } from '../../verify/dependencies.ts';
import { isVerified } from '../../verify/pod-verifier.ts';
import {
  isReloadable,
  kindsOfFiles,
  reloadEvidence,
  type ChangedFile,
  type Reload,
} from '../../verify/reload-evidence.ts';
import type { PodNetwork } from '../../verify/sockets.ts';
import { FILE_NAMES, changedAt, writtenBeforeStartAt } from '../../volume/change-times.ts';
import type { Revision } from '../../volume/ledger.ts';
import type { Volume } from '../../volume/volume.ts';
import { isCurrent, type BundleState } from '../bundle-state.ts';
import type { Host } from '../effects/host.ts';
import { receiptFrom } from '../notification-record.ts';
import { contentsOf } from '../volume-contents.ts';

const kindsByVolume = new WeakMap<Volume, { readonly generation: string; readonly kinds: Map<string, FileKind[]> }>();

// Bundles share one signal and its receipt, and a status describes thousands of them in a row.
let lastSignalled: { readonly receipt?: string; readonly container?: string } = {};

function containerSignalled(receipt: string | undefined, network: PodNetwork | undefined): string | undefined {
  const pid = signalledPid(receipt);
  if (pid === undefined) return undefined;
  if (lastSignalled.receipt !== receipt) lastSignalled = { receipt, container: network?.containerOfProcess(pid) };
  return lastSignalled.container;
}

/** A rollout replaces the pod, and so is no reload. */
export function reloadsOf(state: BundleState, { network }: VerifyDependencies): Reload[] {
  return (state.notifiers ?? []).flatMap((notifier) => {
    const { kind } = notifier;
    if (kind === 'rollout') return [];
    const receipt = receiptFrom(state, notifier);
    const container = containerSignalled(receipt, network);
    return { kind, outcome: receipt === undefined ? undefined : outcomeOf(receipt), container };
  });
}

function kindsIn(volume: Volume, generation: string): Map<string, FileKind[]> {
  const known = kindsByVolume.get(volume);
  const kinds = known?.generation === generation ? known.kinds : kindsOfFiles(contentsOf(volume));
  kindsByVolume.set(volume, { generation, kinds });
  return kinds;
}

/** Only a known server treats its files differently by their kind. The removal of a file counts as one more file. */
function changedFiles(volume: Volume, current: Revision, isKnownServer: boolean): ChangedFile[] {
  const kinds = isKnownServer ? kindsIn(volume, current.name) : undefined;
  const hasLostFile = changedAt(current, FILE_NAMES) > 0;
  return [...current.files.filter(isReloadable), ...(hasLostFile ? [FILE_NAMES] : [])].map((name) => ({
    name,
    kinds: kinds?.get(name) ?? [],
    changedAt: changedAt(current, name),
    isFromBeforeStart: changedAt(current, name) <= (writtenBeforeStartAt(current) ?? -Infinity),
  }));
}

/** After a change, a refresh or a new port, the listeners must be asked again before a good answer counts. */
function listenerEvidence(host: Host, current: Revision): readonly Evidence[] {
  const { spec, mode, now, application } = host.state();
  if (mode !== 'run' || !isVerified(spec)) return [];
  const { verification } = application;
  const { evidence = [], generation } = verification?.value ?? {};
  const hasSamePorts = spec.verifyAddress !== 'auto' || generation === host.verifier.listeners.generation;
  if (hasSamePorts && isCurrent(verification, now, 'refresh')) return evidence;
  const asking = { result: 'pending', detail: 'the listeners are being asked' } as const;
  return [
    ...evidence.map((entry) => (entry.result === 'new' ? { ...entry, ...asking } : entry)),
    { kind: 'handshake', files: current.files, ...asking },
  ];
}

export function evidenceOf(host: Host, volume: Volume): Evidence[] {
  const state = host.state();
  const { spec } = state;
  const { current } = volume;
  if (!current) return [];
  const isKnownServer = spec.app !== undefined;
  const reloads = reloadsOf(state, host.dependencies);
  const wire = isKnownServer ? host.verifier.seenOnWire(spec) : undefined;
  return [
    ...listenerEvidence(host, current),
    ...reloadEvidence(spec, reloads, changedFiles(volume, current, isKnownServer), wire),
  ];
}
