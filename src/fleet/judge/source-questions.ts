// How new a bundle's sources are: `--uses`, `--source-version`, and sources that the kubelet mounts.
import type { BundleStatus, SourceStatus } from '../../api/status-schema.ts';
import { isKubernetes, labelOf } from '../../config/parse-reference.ts';
import type { KubernetesOrigin, Origin } from '../../config/spec.ts';
import { WATCHED_FILE } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { finding, no, unknown, unverified, worstOf, yes } from './answer.ts';
import type { Answer, Finding, Need, Question } from './answer.ts';
import type { SourceMount } from './listed-pod.ts';
import type { Observation, PresentObject, SeenBundle } from './observation.ts';
import { inContext, isOrigin, labelFollowedBy, originOf, usesOrigin, type UsedOrigin } from './pod-uses.ts';

type AppliedSource = BundleStatus['sources'][number];

const INJECTED_SOURCES = 'file:///var/run/certferry-sources/';

/** The object as it is now, null if the operator may not read it, or the need to look it up. */
function lookUp(origin: KubernetesOrigin, { pod, presentObjects }: SeenBundle): PresentObject | null | Need {
  const object = { kind: origin.kind, namespace: origin.namespace ?? pod.namespace, name: origin.name };
  const present = presentObjects?.get(labelOf(object));
  return present === undefined ? { action: 'look-up', object } : present;
}

// A mounted source shows no version, and the kubelet may be a minute late with it.

const mountOf = ({ reference }: SourceStatus, { sidecar }: SeenBundle): SourceMount | undefined =>
  sidecar.mounts.find(({ path }) => `${reference.replace(/[?#].*/, '')}/`.startsWith(`file://${path}/`));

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

/**
 * A kubelet stops watching an immutable object. If that is deleted and made again, the kubelet goes on mounting the old
 * value, even into new pods, until no pod on its node uses it.
 */
function checkRecreated(object: KubernetesOrigin, source: SourceStatus, seen: SeenBundle, isAsked: boolean): Answer[] {
  const present = lookUp(object, seen);
  if (!present) return [];
  const label = labelOf(object);
  if ('action' in present) return [unknown(finding('MountUnconfirmed', `${label} was not looked up`), present)];
  const createdAt = Date.parse(present.createdAt ?? '');
  const isBefore = (time?: string | null): boolean => Date.parse(time ?? '') < createdAt;
  if (isBefore(source.changedAt) || isBefore(seen.bundle.writtenAt)) {
    const message =
      `${label} was made again, and the kubelet still mounts what it held before. Replace the pod, ` +
      'once no pod on its node mounts the old value';
    return [no(finding('MountStale', message))];
  }
  if (!isAsked || !present.isImmutable || isBefore(seen.pod.createdAt)) return [];
  const message =
    `${label} is immutable, so the kubelet may have mounted an earlier object of that name. ` +
    'Ask with --serves, or give the pod certferry/access: watch';
  return [unverified(finding('MountUnconfirmed', message))];
}

/** Whether the sidecar has read what the object held when this run began. `isAsked` means that `--uses` names it. */
export function answerMounted(source: SourceStatus, seen: SeenBundle, isAsked = false): Answer {
  const unconfirmed = 'it has what the kubelet last mounted, which may not be the newest';
  if (!seen.refresh) return unknown(finding('MountUnconfirmed', `${unconfirmed}. To confirm it, add --wait`));
  if (!seen.refresh.touch)
    return unknown(finding('MountUnconfirmed', unconfirmed), { action: 'refresh', touchesPod: true });
  if (isWaitingForKubelet(source, seen))
    return unknown(finding('AwaitingKubelet', 'the kubelet is updating its mounted Secret'));
  const objects = mountOf(source, seen)?.objects ?? [];
  const objection = worstOf(objects.flatMap((object) => checkRecreated(object, source, seen, isAsked)));
  if (objection) return objection;
  if (source.refreshedAt !== undefined)
    return yes('mount', `the kubelet wrote ${source.reference} anew after the request`);
  const advice = 'Let injection mount it, or read it as secret:// or configmap://';
  return unverified(finding('MountUnconfirmed', `${unconfirmed}. ${advice}`));
}

/** Whether the sidecar has read the newest that this source has, or what it takes to find out. */
export function hasReadNewest(source: AppliedSource, seen: SeenBundle): boolean | Need {
  const { refresh } = seen;
  if (isMounted(source, seen)) return refresh?.touch !== undefined && !isWaitingForKubelet(source, seen);
  const origin = originOf(source.reference);
  if (origin?.kind === 'aws') return refresh?.requestedAt !== undefined;
  if (!origin || !isKubernetes(origin)) return true;
  const present = lookUp(origin, seen);
  // If the operator may not look, the watch is trusted: it is quicker than a person.
  if (!present) return true;
  return 'action' in present ? present : present.version === (source.version ?? 'none');
}

const describeApplied = ({ appliedVersion, reference }: AppliedSource): string =>
  `its files are from version ${appliedVersion ?? 'none'} of ${reference}`;

/** A bundle is unsettled from a request to refresh until it has read every source again and acted on it. */
function answerByRefresh(source: AppliedSource, { bundle, refresh }: SeenBundle, unasked: Answer): Answer {
  if (refresh?.requestedAt === undefined) return unasked;
  if (bundle.settled) return yes('refresh', `it has read ${source.reference} again since ${refresh.requestedAt}`);
  return unknown(finding('AwaitingRefresh', `${describeApplied(source)}, which may not be the present one`));
}

/** Whether the files come from the version that the object has now: by the object, or by a new read of it. */
function answerPresent(source: AppliedSource, origin: KubernetesOrigin, seen: SeenBundle, need?: Need): Answer {
  const from = describeApplied(source);
  const present = lookUp(origin, seen);
  if (present && 'version' in present) {
    if (present.version === (source.appliedVersion ?? 'none')) return yes('version', `${from}, the present one`);
    return no(finding('OtherSourceVersion', `${from}, which now has ${present.version}`));
  }
  const message = `${from}, which may not be the present one. To confirm it, add --wait`;
  const unconfirmed = finding('SourceVersionUnconfirmed', message);
  return present ? unknown(unconfirmed, present) : answerByRefresh(source, seen, unknown(unconfirmed, need));
}

function labelsOf(origin: Origin, podNamespace: string): string[] {
  if (!isKubernetes(origin)) return [labelOf(origin)];
  // With no namespace of its own, a reference means the object in the pod's.
  const full = { ...origin, namespace: origin.namespace ?? podNamespace };
  return [full, ...(full.namespace === podNamespace ? [{ ...origin, namespace: undefined }] : [])].map(labelOf);
}

const isHigher = (a: string, b: string): boolean => /^\d+ \d+$/.test(`${a} ${b}`) && BigInt(a) > BigInt(b);

export function sourceVersion(origin: Origin, version: string): Question {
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
    return answerPresent(source, origin, seen);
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
  if (origin?.kind !== 'aws') {
    if (seen.refresh?.touch) return answerMounted(source, seen, true);
    return unknown(unasked, { action: 'refresh', touchesPod: true });
  }
  if (origin.version !== undefined)
    return unknown(finding('OtherSourceVersion', `${source.reference} is pinned to one version. Remove ?version`));
  if (wanted.kind === 'aws' && labelFollowedBy(origin) !== labelFollowedBy(wanted)) {
    const message = `${source.reference} follows a label, which may be on an old version. Ask with that reference`;
    return unknown(finding('OtherSourceVersion', message));
  }
  const answer = answerByRefresh(source, seen, unknown(unasked, { action: 'refresh' }));
  if (answer.answer !== 'yes' || origin.failover === undefined) return answer;
  const message = `${source.reference} may have come from a replica that lags. Ask with --source-version instead`;
  return unverified(finding('SourceVersionUnconfirmed', message));
}

export function uses(wanted: UsedOrigin): Question {
  const subject = labelOf(wanted);
  const isWanted = (origin: Origin, { pod, contextNamespace }: Observation): boolean =>
    isOrigin(inContext(wanted, contextNamespace), origin, pod.namespace);
  function isUsed(source: SourceStatus, seen: SeenBundle): boolean {
    const origins = mountOf(source, seen)?.objects ?? [originOf(source.reference) ?? []].flat();
    return origins.some((origin) => isWanted(origin, seen));
  }
  const sourcesIn = (seen: SeenBundle): AppliedSource[] => seen.bundle.sources.filter((one) => isUsed(one, seen));
  const concerns = (seen: SeenBundle): boolean => sourcesIn(seen).length > 0;

  function usedDirectly(bundles: readonly SeenBundle[], seen: Observation): Finding | undefined {
    // Anyone can annotate a running pod, so a bundle must bear it out. One with no files yet is behind anyway.
    const hasWatch = bundles
      .filter(concerns)
      .some(({ bundle: { files, stage } }) => files.includes(WATCHED_FILE) || stage === 'waiting');
    const direct = seen.pod.directUses.find(
      ({ object, isWatched }) => isWanted(object, seen) && !(isWatched && hasWatch),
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
    exempts: (_, { pod, contextNamespace }) => usesOrigin(pod.sources, inContext(wanted, contextNamespace)) !== 'yes',
    unmetByPod: usedDirectly,
    speaksFor: isUsed,
  };
}
