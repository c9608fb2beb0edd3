// Whether a change to a variable would really reach the application.
import { wrongAt } from '../../config/given.ts';
import { isAws } from '../../config/reference.ts';
import { sourcesOf, type BundleSettings } from '../../config/spec.ts';
import { restartsBySignal } from '../../config/variables.ts';
import { quote } from '../../lib/errors.ts';
import { annotationOf } from '../annotations.ts';
import type { Assembly } from '../inject-pod.ts';
import { applicationOf, lastingAmong, restartsAlways } from '../pod-spec.ts';
import type { Container } from '../pod-types.ts';
import { envFromOf } from './variables-used.ts';

/** The minor version from which `fileKeyRef` is on by default, and reads the syntax that certferry writes. */
const FIRST_RELEASE = 35;
const OTHER_WAY = `use ${annotationOf('source')} with "${annotationOf('formats')}: env", and source secrets.env in a shell`;

const showNames = (containers: readonly Container[]): string => containers.map(({ name }) => quote(name)).join(', ');

/** A signal restarts one container, and a rollout all of them. */
function checkSignal({ spec, warnings }: Assembly, bundle: BundleSettings, users: Container[], place: string): void {
  const rollout = `"${annotationOf('rollout')}: self"`;
  if (!restartsAlways(spec))
    throw wrongAt(place, `with restartPolicy ${spec.restartPolicy}, a restart signal could end the pod for good`);
  const [user, another] = lastingAmong(spec, users);
  if (!user)
    throw wrongAt(place, `only init containers use the variables, and no signal runs those again. Set ${rollout}`);
  if (another)
    throw wrongAt(
      place,
      `a signal restarts one container, but ${showNames([user, another])} both have the variables. ` +
        `Set ${rollout}, or name one in ${annotationOf('containers')}`,
    );
  const finished = users.filter((container) => container !== user);
  if (finished.length > 0)
    warnings.push(`a restart signal does not run ${showNames(finished)} again with new variables. ${rollout} would`);
  const running = lastingAmong(spec, applicationOf(spec));
  if (running.length > 1 && bundle.process !== user.name)
    warnings.push(`the signalled process must run in the container ${quote(user.name)}, which has the variables`);
}

/** `users` are the containers that get the variables, or whose variables are watched. */
export function checkRestart(assembly: Assembly, bundle: BundleSettings, users: Container[]): void {
  const isWatched = bundle.watchVariables.length > 0;
  const place = annotationOf(isWatched ? 'watchEnv' : 'env');
  if (!bundle.required) throw wrongAt(place, 'the application must wait for its variables. Remove "required: false"');
  if (assembly.plan.request.mode === 'init') {
    if (isWatched) throw wrongAt(place, `only a sidecar can watch. Remove ${annotationOf('mode')}: init`);
    return;
  }
  if (bundle.rollout) return;
  if (!restartsBySignal(bundle))
    throw wrongAt(
      place,
      `only a restart changes a variable. Set "${annotationOf('rollout')}: self", or ${annotationOf('process')} with ` +
        `"${annotationOf('signal')}: SIGTERM"${isWatched ? '' : `. For a Job, set "${annotationOf('mode')}: init"`}`,
    );
  if (isWatched && bundle.trial > 0)
    throw wrongAt(
      annotationOf('trial'),
      `the kubelet reads a Secret afresh at each restart, so ${place} cannot take a change back. ` +
        `Set "${annotationOf('rollout')}: self", whose new pods are the trial`,
    );
  checkSignal(assembly, bundle, users, place);
}

/** The API server drops a field whose feature is off, and the pod is then refused with no word of why. */
export function checkFileKeyRef({ options: { minorVersion }, warnings }: Assembly): void {
  const place = annotationOf('env');
  const needs = `needs fileKeyRef, which Kubernetes has from 1.${FIRST_RELEASE}`;
  if (minorVersion === undefined) warnings.push(`${place} ${needs}. On an older cluster, ${OTHER_WAY}`);
  else if (minorVersion < FIRST_RELEASE - 1)
    throw wrongAt(place, `it ${needs}, and this cluster is 1.${minorVersion}. Instead, ${OTHER_WAY}`);
  else if (minorVersion < FIRST_RELEASE)
    warnings.push(
      `${place} ${needs}. This 1.${minorVersion} cluster refuses the pods or, with EnvFiles on, leaves quotes around values. Instead, ${OTHER_WAY}`,
    );
}

/** A restart for a change in AWS gives the application whatever its Secret holds, which may still be the old value. */
export function warnOfUnfedVariables({ plan: { bundles }, readers, warnings }: Assembly): void {
  const restartsForAws = (bundle: BundleSettings): boolean =>
    (bundle.rollout !== undefined || restartsBySignal(bundle)) &&
    bundle.variables.length === 0 &&
    sourcesOf(bundle).some(({ origin }) => isAws(origin));
  if (!bundles.some(restartsForAws) || bundles.some(({ watchVariables }) => watchVariables.length > 0)) return;
  const secrets = readers.flatMap((container) => [
    ...envFromOf(container).flatMap(({ secretRef }) => secretRef?.name ?? []),
    // Those are the pod's identity, and no copy of what it reads.
    ...(container.env ?? []).flatMap(({ name, valueFrom }) =>
      name.startsWith('AWS_') ? [] : (valueFrom?.secretKeyRef?.name ?? []),
    ),
  ]);
  for (const secret of new Set(secrets))
    warnings.push(
      `certferry does not feed the variables from the Secret ${quote(String(secret))}, so a restart for a change in AWS ` +
        `may leave them old. Use ${annotationOf('env')} or ${annotationOf('watchEnv')}`,
    );
}
