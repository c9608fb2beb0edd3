// What a signal needs of the pod.
import { annotationOf } from '../../api/annotations.ts';
import type { SidecarConfig } from '../../config/sidecar-config.ts';
import { restartsBySignal, sendsSignal } from '../../config/variables.ts';
import type { Planning } from './planning.ts';

export const sendsSignals = ({ request }: Planning, { bundles }: SidecarConfig): boolean =>
  request.mode !== 'init' && bundles.some(sendsSignal);

/** Gives whether the pod must share its processes. */
export function planSignals(planning: Planning, config: SidecarConfig): boolean {
  const {
    pod: { spec },
    warnings,
  } = planning;
  if (!sendsSignals(planning, config)) return false;
  const bundle = config.bundles.find((one) => restartsBySignal(one) && one.splay === 0);
  if (bundle)
    warnings.push(
      `${bundle.signal} restarts every replica at the same moment. Set ${annotationOf('splay')}, such as 60s, or use ${annotationOf('rollout')}`,
    );
  if (spec.hostPID) {
    warnings.push(
      `with hostPID, ${annotationOf('process')} matches processes of the whole node. Prefer ${annotationOf('pidFile')}`,
    );
    return false;
  }
  if (spec.shareProcessNamespace === false) warnings.push('shareProcessNamespace is now true, since signals need it');
  return true;
}
