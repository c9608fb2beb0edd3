// The listeners of the pod: the addresses that were given, and under `auto` every port that is open. All bundles share
// them, so that each port is explored once.
import type { Warning } from '../../api/conditions.ts';
import type { ListenerStatus } from '../../api/status-schema.ts';
import { showAddress, type BundleSettings, type VerifyAddress } from '../../config/spec.ts';
import type { Cancel, Clock } from '../../lib/clock.ts';
import { wrongSetting, type Fault } from '../../lib/errors.ts';
import { LIMITS } from '../../lib/limits.ts';
import { Listener, type ListenerDependencies } from './listener.ts';
import type { ListeningSocket } from './sockets.ts';

/** A port that closes is remembered, so that it is not explored without end. Some programs open new ones for ever. */
const MOST_REMEMBERED = 10 * LIMITS.listeners.most;

const FIRST_SCAN_PAUSE = 1000;
const LONGEST_SCAN_PAUSE = 30_000;

const TOO_MANY: Warning = {
  reason: 'ListenersUnknown',
  message: `over the limit of ${LIMITS.listeners.most} ${LIMITS.listeners.of}. List the TLS ports in VERIFY_ADDRESS`,
};

const outsidePod = (why: string): string =>
  `VERIFY_ADDRESS is auto, which looks only inside a pod's own network, and ${why}. Give the addresses, or off`;

interface Port {
  readonly listener: Listener;
  /** Several sockets may share a port. It is empty while the port is closed. */
  inodes: readonly string[];
}

/** The error for settings that have `auto` where the open ports are not a pod's own. */
export function autoOutsidePod(
  settings: readonly BundleSettings[],
  { network }: Pick<ListenerDependencies, 'network'>,
): Fault | undefined {
  const why = settings.some((one) => one.verifyAddress === 'auto') ? network?.whyNotAPod() : undefined;
  return why === undefined ? undefined : wrongSetting(outsidePod(why));
}

/** The sockets of each address and port. A program that binds both `0.0.0.0` and `::` has one listener. */
function groupByAddress(sockets: readonly ListeningSocket[]): Map<string, ListeningSocket[]> {
  const hasIpv4Twin = ({ host, port, uid }: ListeningSocket): boolean =>
    host === '::' && sockets.some((other) => other.host === '0.0.0.0' && other.port === port && other.uid === uid);
  const distinct = sockets.filter((socket) => !hasIpv4Twin(socket)).sort((one, other) => one.port - other.port);
  const groups = new Map<string, ListeningSocket[]>();
  for (const socket of distinct) groups.set(showAddress(socket), [...(groups.get(showAddress(socket)) ?? []), socket]);
  return groups;
}

function hostsFor({ host, port }: ListeningSocket, all: readonly ListeningSocket[]): [string, ...string[]] {
  if (host !== '::') return [host === '0.0.0.0' ? '127.0.0.1' : host];
  const isIpv4Taken = all.some((other) => other.port === port && ['0.0.0.0', '127.0.0.1'].includes(other.host));
  return isIpv4Taken ? ['::1'] : ['127.0.0.1', '::1'];
}

/** The value that all have, if they agree. */
const shared = <T>(values: readonly T[]): T | undefined => (new Set(values).size === 1 ? values[0] : undefined);

export class PodListeners {
  readonly #dependencies: ListenerDependencies;
  readonly #given = new Map<string, Listener>();
  readonly #ports = new Map<string, Port>();
  #open: Listener[] = [];
  #generation = 0;
  #problem?: Warning;

  constructor(dependencies: ListenerDependencies) {
    this.#dependencies = dependencies;
  }

  /** It goes up when a port that may present a leaf opens, closes or is due for another try. */
  get generation(): number {
    return this.#generation;
  }

  /** Why `auto` does not find every listener, if it does not. */
  get problem(): Warning | undefined {
    return this.#problem;
  }

  /** Those that a bundle with these settings is verified at, as of the last scan. */
  for(settings: BundleSettings): readonly Listener[] {
    const addresses = settings.verifyAddress;
    return addresses === 'auto' ? this.#open : addresses.map((address) => this.#at(address, !settings.declaredPorts));
  }

  status(settings: readonly BundleSettings[]): ListenerStatus[] {
    return [...new Set(settings.flatMap((one) => this.for(one)))].map((listener) => listener.status());
  }

  /** Reads which ports are open now. It connects to none. */
  scan(): void {
    const { network } = this.#dependencies;
    const outside = network?.whyNotAPod();
    if (outside !== undefined) this.#problem = { reason: 'ListenersUnknown', message: outsidePod(outside) };
    if (!network || outside !== undefined) return;
    const sockets = network.sockets();
    const groups = [...groupByAddress(sockets)];
    const open = new Map(groups.slice(0, LIMITS.listeners.most));
    this.#problem = groups.length > open.size ? TOO_MANY : undefined;

    for (const [address, port] of this.#ports) if (!open.has(address)) this.#close(address, port);
    // A server that reloads may add a socket before it closes the old one. The port is new only if none of them stays.
    const isNew = ([address, group]: [string, ListeningSocket[]]): boolean =>
      !group.some(({ inode }) => this.#ports.get(address)?.inodes.includes(inode));
    const opened = new Map([...open].filter(isNew));
    const containers = network.containersOf([...opened.values()].flat());

    this.#open = [...open].map(([address, group]) => {
      const port = this.#portAt(address, group[0] as ListeningSocket, sockets);
      port.inodes = group.map(({ inode }) => inode);
      if (opened.has(address)) {
        const container = shared(port.inodes.map((inode) => containers.get(inode)));
        port.listener.opened({ container, uid: shared(group.map(({ uid }) => uid)) });
        if (port.listener.mayBeAsked) this.#generation++;
      } else if (port.listener.becomesPending()) this.#generation++;
      return port.listener;
    });
  }

  #close(address: string, port: Port): void {
    if (port.inodes.length > 0 && port.listener.lastRequest) this.#generation++;
    port.inodes = [];
    if (this.#ports.size > MOST_REMEMBERED) this.#ports.delete(address);
  }

  #portAt(address: string, socket: ListeningSocket, all: readonly ListeningSocket[]): Port {
    const options = { hosts: hostsFor(socket, all), port: socket.port, isRequired: false };
    const port = this.#ports.get(address) ?? { listener: new Listener(options, this.#dependencies), inodes: [] };
    this.#ports.set(address, port);
    return port;
  }

  #at({ host, port, protocol }: VerifyAddress, isRequired: boolean): Listener {
    const key = JSON.stringify([host, port, protocol, isRequired]);
    const listener =
      this.#given.get(key) ?? new Listener({ hosts: [host], port, protocol, isRequired }, this.#dependencies);
    this.#given.set(key, listener);
    return listener;
  }
}

/** Notices ports that open or close. The application starts after the sidecar, so it looks often at first. */
export class PortWatcher {
  readonly #listeners: PodListeners;
  readonly #clock: Clock;
  readonly #onChange: () => void;
  #cancel?: Cancel;
  /** That of the listeners when `onChange` was last called. */
  #generation = 0;

  constructor(listeners: PodListeners, clock: Clock, onChange: () => void) {
    this.#listeners = listeners;
    this.#clock = clock;
    this.#onChange = onChange;
  }

  start(): void {
    this.#scanAfter(FIRST_SCAN_PAUSE);
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  /** It does nothing unless it has been started, and calls `onChange` only later. */
  scanNow(): void {
    if (!this.#cancel) return;
    this.#listeners.scan();
    if (this.#listeners.generation !== this.#generation) this.#scanAfter(0);
  }

  #scanAfter(pause: number): void {
    this.#cancel?.();
    this.#cancel = this.#clock.after(pause, () => {
      this.#scanAfter(Math.min(Math.max(2 * pause, FIRST_SCAN_PAUSE), LONGEST_SCAN_PAUSE));
      this.#listeners.scan();
      if (this.#listeners.generation === this.#generation) return;
      this.#generation = this.#listeners.generation;
      this.#onChange();
    });
  }
}
