import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** Starts a process and collects what it prints. */
export function launch(command, args, options = {}) {
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'pipe'], ...options });
  running.add(child);
  const handle = {
    child,
    pid: child.pid,
    stdout: '',
    stderr: '',
    get running() {
      return running.has(child);
    },
    exited: once(child, 'close').then(([code, signal]) => {
      running.delete(child);
      return code ?? signal;
    }),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return handle.exited;
    },
    /** The JSON lines that it has printed so far. */
    get lines() {
      return handle.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    },
  };
  child.stdout?.setEncoding('utf8').on('data', (text) => (handle.stdout += text));
  child.stderr?.setEncoding('utf8').on('data', (text) => (handle.stderr += text));
  return handle;
}

/** Runs a program to its end and gives its output, or throws. */
export async function output(command, args, { input, ...options } = {}) {
  const handle = launch(command, args, options);
  handle.child.stdin.on('error', () => {}).end(input);
  const code = await handle.exited;
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} ended with ${code}:\n${handle.stderr}${handle.stdout}`);
  return handle.stdout;
}

/** Polls until `test` gives something truthy without throwing. */
export async function until(what, test, { timeout = 60_000, interval = 25 } = {}) {
  let last;
  for (const end = Date.now() + timeout; Date.now() < end; await sleep(interval)) {
    try {
      const result = await test();
      if (result) return result;
    } catch (error) {
      last = error;
    }
  }
  throw new Error(`timed out waiting for ${typeof what === 'function' ? what() : what}`, { cause: last });
}

/** A free port below the range that the kernel hands out, so that no outgoing connection takes it meanwhile. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 22_000);
    const server = createServer();
    try {
      await once(server.listen(port, '127.0.0.1'), 'listening');
      await once(server.close(), 'close');
      return port;
    } catch {
      // Taken; try another.
    }
  }
}
