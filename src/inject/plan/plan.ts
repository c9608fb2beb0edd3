// Makes the whole plan for a pod that has no certferry yet, or refuses the pod.
import { annotationOf } from '../../api/annotations.ts';
import { checkSidecarConfig, type SidecarConfig } from '../../config/sidecar-config.ts';
import { canBeKept, hasNotifier, sourcesOf } from '../../config/spec.ts';
import { wrongSetting } from '../../lib/errors.ts';
import { rulesFor } from '../rules.ts';
import { chooseAccess, mountSources } from './access.ts';
import { adoptVolumes, keepMounted } from './adoption.ts';
import { withApplicationSettings } from './application.ts';
import { composeConfig } from './bundles.ts';
import { planCompanion } from './companion.ts';
import { planContainers, planForceFile, planOwnVolumes } from './containers.ts';
import { chooseIdentity } from './identity.ts';
import { inheritFromApplication } from './inherited.ts';
import { planMounts } from './mounts.ts';
import { NewVolumes, refuse, type ContainerChange, type Plan, type Planning, type SidecarPart } from './planning.ts';
import { checkKnownServers, planSignals, warnOfContainersLeftOut } from './signals.ts';
import { planVariables } from './variables.ts';

function checkMode({ pod, request: { mode, volumes }, warnings }: Planning, { bundles }: SidecarConfig): void {
  if (mode === 'classic' && !pod.restartsAlways)
    throw refuse('mode', 'a classic sidecar never exits, so this pod would never complete. Use native or init');
  if (mode !== 'init') return;
  const place = annotationOf('mode');
  if (bundles.some(({ publishCa }) => publishCa.length > 0))
    throw refuse('publishCa', `only a sidecar keeps a CA published. Remove ${place}: init`);
  if (volumes.length > 0 || bundles.some(hasNotifier))
    warnings.push(`${place} is init, so the files are written once: they never change, and nothing is reloaded`);
}

function warnOfSourcesNotKept({ options, warnings }: Planning, { process, bundles }: SidecarConfig): void {
  const tried = bundles.filter(({ canary }) => canary);
  const references = tried.flatMap((bundle) => sourcesOf({ ...bundle, expectIssuer: [] }));
  const labels = new Set(
    references.filter(({ origin }) => !canBeKept(origin, options.namespace)).map(({ label }) => label),
  );
  if (process.selector !== undefined && tried.some(({ name }) => name === undefined))
    labels.add(`the Secrets of ${annotationOf('selector')}`);
  for (const label of labels)
    warnings.push(
      `the canary keeps nothing of ${label}, so a new pod takes the newest value, even one that has failed`,
    );
}

export function planInjection(planning: Planning): Plan {
  const { pod, request, options, digest } = planning;
  if (pod.spec.os?.name === 'windows') throw wrongSetting('certferry runs only in Linux pods');

  // 1. What the sidecar is to do, and how it reaches its sources.
  const adoptions = adoptVolumes(planning);
  const asked = withApplicationSettings(planning, composeConfig(planning, adoptions));
  checkSidecarConfig(asked);
  const { config, mounted } = chooseAccess(planning, asked, adoptions);
  checkMode(planning, config);
  warnOfSourcesNotKept(planning, config);
  const rules = rulesFor(config, request.mode, options.namespace);

  // 2. How the files and variables reach the application.
  const volumes = new NewVolumes(pod);
  const own = planOwnVolumes(config, rules, volumes);
  const sources = { mounts: [...mountSources(mounted, volumes), ...keepMounted(adoptions)] };
  const inherited = inheritFromApplication(planning, config);
  const { readers, mounts } = planMounts(planning, config, adoptions, own.files);
  const variables = planVariables(planning, config, { readers, volumes, filesVolume: own.files });
  const changes = new Map<string, ContainerChange>();
  for (const [name, volumeMounts] of mounts) changes.set(name, { volumeMounts });
  for (const [name, env] of variables.containers) changes.set(name, { ...changes.get(name), env });

  // 3. How the application hears of a change.
  const companion = planCompanion(planning, config, { readers, volumes, filesVolume: own.files, changes });
  const force = planForceFile(planning, config, volumes);
  const sharesProcesses = planSignals(planning, config);
  checkKnownServers(planning, config);
  warnOfContainersLeftOut(planning, config);

  // 4. certferry's own containers.
  const identity = chooseIdentity(planning, config, { readers, adoptions });
  const parts: SidecarPart[] = [own, sources, inherited, variables.sidecar, companion.sidecar, force];
  const { containers, container, port } = planContainers(planning, identity.config, {
    readers,
    parts,
    securityContext: identity.securityContext,
    companion: companion.container,
  });

  const access = mounted.length > 0 ? 'mount' : 'watch';
  const note = access === 'mount' && options.accessNote;
  return {
    volumes: volumes.list,
    containers,
    changes,
    sharesProcesses,
    supplementalGroup: identity.supplementalGroup,
    record: {
      access,
      mode: request.mode,
      container,
      port,
      ...(note && { note }),
      ...(sharesProcesses && { sharesProcesses }),
      digest,
    },
    rules,
  };
}
