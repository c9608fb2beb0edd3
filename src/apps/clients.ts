// How each server that has no fit signal is reloaded through its own client.
import { EXIT, defineClient, type Client } from './client-script.ts';

/**
 * A change of any TLS option makes the server read all its TLS files again. Redis 7.0.0 passes over a value that it has
 * already, so the script sets another spelling of the same path, and then the first again.
 */
export function redisClient(program: string, passwords: readonly string[]): Client {
  const attempt = `unset REDISCLI_AUTH VALKEYCLI_AUTH
[ -z "$password" ] || export REDISCLI_AUTH="$password"
set -- ${program} -h "$RELOAD_HOST" -p "$RELOAD_PORT" --tls --insecure --raw
[ -z "$cert" ] || set -- "$@" --cert "$cert" --key "$key"
reply=$("$@" CONFIG GET tls-cert-file 2>&1)
case $reply in tls-cert-file?*)
  [ "$RELOAD_STEP" != check ] || exit 0
  path=\${reply#tls-cert-file?}
  case $path in /*) same=/.$path ;; *) same=./$path ;; esac
  reply=$({ printf 'CONFIG SET tls-cert-file "%s"\\n' "$same" "$path"; echo 'CONFIG GET tls-ca-cert-*'; } | "$@" 2>&1)
esac
case $reply in
  OK?OK?*) printf '%s\\n' "\${reply#OK?OK?}" | while read -r _ && read -r path; do echo "ca=$path"; done; exit 0 ;;
  *'TLS configuration'*) exit ${EXIT.refused} ;;
  *'Connection refused'* | LOADING* | BUSY*) exit ${EXIT.notUp} ;;
  *NOAUTH* | *WRONGPASS* | *'AUTH failed'*) exit ${EXIT.wrongPassword} ;;
  *'unknown command'* | *NOPERM*) exit ${EXIT.notAllowed} ;;
  *) exit ${EXIT.handshakeFailed} ;;
esac`;
  return defineClient({
    program,
    request: 'CONFIG SET tls-cert-file',
    attempt,
    passwords,
    needsCertificate: true,
    advice: {
      notAllowed:
        'CONFIG is renamed or turned off, or an ACL denies it to the default user. Allow it, or set certferry/rollout',
    },
  });
}

interface MysqlDialect {
  readonly program: string;
  readonly tlsFlags: string;
  readonly request: string;
  /** A shell pattern for the error with which the server refuses its files. */
  readonly refusal: string;
  readonly users: readonly string[];
  readonly passwords: readonly string[];
}

export function mysqlClient({ program, tlsFlags, request, refusal, users, passwords }: MysqlDialect): Client {
  const attempt = `statement="${request}; SELECT CONCAT('ca=', IFNULL(@@ssl_ca, ''))"
[ "$RELOAD_STEP" != check ] || statement='DO 0'
export MYSQL_PWD="$password"
set -- ${program} --no-defaults --protocol=tcp -h "$RELOAD_HOST" -P "$RELOAD_PORT" -u "$user" ${tlsFlags}
reply=$("$@" -NB -e "$statement" 2>&1) && echo "$reply" && exit 0
case $reply in
  ${refusal}) exit ${EXIT.refused} ;;
  *'ERROR 1130'*) exit ${EXIT.notAdmitted} ;;
  *'ERROR 200'[236]* | *'ERROR 2013'*) exit ${EXIT.notUp} ;;
  *'ERROR 2026'*) exit ${EXIT.handshakeFailed} ;;
  *'ERROR 1045'* | *'ERROR 1698'*) exit ${EXIT.wrongPassword} ;;
  *'ERROR 1227'*) exit ${EXIT.notAllowed} ;;
  *) exit ${EXIT.unexplained} ;;
esac`;
  return defineClient({
    program,
    request,
    attempt,
    users,
    defaultUser: 'root',
    passwords,
    needsPassword: true,
    advice: {
      notAllowed: `the user may not run ${request}. Grant it that`,
      notAdmitted: 'no account may connect from 127.0.0.1. Create one for root there',
    },
  });
}

/** The whole path of one of the server's TLS files, nothing if it has none, or "missing" if that does not exist. */
const POSTGRES_FILE = `SELECT CASE WHEN pg_stat_file(setting, true) IS NULL THEN 'missing'
  WHEN setting LIKE '/%' THEN setting ELSE current_setting('data_directory') || '/' || setting END
  FROM pg_settings WHERE name = 'ssl_$1_file' AND setting <> ''`;

/**
 * PostgreSQL reloads before it accepts another connection, but tells only its log whether it took the files. So psql
 * then loads the same files, with the same calls of the same OpenSSL. One call reads both CAs and revocation lists.
 *
 * A certificate is presented only where pg_hba.conf demands one. If the server refuses it, it blames the password.
 */
export function postgresClient(): Client {
  const attempt = `case $PGHOST in /*) socket=$PGHOST ;; *) socket= ;; esac
export PGHOST="$RELOAD_HOST" PGPORT="$RELOAD_PORT" PGUSER="$user" PGPASSWORD="$password"
export PGSSLMODE=prefer PGSSLROOTCERT=/none PGSSLCERT="\${cert:-/none}" PGSSLKEY="$key"
sql() { psql -XwAtq -d postgres -c "$1"; }
if ! reply=$(sql 'SHOW is_superuser' 2>&1); then
  PGHOST=$socket
  [ "$(sql 'SHOW is_superuser')" != on ] || reply=on
fi
case $reply in
  on | *[!a-z]on) ;;
  off | *[!a-z]off) exit ${EXIT.notAllowed} ;;
  *'Connection refused'* | *'the database system is'* | *'too many clients'*) exit ${EXIT.notUp} ;;
  *password* | *'role "'*) [ -n "$cert" ] || exit ${EXIT.wrongPassword}; exit ${EXIT.notAdmitted} ;;
  *pg_hba* | *certificate* | *authentication*) exit ${EXIT.notAdmitted} ;;
  *) exit ${EXIT.unexplained} ;;
esac
[ "$RELOAD_STEP" != check ] || exit 0
path_of() { sql "${POSTGRES_FILE}"; }
own_cert=$(path_of cert) && own_key=$(path_of key) && cas=$(path_of ca) && crls=$(path_of crl) &&
  sql 'SELECT pg_reload_conf()' || exit ${EXIT.unexplained}
case ":$own_cert:$own_key:$cas:$crls:" in *:missing:*) exit ${EXIT.refused} ;; esac
export PGHOST="$RELOAD_HOST" PGSSLMODE=require PGSSLCERT="$own_cert" PGSSLKEY="$own_key"
for PGSSLROOTCERT in "\${cas:-/none}" \${crls:+"$crls"}; do
  case $(sql '' 2>&1) in *'could not read'*'certificate file'*) exit ${EXIT.refused} ;; esac
done
echo "ca=$cas"`;
  return defineClient({
    program: 'psql',
    request: 'pg_reload_conf()',
    attempt,
    users: ['POSTGRES_USER'],
    defaultUser: 'postgres',
    passwords: [
      'POSTGRES_PASSWORD',
      'POSTGRES_POSTGRES_PASSWORD',
      'POSTGRESQL_PASSWORD',
      'POSTGRESQL_POSTGRES_PASSWORD',
    ],
    advice: {
      notAllowed: "the user is no superuser. Put the superuser's password in POSTGRES_POSTGRES_PASSWORD",
      notAdmitted:
        'pg_hba.conf does not let the superuser in from 127.0.0.1. Add a line for that, or put /var/run/postgresql on an emptyDir',
    },
  });
}

const MONGO_SCRIPT = `const { RELOAD_HOST: host, RELOAD_PORT: port, RELOAD_STEP: step, cert, user, password } = process.env;
const address = "mongodb://" + (host.includes(":") ? "[" + host + "]" : host) + ":" + port;
const options = "/?directConnection=true&serverSelectionTimeoutMS=2000&tls=true&tlsInsecure=true";
let admin;
try {
  admin = new Mongo(address + options + (cert && "&tlsCertificateKeyFile=" + encodeURIComponent(cert))).getDB("admin");
} catch (error) {
  quit(/ECONNREFUSED|timed out/.test(error.message) ? ${EXIT.notUp} : ${EXIT.handshakeFailed});
}
try {
  if (password) admin.auth(user, password);
  const { parsed } = admin.adminCommand({ getCmdLineOpts: 1 });
  if (step !== "check") {
    admin.adminCommand({ rotateCertificates: 1 });
    print("ca=" + (parsed.net?.tls?.CAFile ?? ""));
  }
} catch ({ codeName }) {
  if (codeName === "AuthenticationFailed") quit(${EXIT.wrongPassword});
  if (codeName === "Unauthorized") quit(password ? ${EXIT.notAllowed} : ${EXIT.wrongPassword});
  quit(codeName === "InvalidSSLConfiguration" ? ${EXIT.refused} : ${EXIT.unexplained});
}
quit(0);`;

/** mongosh takes a certificate and its key only in one file. */
export function mongoClient(): Client {
  const attempt = `[ "$cert" = "$key" ] || [ "$cert" = /dev/fd/7 ] || exit ${EXIT.handshakeFailed}
export cert user password
exec mongosh --nodb --norc --quiet --eval '${MONGO_SCRIPT}'`;
  return defineClient({
    program: 'mongosh',
    request: 'rotateCertificates',
    attempt,
    users: ['MONGODB_ROOT_USER', 'MONGO_INITDB_ROOT_USERNAME'],
    defaultUser: 'root',
    passwords: ['MONGO_INITDB_ROOT_PASSWORD', 'MONGODB_ROOT_PASSWORD'],
    needsCertificate: true,
    advice: { notAllowed: 'the user may not rotate certificates. Grant it the role hostManager' },
    memory: '512Mi',
  });
}
