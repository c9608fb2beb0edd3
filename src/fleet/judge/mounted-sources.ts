// Sources that the kubelet mounts into the sidecar. They show no version, and the kubelet may be a minute late.
import type { SourceStatus } from '../../api/status-schema.ts';
import { doubt, unknown, yes, type Answer } from './answer.ts';
import { finding } from './finding.ts';
import type { SeenBundle } from './observation.ts';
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
