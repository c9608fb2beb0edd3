// The servers that APP knows. Each row has a real server in test/support/servers, which is rotated under load.
import type { BundleSettings, Format, VerifyAddress } from '../config/spec.ts';
import { mongoClient, redisClient, sqlClient, type Client } from './clients.ts';

export interface Application {
  /** The name of its process, with "|" between the names that it has in different builds. */
  readonly process: string;
  /** Likewise the names of its images, where those differ. */
  readonly images?: string;
  /** A signal, a script for its own client, or nothing if it reads its files for each connection. */
  readonly reload?: NodeJS.Signals | Client;
  readonly protocol?: VerifyAddress['protocol'];
  /** Where it usually serves TLS. */
  readonly ports: readonly [number, ...number[]];
  readonly formats?: readonly Format[];
  /** It refuses a key that its group may read, unless root owns it. */
  readonly privateKey?: true;
  /** The first version that reloads in this way, where that is recent enough to matter. */
  readonly since?: string;
  /** The version that its test has passed on. */
  readonly tested: string;
  readonly note?: string;
}

const HTTPS = [443, 8443] as const;

export const APPLICATIONS = {
  nginx: { process: 'nginx', reload: 'SIGHUP', ports: HTTPS, tested: '1.31' },
  haproxy: {
    process: 'haproxy',
    reload: 'SIGUSR2',
    ports: HTTPS,
    tested: '2.6',
    formats: ['combined'],
    note: "Run it with `-W`, as its official image does and Bitnami's does not.",
  },
  httpd: {
    process: 'httpd|apache2',
    images: 'apache',
    reload: 'SIGUSR1',
    ports: HTTPS,
    tested: '2.4',
    note: 'It exits on a pair that it refuses, and the kubelet restarts it on the proven one.',
  },
  caddy: {
    process: 'caddy',
    reload: 'SIGUSR1',
    ports: HTTPS,
    tested: '2.11',
    since: '2.11',
    note: 'A reload may drop a connection that is just opening. It ignores the signal unless `caddy run` read a config file that its API has not changed.',
  },
  postgres: {
    process: 'postgres',
    images: 'postgresql',
    reload: 'SIGHUP',
    protocol: 'postgres',
    ports: [5432],
    tested: '18',
    privateKey: true,
    since: '10',
  },
  pgbouncer: {
    process: 'pgbouncer',
    reload: 'SIGHUP',
    protocol: 'postgres',
    ports: [6432],
    tested: '1.18',
    since: '1.16',
  },
  mysql: {
    process: 'mysqld',
    images: 'mysql',
    reload: sqlClient({
      program: 'mysql',
      tlsFlags: '--ssl-mode=REQUIRED',
      request: 'ALTER INSTANCE RELOAD TLS',
      users: ['MYSQL_ROOT_USER'],
      passwords: ['MYSQL_ROOT_PASSWORD'],
    }),
    protocol: 'mysql',
    ports: [3306],
    tested: '9.6',
    since: '8.0.16',
    note: 'Set `ssl_ca`: 9.6 refuses a leaf that does not lead to it.',
  },
  mariadb: {
    process: 'mariadbd|mysqld',
    images: 'mariadb',
    reload: sqlClient({
      program: 'mariadb',
      tlsFlags: '--ssl --skip-ssl-verify-server-cert',
      // Without LOCAL it enters the binary log, and so makes a transaction on a replica.
      request: 'FLUSH LOCAL SSL',
      users: ['MARIADB_ROOT_USER'],
      passwords: ['MARIADB_ROOT_PASSWORD', 'MYSQL_ROOT_PASSWORD'],
    }),
    protocol: 'mysql',
    ports: [3306],
    tested: '10.11',
    since: '10.4.6',
  },
  redis: {
    process: 'redis-server',
    images: 'redis',
    reload: redisClient('redis-cli', ['REDISCLI_AUTH', 'REDIS_PASSWORD']),
    ports: [6379, 6380],
    tested: '7.0',
    since: '6.2',
    note: '7.0.0 accepts the command and does not reload.',
  },
  valkey: {
    process: 'valkey-server',
    images: 'valkey',
    reload: redisClient('valkey-cli', ['VALKEYCLI_AUTH', 'REDISCLI_AUTH', 'VALKEY_PASSWORD']),
    ports: [6379, 6380],
    tested: '9.1',
  },
  mongodb: {
    process: 'mongod|mongos',
    images: 'mongo|mongodb',
    reload: mongoClient(
      ['MONGO_INITDB_ROOT_USERNAME', 'MONGODB_ROOT_USER'],
      ['MONGO_INITDB_ROOT_PASSWORD', 'MONGODB_ROOT_PASSWORD'],
    ),
    ports: [27017],
    tested: '8.0',
    formats: ['combined'],
    since: '5.0',
  },
  nats: {
    process: 'nats-server',
    images: 'nats',
    reload: 'SIGHUP',
    protocol: 'nats',
    ports: [4222],
    tested: '2.9',
    note: 'A reload may drop a connection that is just opening, and drops all of a lone `user`; list it under `users`. With `handshake_first`, verify `tls://:4222`.',
  },
  mosquitto: {
    process: 'mosquitto',
    images: 'eclipse-mosquitto',
    reload: 'SIGHUP',
    ports: [8883],
    tested: '2.0.11',
    since: '2.0',
    note: 'After a change between RSA and EC keys, it may serve the old leaf until it restarts.',
  },
  etcd: {
    process: 'etcd',
    ports: [2379],
    tested: '3.4',
    note: 'It reads its CAs only when it starts. On a pair that it refuses, handshakes fail until the trial ends.',
  },
} as const satisfies Readonly<Record<string, Application>>;

export const APP_NAMES = Object.keys(APPLICATIONS);

export const rowOf = (name: string | undefined): Application | undefined =>
  Object.entries<Application>(APPLICATIONS).find(([known]) => known === name)?.[1];

export const clientOf = (row: Application | undefined): Client | undefined =>
  typeof row?.reload === 'object' ? row.reload : undefined;

/** The client that a bundle's RELOAD_COMMAND runs, if that is its row's and not the user's. */
export function clientIn({ app, reloadCommand }: BundleSettings): Client | undefined {
  const client = clientOf(rowOf(app));
  return reloadCommand?.[2] === client?.script ? client : undefined;
}
