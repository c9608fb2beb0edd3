// What trials and gates need of the pod: a health check, and a way to hear of `fleet --force`.
import type { V1HTTPGetAction } from '@kubernetes/client-node';
import type { Input } from '../config/kinds.ts';
import { FORCE_ANNOTATION, showAddress } from '../config/spec.ts';
import { restartsBySignal } from '../config/variables.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { isSet, withEachBundle, type Inputs } from './bundle-settings.ts';
import type { Assembly } from './inject-pod.ts';
import { readersOf } from './mounts.ts';
import { addVolume, lastingAmong } from './pod-spec.ts';
import type { Container } from './pod-types.ts';
import type { Original } from './sidecar-plan.ts';

const FORCE_FOLDER = '/var/run/certferry-force';

const textOf = (input: Input | undefined): string => (typeof input === 'string' ? input.trim() : '');

/** APP brings a trial unless one is given. */
const hasTrial = ({ trial, app }: Inputs): boolean =>
  textOf(trial) ? /[1-9]/.test(textOf(trial)) : textOf(app) !== '';

/** Of several containers with such a probe, only the one that PROCESS or APP names says which is the application. */
function probedAmong(readers: readonly Container[], names: readonly string[]): Container | undefined {
  const probed = readers.filter(({ readinessProbe }) => readinessProbe?.httpGet);
  return probed.length === 1 ? probed[0] : probed.find(({ name }) => names.includes(name));
}

function healthCheckOf({ ports }: Container, { scheme, host, port, path, httpHeaders }: V1HTTPGetAction): Settings {
  const number =
    typeof port === 'number' ? port : (ports?.find(({ name }) => name === port)?.containerPort ?? Number(port));
  if (!Number.isInteger(number)) return {};
  const address = showAddress({ host: host || '127.0.0.1', port: number });
  const healthUrl = `${scheme === 'HTTPS' ? 'https' : 'http'}://${address}/${(path ?? '').replace(/^\//, '')}`;
  const healthHeaders = (httpHeaders ?? []).map(({ name, value }) => `${name}: ${value ?? ''}`).join('\n');
  return { healthUrl, ...(healthHeaders && { healthHeaders }) };
}

export function withHealthUrl(settings: Settings, { spec, request }: Original): Settings {
  if (!isSet(settings.trial) && !isSet(settings.app) && !/\b(trial|app)\b/.test(settings.bundles ?? ''))
    return settings;
  return withEachBundle(settings, (given, name) => {
    if (!hasTrial(given) || given.healthUrl !== undefined) return {};
    const readers = lastingAmong(spec, readersOf(spec, request, name));
    const container = probedAmong(readers, [textOf(given.process), textOf(given.app)]);
    const probe = container?.readinessProbe?.httpGet;
    const { healthUrl, ...headers } = probe ? healthCheckOf(container, probe) : {};
    if (healthUrl === undefined) return {};
    return { healthUrl, ...(given.healthHeaders === undefined && headers) };
  });
}

/** A config file may gain a trial while the pod runs, and a pod cannot gain a volume. */
export function addForceFile({ spec, plan, sidecar }: Assembly): void {
  const mayHold = plan.bundles.some(({ trial, tryUpstream, canary }) => trial > 0 || tryUpstream.length > 0 || canary);
  if (plan.request.mode === 'init' || !(mayHold || plan.process.config)) return;
  const items = [{ path: 'force', fieldRef: { fieldPath: `metadata.annotations['${FORCE_ANNOTATION}']` } }];
  const name = addVolume(spec, 'certferry-force', { downwardAPI: { items } });
  sidecar.mounts.push({ name, mountPath: FORCE_FOLDER, readOnly: true });
  sidecar.settings.forceFile = `${FORCE_FOLDER}/force`;
}

export function warnOfRestartsInStep({ plan, warnings }: Assembly): void {
  const bundle = plan.bundles.find((one) => restartsBySignal(one) && one.splay === 0);
  if (bundle && plan.request.mode !== 'init')
    warnings.push(
      `${bundle.signal} restarts every replica at the same moment. Set ${annotationOf('splay')}, such as 60s, or use ${annotationOf('rollout')}`,
    );
}
