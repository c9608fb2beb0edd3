import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { Fault, explain, isFault, quote } from '../core/errors.ts';
import type { Notifier } from './notifier.ts';

const cannotStart = (program: string, cause: string): string =>
  `cannot start ${quote(program)} (${cause}). It runs in certferry's container, which has no shell`;

async function run([program, ...args]: readonly [string, ...string[]], signal: AbortSignal): Promise<void> {
  // Its output is dropped, since it may show a secret. It leads a process group, so that its children end with it.
  const child = spawn(program, args, { stdio: 'ignore', detached: true });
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
    const [code, killedBy] = (await once(child, 'exit')) as [number | null, string | null];
    if (code !== 0) throw new Fault('not-running', `it ended with ${killedBy ?? `exit code ${code}`}`);
  } catch (error) {
    throw error instanceof Fault ? error : new Fault('failed', cannotStart(program, explain(error)));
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

/** `holdsBackApplication`: the application does not start until this bundle has its first files. */
export function commandNotifier(command: readonly [string, ...string[]], holdsBackApplication: boolean): Notifier {
  const [program] = command;
  return {
    kind: 'command',
    key: JSON.stringify(command),
    // The arguments may hold a token.
    target: `the command ${quote(program)}`,
    repeatable: true,
    async deliver({ first }, signal) {
      try {
        await run(command, signal);
        return 'delivered';
      } catch (error) {
        // A command's failure is the only sign that the application is not running yet.
        if (!isFault(error, 'not-running')) throw error;
        if (first && holdsBackApplication && !signal.aborted) return 'unneeded';
        throw new Fault('failed', error.message);
      }
    },
    check() {
      const places = program.includes('/')
        ? [program]
        : (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, program));
      const found = places.find(isExecutable);
      return Promise.resolve([
        {
          result: found ? 'ok' : 'fail',
          check: 'command',
          detail: found ? `${found} can be run` : cannotStart(program, 'not found'),
        },
      ]);
    },
  };
}
