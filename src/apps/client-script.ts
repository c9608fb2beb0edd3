// The shell script around a server's own client: it finds a login that works, and reports why if none does.
// It is POSIX sh, and no password becomes an argument.
import { posix } from 'node:path';
import type { Address, BundleSettings } from '../config/spec.ts';
import { CERT_FILE, KEY_FILE } from '../lib/data.ts';

/** How a script ends. Of the four failures to log in, a higher code means that the client got further. */
export const EXIT = {
  refused: 65,
  /** The server has reloaded, but its CAs are in a copy that something made when it started. */
  reloadedCopy: 66,
  notUp: 69,
  unexplained: 70,
  handshakeFailed: 75,
  notAdmitted: 76,
  wrongPassword: 77,
  notAllowed: 78,
} as const;

/** What a script is asked to do, in the variable RELOAD_STEP. A check logs in, and changes nothing. */
export type ClientStep = 'check' | 'reload';

export interface ClientDefinition {
  readonly program: string;
  /** What it asks of the server. */
  readonly request: string;
  /**
   * Shell code that does $RELOAD_STEP once, as $user with $password, and presents $cert and $key if they are set.
   * It runs in a subshell, and ends with 0 or a code of `EXIT`. After a reload it prints a line `ca=PATH` for each place
   * from which the server reads CAs. It does not check the server's certificate: the old one may have expired, or come
   * from a CA that has just been dropped.
   */
  readonly attempt: string;
  /** The container's variables that may name the user, of which the last wins. Each may instead name a file, with _FILE after it. */
  readonly users?: readonly string[];
  /** The user to try next. */
  readonly defaultUser?: string;
  /** Likewise the variables that may hold the password. */
  readonly passwords: readonly string[];
  /** The server lets nobody in without a password by default. */
  readonly needsPassword?: true;
  /** The server asks for a client certificate by default. */
  readonly needsCertificate?: true;
  /** For each of these failures: its cause on this server, and what to do. */
  readonly advice: { readonly notAllowed: string; readonly notAdmitted?: string };
  /** The memory limit that it needs, if it is large. */
  readonly memory?: string;
}

export interface Client extends ClientDefinition {
  readonly script: string;
}

/**
 * `each_value ACTION NAME...` runs ACTION with each value that those variables may stand for. A variable keeps the value
 * of the companion's start, and the server may have restarted since, so the mounted Secret's present value counts too.
 * Some entrypoints drop a line break at the end of a value, and some do not.
 */
const EACH_VALUE = `each_value() {
  action=$1
  shift
  for name; do
    eval "value=\\\${$name-} file=\\\${\${name}_FILE-}"
    for file in '' "$file" "\${RELOAD_SECRETS:-/dev/null}/$name".*; do
      if [ -r "$file" ]; then value=$(cat "$file"; echo .) && value=\${value%.}; fi
      [ -z "$value" ] || { "$action" "$value"; "$action" "$(printf %s "$value")"; }
    done
  done
}`;

/** A mounted file leads into a folder whose name starts with two dots, both in certferry's volume and in the kubelet's. */
const ARE_MOUNTED = `are_mounted() {
  while read -r line; do
    case $line in ca=?*) path=\${line#ca=} ;; *) continue ;; esac
    case $(readlink -f "$path") in */..*) ;; *) [ -e "$path/..data" ] || return 1 ;; esac
  done
}`;

/** `try PASSWORD` ends the script unless another login may help. It passes over what has failed already. */
const TRY = `tried= cause=${EXIT.handshakeFailed}
try() {
  case $tried in *"[$cert $key]"* | *"[$cert $key $user $1]"*) return ;; esac
  tried="$tried[$cert $key $user $1]" password=$1
  printed=$(attempt)
  code=$?
  case $code in
    0)
      case $cert in '' | /dev/fd/*) ;; *) printf '%s\\n' "$cert" "$key" >"\${RELOAD_PAIR_NOTE:-/dev/null}" ;; esac
      printf '%s\\n' "$printed" | are_mounted || exit ${EXIT.reloadedCopy}
      exit 0 ;;
    ${EXIT.handshakeFailed}) tried="$tried[$cert $key]" ;;
    ${EXIT.notAdmitted} | ${EXIT.wrongPassword} | ${EXIT.notAllowed}) [ $code -lt $cause ] || cause=$code ;;
    *) exit $code ;;
  esac
}`;

/**
 * The pair of the last reload comes first, since the server may not trust the new leaf's CA yet. Then comes the
 * bundle's own pair, and then any key in the server's folders with any certificate beside it.
 */
const EACH_PAIR = `each_pair() {
  [ ! -f /dev/fd/7 ] || with_pair /dev/fd/7 /dev/fd/8
  [ ! -f "$RELOAD_CERT" ] || with_pair "$RELOAD_CERT" "$RELOAD_KEY"
  IFS=:
  set -- $RELOAD_FOLDERS
  unset IFS
  for folder; do
    for some_key in "$folder" "$folder"/*; do
      grep -qs 'PRIVATE KEY-----' "$some_key" || continue
      for some_cert in "$some_key" "\${some_key%/*}"/*; do
        if grep -qs 'BEGIN CERTIFICATE' "$some_cert"; then with_pair "$some_cert" "$some_key"; fi
      done
    done
  done
}`;

export function defineClient(definition: ClientDefinition): Client {
  const { program, attempt, users = [], defaultUser = '', passwords, needsCertificate } = definition;
  const script = `command -v ${program} >/dev/null || exit 127
export LC_ALL=C
attempt() {
${attempt}
}
${EACH_VALUE}
${ARE_MOUNTED}
${TRY}
named_user=
name_user() { named_user=$1; }
each_value name_user ${users.join(' ')}
with_pair() {
  cert=$1 key=$2
  for user in "\${named_user:-${defaultUser}}" '${defaultUser}'; do
    each_value try ${passwords.join(' ')}
    try ''
  done
  [ $cause -lt ${EXIT.wrongPassword} ] || exit $cause
}
${EACH_PAIR}
${needsCertificate ? "each_pair\nwith_pair '' ''" : "with_pair '' ''\neach_pair"}
exit $cause`;
  return { ...definition, script };
}

/** Where the script finds the server and its own files. The paths are as the script sees them. */
export interface ClientPlaces {
  readonly address?: Address;
  /** The bundle's folder, if the script can see it. */
  readonly dir?: string;
  /** The other folders and files that may hold a client's certificate and key. */
  readonly folders?: readonly string[];
  /** A folder with the present value of each variable that comes from a Secret, in files named VARIABLE.anything. */
  readonly secrets?: string;
}

/** The variables that each script is given. */
export function clientEnvironment(
  { formats, rename }: Pick<BundleSettings, 'formats' | 'rename'>,
  { address, dir, folders = [], secrets = '' }: ClientPlaces,
): Record<string, string> {
  const pathOf = (name: string): string => (dir ? posix.join(dir, rename.get(name) ?? name) : '');
  const combined = formats.includes('combined') ? 'tls-combined.pem' : undefined;
  return {
    RELOAD_HOST: address?.host ?? '',
    RELOAD_PORT: String(address?.port ?? ''),
    RELOAD_CERT: pathOf(combined ?? CERT_FILE),
    RELOAD_KEY: pathOf(combined ?? KEY_FILE),
    RELOAD_FOLDERS: [...new Set(dir ? [dir, ...folders] : folders)].join(':'),
    RELOAD_SECRETS: secrets,
  };
}
