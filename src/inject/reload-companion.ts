// certferry/reload-in: a container with the application's image, variables, mounts and user runs RELOAD_COMMAND.
import { posix } from 'node:path';
import { clientVariables } from '../apps/clients.ts';
import { companionCommand } from '../apps/companion-script.ts';
import { clientIn, rowOf } from '../apps/known-servers.ts';
import { wrongAt } from '../config/given.ts';
import { quote } from '../lib/errors.ts';
import { annotationOf } from './annotations.ts';
import { serverAmong } from './application.ts';
import type { Assembly } from './inject-pod.ts';
import { addVolume, containerNamed, containersOf, deepCopy, freeName, isUnder, literal } from './pod-spec.ts';
import type { Container, Variable } from './pod-types.ts';
import { resourcesFor } from './resources.ts';
import type { Plan } from './sidecar-plan.ts';

type Bundle = Plan['bundles'][number] & { readonly inheritsVerifyAddress?: boolean };

const NAME = 'certferry-reload';
const PIPES_FOLDER = '/var/run/certferry-reload';
/** All that certferry's image can run. */
const OWN_PROGRAMS = /^(\/nodejs\/bin\/node|(\/usr\/local\/bin\/)?certferry)$/;

function serverOf({ spec, plan, readers }: Assembly, bundle: Bundle): Container | undefined {
  if (plan.request.reloadIn) return containerNamed(spec, plan.request.reloadIn, annotationOf('reloadIn'));
  const row = clientIn(bundle) && rowOf(bundle.app);
  if (!row) return undefined;
  const server = serverAmong(spec, readers, row);
  if (server) return server;
  throw wrongAt(
    annotationOf('app'),
    `it is not clear which container is the server. Name it in ${annotationOf('reloadIn')}`,
  );
}

/** Where a container finds a bundle's files, if it gets them. */
function folderIn(
  { volumeMounts }: Container,
  { plan, filesVolume }: Assembly,
  { name = '' }: Bundle,
): string | undefined {
  const folder = posix.join('/', posix.basename(plan.process.dir), name);
  const mount = volumeMounts?.find((one) => one.name === filesVolume && isUnder(folder, `/${one.subPath ?? ''}`));
  return mount && posix.join(mount.mountPath, posix.relative(`/${mount.subPath ?? ''}`, folder));
}

/** Such a variable tells of the container that has it, unless it names another. */
function aboutServer(variable: Variable, containerName: string): Variable {
  const field = variable.valueFrom?.resourceFieldRef;
  return field ? { ...variable, valueFrom: { resourceFieldRef: { containerName, ...field } } } : variable;
}

function companionOf(server: Container, assembly: Assembly, bundle: Bundle, volume: string): Container {
  const { spec } = assembly;
  const { image, imagePullPolicy, workingDir, envFrom, securityContext, env, volumeMounts } = deepCopy(server);
  const client = clientIn(bundle);
  const variables = client ? clientVariables(bundle, folderIn(server, assembly, bundle)) : {};
  const small = { requests: { cpu: '1m', memory: '8Mi' }, limits: { memory: client?.memory ?? '128Mi' } };
  const companion: Container = {
    name: freeName(NAME, containersOf(spec)),
    image,
    imagePullPolicy,
    command: companionCommand(PIPES_FOLDER, bundle.reloadCommand ?? []).map(literal),
    workingDir,
    envFrom,
    env: [
      ...(env ?? []).map((variable) => aboutServer(variable, server.name)),
      ...Object.entries(variables).map(([name, value]) => ({ name, value: literal(value) })),
    ],
    resources: resourcesFor(spec, small),
    securityContext,
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [...(volumeMounts ?? []), { name: volume, mountPath: PIPES_FOLDER }],
  };
  return Object.fromEntries(Object.entries(companion).filter(([, value]) => value !== undefined)) as Container;
}

/** As a native sidecar it ends with the pod. It starts last, since a mount may be a file that an init container makes. */
function place({ spec, plan }: Assembly, companion: Container, server: Container): void {
  if (plan.request.mode === 'classic') return void spec.containers.push(companion);
  const first = spec.initContainers ?? [];
  const position = first.includes(server) ? first.indexOf(server) : first.length;
  spec.initContainers = first.toSpliced(position, 0, { ...companion, restartPolicy: 'Always' });
}

function warnOfOwnImage({ warnings }: Assembly, bundles: readonly Bundle[]): void {
  for (const program of new Set(bundles.map(({ reloadCommand }) => reloadCommand?.[0] ?? ''))) {
    if (OWN_PROGRAMS.test(program)) continue;
    warnings.push(
      `${annotationOf('reloadCommand')} runs in certferry's image, which has no ${quote(program)}. ` +
        `To run it in the application's image, set ${annotationOf('reloadIn')} to that container's name`,
    );
  }
}

export function addCompanion(assembly: Assembly): void {
  const { spec, plan, sidecar } = assembly;
  const { reloadIn, mode } = plan.request;
  const bundles: Bundle[] = plan.bundles.filter(({ reloadCommand }) => reloadCommand);
  const [first] = bundles;
  if (!first && reloadIn)
    throw wrongAt(annotationOf('reloadIn'), `there is no command to run there. Set ${annotationOf('reloadCommand')}`);
  if (!first || mode === 'init') return;
  if (bundles.some(({ reloadPipes }) => reloadPipes))
    throw wrongAt(annotationOf('reloadPipes'), `injection sets this itself. Use ${annotationOf('reloadIn')}`);

  const [server] = bundles.flatMap((bundle) => serverOf(assembly, bundle) ?? []);
  if (!server) return warnOfOwnImage(assembly, bundles);
  if (new Set(bundles.map(({ reloadCommand }) => JSON.stringify(reloadCommand))).size > 1)
    throw wrongAt(
      annotationOf('bundles'),
      'a pod has one companion, which runs one command. Give each bundle the same',
    );

  // The client presents the pair of this bundle, if the server asks for one.
  const verified = bundles.filter(({ verifyAddress }) => verifyAddress);
  const bundle = verified.find(({ inheritsVerifyAddress }) => inheritsVerifyAddress === false) ?? verified[0] ?? first;
  if (clientIn(bundle) && !bundle.verifyAddress)
    throw wrongAt(annotationOf('app'), `its client needs the server's address. Set ${annotationOf('verifyAddress')}`);
  const volume = addVolume(spec, NAME, { emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } });
  place(assembly, companionOf(server, assembly, bundle, volume), server);
  sidecar.mounts.push({ name: volume, mountPath: PIPES_FOLDER });
  sidecar.settings.reloadPipes = PIPES_FOLDER;
}
