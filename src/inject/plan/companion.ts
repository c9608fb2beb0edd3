// certferry/reload-in: a container with the application's image, variables, mounts and user runs RELOAD_COMMAND.
import { posix } from 'node:path';
import { annotationOf } from '../../api/annotations.ts';
import { folderInVolume } from '../../api/injected-pod.ts';
import { isUnder, serverAmong, type PodContainer } from '../../api/pod-description.ts';
import { clientEnvironment, type Client } from '../../apps/client-script.ts';
import { companionCommand } from '../../apps/companion-script.ts';
import { clientIn, rowOf, type Application } from '../../apps/known-servers.ts';
import { passwordProjections } from '../../apps/server-container.ts';
import { isWritten, type BundleConfig, type SidecarConfig } from '../../config/sidecar-config.ts';
import type { VerifyAddress } from '../../config/spec.ts';
import { quote } from '../../lib/errors.ts';
import type { Container, Mount, Variable } from '../pod-types.ts';
import {
  Names,
  containerNamed,
  literal,
  mayHaveKey,
  refuse,
  type ContainerChange,
  type NewContainer,
  type NewVolumes,
  type Planning,
  type SidecarPart,
} from './planning.ts';
import { resourcesFor } from './resources.ts';

const NAME = 'certferry-reload';
export const PIPES_FOLDER = '/var/run/certferry-reload';
const SECRETS_FOLDER = '/var/run/certferry-reload-secrets';
/** All that certferry's image can run. */
const OWN_PROGRAMS = /^(\/nodejs\/bin\/node|(\/usr\/local\/bin\/)?certferry)$/;

/** How the files and variables reach the application. */
interface Delivery {
  readonly readers: readonly PodContainer[];
  readonly volumes: NewVolumes;
  readonly filesVolume: string;
  readonly changes: ReadonlyMap<string, ContainerChange>;
}

/** What the companion has besides the server's own. */
interface Needs {
  readonly env: readonly Variable[];
  readonly mounts: readonly Mount[];
}

function serverOf(
  { pod, request }: Planning,
  readers: readonly PodContainer[],
  bundle: BundleConfig,
): PodContainer | undefined {
  if (request.reloadIn) return containerNamed(pod, request.reloadIn, 'reloadIn');
  const row = clientIn(bundle) && rowOf(bundle.app);
  if (!row) return undefined;
  const server = serverAmong(readers, row);
  if (server) return server;
  throw refuse('app', `it is not clear which container is the server. Name it in ${annotationOf('reloadIn')}`);
}

const TLS_PORT_NAME = /(^|-)(https|tls|ssl|secure|rediss)(-|$)/;
const OTHER_PORT_NAME = /metrics|monitor|health/;

function portOf({ spec: { command, args }, tcpPorts }: PodContainer, row: Application): number | undefined {
  const inArguments = /--tls-port[\s="']+(\d+)/.exec([command, args].flat().join(' '))?.[1];
  if (inArguments) return Number(inArguments);
  if (tcpPorts.length === 0) return row.ports[0];
  const choices = [
    tcpPorts.filter(({ name }) => !OTHER_PORT_NAME.test(name ?? '')),
    tcpPorts.filter(({ name }) => TLS_PORT_NAME.test(name ?? '')),
    tcpPorts.filter(({ containerPort }) => row.ports.includes(containerPort)),
  ];
  return choices.find((ports) => ports.length === 1)?.[0]?.containerPort;
}

/** Where a known server's client finds it: at the first address that the user gave, or else at the port that the spec shows. */
function addressOf(server: PodContainer, row: Application, bundle: BundleConfig): VerifyAddress {
  const targets = bundle.verifyAddress;
  const [given] = targets === 'auto' || bundle.declaredPorts ? [] : targets;
  const port = given?.port ?? portOf(server, row);
  if (port) return given ?? { protocol: row.protocol ?? 'tls', host: '127.0.0.1', port };
  throw refuse(
    'app',
    `the ports of the container ${quote(server.name)} do not say which one serves TLS. Name that port "tls", or set ${annotationOf('verifyAddress')}, such as ":${row.ports[0]}"`,
  );
}

/** The client presents the pair of this bundle, if the server asks for one. */
function bundleWithPair(bundles: readonly BundleConfig[]): BundleConfig | undefined {
  const hasOwnAddress = ({ written }: BundleConfig): boolean =>
    isWritten(written, 'verifyAddress') && !written.inherited?.includes('verifyAddress');
  const candidates = bundles.filter(mayHaveKey);
  return candidates.find(hasOwnAddress) ?? candidates[0];
}

/** Where a container finds a folder of the volume, if it gets it. */
function pathIn({ volumeMounts }: Container, volume: string, folder: string): string | undefined {
  const mount = volumeMounts?.find(({ name, subPath = '' }) => name === volume && isUnder(`/${folder}`, `/${subPath}`));
  return mount && posix.join(mount.mountPath, posix.relative(`/${mount.subPath ?? ''}`, `/${folder}`));
}

/** Such a variable tells of the container that has it, unless it names another. */
function aboutServer(variable: Variable, containerName: string): Variable {
  const field = variable.valueFrom?.resourceFieldRef;
  return field ? { ...variable, valueFrom: { resourceFieldRef: { containerName, ...field } } } : variable;
}

/** The folders of a container that may hold a pair. */
function foldersWithSecrets({ pod }: Planning, { volumeMounts }: Container, filesVolume: string): string[] {
  const volumes = (pod.spec.volumes ?? []).filter(({ secret, projected, csi }) => secret ?? projected ?? csi);
  const names = [filesVolume, ...volumes.map(({ name }) => name)];
  return (volumeMounts ?? []).filter(({ name }) => names.includes(name)).map(({ mountPath }) => mountPath);
}

/** Redis may take its password from any variable that its command line names. The client gets that under a name that it knows. */
function passwordInArguments({ command = [], args = [], env = [] }: Container, { passwords }: Client): Variable[] {
  const used = /--requirepass[\s="']+\$[({]?(\w+)/.exec([...command, ...args].join(' '))?.[1];
  const name = passwords.find((known) => !env.some((variable) => variable.name === known));
  if (used === undefined || name === undefined || passwords.includes(used)) return [];
  return [{ ...(env.findLast((variable) => variable.name === used) ?? { value: `$(${used})` }), name }];
}

/** What a known server's client needs to log in. The server may restart on a newer password than the companion's variable. */
function clientNeeds(
  planning: Planning,
  config: SidecarConfig,
  bundle: BundleConfig,
  server: PodContainer,
  { volumes, filesVolume, changes }: Delivery,
): Needs {
  const [client, row] = [clientIn(bundle), rowOf(bundle.app)];
  if (!client || !row) return { env: [], mounts: [] };
  const changed = { ...server.spec, ...changes.get(server.name) };
  const password = passwordInArguments(changed, client);
  const sources = passwordProjections({ ...server.spec, env: [...(server.spec.env ?? []), ...password] }, client);
  const secrets = sources.length > 0 ? volumes.add(`${NAME}-secrets`, { projected: { sources } }) : undefined;
  const variables = clientEnvironment(bundle, {
    address: addressOf(server, row, bundle),
    dir: pathIn(changed, filesVolume, folderInVolume(config, bundle.name)),
    folders: foldersWithSecrets(planning, changed, filesVolume),
    secrets: secrets && SECRETS_FOLDER,
  });
  return {
    env: [...password, ...Object.entries(variables).map(([name, value]) => ({ name, value: literal(value) }))],
    mounts: secrets ? [{ name: secrets, mountPath: SECRETS_FOLDER, readOnly: true }] : [],
  };
}

/** `server` has its new mounts and variables already. */
function companionOf({ pod }: Planning, server: Container, bundle: BundleConfig, needs: Needs): Container {
  const { image, imagePullPolicy, workingDir, envFrom, securityContext, env, volumeMounts } = server;
  const small = { requests: { cpu: '1m', memory: '8Mi' }, limits: { memory: clientIn(bundle)?.memory ?? '128Mi' } };
  const companion: Container = {
    name: new Names(pod.containers).take(NAME),
    image,
    imagePullPolicy,
    command: companionCommand(PIPES_FOLDER, bundle.reloadCommand ?? []).map(literal),
    workingDir,
    envFrom,
    env: [...(env ?? []).map((variable) => aboutServer(variable, server.name)), ...needs.env],
    resources: resourcesFor(pod.spec, small),
    securityContext,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [...(volumeMounts ?? []), ...needs.mounts],
  };
  return Object.fromEntries(Object.entries(companion).filter(([, value]) => value !== undefined)) as Container;
}

/** As a native sidecar it ends with the pod. It starts last, since a mount may be a file that an init container makes. */
function placed({ request }: Planning, container: Container, server: PodContainer): NewContainer {
  if (request.mode === 'classic') return { container, list: 'containers' };
  const before = server.isInit ? server.name : undefined;
  return { container: { ...container, restartPolicy: 'Always' }, list: 'initContainers', before };
}

function warnOfOwnImage({ warnings }: Planning, bundles: readonly BundleConfig[]): void {
  for (const program of new Set(bundles.map(({ reloadCommand }) => reloadCommand?.[0] ?? ''))) {
    if (OWN_PROGRAMS.test(program)) continue;
    warnings.push(
      `${annotationOf('reloadCommand')} runs in certferry's image, which has no ${quote(program)}. ` +
        `To run it in the application's image, set ${annotationOf('reloadIn')} to that container's name`,
    );
  }
}

export function planCompanion(
  planning: Planning,
  config: SidecarConfig,
  delivery: Delivery,
): { sidecar: SidecarPart; container?: NewContainer } {
  const { readers, volumes, changes } = delivery;
  const { reloadIn, mode } = planning.request;
  const bundles = config.bundles.filter(({ reloadCommand }) => reloadCommand);
  const [first] = bundles;
  if (!first && reloadIn)
    throw refuse('reloadIn', `there is no command to run there. Set ${annotationOf('reloadCommand')}`);
  if (!first || mode === 'init') return { sidecar: {} };

  const [server] = bundles.flatMap((bundle) => serverOf(planning, readers, bundle) ?? []);
  if (!server) {
    warnOfOwnImage(planning, bundles);
    return { sidecar: {} };
  }
  if (new Set(bundles.map(({ reloadCommand }) => JSON.stringify(reloadCommand))).size > 1)
    throw refuse('bundles', 'a pod has one companion, which runs one command. Give each bundle the same');

  const bundle = bundleWithPair(bundles) ?? first;
  const pipes = {
    name: volumes.add(NAME, { emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }),
    mountPath: PIPES_FOLDER,
  };
  const { env, mounts } = clientNeeds(planning, config, bundle, server, delivery);
  const changed = { ...server.spec, ...changes.get(server.name) };
  const companion = companionOf(planning, changed, bundle, { env, mounts: [...mounts, pipes] });
  return {
    sidecar: { mounts: [pipes], settings: { reloadPipes: PIPES_FOLDER } },
    container: placed(planning, companion, server),
  };
}
