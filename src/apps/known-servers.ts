// The servers that APP knows. To add one:
// 1. Add its row here. If a client reloads it, define that in clients.ts.
// 2. List its program in test/support/tools.ts, or its package in .ci/install-debian.
// 3. Say how to start it in test/support/servers/index.ts, and name it in a file of test/apps. That test rotates the
//    real server under load, and fails if the row claims more or less than the server does.
// 4. Run `npm run generate` for the manual and the charts.
import type { BundleSettings, Format, VerifyAddress } from '../config/spec.ts';
import type { Client } from './client-script.ts';
import { mongoClient, mysqlClient, postgresClient, redisClient } from './clients.ts';

/** What a file is to a server. `other` is anything else that its config names, such as a file of passwords. */
export type FileKind = 'leaf' | 'cas' | 'crls' | 'other';

/**
 * What shows that a reload worked. A new leaf or a new list of CAs in a handshake always does.
 * - `client`: its own client says so.
 * - `workers`: its master has started new workers.
 * - `report`: the time of its last reload has changed, as `reloadReport` gives it.
 * - `ticket`: it makes its session tickets with a new key.
 * - `each connection`: there is no reload to confirm, since it never keeps the files that it covers.
 * - `wire`: nothing else does.
 */
export type Confirmation = 'client' | 'workers' | 'report' | 'ticket' | 'each connection' | 'wire';

/** A page on loopback on which a server says when it last reloaded, if that port is on. */
export interface ReloadReport {
  readonly url: string;
  /** Its first group is the time. */
  readonly pattern: RegExp;
}

/** Who the server runs as in its official image, if the pod names no user. */
export type ImageUser =
  | { readonly starts: 'as its user'; readonly uid: number }
  /** It changes to its own user before it reads a file, and loses the pod's `fsGroup` and other groups in doing so. */
  | { readonly starts: 'as root, and drops its groups'; readonly uid: number }
  /** The process that reads the files and takes the signal is root's, whoever its workers run as. */
  | { readonly starts: 'as root, and stays root' };

/** A port that a reload leaves on the old files until the server restarts. */
export interface PortLeftOut {
  readonly port: number;
  /** What a user can do about it, as a sentence without its full stop. */
  readonly advice: string;
}

export interface Application {
  /** The name of its process, with "|" between the names that it has in different builds. */
  readonly process: string;
  /** Likewise the names of its images, where those differ. */
  readonly images?: string;
  /** The signal that reloads it. A server with neither a signal nor a client reads its files again by itself. */
  readonly signal?: NodeJS.Signals;
  /** It handles that signal only while it serves TLS, and otherwise ends on it. */
  readonly signalNeedsTls?: true;
  /** A script for its own client. Where a row has both, a pod with a companion uses this and any other the signal. */
  readonly client?: Client;
  /** The files that a reload takes. Any other needs a restart. */
  readonly covers: readonly FileKind[];
  /** It trusts the system's roots wherever its config names none, and reads those only once, as Go and Erlang do. */
  readonly keepsSystemRoots?: true;
  /** It has a static config, which no reload reads, and which can name CAs too. */
  readonly hasStaticCas?: true;
  readonly portsLeftOut?: readonly PortLeftOut[];
  readonly confirmedBy: Confirmation;
  readonly reloadReport?: ReloadReport;
  /** How long after a change a healthy server may still serve the old leaf. Until then, that is no failure. */
  readonly reloadSeconds: number;
  /** What it does with files that it refuses, unless it simply goes on with the old ones. */
  readonly onRefusal?: 'exits' | 'fails handshakes';
  /** Unset if its makers publish no image. */
  readonly imageUser?: ImageUser;
  readonly protocol?: VerifyAddress['protocol'];
  /** Where it usually serves TLS. */
  readonly ports: readonly [number, ...number[]];
  /** It often holds a leaf only as a client, so it is no failure if no port presents one. */
  readonly optionalTls?: true;
  readonly formats?: readonly Format[];
  /** It refuses a key that its group may read, unless root owns it. */
  readonly privateKey?: true;
  /** The first version that reloads in this way, where that is recent enough to matter. */
  readonly since?: string;
  /** The version that its test has passed on. */
  readonly tested: string;
  readonly note?: string;
}

const EVERY_FILE = ['leaf', 'cas', 'crls', 'other'] as const;
const TLS_FILES = ['leaf', 'cas', 'crls'] as const;
const STAYS_ROOT = { starts: 'as root, and stays root' } as const;
const dropsTo = (uid: number): ImageUser => ({ starts: 'as root, and drops its groups', uid });
const runsAs = (uid: number): ImageUser => ({ starts: 'as its user', uid });
const HTTPS = [443, 8443] as const;

export const APPLICATIONS = {
  nginx: {
    process: 'nginx',
    images: 'nginx|openresty',
    signal: 'SIGHUP',
    covers: EVERY_FILE,
    confirmedBy: 'workers',
    reloadSeconds: 2,
    imageUser: STAYS_ROOT,
    ports: HTTPS,
    tested: '1.31',
  },
  haproxy: {
    process: 'haproxy',
    signal: 'SIGUSR2',
    covers: EVERY_FILE,
    confirmedBy: 'workers',
    reloadSeconds: 2,
    imageUser: runsAs(99),
    ports: HTTPS,
    tested: '2.6',
    formats: ['combined'],
    note: "It needs `-W`, which its official image's entrypoint adds.",
  },
  httpd: {
    process: 'httpd|apache2',
    images: 'apache',
    signal: 'SIGUSR1',
    covers: EVERY_FILE,
    confirmedBy: 'workers',
    reloadSeconds: 3,
    onRefusal: 'exits',
    imageUser: STAYS_ROOT,
    ports: HTTPS,
    tested: '2.4',
  },
  caddy: {
    process: 'caddy',
    signal: 'SIGUSR1',
    covers: ['leaf', 'cas'],
    keepsSystemRoots: true,
    confirmedBy: 'report',
    reloadReport: {
      url: 'http://127.0.0.1:2019/metrics',
      pattern: /^caddy_config_last_reload_success_timestamp_seconds ([1-9]\S*)/m,
    },
    reloadSeconds: 2,
    imageUser: STAYS_ROOT,
    ports: HTTPS,
    tested: '2.11',
    since: '2.11',
    note: 'A reload may drop a connection that is just opening. It ignores the signal once its API has changed its config.',
  },
  postgres: {
    process: 'postgres',
    images: 'postgresql',
    signal: 'SIGHUP',
    protocol: 'postgres',
    client: postgresClient(),
    covers: TLS_FILES,
    confirmedBy: 'client',
    reloadSeconds: 2,
    imageUser: dropsTo(999),
    ports: [5432],
    tested: '18',
    privateKey: true,
    since: '11',
    note: 'It needs no shared processes. `pg_hba.conf` must let the superuser in from 127.0.0.1, as that of the official image does.',
  },
  pgbouncer: {
    process: 'pgbouncer',
    signal: 'SIGHUP',
    protocol: 'postgres',
    covers: ['leaf', 'cas'],
    confirmedBy: 'ticket',
    reloadSeconds: 2,
    ports: [6432],
    tested: '1.18',
    since: '1.16',
  },
  mysql: {
    process: 'mysqld',
    images: 'mysql',
    client: mysqlClient({
      program: 'mysql',
      tlsFlags: '--ssl-mode=REQUIRED',
      request: 'ALTER INSTANCE RELOAD TLS',
      refusal: "*'ERROR 3888'*",
      users: ['MYSQL_MASTER_ROOT_USER', 'MYSQL_ROOT_USER'],
      passwords: ['MYSQL_ROOT_PASSWORD', 'MYSQL_MASTER_ROOT_PASSWORD'],
    }),
    protocol: 'mysql',
    covers: TLS_FILES,
    portsLeftOut: [
      {
        port: 33060,
        advice:
          "MySQL's X plugin reads its certificate only at start. Restart the pod, or turn the plugin off with --mysqlx=off",
      },
    ],
    confirmedBy: 'client',
    reloadSeconds: 2,
    imageUser: dropsTo(999),
    ports: [3306],
    tested: '9.6',
    since: '8.0.16',
    note: 'Set `ssl_ca`: 9.6 refuses a leaf that does not lead to it.',
  },
  mariadb: {
    process: 'mariadbd|mysqld',
    images: 'mariadb',
    client: mysqlClient({
      program: 'mariadb',
      tlsFlags: '--ssl --skip-ssl-verify-server-cert',
      // Without LOCAL it enters the binary log, and so makes a transaction on a replica.
      request: 'FLUSH LOCAL SSL',
      refusal: "*'Failed to refresh SSL'*",
      users: ['MARIADB_MASTER_ROOT_USER', 'MARIADB_ROOT_USER'],
      passwords: ['MARIADB_ROOT_PASSWORD', 'MYSQL_ROOT_PASSWORD', 'MARIADB_MASTER_ROOT_PASSWORD'],
    }),
    protocol: 'mysql',
    covers: TLS_FILES,
    confirmedBy: 'client',
    reloadSeconds: 2,
    imageUser: dropsTo(999),
    ports: [3306],
    tested: '10.11',
    since: '10.4.6',
  },
  redis: {
    process: 'redis-server',
    images: 'redis',
    client: redisClient('redis-cli', ['REDISCLI_AUTH', 'REDIS_PASSWORD']),
    covers: ['leaf', 'cas'],
    confirmedBy: 'client',
    reloadSeconds: 2,
    imageUser: dropsTo(999),
    ports: [6379, 6380],
    tested: '7.0',
    since: '6.2',
  },
  valkey: {
    process: 'valkey-server',
    images: 'valkey',
    client: redisClient('valkey-cli', ['VALKEYCLI_AUTH', 'REDISCLI_AUTH', 'VALKEY_PASSWORD']),
    covers: ['leaf', 'cas'],
    confirmedBy: 'client',
    reloadSeconds: 2,
    imageUser: dropsTo(999),
    ports: [6379, 6380],
    tested: '9.1',
  },
  mongodb: {
    process: 'mongod|mongos',
    images: 'mongo|mongodb',
    client: mongoClient(),
    covers: TLS_FILES,
    confirmedBy: 'client',
    reloadSeconds: 2,
    imageUser: dropsTo(999),
    ports: [27017],
    tested: '8.0',
    formats: ['combined'],
    since: '5.0',
  },
  nats: {
    process: 'nats-server',
    images: 'nats',
    signal: 'SIGHUP',
    protocol: 'nats',
    covers: ['leaf', 'cas'],
    keepsSystemRoots: true,
    confirmedBy: 'report',
    reloadReport: { url: 'http://127.0.0.1:8222/varz', pattern: /"config_load_time": *"([^"]+)"/ },
    reloadSeconds: 2,
    imageUser: STAYS_ROOT,
    ports: [4222],
    tested: '2.9',
    note: 'A reload may drop a connection that is just opening. List even a single user under `users`, or a reload drops all its connections.',
  },
  mosquitto: {
    process: 'mosquitto',
    images: 'eclipse-mosquitto',
    signal: 'SIGHUP',
    covers: ['leaf'],
    confirmedBy: 'wire',
    reloadSeconds: 2,
    imageUser: dropsTo(1883),
    ports: [8883],
    tested: '2.0.11',
    since: '2.0',
    note: 'After a change between RSA and EC keys, it may serve the old leaf until it restarts.',
  },
  etcd: {
    process: 'etcd',
    covers: ['leaf'],
    confirmedBy: 'each connection',
    reloadSeconds: 0,
    onRefusal: 'fails handshakes',
    imageUser: STAYS_ROOT,
    ports: [2379],
    tested: '3.4',
  },
  vault: {
    process: 'vault',
    signal: 'SIGHUP',
    covers: ['leaf'],
    confirmedBy: 'wire',
    reloadSeconds: 2,
    imageUser: dropsTo(100),
    ports: [8200],
    tested: '2.0',
    note: 'It stays unsealed.',
  },
  rabbitmq: {
    process: 'beam.smp',
    images: 'rabbitmq',
    covers: ['leaf', 'cas'],
    keepsSystemRoots: true,
    confirmedBy: 'wire',
    // Erlang looks at the files in its cache every two minutes.
    reloadSeconds: 125,
    onRefusal: 'fails handshakes',
    imageUser: dropsTo(999),
    ports: [5671],
    tested: '4.2',
  },
  traefik: {
    process: 'traefik',
    signal: 'SIGHUP',
    covers: ['leaf', 'cas'],
    keepsSystemRoots: true,
    hasStaticCas: true,
    confirmedBy: 'wire',
    // It applies at most one change every two seconds.
    reloadSeconds: 4,
    onRefusal: 'fails handshakes',
    imageUser: STAYS_ROOT,
    ports: HTTPS,
    tested: '3.7',
    note: 'Name the files in the config of its file provider. Without that provider, or before version 3, the signal restarts it. It reads the `rootCAs` of its static config only once, so a change of CAs needs a restart, unless flags or variables give that config and name none of them.',
  },
  prometheus: {
    process: 'prometheus',
    covers: ['leaf', 'cas'],
    keepsSystemRoots: true,
    confirmedBy: 'each connection',
    reloadSeconds: 0,
    onRefusal: 'fails handshakes',
    imageUser: runsAs(65534),
    ports: [9090],
    optionalTls: true,
    tested: '2.42',
    since: '2.24',
  },
  minio: {
    process: 'minio',
    // Its own timer can miss a change to a linked file.
    signal: 'SIGHUP',
    signalNeedsTls: true,
    covers: ['leaf'],
    confirmedBy: 'wire',
    reloadSeconds: 2,
    imageUser: STAYS_ROOT,
    ports: [9000],
    tested: '2025-01-20',
    note: 'Name the files `public.crt` and `private.key`.',
  },
} as const satisfies Readonly<Record<string, Application>>;

export const APP_NAMES = Object.keys(APPLICATIONS);

export const rowOf = (name: string | undefined): Application | undefined =>
  Object.entries<Application>(APPLICATIONS).find(([known]) => known === name)?.[1];

/** The client that a bundle's RELOAD_COMMAND runs, if that is its row's and not the user's. */
export function clientIn({ app, reloadCommand }: BundleSettings): Client | undefined {
  const client = rowOf(app)?.client;
  return reloadCommand?.[2] === client?.script ? client : undefined;
}

/** A trial must outlast a reload, or a server that is slow to take a set back would seem to fail on that set too. */
export const trialSecondsOf = ({ reloadSeconds }: Application): number => Math.max(10, reloadSeconds + 5);
