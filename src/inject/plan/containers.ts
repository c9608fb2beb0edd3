// certferry's own containers and volumes. The library chart gives the same, and a test holds it to that.
import { posix } from 'node:path';
import type { V1SecurityContext } from '@kubernetes/client-node';
import { annotationOf } from '../../api/annotations.ts';
import type { PodContainer } from '../../api/pod-description.ts';
import { isSetIn } from '../../config/given.ts';
import { variableOf } from '../../config/settings.ts';
import {
  mayHaveLeaf,
  withInputs,
  writeConfig,
  type BundleConfig,
  type SidecarConfig,
  type WrittenConfig,
} from '../../config/sidecar-config.ts';
import { FORCE_ANNOTATION, ROLLOUT_ANNOTATION, ROLLOUT_VARIABLE } from '../../config/spec.ts';
import { quote, wrongSetting } from '../../lib/errors.ts';
import { TOKEN_PATH } from '../pod-spec.ts';
import type { Container, Mount, Rule, Variable, Volume } from '../pod-types.ts';
import { clashIn } from './mounts.ts';
import {
  Names,
  literal,
  refuse,
  type NewContainer,
  type NewVolumes,
  type Planning,
  type SidecarPart,
} from './planning.ts';
import { sidecarResources } from './resources.ts';

const FORCE_FOLDER = '/var/run/certferry-force';
const NAME = 'certferry';
const PROGRAM = '/usr/local/bin/certferry';
/** Each try waits three seconds. */
const STARTUP_TRIES = 100;

const tokenVolume = (): Omit<Volume, 'name'> => ({
  projected: {
    sources: [
      { serviceAccountToken: { path: 'token', expirationSeconds: 3600 } },
      { configMap: { name: 'kube-root-ca.crt', items: [{ key: 'ca.crt', path: 'ca.crt' }] } },
      { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } },
    ],
  },
});

/** `files` names the volume that holds the files. certferry mounts it one level above DIR. */
export function planOwnVolumes(
  { process }: SidecarConfig,
  rules: readonly Rule[],
  volumes: NewVolumes,
): SidecarPart & { files: string } {
  const files = volumes.add(NAME, { emptyDir: { medium: 'Memory', sizeLimit: '64Mi' } });
  const mounts: Mount[] = [{ name: files, mountPath: posix.dirname(process.dir) }];
  if (rules.length > 0 || process.config)
    mounts.push({ name: volumes.add(`${NAME}-token`, tokenVolume()), mountPath: TOKEN_PATH, readOnly: true });
  return { files, mounts };
}

/**
 * How the sidecar hears of `fleet --force`. A leaf can be held with no setting.
 * A setting that brings a new gate must be added here, and to the library chart's `_settings.tpl`.
 */
export function planForceFile({ request }: Planning, config: SidecarConfig, volumes: NewVolumes): SidecarPart {
  const mayHold = (bundle: BundleConfig): boolean =>
    mayHaveLeaf(config, bundle) || bundle.trial > 0 || bundle.tryUpstream.length > 0;
  if (request.mode === 'init' || !config.bundles.some(mayHold)) return {};
  const items = [{ path: 'force', fieldRef: { fieldPath: `metadata.annotations['${FORCE_ANNOTATION}']` } }];
  const name = volumes.add(`${NAME}-force`, { downwardAPI: { items } });
  return {
    mounts: [{ name, mountPath: FORCE_FOLDER, readOnly: true }],
    settings: { forceFile: `${FORCE_FOLDER}/force` },
  };
}

const portsOf = ({ pod }: Planning): NonNullable<Container['ports']> =>
  pod.containers.flatMap(({ spec }) => spec.ports ?? []);

function choosePort(planning: Planning, { process: { listen }, written }: SidecarConfig): number {
  if (listen === 'off' || !['', '0.0.0.0', '::'].includes(listen.host) || listen.port === 0)
    throw refuse('listen', 'the kubelet must reach this port for its probes. Write a port alone, such as ":9754"');
  const taken = new Set(portsOf(planning).map(({ containerPort }) => containerPort));
  if (isSetIn(written.shared.given, 'listen') && taken.has(listen.port))
    throw refuse('listen', `a container already has the port ${listen.port}. Choose another`);
  let { port } = listen;
  while (taken.has(port)) port++;
  if (planning.pod.spec.hostNetwork)
    planning.warnings.push(
      `with hostNetwork, certferry takes the node's port ${port}. Give each such workload its own ${annotationOf('listen')}`,
    );
  return port;
}

export const settingVariables = (written: WrittenConfig): Variable[] =>
  Object.entries(writeConfig(written))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => ({ name: variableOf(key), value: literal(value) }));

const fromPod = (name: string, fieldPath: string): Variable => ({ name, valueFrom: { fieldRef: { fieldPath } } });

const POD_VARIABLES = [
  fromPod('POD_NAME', 'metadata.name'),
  fromPod('POD_NAMESPACE', 'metadata.namespace'),
  fromPod('POD_UID', 'metadata.uid'),
  fromPod(ROLLOUT_VARIABLE, `metadata.annotations['${ROLLOUT_ANNOTATION}']`),
];

/** What the other steps have planned. */
interface Needs {
  readonly readers: readonly PodContainer[];
  readonly parts: readonly SidecarPart[];
  readonly securityContext: V1SecurityContext;
  readonly companion?: NewContainer;
}

/** What the sidecar and the init container have in common. This is where the config is written out. */
function commonFields(
  planning: Planning,
  config: SidecarConfig,
  { parts, securityContext }: Needs,
  port: number | null,
): Omit<Container, 'name'> {
  const { image, imagePullPolicy } = planning.options;
  const { written } = config;
  const listen = port === null || isSetIn(written.shared.given, 'listen') ? undefined : { listen: `:${port}` };
  const shared = parts.reduce(
    (all, { settings = {} }) => withInputs(all, settings),
    withInputs(written.shared, { ...listen }),
  );
  const resources = sidecarResources(planning);
  const volumeMounts = parts.flatMap(({ mounts = [] }) => mounts);
  const clash = clashIn(volumeMounts);
  if (clash) throw wrongSetting(`certferry would need two volumes at ${quote(clash)}. Mount one of them elsewhere`);
  return {
    image,
    ...(imagePullPolicy && { imagePullPolicy }),
    env: [...settingVariables({ ...written, shared }), ...POD_VARIABLES, ...parts.flatMap(({ env = [] }) => env)],
    ...(resources && { resources }),
    securityContext,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts,
  };
}

/**
 * There is no readiness probe: an outage of a source must take no pod out of service.
 *
 * A mesh sends HTTP probes through its proxy, which a classic one starts only after the init containers, and refuses
 * those that it did not get to rewrite. So a probe is a command wherever it may meet either.
 */
function portAndProbes(planning: Planning, containerPort: number, { companion }: Needs): Omit<Container, 'name'> {
  const { pod, request } = planning;
  const isNative = request.mode === 'native';
  const port = new Names(portsOf(planning)).take(NAME);
  const command = (route: string): object => ({
    exec: { command: [PROGRAM, 'probe', `${containerPort}/${route}`] },
    timeoutSeconds: 15,
  });
  const hasOtherInit = companion !== undefined || pod.containers.some(({ isInit }) => isInit);
  const mayMissProxy = pod.containers.some(({ mesh }) => mesh) || (isNative && hasOtherInit);
  const liveness = mayMissProxy ? command('healthz') : { httpGet: { path: '/healthz', port }, timeoutSeconds: 5 };
  return {
    ports: [{ name: port, containerPort }],
    livenessProbe: { ...liveness, periodSeconds: 30 },
    ...(isNative && {
      restartPolicy: 'Always',
      startupProbe: { ...command('readyz'), periodSeconds: 1, failureThreshold: STARTUP_TRIES },
    }),
  };
}

/** After the mesh's native proxy, without which no request leaves the pod, and before all that is the application's. */
function placedEarly({ pod, warnings }: Planning, container: Container, { readers }: Needs): NewContainer {
  const existing = pod.containers.filter(({ isInit }) => isInit);
  const isNativeProxy = ({ mesh, isLongRunning }: PodContainer): boolean => mesh === 'proxy' && isLongRunning;
  const firstOwn = existing.findIndex((other) => !other.mesh || readers.includes(other));
  const position = (firstOwn < 0 ? existing : existing.slice(0, firstOwn)).findLastIndex(isNativeProxy) + 1;
  if (existing.slice(position).some(isNativeProxy))
    warnings.push(
      "certferry starts before the mesh's proxy, since a container that needs its files does. Its sources must be reachable without the proxy",
    );
  return { container, list: 'initContainers', before: existing[position]?.name };
}

/** `container` names the sidecar, or in `init` mode the init container. */
export function planContainers(
  planning: Planning,
  config: SidecarConfig,
  needs: Needs,
): { containers: NewContainer[]; container: string; port: number | null } {
  const { mode } = planning.request;
  const port = mode === 'init' ? null : choosePort(planning, config);
  const common = commonFields(planning, config, needs, port);
  const names = new Names(planning.pod.containers);
  const init = { name: names.take(`${NAME}-init`), args: ['init'], ...common };
  if (port === null) return { containers: [placedEarly(planning, init, needs)], container: init.name, port };

  const sidecar = { name: names.take(NAME), args: ['run'], ...common, ...portAndProbes(planning, port, needs) };
  const containers = [placedEarly(planning, mode === 'native' ? sidecar : init, needs)];
  if (needs.companion) containers.push(needs.companion);
  if (mode === 'classic') containers.push({ container: sidecar, list: 'containers' });
  return { containers, container: sidecar.name, port };
}
