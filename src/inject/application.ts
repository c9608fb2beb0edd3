// certferry/app: what the row of an application cannot know, and the pod's spec can.
import { rowOf, type Application } from '../apps/known-servers.ts';
import { wrongAt } from '../config/given.ts';
import type { Input } from '../config/kinds.ts';
import { nearest } from '../config/suggest.ts';
import { quote } from '../core/errors.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { bundleTree, isSet, withEachBundle } from './bundle-settings.ts';
import { containersOf, effective, isLasting } from './pod-spec.ts';
import type { Draft } from './steps.ts';
import type { Container, PodSpec } from './pod-types.ts';

const TLS_PORT_NAME = /(^|-)(https|tls|ssl|secure|mqtts|rediss)(-|$)/;
const OTHER_PORT_NAME = /metrics|monitor|health/;
/** HTTP and MQTT without TLS. */
const PLAIN_PORTS = [80, 8080, 1883];

const rowFor = (app: Input | undefined): Application | undefined =>
  typeof app === 'string' ? rowOf(app.trim().toLowerCase()) : undefined;

const tcpPortsOf = ({ ports }: Container): NonNullable<Container['ports']> =>
  (ports ?? []).filter(({ protocol }) => (protocol ?? 'TCP') === 'TCP');

export function containerNamed(spec: PodSpec, name: string): Container {
  const all = containersOf(spec);
  const container = all.find((candidate) => candidate.name === name);
  if (container) return container;
  const suggestion = nearest(
    name,
    all.map((candidate) => candidate.name),
  );
  throw wrongAt(annotationOf('reloadIn'), `the pod has no container ${quote(name)}; did you mean "${suggestion}"?`);
}

/** Among the containers that get the files: the only one, or the only one whose image, name or port says so. */
export function serverAmong(spec: PodSpec, readers: readonly Container[], row: Application): Container | undefined {
  const name = new RegExp(`^(${row.process}|${row.images ?? row.process})$`);
  const signs: ((container: Container) => boolean)[] = [
    () => true,
    ({ image }) => name.test(image?.split('/').at(-1)?.split(/[:@]/)[0] ?? ''),
    (container) => name.test(container.name),
    (container) => tcpPortsOf(container).some(({ containerPort }) => row.ports.includes(containerPort)),
  ];
  const lasting = readers.filter((reader) => isLasting(spec, reader));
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

function addressOf({ spec, request }: Draft, readers: readonly Container[], row: Application): string {
  // Nothing is verified then, so nothing is asked.
  if (request.mode === 'init') return '';
  // A server that starts on an init container's copy never comes to serve a new leaf. Adoption says what to do.
  if (readers.length > 0 && !readers.some((reader) => isLasting(spec, reader))) return '';
  const server = request.reloadIn ? containerNamed(spec, request.reloadIn) : serverAmong(spec, readers, row);
  const port = server && tlsPortOf(server, row);
  if (port) return `127.0.0.1:${port}`;
  const doubt = server
    ? `the ports of the container ${quote(server.name)} do not say which one serves TLS`
    : 'it is not clear which container is the server';
  throw wrongAt(annotationOf('app'), `${doubt}. Set ${annotationOf('verifyAddress')}, such as ":${row.ports[0]}"`);
}

/** The server takes 0600 on a key of its own user's, and 0640 on one of root's. */
function privateKeyMode({ spec, request, options, warnings }: Draft, readers: readonly Container[]): string {
  const chosen = request.runAsUser ?? (options.platformIds ? 'platform' : undefined);
  const userOf = (container: Container): number | undefined => effective(spec, container, 'runAsUser');
  const users = new Set(chosen === undefined ? readers.filter((one) => isLasting(spec, one)).map(userOf) : [chosen]);
  const fix = `Set ${annotationOf('runAsUser')} to the server's user ID`;
  if (users.size > 1)
    throw wrongAt(annotationOf('app'), `the key must belong to the server, and several users get it. ${fix}`);
  if ([...users][0]) return '0600';
  if (typeof spec.securityContext?.fsGroup !== 'number')
    warnings.push(`a server that starts as root and drops to its own user cannot read its key. ${fix}`);
  return '0640';
}

export function withApplication(draft: Draft): Settings {
  const { request, readersOf } = draft;
  let { settings } = draft;
  if (!isSet(settings.app) && !/\bapp\b/.test(settings.bundles ?? '')) return settings;
  const written = isSet(request.settings.bundles) ? bundleTree(request.settings.bundles) : {};

  // As a default for all bundles, the address is passed over by those that turn out to have no leaf.
  const shared = rowFor(settings.app);
  const sharesAddress = shared && settings.verifyAddress === undefined;
  if (sharesAddress) {
    const names = isSet(settings.bundles) ? Object.keys(bundleTree(settings.bundles)) : [undefined];
    settings = {
      ...settings,
      verifyAddress: addressOf(draft, [...new Set(names.flatMap((name) => readersOf(name)))], shared),
    };
  }

  return withEachBundle(settings, (given, name) => {
    const row = rowFor(given.app);
    if (!row) return {};
    const own = name === undefined ? undefined : written[name];
    const isWritten = (key: string): boolean => (own?.[key] ?? request.settings[key]) !== undefined;
    const readers = readersOf(name);
    const derived: Record<string, string> = {};
    const mayHaveLeaf =
      readers.length > 0 && (given.source ?? given.cert ?? given.config ?? given.selector) !== undefined;
    if (!isWritten('verifyAddress') && (!mayHaveLeaf || own?.app))
      derived.verifyAddress = mayHaveLeaf ? addressOf(draft, readers, row) : '';
    // Adoption keeps the access of a volume that is private already, on which the server may be working.
    const isOpen = given.fileMode === undefined || /[4-7]$/.test(String(given.fileMode));
    // An open one may not hold the key at all if others are adopted too, and an init container may be copying it.
    const isAdopted = name === undefined ? request.volumes.length > 0 : request.volumes.includes(name);
    const staysOpen = isAdopted && (request.volumes.length > 1 || readers.some((one) => !isLasting(draft.spec, one)));
    if (row.privateKey && mayHaveLeaf && isOpen && !staysOpen && !isWritten('fileMode'))
      derived.fileMode = privateKeyMode(draft, readers);
    return derived;
  });
}
