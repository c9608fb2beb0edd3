// The sidecar's side of `reload-in`. It writes a line to one pipe, and reads that line back with an exit code from another.
import { randomUUID } from 'node:crypto';
import { closeSync, constants, fstatSync, openSync, writeSync } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { join } from 'node:path';
import type { ClientStep } from '../../apps/client-script.ts';
import { PIPES } from '../../apps/companion-script.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';

const LONGEST_REPLY = 100;

const notRunning = (why: string): Fault => new Fault('waiting', `its container ${why}`, 'CompanionNotRunning');

/** The other container can write to the folder too, so nothing but a pipe is used. */
function openPipe(path: string, access: number): number {
  let descriptor: number;
  try {
    descriptor = openSync(path, access | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  } catch (error) {
    if (['ENOENT', 'ENXIO'].includes(codeOf(error) ?? '')) throw notRunning('is not running');
    throw new Fault('failed', `cannot open ${path} (${explain(error)})`);
  }
  if (fstatSync(descriptor).isFIFO()) return descriptor;
  closeSync(descriptor);
  throw new Fault('failed', `${path} is not a pipe`);
}

/** A pipe opens for writing only while something reads it. */
export function confirmCompanion(folder: string): void {
  closeSync(openPipe(join(folder, PIPES.run), constants.O_WRONLY));
}

function send(folder: string, line: string): void {
  const descriptor = openPipe(join(folder, PIPES.run), constants.O_WRONLY);
  try {
    writeSync(descriptor, `${line}\n`);
  } finally {
    closeSync(descriptor);
  }
}

/** Has the companion run its command now, and gives the exit code. */
export async function runInCompanion(folder: string, step: ClientStep, signal: AbortSignal): Promise<number> {
  confirmCompanion(folder);
  const fd = openPipe(join(folder, PIPES.done), constants.O_RDONLY);
  const replies = new Socket({ fd, readable: true, writable: false, signal } satisfies SocketConstructorOpts);
  try {
    // An earlier run, which this process or the one before it gave up on, may still answer first.
    const request = `${randomUUID()} ${step}`;
    const reply = new RegExp(`${request} (\\d{1,3})\\n`);
    send(folder, request);
    let text = '';
    for await (const chunk of replies) {
      text = text.slice(-LONGEST_REPLY) + String(chunk);
      const code = reply.exec(text)?.[1];
      if (code !== undefined) return Number(code);
    }
    throw notRunning('ended before the command did');
  } finally {
    replies.destroy();
  }
}
