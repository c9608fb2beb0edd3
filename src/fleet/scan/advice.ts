// The annotations that would keep a workload current. Nothing is suggested that injection has not accepted.
import { posix } from 'node:path';
import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { Access, Annotations } from '../../api/annotations.ts';
import { describePod, namesOfServer, type PodContainer } from '../../api/pod-description.ts';
import { APPLICATIONS } from '../../apps/known-servers.ts';
import type { Workload } from '../../config/workload.ts';
import { injectPod } from '../../inject/inject-pod.ts';
import type { Injection, Pod } from '../../inject/pod-types.ts';
import { Fault } from '../../lib/errors.ts';
import type { WorkloadName } from '../collect/workloads.ts';
import type { SecretUse } from './secret-uses.ts';

export type Advice =
  | { readonly annotations: Annotations; /** They work only with a Role. */ readonly needsRole: boolean }
  | { readonly refusal: string };

const ROLLS = ['deployment', 'statefulset', 'daemonset', 'rollout'];

function inject(
  workload: WorkloadName,
  template: V1Pod,
  more: Annotations,
  access: Access,
): Injection | Fault | undefined {
  const pod = { ...template, metadata: { annotations: { ...template.metadata?.annotations, ...more } } };
  try {
    return injectPod(pod as Pod, {
      image: 'certferry',
      namespace: workload.namespace,
      podName: `${workload.name}-0`,
      workload: ROLLS.includes(workload.kind) ? (workload as Workload) : undefined,
      allowResources: true,
      defaultAccess: access,
    });
  } catch (error) {
    if (error instanceof Fault) return error;
    throw error;
  }
}

/** The pod that the injector would make of a template. One that it would refuse or pass over stays as it is. */
export function asAdmitted(workload: WorkloadName, template: V1Pod): V1Pod {
  const outcome = inject(workload, template, {}, 'watch');
  return outcome && !(outcome instanceof Fault) ? outcome.pod : template;
}

/** Why this release would refuse the annotations that the workload has, whatever Role its pods may have. */
export function refusalOf(workload: WorkloadName, template: V1Pod): string | undefined {
  const withRole = inject(workload, template, {}, 'watch');
  if (!(withRole instanceof Fault)) return undefined;
  return inject(workload, template, {}, 'mount') instanceof Fault ? withRole.message : undefined;
}

/** What a container may run. An image says nothing once its command is replaced by one that does not name the server. */
function programsOf({ imageName, spec: { command, args = [] } }: PodContainer): string[] {
  if (!command) return [imageName];
  const script = [...command, ...args].join(' ');
  const started = [...script.matchAll(/(?:^|\bexec\s+)(\S+)/g)].map(([, path = '']) => posix.basename(path));
  return script.includes(imageName) ? [...started, imageName] : started;
}

/** The known server that one of these containers runs. */
function knownServerIn(spec: V1PodSpec, containerNames: readonly string[]): string | undefined {
  const containers = describePod(spec).application.filter(({ name }) => containerNames.includes(name));
  const rows = Object.entries(APPLICATIONS);
  const rowsFor = (program: string): string[] =>
    rows.filter(([app, row]) => [app, ...namesOfServer(row)].includes(program)).map(([app]) => app);
  return containers.flatMap(programsOf).flatMap(rowsFor)[0];
}

/** The gentlest comes first: a reload, then a restart of the container, then a rollout. */
function candidatesFor(spec: V1PodSpec, uses: readonly SecretUse[]): Annotations[] {
  const volumes = [...new Set(uses.flatMap(({ volume }) => volume ?? []))];
  const hasVariables = uses.some(({ volume }) => volume === undefined);
  const sources = {
    ...(volumes.length > 0 && { 'certferry/volume': volumes.join(',') }),
    ...(hasVariables && { 'certferry/watch-env': 'true' }),
  };
  const rollout = { ...sources, 'certferry/rollout': 'self' };
  const app = knownServerIn(
    spec,
    uses.map(({ container }) => container),
  );
  if (!app || uses.some(({ delivery }) => delivery === 'copy')) return [rollout];
  const reload = { ...sources, 'certferry/app': app };
  const restart = { ...reload, 'certferry/signal': 'SIGTERM' };
  return uses.every(({ delivery }) => delivery === 'volume') ? [reload, rollout] : [restart, rollout];
}

/** If injection accepts nothing, this gives its answer to the first choice. */
export function adviceFor(workload: WorkloadName, template: V1Pod, uses: readonly SecretUse[]): Advice {
  let refusal: string | undefined;
  for (const annotations of template.spec ? candidatesFor(template.spec, uses) : []) {
    const outcome = inject(workload, template, annotations, 'mount');
    if (outcome instanceof Fault) refusal ??= outcome.message;
    else if (outcome) return { annotations, needsRole: 'certferry/rollout' in annotations };
  }
  return { refusal: refusal ?? 'certferry/inject turns injection off' };
}
