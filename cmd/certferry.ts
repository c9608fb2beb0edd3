// Chooses the command, runs it, and turns its end into an exit code. launch.ts runs first.
import { trimVariables } from '../src/config/environment.ts';
import { explain, framesOf, isBug, isFault } from '../src/lib/errors.ts';
import { allowSlowLinks } from '../src/lib/net/slow-links.ts';
import { writeTerminationMessage } from '../src/lib/termination.ts';
import { OWN_TITLE } from '../src/sidecar/notify/target.ts';
import type { Action } from './command.ts';
import { keepMemoryLow } from './memory.ts';
import type { Flags } from './start.ts';

/** The commands that are a container's main process. A person or a script runs the others. */
const IN_CONTAINER = ['run', 'init', 'webhook', 'refresh-mounts'];

let command = '';

/** So that `kubectl describe pod` says why the container ended. */
function leaveLastWords(text: string): void {
  if (IN_CONTAINER.includes(command)) writeTerminationMessage(text);
}

function exitCodeFor(error: unknown): number {
  // Node would print the message, which may quote a secret. The frames are enough to find a bug.
  const text = isBug(error)
    ? [`a bug threw ${explain(error)} (InternalError). Please report it, with these frames`, ...framesOf(error)].join(
        '\n    ',
      )
    : explain(error);
  process.stderr.write(`certferry: ${text}\n`);
  leaveLastWords(text);
  return isFault(error, 'settings') ? 2 : 1;
}

/** A person has typed the program's name, with no command and no settings. */
const wantsHelp = (): boolean =>
  process.argv.length === 2 &&
  !Object.keys(process.env).some((name) => name.startsWith('CERTFERRY_')) &&
  process.stdout.isTTY;

/** Gives the command to run, or the exit code if there is none. */
async function chooseCommand(): Promise<[Action, Flags] | number> {
  // A pod's settings are variables, so most pods need no parser.
  const [name = 'run', ...flags] = process.argv.slice(2);
  // The kubelet runs this one, and a pod's start waits for it.
  if (name === 'probe') return [() => import('./probe.ts'), {}];
  if (flags.length === 0 && (name === 'run' || name === 'init') && !wantsHelp()) {
    command = name;
    return [name === 'run' ? () => import('./run.ts') : () => import('./init.ts'), {}];
  }
  const parsed = (await import('./command-line.ts')).parseCommandLine((chosen) => (command = chosen));
  if (Array.isArray(parsed)) return parsed;
  if (parsed.exitCode === 0) return 0;
  leaveLastWords(parsed.message);
  return 2;
}

async function main(): Promise<number> {
  const chosen = await chooseCommand();
  if (typeof chosen === 'number') return chosen;
  // The others end when their terminal hangs up.
  if (!IN_CONTAINER.includes(command)) process.removeAllListeners('SIGHUP');
  // Pods wait for the webhook's answers, so it keeps its speed.
  else if (command !== 'webhook') keepMemoryLow();
  const [load, flags] = chosen;
  return (await load()).main(flags);
}

process.title = OWN_TITLE;
// Folders get their mode at creation, whatever umask was inherited.
process.umask(0o022);
process.on('uncaughtException', (error) => process.exit(exitCodeFor(error)));
allowSlowLinks();
trimVariables(process.env);

void main()
  .catch(exitCodeFor)
  // Output to a pipe may still be queued; a watch or a hook that is still open must not delay the exit.
  .then((code) => process.stdout.write('', () => process.exit(code)));
