// The pod's listening sockets, and whose they are, from /proc.
import { closeSync, existsSync, openSync, readSync, readlinkSync } from 'node:fs';
import { endianness } from 'node:os';
import type { Environment } from '../../lib/runtime.ts';
import { listProc, readProc } from '../notify/proc.ts';

export interface ListeningSocket {
  /** The address that it is bound to, such as `0.0.0.0` or `::1`. */
  readonly host: string;
  readonly port: number;
  readonly uid: number;
  readonly inode: string;
}

export interface PodNetwork {
  /** Why the sockets here may be other than a pod's own. Nothing in a pod. */
  whyNotAPod(): string | undefined;
  /** Without certferry's own and a mesh's. */
  sockets(): ListeningSocket[];
  /** The container of each socket, by its inode, as far as this process may see. */
  containersOf(sockets: readonly ListeningSocket[]): Map<string, string>;
  containerOfProcess(pid: number): string | undefined;
}

const LISTEN = '0A';
const CHUNK = 4096;

/** A mesh is known by the two ports to which it redirects traffic. Without both, its other ports are anyone's. */
const MESHES: Readonly<Record<string, { redirects: readonly number[]; others: readonly number[] }>> = {
  istio: { redirects: [15001, 15006], others: [15000, 15002, 15004, 15008, 15009, 15020, 15021, 15053, 15090] },
  kuma: { redirects: [15001, 15006], others: [9901, 9902, 15010] },
  linkerd: { redirects: [4140, 4143], others: [4190, 4191] },
  consul: { redirects: [15001, 20000], others: [19000, 20100, 20200, 20600] },
};

export function withoutMesh(sockets: readonly ListeningSocket[]): ListeningSocket[] {
  const meshSockets = Object.values(MESHES).flatMap(({ redirects, others }) => {
    const redirecting = redirects.map((port) => sockets.find((socket) => socket.port === port));
    if (redirecting.includes(undefined)) return [];
    const ports = [...redirects, ...others];
    return sockets.filter(({ port, uid }) => ports.includes(port) && uid === redirecting[0]?.uid);
  });
  return sockets.filter((socket) => !meshSockets.includes(socket));
}

/** The kernel prints an address as 32-bit words in the machine's own byte order. */
function hostFromHex(hex: string): string {
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  const isMappedIpv4 = bytes.toString('hex').startsWith('00000000000000000000ffff');
  if (bytes.length === 4 || isMappedIpv4) return bytes.subarray(-4).join('.');
  return new URL(`http://[${bytes.toString('hex').replace(/.{4}(?=.)/g, '$&:')}]`).hostname.slice(1, -1);
}

const wholeRowsOf = (table: string): string[][] =>
  table
    .split('\n')
    .slice(1, -1)
    .map((line) => line.trim().split(/\s+/));

/** Takes the text of /proc/net/tcp or tcp6. */
export function listeningIn(table: string): ListeningSocket[] {
  return wholeRowsOf(table).flatMap(([, local = '', , state, , , , uid, , inode = '']) => {
    const [host = '', port = ''] = local.split(':');
    return state === LISTEN ? [{ host: hostFromHex(host), port: parseInt(port, 16), uid: Number(uid), inode }] : [];
  });
}

/** Linux lists the listening sockets first, so a busy server's many connections need not be read. */
function readListeningPart(path: string): string {
  // A kernel without IPv6 has no tcp6.
  if (!existsSync(path)) return '';
  // gVisor lists sockets in any order, and has no tcp_max_syn_backlog.
  const isOrdered = existsSync('/proc/sys/net/ipv4/tcp_max_syn_backlog');
  const descriptor = openSync(path, 'r');
  try {
    const buffer = Buffer.alloc(CHUNK);
    let table = '';
    for (let length; (length = readSync(descriptor, buffer)) > 0;) {
      table += buffer.toString('latin1', 0, length);
      if (isOrdered && wholeRowsOf(table.slice(-CHUNK)).some(([, , , state]) => state !== LISTEN)) break;
    }
    return table;
  } finally {
    closeSync(descriptor);
  }
}

function socketInodesOf(pid: string): string[] {
  return listProc(`${pid}/fd`).flatMap((descriptor) => {
    try {
      return /^socket:\[(\d+)\]$/.exec(readlinkSync(`/proc/${pid}/fd/${descriptor}`))?.[1] ?? [];
    } catch {
      // It was closed meanwhile, or is another user's.
      return [];
    }
  });
}

/** The kubelet mounts each container's termination log from .../containers/NAME/ID in the pod's folder. */
export function containerInMounts(mountinfo: string): string | undefined {
  return /^\S+ \S+ \S+ \S*\/[\da-f-]{32,36}\/containers\/([a-z\d-]+)\/[\da-f]+ /m.exec(mountinfo)?.[1];
}

const containerOfProcess = (pid: number | string): string | undefined =>
  containerInMounts(readProc(`${pid}/mountinfo`) ?? '');

interface PodProcess {
  readonly pid: string;
  readonly container: string;
  readonly uid: number;
}

/** There are none unless the pod shares its processes. */
function processesOfOtherContainers(): PodProcess[] {
  const own = containerOfProcess('self');
  const pids = listProc('').filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    const container = containerOfProcess(pid);
    if (container === undefined || container === own) return [];
    // The last of the four IDs is the one that a new socket gets.
    return { pid, container, uid: Number(/^Uid:.*\s(\d+)$/m.exec(readProc(`${pid}/status`) ?? '')?.[1]) };
  });
}

/**
 * A socket belongs to the only container that runs as its user. Root's may not, since a server can open its ports and
 * then change user. Otherwise it belongs to the process that holds it, which shows only to the same user and group.
 */
function containersOf(sockets: readonly ListeningSocket[]): Map<string, string> {
  const containers = new Map<string, string>();
  const processes = sockets.length > 0 ? processesOfOtherContainers() : [];
  for (const { uid, inode } of sockets) {
    const [only, ...more] = new Set(processes.filter((one) => one.uid === uid).map(({ container }) => container));
    if (uid !== 0 && only !== undefined && more.length === 0) containers.set(inode, only);
  }
  // The oldest first: a server's master holds its listening sockets, and its workers hold thousands of others too.
  for (const { pid, container } of processes.sort((one, other) => Number(one.pid) - Number(other.pid))) {
    const unclaimed = sockets.filter(({ inode }) => !containers.has(inode));
    if (unclaimed.length === 0) break;
    const held = socketInodesOf(pid);
    for (const { inode } of unclaimed) if (held.includes(inode)) containers.set(inode, container);
  }
  return containers;
}

export function podNetwork(environment: Environment): PodNetwork {
  return {
    whyNotAPod() {
      // The kubelet gives every container this variable.
      if (!environment.KUBERNETES_SERVICE_HOST) return 'this process is not in a pod';
      // Only the node's own network namespace has this setting.
      return existsSync('/proc/sys/net/core/netdev_max_backlog') ? "this pod uses its node's network" : undefined;
    },
    sockets() {
      const all = ['tcp', 'tcp6'].flatMap((table) => listeningIn(readListeningPart(`/proc/net/${table}`)));
      const own = socketInodesOf('self');
      return withoutMesh(all.filter(({ inode }) => !own.includes(inode)));
    },
    containersOf,
    containerOfProcess,
  };
}
