// Sources that the kubelet mounts into the sidecar. They show no version, and the kubelet may be a minute late.
import type { BundleStatus, SourceStatus } from '../../api/status-schema.ts';
import { isKubernetes, labelOf } from '../../config/parse-reference.ts';
import type { KubernetesOrigin, Origin } from '../../config/spec.ts';
import { WATCHED_FILE } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { doubt, finding, no, unknown, yes, type Answer, type Finding, type Need, type Requirement } from './answer.ts';
import type { Pod } from './listed-pod.ts';
import type { SeenBundle } from './observation.ts';
import { isOrigin, labelFollowedBy, originOf, usesOrigin, type UsedOrigin } from './pod-uses.ts';
import type { SourceMount } from './sidecar-spec.ts';

const INJECTED_SOURCES = 'file:///var/run/certferry-sources/';

export const mountOf = ({ reference }: SourceStatus, { sidecar }: SeenBundle): SourceMount | undefined =>
  sidecar.mounts.find(({ path }) => `${reference.replace(/\?.*/, '')}/`.startsWith(`file://${path}/`));

export function isMounted(source: SourceStatus, seen: SeenBundle): boolean {
  const { hasMountAccess, mounts } = seen.sidecar;
  if (mountOf(source, seen)) return true;
  return hasMountAccess && source.reference.startsWith(mounts.length > 0 ? INJECTED_SOURCES : 'file://');
}

/** The annotation and the Secret arrive in one swap of the volume. Without that annotation, only time can tell. */
export function isWaitingForKubelet({ refreshedAt }: SourceStatus, { refresh }: SeenBundle): boolean {
  if (!refresh?.touch) return false;
  return refreshedAt === undefined ? refresh.touch.isRecent : !refresh.touch.marks.includes(refreshedAt);
}

/** Whether the sidecar has read what the object held when this run began. */
export function answerMounted(source: SourceStatus, seen: SeenBundle): Answer {
  if (isWaitingForKubelet(source, seen))
    return unknown(finding('AwaitingKubelet', 'the kubelet is updating its mounted Secret'));
  if (source.refreshedAt !== undefined && seen.refresh?.touch)
    return yes('mount', `the kubelet wrote ${source.reference} anew after the request`);
  const advice = source.refreshedAt === undefined ? '' : '. To confirm it, add --refresh --wait';
  return doubt(
    finding('MountUnconfirmed', `it has what the kubelet last mounted, which may not be the newest${advice}`),
  );
}

// `--source-version` and `--uses`: which version of a source a bundle's files come from.

type AppliedSource = BundleStatus['sources'][number];

/** The object's resourceVersion, null if the operator may not read it, or the need to look it up. */
export function presentVersionOf(origin: KubernetesOrigin, { pod, presentVersions }: SeenBundle): string | null | Need {
  const object = { kind: origin.kind, namespace: origin.namespace ?? pod.namespace, name: origin.name };
  const present = presentVersions?.get(labelOf(object));
  return present === undefined ? { action: 'look-up', object } : present;
}

function labelsOf(origin: Origin, podNamespace: string): string[] {
  if (!isKubernetes(origin)) return [labelOf(origin)];
  // With no namespace of its own, a reference means the object in the pod's.
  const full = { ...origin, namespace: origin.namespace ?? podNamespace };
  return [full, ...(full.namespace === podNamespace ? [{ ...origin, namespace: undefined }] : [])].map(labelOf);
}

const isHigher = (a: string, b: string): boolean => /^\d+ \d+$/.test(`${a} ${b}`) && BigInt(a) > BigInt(b);

const describeApplied = ({ appliedVersion, reference }: AppliedSource): string =>
  `its files are from version ${appliedVersion ?? 'none'} of ${reference}`;

/** A bundle is unsettled from a request to refresh until it has read every source again and acted on it. */
function answerByRefresh(source: AppliedSource, { bundle, refresh }: SeenBundle, unasked: Answer): Answer {
  if (refresh?.requestedAt === undefined) return unasked;
  if (bundle.settled) return yes('refresh', `it has read ${source.reference} again since ${refresh.requestedAt}`);
  return unknown(finding('AwaitingRefresh', `${describeApplied(source)}, which may not be the present one`));
}

/** Whether the files come from the version that the object has now: by the object, or by a new read of it. */
function answerPresent(source: AppliedSource, origin: KubernetesOrigin, seen: SeenBundle, refresh: Need): Answer {
  const from = describeApplied(source);
  const present = presentVersionOf(origin, seen);
  if (typeof present === 'string') {
    if (present === (source.appliedVersion ?? 'none')) return yes('version', `${from}, the present one`);
    return no(finding('OtherSourceVersion', `${from}, which now has ${present}`));
  }
  const message = `${from}, which may not be the present one. To confirm it, add --refresh --wait`;
  const unconfirmed = finding('SourceVersionUnconfirmed', message);
  return present ? unknown(unconfirmed, present) : answerByRefresh(source, seen, unknown(unconfirmed, refresh));
}

export function sourceVersion(origin: Origin, version: string): Requirement {
  const sourcesIn = ({ bundle, pod }: SeenBundle): AppliedSource[] => {
    const labels = labelsOf(origin, pod.namespace);
    return bundle.sources.filter(({ reference }) => labels.includes(reference));
  };

  function answer(source: AppliedSource, seen: SeenBundle): Answer {
    const applied = source.appliedVersion ?? 'none';
    if (applied === version) return yes('version', describeApplied(source));
    if (!isKubernetes(origin) || !isHigher(applied, version) || applied !== source.version)
      return no(finding('OtherSourceVersion', describeApplied(source)));
    // An object's version also grows when only its annotations change, so a higher one can count. But a restore of
    // etcd turns versions back, so it counts only if it is the present one.
    return answerPresent(source, origin, seen, { action: 'refresh', isOptional: true });
  }

  return {
    flag: '--source-version',
    subject: labelOf(origin),
    concerns: (seen) => sourcesIn(seen).length > 0,
    ask: (seen) => sourcesIn(seen).map((source) => answer(source, seen)),
    filesInQuestion: (seen) => (sourcesIn(seen).length > 0 ? 'all' : []),
    awaitsLaterVersion: (seen) =>
      isKubernetes(origin) && sourcesIn(seen).some((source) => isHigher(version, source.version ?? '0')),
  };
}

function answerUsed(wanted: UsedOrigin, source: AppliedSource, seen: SeenBundle): Answer {
  const origin = originOf(source.reference);
  if (origin && isKubernetes(origin)) return answerPresent(source, origin, seen, { action: 'refresh' });
  const unasked = finding('AwaitingRefresh', `it has not read ${source.reference} again yet`);
  if (origin?.kind !== 'aws')
    return seen.refresh?.touch
      ? answerMounted(source, seen)
      : unknown(unasked, { action: 'refresh', touchesPod: true });
  if (origin.version !== undefined)
    return unknown(finding('OtherSourceVersion', `${source.reference} is pinned to one version. Remove ?version`));
  if (wanted.kind === 'aws' && labelFollowedBy(origin) !== labelFollowedBy(wanted)) {
    const message = `${source.reference} follows a label, which may be on an old version. Ask with that reference`;
    return unknown(finding('OtherSourceVersion', message));
  }
  const answer = answerByRefresh(source, seen, unknown(unasked, { action: 'refresh' }));
  if (answer.answer !== 'yes' || origin.failover === undefined) return answer;
  const message = `${source.reference} may have come from a replica that lags. Ask with --source-version instead`;
  return doubt(finding('SourceVersionUnconfirmed', message));
}

export function uses(wanted: UsedOrigin): Requirement {
  const subject = labelOf(wanted);
  function isUsed(source: SourceStatus, seen: SeenBundle): boolean {
    const origins = mountOf(source, seen)?.objects ?? [originOf(source.reference) ?? []].flat();
    return origins.some((origin) => isOrigin(wanted, origin, seen.pod.namespace));
  }
  const sourcesIn = (seen: SeenBundle): AppliedSource[] => seen.bundle.sources.filter((one) => isUsed(one, seen));
  const concerns = (seen: SeenBundle): boolean => sourcesIn(seen).length > 0;

  function usedDirectly(bundles: readonly SeenBundle[], pod: Pod): Finding | undefined {
    // Anyone can annotate a running pod, so a bundle must bear it out. One with no files yet is behind anyway.
    const hasWatch = bundles
      .filter(concerns)
      .some(({ bundle: { files, stage } }) => files.includes(WATCHED_FILE) || stage === 'waiting');
    const direct = pod.directUses.find(
      ({ object, isWatched }) => isOrigin(wanted, object, pod.namespace) && !(isWatched && hasWatch),
    );
    if (!direct) return undefined;
    const advice = direct.through === 'variables' ? 'Set certferry/watch-env' : 'Name that volume in certferry/volume';
    const message = `the container ${quote(direct.container)} gets ${subject} through its ${direct.through}, where certferry cannot see it`;
    return finding('UsedDirectly', `${message}. ${advice}, in the pod's template`);
  }

  return {
    flag: '--uses',
    subject,
    concerns,
    ask: (seen) => sourcesIn(seen).map((source) => answerUsed(wanted, source, seen)),
    filesInQuestion: (seen) => (concerns(seen) ? 'all' : []),
    exempts: (_, pod) => usesOrigin(pod.sources, wanted) !== 'yes',
    unmetByPod: usedDirectly,
    speaksFor: isUsed,
  };
}
