// certferry/app: what the row of an application cannot know, and the pod's spec can.
import { rowOf, type Application } from '../apps/known-servers.ts';
import { wrongAt } from '../config/given.ts';
import type { Input } from '../config/kinds.ts';
import { quote } from '../lib/errors.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { bundleTree, isSet, withEachBundle } from './bundle-settings.ts';
import { readersOf } from './mounts.ts';
import { containerNamed, hasFsGroup, imageNameOf, lastingAmong, userOf } from './pod-spec.ts';
import type { Container, PodSpec } from './pod-types.ts';
import type { Original } from './sidecar-plan.ts';

const TLS_PORT_NAME = /(^|-)(https|tls|ssl|secure|mqtts|rediss)(-|$)/;
const OTHER_PORT_NAME = /metrics|monitor|health/;
/** HTTP and MQTT without TLS. */
const PLAIN_PORTS = [80, 8080, 1883];

const rowFor = (app: Input | undefined): Application | undefined =>
  typeof app === 'string' ? rowOf(app.trim().toLowerCase()) : undefined;

const tcpPortsOf = ({ ports }: Container): NonNullable<Container['ports']> =>
  (ports ?? []).filter(({ protocol }) => (protocol ?? 'TCP') === 'TCP');

/** Among the containers that get the files: the only one, or the only one whose image, name or port says so. */
export function serverAmong(spec: PodSpec, readers: readonly Container[], row: Application): Container | undefined {
  const name = new RegExp(`^(${row.process}|${row.images ?? row.process})$`);
  const signs: ((container: Container) => boolean)[] = [
    () => true,
    (container) => name.test(imageNameOf(container)),
    (container) => name.test(container.name),
    (container) => tcpPortsOf(container).some(({ containerPort }) => row.ports.includes(containerPort)),
  ];
  const lasting = lastingAmong(spec, readers);
  return signs.map((sign) => lasting.filter(sign)).find((found) => found.length === 1)?.[0];
}

function tlsPortOf(server: Container, row: Application): number | undefined {
  const declared = tcpPortsOf(server);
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

function addressOf({ spec, request }: Original, readers: readonly Container[], row: Application): string {
  // Nothing is verified then, so nothing is asked.
  if (request.mode === 'init') return '';
  // A server that starts on an init container's copy never comes to serve a new leaf. Adoption says what to do.
  if (readers.length > 0 && lastingAmong(spec, readers).length === 0) return '';
  const server = request.reloadIn
    ? containerNamed(spec, request.reloadIn, annotationOf('reloadIn'))
    : serverAmong(spec, readers, row);
  const port = server && tlsPortOf(server, row);
  if (port) return `127.0.0.1:${port}`;
  const doubt = server
    ? `the ports of the container ${quote(server.name)} do not say which one serves TLS`
    : 'it is not clear which container is the server';
  throw wrongAt(annotationOf('app'), `${doubt}. Set ${annotationOf('verifyAddress')}, such as ":${row.ports[0]}"`);
}

/** The server takes 0600 on a key of its own user's, and 0640 on one of root's. */
function privateKeyMode({ spec, request, options, warnings }: Original, readers: readonly Container[]): string {
  const chosen = request.runAsUser ?? (options.platformIds ? 'platform' : undefined);
  const users = new Set(chosen === undefined ? lastingAmong(spec, readers).map((one) => userOf(spec, one)) : [chosen]);
  const fix = `Set ${annotationOf('runAsUser')} to the server's user ID`;
  if (users.size > 1)
    throw wrongAt(annotationOf('app'), `the key must belong to the server, and several users get it. ${fix}`);
  if ([...users][0]) return '0600';
  if (!hasFsGroup(spec))
    warnings.push(`a server that starts as root and drops to its own user cannot read its key. ${fix}`);
  return '0640';
}

/** As a default for all bundles, the address is passed over by those that turn out to have no leaf. */
function withSharedAddress(settings: Settings, original: Original): Settings {
  const row = rowFor(settings.app);
  if (!row || settings.verifyAddress !== undefined) return settings;
  const names = isSet(settings.bundles) ? Object.keys(bundleTree(settings)) : [undefined];
  const readers = new Set(names.flatMap((name) => readersOf(original.spec, original.request, name)));
  return { ...settings, verifyAddress: addressOf(original, [...readers], row) };
}

export function withApplication(settings: Settings, original: Original): Settings {
  const { spec, request } = original;
  if (!isSet(settings.app) && !/\bapp\b/.test(settings.bundles ?? '')) return settings;
  const written = bundleTree(request.settings);
  return withEachBundle(withSharedAddress(settings, original), (given, name) => {
    const row = rowFor(given.app);
    if (!row) return {};
    const own = name === undefined ? undefined : written[name];
    const isWritten = (key: string): boolean => (own?.[key] ?? request.settings[key]) !== undefined;
    const readers = readersOf(spec, request, name);
    const derived: Record<string, string> = {};
    const mayHaveLeaf =
      readers.length > 0 && (given.source ?? given.cert ?? given.config ?? given.selector) !== undefined;
    if (!isWritten('verifyAddress') && (!mayHaveLeaf || own?.app))
      derived.verifyAddress = mayHaveLeaf ? addressOf(original, readers, row) : '';
    // Adoption keeps the access of a volume that is private already, on which the server may be working.
    const isOpen = given.fileMode === undefined || /[4-7]$/.test(String(given.fileMode));
    // An open one may not hold the key at all if others are adopted too, and an init container may be copying it.
    const isAdopted = name === undefined ? request.volumes.length > 0 : request.volumes.includes(name);
    const staysOpen = isAdopted && (request.volumes.length > 1 || lastingAmong(spec, readers).length < readers.length);
    if (row.privateKey && mayHaveLeaf && isOpen && !staysOpen && !isWritten('fileMode'))
      derived.fileMode = privateKeyMode(original, readers);
    return derived;
  });
}
