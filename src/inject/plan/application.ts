// The settings that follow from the application's containers: where it serves, who may own its key, and its health.
import type { V1HTTPGetAction } from '@kubernetes/client-node';
import { annotationOf } from '../../api/annotations.ts';
import { isNamedLike, longRunning, type PodContainer } from '../../api/pod-description.ts';
import { clientIn, rowOf } from '../../apps/known-servers.ts';
import type { WrittenBundle } from '../../config/bundle.ts';
import { isSetIn, textOf } from '../../config/given.ts';
import {
  isWritten,
  mayHaveLeaf,
  withBundleSettings,
  withSharedSettings,
  type BundleConfig,
  type Inputs,
  type SidecarConfig,
} from '../../config/sidecar-config.ts';
import { showAddress } from '../../config/spec.ts';
import { PIPES_FOLDER } from './companion.ts';
import { mayHaveKey, readersOf, refuse, type Planning } from './planning.ts';

/** On the node's network, `auto` would find the listeners of other pods. */
function declaredPorts({ pod }: Planning, { bundles }: SidecarConfig): Inputs {
  const declared = longRunning(pod.application).flatMap(({ tcpPorts }) => tcpPorts);
  const addresses = declared.map(({ hostIP, containerPort }) =>
    showAddress({ host: hostIP || '127.0.0.1', port: containerPort }),
  );
  const usual = bundles.flatMap(({ app }) => rowOf(app)?.ports ?? []).map((port) => `127.0.0.1:${port}`);
  const all = [...new Set(addresses.length > 0 ? addresses : usual)];
  return all.length > 0 ? { verifyAddress: all.join(','), declaredPorts: 'true' } : { verifyAddress: 'off' };
}

/** It is a default for all bundles, since a listener may present the leaf of one and trust the CAs of another. */
function withVerifyAddress(planning: Planning, asked: SidecarConfig): SidecarConfig {
  const { pod, request } = planning;
  const withLeaf = asked.bundles.filter((bundle) => mayHaveLeaf(asked, bundle));
  // A server that starts on an init container's copy never comes to serve a new leaf.
  const isServed =
    request.mode !== 'init' && withLeaf.some(({ name }) => longRunning(readersOf(planning, name)).length > 0);
  // APP would otherwise bring its usual address.
  const unserved: Inputs = withLeaf.some(({ app }) => app) ? { verifyAddress: 'off' } : {};
  const config = isWritten(asked.written.shared, 'verifyAddress')
    ? asked
    : withSharedSettings(asked, isServed ? { verifyAddress: 'auto' } : unserved);
  if (!pod.spec.hostNetwork) return config;
  const ports = declaredPorts(planning, config);
  const isAuto = ({ given }: WrittenBundle): boolean => textOf(given, 'verifyAddress').toLowerCase() === 'auto';
  const shared = withSharedSettings(config, isAuto(config.written.shared) ? ports : {});
  return withBundleSettings(shared, ({ written }) => (isAuto(written) ? ports : {}));
}

/** A server with both a client and a signal is reloaded by its client, which needs no shared processes. */
function withCompanionIfUsed({ request }: Planning, config: SidecarConfig): SidecarConfig {
  if (request.mode === 'init' || !config.bundles.some(({ app }) => rowOf(app)?.client)) return config;
  const withPipes = withSharedSettings(config, { reloadPipes: PIPES_FOLDER });
  return withPipes.bundles.some(clientIn) ? withPipes : config;
}

/** For a server that takes 0600 on a key of its own user's, and 0640 on one of root's. */
function privateKeyMode(planning: Planning, config: SidecarConfig, bundle: BundleConfig): Inputs {
  const { pod, request, options } = planning;
  const readers = readersOf(planning, bundle.name);
  const hasKey = readers.length > 0 && mayHaveLeaf(config, bundle);
  if (!rowOf(bundle.app)?.privateKey || !hasKey || isWritten(bundle.written, 'fileMode')) return {};
  if (bundle.adopted) {
    // Adoption keeps the access of a volume that is private already, on which the server may be working.
    if (!(bundle.fileMode & 0o004)) return {};
    // An open one is closed only if that takes it from nobody: an init container may be copying the key.
    const users = new Set(request.volumes.flatMap((name) => readersOf(planning, name).map(({ user }) => user)));
    const isShared = request.volumes.length > 1 && users.size > 1;
    if (!mayHaveKey(bundle) || isShared || longRunning(readers).length < readers.length) return {};
  }

  const chosen = request.runAsUser ?? (options.platformIds ? 'platform' : undefined);
  const users = new Set(chosen === undefined ? longRunning(readers).map(({ user }) => user) : [chosen]);
  const fix = `Set ${annotationOf('runAsUser')} to the server's user ID`;
  if (users.size > 1) throw refuse('app', `the key must belong to the server, and several users get it. ${fix}`);
  if ([...users][0]) return { fileMode: '0600' };
  if (!pod.hasFsGroup)
    throw refuse('app', `a server that starts as root and drops to its own user could not read its key. ${fix}`);
  return { fileMode: '0640' };
}

function healthCheckOf(
  { spec: { ports } }: PodContainer,
  { scheme, host, port, path, httpHeaders }: V1HTTPGetAction,
): Inputs {
  const number =
    typeof port === 'number' ? port : (ports?.find(({ name }) => name === port)?.containerPort ?? Number(port));
  if (!Number.isInteger(number)) return {};
  const address = showAddress({ host: host || '127.0.0.1', port: number });
  const healthUrl = `${scheme === 'HTTPS' ? 'https' : 'http'}://${address}/${(path ?? '').replace(/^\//, '')}`;
  const healthHeaders = (httpHeaders ?? []).map(({ name, value }) => `${name}: ${value ?? ''}`).join('\n');
  return { healthUrl, ...(healthHeaders && { healthHeaders }) };
}

/** APP brings a trial unless one is given. */
const hasTrial = ({ written, trial, app }: BundleConfig): boolean =>
  isSetIn(written.given, 'trial') ? trial > 0 : app !== undefined;

/** Of several containers with such a probe, only the one that PROCESS or APP names says which is the application. */
function probedAmong(readers: readonly PodContainer[], { process, app }: BundleConfig): PodContainer | undefined {
  const probed = longRunning(readers).filter(({ spec }) => spec.readinessProbe?.httpGet);
  return probed.length === 1 ? probed[0] : probed.find((one) => one.name === app || isNamedLike(one, process));
}

function healthFromProbe(planning: Planning, bundle: BundleConfig): Inputs {
  if (!hasTrial(bundle) || bundle.written.given.has('healthUrl')) return {};
  const container = probedAmong(readersOf(planning, bundle.name), bundle);
  const probe = container?.spec.readinessProbe?.httpGet;
  const { healthUrl, ...headers } = probe ? healthCheckOf(container, probe) : {};
  if (healthUrl === undefined) return {};
  return { healthUrl, ...(!bundle.written.given.has('healthHeaders') && headers) };
}

export function withApplicationSettings(planning: Planning, asked: SidecarConfig): SidecarConfig {
  const config = withVerifyAddress(planning, withCompanionIfUsed(planning, asked));
  return withBundleSettings(config, (bundle) => ({
    ...privateKeyMode(planning, config, bundle),
    ...healthFromProbe(planning, bundle),
  }));
}
