// The containers and volumes that injection adds. The library chart gives the same, and a test holds it to that.
import { posix } from 'node:path';
import { wrongAt } from '../config/given.ts';
import { KEYS_BY_VARIABLE, variableOf } from '../config/settings.ts';
import { ROLLOUT_ANNOTATION, ROLLOUT_VARIABLE } from '../config/spec.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { isSet } from './bundle-settings.ts';
import { isMesh } from './mesh.ts';
import { sourceVolume, type MountedSource } from './mount-access.ts';
import { TOKEN_PATH, addVolume, containersOf, freeName, literal, portsOf, volumeAdder } from './pod-spec.ts';
import type { Container, Mount, PodSpec, Variable, Volume } from './pod-types.ts';
import type { Plan } from './sidecar-plan.ts';

export const IMAGE_NAME = /^\w[\w.:/@[\]-]*$/;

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

/** Gives the sidecar's mounts, and adds each volume that is not the pod's own. */
export function mountSources(spec: PodSpec, sources: readonly MountedSource[]): Mount[] {
  const add = volumeAdder(spec, `${NAME}-source`);
  return sources.map((source) => ({
    name: 'volume' in source ? source.volume : add(sourceVolume(source.sources)),
    mountPath: source.path,
    readOnly: true,
  }));
}

/** Adds the volumes of the sidecar's own, and gives its mounts of them. The first holds the files. */
export function addOwnVolumes(spec: PodSpec, { process, rules, mounted }: Plan): { files: string; mounts: Mount[] } {
  const files = addVolume(spec, NAME, { emptyDir: { medium: 'Memory', sizeLimit: '64Mi' } });
  const mounts: Mount[] = [{ name: files, mountPath: posix.dirname(process.dir) }];
  if (rules.length > 0 || process.config)
    mounts.push({ name: addVolume(spec, `${NAME}-token`, tokenVolume()), mountPath: TOKEN_PATH, readOnly: true });
  return { files, mounts: [...mounts, ...mountSources(spec, mounted)] };
}

export function choosePort(spec: PodSpec, { process: { listen }, settings }: Plan): number {
  if (listen === 'off' || !['', '0.0.0.0', '::'].includes(listen.host) || listen.port === 0)
    throw wrongAt(
      annotationOf('listen'),
      'the kubelet must reach this port for its probes. Write a port alone, such as ":9754"',
    );
  const taken = new Set(portsOf(spec).map(({ containerPort }) => containerPort));
  if (isSet(settings.listen) && taken.has(listen.port))
    throw wrongAt(annotationOf('listen'), `a container already has the port ${listen.port}. Choose another`);
  let { port } = listen;
  while (taken.has(port)) port++;
  return port;
}

export const settingVariables = (settings: Settings): Variable[] =>
  Object.entries(settings)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => ({ name: variableOf(key), value: literal(value) }));

export function variables(settings: Settings): Variable[] {
  const fromPod = (name: string, fieldPath: string): Variable => ({ name, valueFrom: { fieldRef: { fieldPath } } });
  return [
    ...settingVariables(settings),
    fromPod('POD_NAME', 'metadata.name'),
    fromPod('POD_NAMESPACE', 'metadata.namespace'),
    fromPod('POD_UID', 'metadata.uid'),
    fromPod(ROLLOUT_VARIABLE, `metadata.annotations['${ROLLOUT_ANNOTATION}']`),
  ];
}

/** The settings that `variables` gave to a container. */
export function settingsOf({ env = [] }: Container): Settings {
  return Object.fromEntries(
    env.flatMap(({ name, value = '' }) => {
      const key = KEYS_BY_VARIABLE.get(name);
      return key ? [[key, value.split('$$').join('$')]] : [];
    }),
  );
}

export function initContainer(spec: PodSpec, common: Omit<Container, 'name'>): Container {
  return { name: freeName(`${NAME}-init`, containersOf(spec)), args: ['init'], ...structuredClone(common) };
}

/**
 * There is no readiness probe: an outage of a source must take no pod out of service.
 *
 * A mesh sends HTTP probes through its proxy, which a classic one starts only after the init containers, and refuses
 * those that it did not get to rewrite. So a probe is a command wherever it may meet either.
 */
export function sidecar(
  spec: PodSpec,
  common: Omit<Container, 'name'>,
  containerPort: number,
  native: boolean,
): Container {
  const port = freeName(NAME, portsOf(spec));
  const command = (route: string): object => ({
    exec: { command: [PROGRAM, 'probe', `${containerPort}/${route}`] },
    timeoutSeconds: 15,
  });
  const mayMissProxy = containersOf(spec).some(isMesh) || (native && (spec.initContainers ?? []).length > 0);
  const liveness = mayMissProxy ? command('healthz') : { httpGet: { path: '/healthz', port }, timeoutSeconds: 5 };
  return {
    name: freeName(NAME, containersOf(spec)),
    args: ['run'],
    ...structuredClone(common),
    ports: [{ name: port, containerPort }],
    livenessProbe: { ...liveness, periodSeconds: 30 },
    ...(native && {
      restartPolicy: 'Always',
      startupProbe: { ...command('readyz'), periodSeconds: 1, failureThreshold: STARTUP_TRIES },
    }),
  };
}
