// All that the companion of `reload-in` runs. It needs sh and mkfifo, and sleeps in a read of a pipe.
import { EXIT } from './client-script.ts';

export const PIPES = { run: 'run', done: 'done' } as const;

/** A command that hangs must not block the next. A client such as mongosh takes many seconds under a CPU limit. */
export const COMMAND_SECONDS = 30;

/**
 * A request is a line with a ticket and a step. The answer is the same line with the command's exit code.
 *
 * 1. An image chooses its own stop signal, so each of the usual ones ends the script, and a Job can complete.
 * 2. It holds both ends of each pipe. Its read then outlasts the sidecar, and its write never blocks.
 * 3. The command's output is dropped, since it may show a secret. Its words are arguments, and never parsed.
 * 4. Descriptors 7 and 8 hold a client's pair from the time of the last reload, which outlives its files in that way.
 *    Descriptors 5 and 6 hold its successor during a reload. A client that got in with other files names them in a note.
 */
const SCRIPT = `trap 'exit 0' TERM INT QUIT HUP USR1 USR2 WINCH
for pipe in "$1/${PIPES.done}" "$1/${PIPES.run}"; do [ -p "$pipe" ] || mkfifo -m 666 "$pipe" || exit; done
exec 4<>"$1/${PIPES.done}" 3<>"$1/${PIPES.run}"
export RELOAD_PAIR_NOTE="$1/pair" RELOAD_STEP
shift
if command -v timeout >/dev/null; then set -- timeout -s KILL ${COMMAND_SECONDS} "$@"; fi
has_pair() { [ -r "$RELOAD_CERT" ] && [ -r "$RELOAD_KEY" ]; }
exec 5</dev/null 6</dev/null
if has_pair; then exec 7<"$RELOAD_CERT" 8<"$RELOAD_KEY"; fi
while read -r ticket RELOAD_STEP <&3; do
  if has_pair; then exec 5<"$RELOAD_CERT" 6<"$RELOAD_KEY"; fi
  (exec "$@") >/dev/null 2>&1 3>&- 4>&- 5<&- 6<&- &
  wait $!
  code=$?
  if [ -s "$RELOAD_PAIR_NOTE" ]; then
    { read -r RELOAD_CERT; read -r RELOAD_KEY; } <"$RELOAD_PAIR_NOTE"
    : >"$RELOAD_PAIR_NOTE"
    if has_pair; then exec 7<"$RELOAD_CERT" 8<"$RELOAD_KEY"; fi
  elif [ "$RELOAD_STEP" = reload ] && { [ $code = 0 ] || [ $code = ${EXIT.reloadedCopy} ]; }; then
    exec 7<&5 8<&6
  fi
  echo "$ticket $RELOAD_STEP $code" >&4
done`;

export const companionCommand = (folder: string, command: readonly string[]): string[] => [
  'sh',
  '-c',
  SCRIPT,
  'certferry-reload',
  folder,
  ...command,
];
