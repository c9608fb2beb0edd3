// The scripts that reload a server through its own client. They are POSIX sh, and no password becomes an argument.
import { posix } from 'node:path';
import type { BundleSettings } from '../config/spec.ts';
import { CERT_FILE, KEY_FILE } from '../lib/data.ts';

export interface Client {
  readonly program: string;
  /** What it asks of the server. */
  readonly request: string;
  readonly script: string;
  /** The container's variables that may hold the password. Each may instead name a file, with _FILE after it. */
  readonly passwords: readonly string[];
  /** The memory limit that it needs, if it is large. */
  readonly memory?: string;
}

/** The exit codes of sysexits.h. */
export const REFUSED = 65;
export const NOT_IN = 69;

/** What each script is told. `dir` is the bundle's folder as the script sees it, if it does. */
export function clientVariables(
  { verifyAddress, formats, rename }: BundleSettings,
  dir?: string,
): Record<string, string> {
  const pathOf = (name: string): string => (dir ? posix.join(dir, rename.get(name) ?? name) : '');
  const combined = formats.includes('combined') ? 'tls-combined.pem' : undefined;
  return {
    RELOAD_HOST: verifyAddress?.host ?? '',
    RELOAD_PORT: String(verifyAddress?.port ?? ''),
    RELOAD_CERT: pathOf(combined ?? CERT_FILE),
    RELOAD_KEY: pathOf(combined ?? KEY_FILE),
  };
}

/** `lookup NAME...` sets $found from the first of those variables, or of their files, that holds something. */
const start = (program: string): string => `command -v ${program} || exit 127
lookup() {
  for name; do
    eval "found=\\\${$name-} file=\\\${\${name}_FILE-}"
    if [ -z "$found" ] && [ -r "$file" ]; then found=$(cat "$file"); fi
    [ -z "$found" ] || return 0
  done
}`;

// No script checks the server's certificate: the old one may have expired, or come from a CA that has just been dropped.

/**
 * Setting any TLS option, even to the value that it has, makes the server read all its files again. It wants a client
 * certificate by default, and may not trust the new leaf's CA yet, so the pair of the last reload comes first.
 */
export function redisClient(program: string, passwords: readonly string[]): Client {
  const script = `${start(program)}
lookup ${passwords.join(' ')}
[ -z "$found" ] || export REDISCLI_AUTH="$found"
reload() {
  set -- ${program} -h "$RELOAD_HOST" -p "$RELOAD_PORT" --tls --insecure --raw "$@"
  reply=$("$@" CONFIG GET tls-cert-file)
  case $reply in tls-cert-file?*) ;; *) return ;; esac
  [ "$("$@" CONFIG SET tls-cert-file "\${reply#tls-cert-file?}")" = OK ] || exit ${REFUSED}
  exit 0
}
[ ! -f /dev/fd/7 ] || reload --cert /dev/fd/7 --key /dev/fd/8
reload --cert "$RELOAD_CERT" --key "$RELOAD_KEY"
reload
exit ${NOT_IN}`;
  return { program, request: 'CONFIG SET tls-cert-file', script, passwords };
}

interface SqlClient {
  readonly program: string;
  readonly tlsFlags: string;
  readonly request: string;
  readonly users: readonly string[];
  readonly passwords: readonly string[];
}

export function sqlClient({ program, tlsFlags, request, users, passwords }: SqlClient): Client {
  const script = `${start(program)}
lookup ${passwords.join(' ')}
[ -z "$found" ] || export MYSQL_PWD="$found"
lookup ${users.join(' ')}
set -- ${program} --no-defaults --protocol=tcp -h "$RELOAD_HOST" -P "$RELOAD_PORT" -u "\${found:-root}" ${tlsFlags}
"$@" -e 'DO 0' || exit ${NOT_IN}
"$@" -e '${request}' || exit ${REFUSED}`;
  return { program, request, script, passwords };
}

export function postgresClient(): Client {
  const passwords = ['POSTGRES_PASSWORD'];
  const script = `${start('psql')}
lookup ${passwords.join(' ')}
[ -z "$found" ] || export PGPASSWORD="$found"
lookup POSTGRES_USER
psql -XwAt -h "$RELOAD_HOST" -p "$RELOAD_PORT" -U "\${found:-postgres}" -d postgres -c 'SELECT pg_reload_conf()' || exit ${NOT_IN}`;
  return { program: 'psql', request: 'pg_reload_conf()', script, passwords };
}

const ROTATE_CERTIFICATES = `const { RELOAD_HOST: host, RELOAD_PORT: port, RELOAD_USER: user, RELOAD_PASSWORD: password } = process.env;
const address = "mongodb://" + (host.includes(":") ? "[" + host + "]" : host) + ":" + port;
const options = "/?directConnection=true&serverSelectionTimeoutMS=2000&tls=true&tlsInsecure=true";
for (const pair of new Set([process.env.RELOAD_LAST_PAIR || process.env.RELOAD_CERT, process.env.RELOAD_CERT, ""])) {
  let admin;
  try {
    admin = new Mongo(address + options + (pair && "&tlsCertificateKeyFile=" + encodeURIComponent(pair))).getDB("admin");
    if (password) admin.auth(user, password);
  } catch {
    continue;
  }
  try {
    admin.adminCommand({ rotateCertificates: 1 });
  } catch (error) {
    quit(error.codeName === "Unauthorized" ? ${NOT_IN} : ${REFUSED});
  }
  quit(0);
}
quit(${NOT_IN});`;

/** It presents the same pairs as the Redis client, in the same order. */
export function mongoClient(users: readonly string[], passwords: readonly string[]): Client {
  const script = `${start('mongosh')}
lookup ${passwords.join(' ')}
export RELOAD_PASSWORD="$found"
lookup ${users.join(' ')}
export RELOAD_USER="\${found:-root}"
[ ! -f /dev/fd/7 ] || export RELOAD_LAST_PAIR=/dev/fd/7
exec mongosh --nodb --norc --quiet --eval '${ROTATE_CERTIFICATES}'`;
  return { program: 'mongosh', request: 'rotateCertificates', script, passwords, memory: '512Mi' };
}
