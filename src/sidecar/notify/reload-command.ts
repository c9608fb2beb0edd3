// RELOAD_COMMAND: runs a user's command or a known server's client, here or in the companion. Exit code 0 confirms.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { EXIT, clientEnvironment, type Client, type ClientStep } from '../../apps/client-script.ts';
import { COMMAND_SECONDS } from '../../apps/companion-script.ts';
import { clientIn } from '../../apps/known-servers.ts';
import type { BundleSettings } from '../../config/spec.ts';
import { Fault, explain, quote } from '../../lib/errors.ts';
import { confirmCompanion, runInCompanion } from './companion.ts';
import { CONFIRMED, REFUSED, SENT, serverAddressOf, throwIfRefused, type Delivery, type Notifier } from './notifier.ts';

/** A login that worked is not tried again sooner than this, since a client such as mongosh is costly to start. */
const LOGIN_INTERVAL = 3_600_000;

const cannotStart = (program: string, cause: string): string =>
  `cannot start ${quote(program)} (${cause}). It runs in certferry's container, which has no shell. To run it in the application's image, set certferry/reload-in`;

type Command = readonly [string, ...string[]];

/** An exit code, or the signal that ended it. */
type ExitStatus = number | string;

/** What differs between a user's command and a known server's client. */
type Parts = Pick<Notifier, 'target' | 'deliver' | 'confirm' | 'check'>;

/** Where the command runs. */
interface Runner {
  run(step: ClientStep, signal: AbortSignal): Promise<ExitStatus>;
  /** Says what stands ready, or throws. */
  confirm(): string;
}

async function run([program, ...args]: Command, variables: object, signal: AbortSignal): Promise<ExitStatus> {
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
    run: (step, signal) => run(command, { ...variables, RELOAD_STEP: step }, signal),
    confirm() {
      const found = locate(command[0]);
      if (!found) throw new Fault('failed', cannotStart(command[0], 'not found'));
      return `${found} can be run`;
    },
  };
}

function inCompanion(folder: string): Runner {
  return {
    run: (step, signal) => runInCompanion(folder, step, signal),
    confirm() {
      confirmCompanion(folder);
      return 'the companion container is waiting to run it';
    },
  };
}

function commandFailure(status: ExitStatus, program: string): string {
  const ended = `it ended with ${typeof status === 'number' ? `exit code ${status}` : status}`;
  if (status === 126 || status === 127) return `${ended}. Check that the image has ${program}`;
  if (status === 137 || status === 'SIGKILL')
    return `${ended}. It was killed. Check whether it hangs, or runs out of memory`;
  return `${ended}. Run it with kubectl exec to see its output`;
}

function loginFailure(status: ExitStatus, { passwords, advice }: Client): string | undefined {
  switch (status) {
    case EXIT.handshakeFailed:
      return 'no TLS handshake worked. Check that the port serves TLS. If it wants a client certificate, mount one that it trusts in its container';
    case EXIT.notAdmitted:
      return advice.notAdmitted;
    case EXIT.wrongPassword:
      return `the server wants a password that is not in ${passwords.join(' or ')}. Give its container one of those variables`;
    case EXIT.notAllowed:
      return advice.notAllowed;
    default:
      return undefined;
  }
}

function clientFailure(status: ExitStatus, client: Client): Fault {
  if (status === EXIT.notUp)
    return new Fault(
      'waiting',
      "the server does not answer yet. If it is up, check that its container declares the server's port",
      'ApplicationNotStarted',
    );
  const cause = loginFailure(status, client);
  if (cause) return new Fault('failed', cause, 'CompanionLockedOut');
  return new Fault('failed', commandFailure(status, client.program));
}

function userCommandParts(command: Command, runner: Runner): Parts {
  return {
    // The arguments may hold a token.
    target: `the command ${quote(command[0])}`,
    async deliver({ first }, signal) {
      const status = await runner.run('reload', signal);
      if (status === 0) return CONFIRMED;
      const failure = commandFailure(status, 'that program');
      // A failure does not prove that the application has yet to start, so even the first files stay pending.
      throw first ? new Fault('waiting', failure, 'ApplicationNotStarted') : new Fault('failed', failure);
    },
    confirm: () => Promise.resolve().then(() => void runner.confirm()),
    check: () => Promise.resolve().then(() => [{ result: 'ok', check: 'command', detail: runner.confirm() }]),
  };
}

/** What a client that got in has come to. A reload of a copy shows nothing about the files in the volume. */
const DELIVERIES = new Map<ExitStatus, Delivery>([
  [0, CONFIRMED],
  [EXIT.refused, REFUSED],
  [EXIT.reloadedCopy, SENT],
]);

/** A client also logs in while nothing has changed, so that a login that fails shows long before the first renewal. */
function clientParts(client: Client, runner: Runner): Parts {
  let loggedInAt = -Infinity;

  async function perform(step: ClientStep, signal: AbortSignal): Promise<Delivery> {
    loggedInAt = -Infinity;
    const status = await runner.run(step, signal);
    const delivery = DELIVERIES.get(status);
    if (!delivery) throw clientFailure(status, client);
    loggedInAt = performance.now();
    return delivery;
  }

  return {
    target: `${client.request} by ${client.program}`,
    deliver: (_, signal) => perform('reload', signal),
    async confirm(receipt, signal) {
      throwIfRefused(receipt, 'its reload failed');
      runner.confirm();
      if (performance.now() - loggedInAt > LOGIN_INTERVAL) await perform('check', signal);
    },
    async check(signal) {
      await perform('check', signal);
      return [{ result: 'ok', check: 'command', detail: `${client.program} can log in` }];
    },
  };
}

export function commandNotifier(spec: BundleSettings & { readonly dir?: string }): Notifier {
  const command = spec.reloadCommand ?? [''];
  const client = clientIn(spec);
  const variables = client ? clientEnvironment(spec, { address: serverAddressOf(spec), dir: spec.dir }) : {};
  const runner = spec.reloadPipes ? inCompanion(spec.reloadPipes) : inSidecar(command, variables);

  return {
    kind: 'command',
    // A client's script changes between releases, and a companion has its own variables.
    key: JSON.stringify(client ? [client.program, spec.reloadPipes ? {} : variables] : command),
    place: spec.reloadPipes,
    repeatable: true,
    ...(spec.reloadPipes && { deadline: (COMMAND_SECONDS + 2) * 1000 }),
    ...(client ? clientParts(client, runner) : userCommandParts(command, runner)),
  };
}
