import type { CaTarget } from '../../../config/spec.ts';
import { objectApi, type ObjectApi } from '../../../kube/object-api.ts';
import { explainRequest, hasStatus } from '../../../kube/request.ts';
import type { Target } from '../../../kube/watch.ts';
import { Fault } from '../../../lib/errors.ts';
import type { Environment } from '../../../lib/runtime.ts';
import { KINDS, labelOf } from './target-kinds.ts';

export function addressOf({ kind, name }: CaTarget): Target {
  const { group, version, resource } = KINDS[kind];
  return { group, version, resource, name };
}

export function targetApi(target: CaTarget, environment: Environment): ObjectApi {
  const api = objectApi(environment, () => addressOf(target));
  return {
    ...api,
    list: (signal) =>
      api.list(signal).catch((error: unknown) => {
        // The cluster does not have the kind, as before Gatekeeper is installed.
        if (hasStatus(error, 404)) return {};
        throw error;
      }),
  };
}

export function requestFailure(target: CaTarget, verb: 'list' | 'watch' | 'patch', error: unknown): Fault {
  const isPatch = verb === 'patch';
  const grant = `Grant get, list, watch and patch on ${KINDS[target.kind].resource} of that name in a ClusterRole`;
  const fix = isPatch ? `${grant}, and check that no admission policy refuses the patch` : grant;
  const message = `cannot ${isPatch ? 'patch' : 'read'} ${labelOf(target)}: ${explainRequest(error, verb, fix)}`;
  if (hasStatus(error, 403)) return new Fault('failed', message, 'CaTargetForbidden');
  return new Fault('failed', message, isPatch ? 'CaPatchFailed' : 'CaTargetUnreadable');
}
