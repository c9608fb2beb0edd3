// A pod and its annotations become the pod with certferry in it. It does no I/O, and leaves its input as it is.
import { quote, wrongSetting } from '../lib/errors.ts';
import { adoptedVolume } from './adoption/file-access.ts';
import { INJECTED, annotationOf, readAnnotations, wantsInjection } from './annotations.ts';
import { borrow } from './borrow.ts';
import { isSet } from './bundle-settings.ts';
import { chooseIdentity, sendsSignals } from './identity.ts';
import { isMesh, isNativeProxy } from './mesh.ts';
import { clashIn, mountFiles, readersOf } from './mounts.ts';
import { checkShape, deepCopy } from './pod-spec.ts';
import type { Container, InjectOptions, Injection, Mount, Pod, PodSpec } from './pod-types.ts';
import { digestOf, recordOf, type InjectionRecord } from './record.ts';
import { reinject } from './reinject.ts';
import { addCompanion } from './reload-companion.ts';
import { sidecarResources } from './resources.ts';
import { planSidecar, type Plan } from './sidecar-plan.ts';
import { addOwnVolumes, choosePort, initContainer, sidecar, variables } from './sidecar.ts';
import { addForceFile, warnOfRestartsInStep } from './trial-wiring.ts';
import { addVariables } from './variables/variables-bundle.ts';

/** The pod while it is reshaped: the application has its mounts, and certferry's containers are still to be made. */
export interface Assembly {
  /** A copy, to be changed. */
  readonly spec: PodSpec;
  readonly plan: Plan;
  readonly options: InjectOptions;
  readonly warnings: string[];
  /** The containers that get files. */
  readonly readers: readonly Container[];
  /** The name of the emptyDir. certferry mounts it one level above DIR. */
  readonly filesVolume: string;
  /** More for certferry's own containers. */
  readonly sidecar: { readonly settings: Record<string, string>; readonly mounts: Mount[] };
}

/** After the mesh's native proxy, without which no request leaves the pod, and before all that is the application's. */
function insertEarly(spec: PodSpec, container: Container, readers: readonly Container[], warnings: string[]): void {
  const existing = spec.initContainers ?? [];
  const firstOwn = existing.findIndex((other) => !isMesh(other) || readers.includes(other));
  const position = (firstOwn < 0 ? existing : existing.slice(0, firstOwn)).findLastIndex(isNativeProxy) + 1;
  if (existing.slice(position).some(isNativeProxy))
    warnings.push(
      "certferry starts before the mesh's proxy, since a container that needs its files does. Its sources must be reachable without the proxy",
    );
  spec.initContainers = existing.toSpliced(position, 0, container);
}

function shareProcesses(spec: PodSpec, warnings: string[]): void {
  if (spec.hostPID) {
    warnings.push(
      `with hostPID, ${annotationOf('process')} matches processes of the whole node. Prefer ${annotationOf('pidFile')}`,
    );
    return;
  }
  if (spec.shareProcessNamespace === false) warnings.push('shareProcessNamespace is now true, since signals need it');
  spec.shareProcessNamespace = true;
}

function joinGroup(spec: PodSpec, group: number): void {
  const groups = spec.securityContext?.supplementalGroups ?? [];
  if (!groups.includes(group))
    spec.securityContext = { ...spec.securityContext, supplementalGroups: [...groups, group] };
}

/** Changes `spec`, which is a copy. */
function addCertferry(
  spec: PodSpec,
  plan: Plan,
  options: InjectOptions,
  warnings: string[],
): Omit<InjectionRecord, 'digest'> {
  const { mode } = plan.request;
  if (spec.os?.name === 'windows') throw wrongSetting('certferry runs only in Linux pods');

  const port = mode === 'init' ? null : choosePort(spec, plan);
  const resources = sidecarResources(spec, plan.request, options);
  const adopted = plan.adoptions.map((adoption) =>
    adoptedVolume(spec, plan, adoption, readersOf(spec, plan.request, adoption.name)),
  );
  const own = addOwnVolumes(spec, plan);
  const borrowed = borrow(spec, plan, warnings);
  const readers = mountFiles(spec, plan, own.files);
  const more: Assembly['sidecar'] = { settings: {}, mounts: [] };
  const assembly = { spec, plan, options, warnings, readers, filesVolume: own.files, sidecar: more };
  addVariables(assembly);
  addCompanion(assembly);
  addForceFile(assembly);
  warnOfRestartsInStep(assembly);
  const { settings, securityContext, supplementalGroup } = chooseIdentity(spec, plan, { readers, adopted }, warnings);
  const listen = port === null || isSet(plan.settings.listen) ? undefined : { listen: `:${port}` };
  const common = {
    image: options.image,
    ...(options.imagePullPolicy && { imagePullPolicy: options.imagePullPolicy }),
    env: [...variables({ ...settings, ...listen, ...more.settings }), ...borrowed.env],
    ...(resources && { resources }),
    securityContext,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [...own.mounts, ...borrowed.mounts, ...more.mounts],
  };
  const clash = clashIn(common.volumeMounts);
  if (clash) throw wrongSetting(`certferry would need two volumes at ${quote(clash)}. Mount one of them elsewhere`);

  const first = port !== null && mode === 'native' ? sidecar(spec, common, port, true) : initContainer(spec, common);
  const last = port !== null && mode === 'classic' ? sidecar(spec, common, port, false) : undefined;
  insertEarly(spec, first, readers, warnings);
  if (last) spec.containers.push(last);
  if (sendsSignals(plan)) shareProcesses(spec, warnings);
  if (supplementalGroup !== undefined) joinGroup(spec, supplementalGroup);
  if (spec.hostNetwork && port !== null)
    warnings.push(
      `with hostNetwork, certferry takes the node's port ${port}. Give each such workload its own ${annotationOf('listen')}`,
    );
  const access = plan.mounted.length > 0 ? 'mount' : 'watch';
  const note = access === 'mount' && options.accessNote;
  return { access, mode, container: (last ?? first).name, port, ...(note && { note }) };
}

/** Nothing if no annotation asks for certferry. A mistake in the annotations is a Fault('settings'). */
export function injectPod(pod: Pod, options: InjectOptions): Injection | undefined {
  const annotations = pod.metadata?.annotations;
  if (!wantsInjection(annotations)) return undefined;
  const request = readAnnotations(annotations);
  checkShape(pod.spec);
  const earlier = recordOf(pod);
  if (earlier) return reinject(pod, earlier, request, options);

  const warnings: string[] = [];
  const plan = planSidecar(request, pod.spec, options, warnings);
  const copy = deepCopy(pod);
  const record = JSON.stringify({ ...addCertferry(copy.spec, plan, options, warnings), digest: digestOf(annotations) });
  const metadata = { ...copy.metadata, annotations: { ...annotations, [INJECTED]: record } };
  return { pod: { ...copy, metadata }, rules: plan.rules, warnings };
}
