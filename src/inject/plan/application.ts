// The settings that follow from the application's containers: where it serves, who may own its key, and its health.
import type { V1HTTPGetAction } from '@kubernetes/client-node';
import { annotationOf } from '../../api/annotations.ts';
import { isNamedLike, longRunning, serverAmong, type PodContainer } from '../../api/pod-description.ts';
import { rowOf, type Application } from '../../apps/known-servers.ts';
import { isSetIn, textOf } from '../../config/given.ts';
import {
  isWritten,
  withBundleSettings,
  withSharedSettings,
  type BundleConfig,
  type Inputs,
  type SidecarConfig,
} from '../../config/sidecar-config.ts';
import { showAddress } from '../../config/spec.ts';
import { quote } from '../../lib/errors.ts';
import { containerNamed, readersOf, refuse, type Planning } from './planning.ts';

const TLS_PORT_NAME = /(^|-)(https|tls|ssl|secure|mqtts|rediss)(-|$)/;
const OTHER_PORT_NAME = /metrics|monitor|health/;
/** HTTP and MQTT without TLS. */
const PLAIN_PORTS = [80, 8080, 1883];

function tlsPortOf({ tcpPorts: declared }: PodContainer, row: Application): number | undefined {
  if (declared.length === 0) return row.ports.length === 1 ? row.ports[0] : undefined;
  const possible = declared.filter(
    ({ name, containerPort }) => !PLAIN_PORTS.includes(containerPort) && !OTHER_PORT_NAME.test(name ?? ''),
  );
  const choices = [
    declared.length === 1 ? possible : [],
    declared.filter(({ name }) => TLS_PORT_NAME.test(name ?? '')),
    declared.filter(({ containerPort }) => row.ports.includes(containerPort)),
  ];
  return choices.find((ports) => ports.length === 1)?.[0]?.containerPort;
}

function addressOf({ pod, request }: Planning, readers: readonly PodContainer[], row: Application): string {
  // Nothing is verified then, so nothing is asked.
  if (request.mode === 'init') return '';
  // A server that starts on an init container's copy never comes to serve a new leaf. Adoption says what to do.
  if (readers.length > 0 && longRunning(readers).length === 0) return '';
  const server = request.reloadIn ? containerNamed(pod, request.reloadIn, 'reloadIn') : serverAmong(readers, row);
  const port = server && tlsPortOf(server, row);
  if (port) return `127.0.0.1:${port}`;
  const doubt = server
    ? `the ports of the container ${quote(server.name)} do not say which one serves TLS`
    : 'it is not clear which container is the server';
  throw refuse('app', `${doubt}. Set ${annotationOf('verifyAddress')}, such as ":${row.ports[0]}"`);
}

/** Which fields a source has is known only once it is read. */
function mayHaveLeaf({ process }: SidecarConfig, { name, source, cert }: BundleConfig): boolean {
  return source.length + cert.length > 0 || (name === undefined && (process.config ?? process.selector) !== undefined);
}

/** As a default for all bundles, the address is passed over by those that turn out to have no leaf. */
function withVerifyAddress(planning: Planning, asked: SidecarConfig): SidecarConfig {
  const { shared, bundles } = asked.written;
  const sharedRow = rowOf(textOf(shared.given, 'app').toLowerCase());
  const all = new Set((bundles ?? [shared]).flatMap(({ name }) => readersOf(planning, name)));
  const config =
    sharedRow && !isWritten(shared, 'verifyAddress')
      ? withSharedSettings(asked, { verifyAddress: addressOf(planning, [...all], sharedRow) })
      : asked;
  return withBundleSettings(config, (bundle): Inputs => {
    const row = rowOf(bundle.app);
    if (!row || isWritten(bundle.written, 'verifyAddress')) return {};
    const readers = readersOf(planning, bundle.name);
    if (readers.length === 0 || !mayHaveLeaf(config, bundle)) return { verifyAddress: '' };
    return bundles?.find(({ name }) => name === bundle.name)?.given.has('app')
      ? { verifyAddress: addressOf(planning, readers, row) }
      : {};
  });
}

/** For a server that takes 0600 on a key of its own user's, and 0640 on one of root's. */
function privateKeyMode(planning: Planning, config: SidecarConfig, bundle: BundleConfig): Inputs {
  const { pod, request, options, warnings } = planning;
  const readers = readersOf(planning, bundle.name);
  const hasKey = readers.length > 0 && mayHaveLeaf(config, bundle);
  if (!rowOf(bundle.app)?.privateKey || !hasKey || isWritten(bundle.written, 'fileMode')) return {};
  if (bundle.adopted) {
    // Adoption keeps the access of a volume that is private already, on which the server may be working.
    if (!(bundle.fileMode & 0o004)) return {};
    // An open one may not hold the key at all if others are adopted too, and an init container may be copying it.
    if (request.volumes.length > 1 || longRunning(readers).length < readers.length) return {};
  }

  const chosen = request.runAsUser ?? (options.platformIds ? 'platform' : undefined);
  const users = new Set(chosen === undefined ? longRunning(readers).map(({ user }) => user) : [chosen]);
  const fix = `Set ${annotationOf('runAsUser')} to the server's user ID`;
  if (users.size > 1) throw refuse('app', `the key must belong to the server, and several users get it. ${fix}`);
  if ([...users][0]) return { fileMode: '0600' };
  if (!pod.hasFsGroup)
    warnings.push(`a server that starts as root and drops to its own user cannot read its key. ${fix}`);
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
  const config = withVerifyAddress(planning, asked);
  return withBundleSettings(config, (bundle) => ({
    ...privateKeyMode(planning, config, bundle),
    ...healthFromProbe(planning, bundle),
  }));
}
