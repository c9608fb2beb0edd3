import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { NOT_IN, REFUSED, clientVariables, type Client } from '../../apps/clients.ts';
import { COMMAND_SECONDS } from '../../apps/companion-script.ts';
import { clientIn } from '../../apps/known-servers.ts';
import type { BundleSettings } from '../../config/spec.ts';
import { Fault, explain, quote } from '../../lib/errors.ts';
import { confirmCompanion, runInCompanion } from './companion.ts';
import { SENT, type Notifier } from './notifier.ts';

const cannotStart = (program: string, cause: string): string =>
  `cannot start ${quote(program)} (${cause}). It runs in certferry's container, which has no shell. To run it in the application's image, set certferry/reload-in`;

type Command = readonly [string, ...string[]];

/** An exit code, or the signal that ended it. */
type Ending = number | string;

/** Where the command runs. */
interface Runner {
  run(signal: AbortSignal): Promise<Ending>;
  /** Says what stands ready, or throws. */
  confirm(): string;
}

async function run([program, ...args]: Command, variables: object, signal: AbortSignal): Promise<Ending> {
  // Its output is dropped, since it may show a secret. It leads a process group, so that its children end with it.
  const child = spawn(program, args, { stdio: 'ignore', detached: true, env: { ...process.env, ...variables } });
  const end = (): void => {
    try {
      if (child.pid) process.kill(-child.pid, 'SIGKILL');
    } catch {
      // It has already ended.
    }
  };
  signal.addEventListener('abort', end);
  process.once('exit', end);
  try {
    const [code, killedBy] = (await once(child, 'exit')) as [number, string | null];
    return killedBy ?? code;
  } catch (error) {
    throw new Fault('failed', cannotStart(program, explain(error)));
  } finally {
    signal.removeEventListener('abort', end);
    process.off('exit', end);
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function locate(program: string): string | undefined {
  if (program.includes('/')) return [program].find(isExecutable);
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find(isExecutable);
}

function inSidecar(command: Command, variables: object): Runner {
  return {
    run: (signal) => run(command, variables, signal),
    confirm() {
      const found = locate(command[0]);
      if (!found) throw new Fault('failed', cannotStart(command[0], 'not found'));
      return `${found} can be run`;
    },
  };
}

function inCompanion(folder: string): Runner {
  return {
    run: (signal) => runInCompanion(folder, signal),
    confirm() {
      confirmCompanion(folder);
      return 'the companion container is waiting to run it';
    },
  };
}

function whatToCheck(ending: Ending, client: Client | undefined): string {
  if (ending === 126 || ending === 127) return `Check that the image has ${client?.program ?? 'that program'}`;
  if (ending === 137 || ending === 'SIGKILL') return 'It was killed. Check whether it hangs, or runs out of memory';
  if (client && ending === REFUSED) return "The server did not load the files. The server's log says why";
  if (client && ending === NOT_IN)
    return `It could not log in. Check that the server is up, and that ${client.passwords.join(' or ')} holds its password`;
  return 'Run it with kubectl exec to see its output';
}

export function commandNotifier(spec: BundleSettings & { readonly dir?: string }): Notifier {
  const command = spec.reloadCommand ?? [''];
  const client = clientIn(spec);
  const variables = client ? clientVariables(spec, spec.dir) : {};
  const runner = spec.reloadPipes ? inCompanion(spec.reloadPipes) : inSidecar(command, variables);

  return {
    kind: 'command',
    key: JSON.stringify(client && !spec.reloadPipes ? [command, variables] : command),
    place: spec.reloadPipes,
    // The arguments may hold a token.
    target: client ? `${client.request} by ${client.program}` : `the command ${quote(command[0])}`,
    repeatable: true,
    ...(spec.reloadPipes && { deadline: (COMMAND_SECONDS + 2) * 1000 }),
    async deliver({ first }, signal) {
      const ending = await runner.run(signal);
      if (ending === 0) return SENT;
      const how = typeof ending === 'number' ? `exit code ${ending}` : ending;
      const failure = `it ended with ${how}. ${whatToCheck(ending, client)}`;
      // A failure does not prove that the application has yet to start, so even the first files stay pending.
      throw first ? new Fault('waiting', failure, 'ApplicationNotStarted') : new Fault('failed', failure);
    },
    confirm: () => Promise.resolve().then(() => void runner.confirm()),
    check: () => Promise.resolve().then(() => [{ result: 'ok', check: 'command', detail: runner.confirm() }]),
  };
}
