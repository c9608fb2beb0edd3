import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { queryFrom } from '../src/fleet/fleet-query.ts';
import { rotationFrom, type RotationFlags } from '../src/fleet/rotate-ca/rotation-request.ts';
import { Rotation } from '../src/fleet/rotate-ca/rotation.ts';
import { systemClock as clock } from '../src/lib/clock.ts';
import { Fault } from '../src/lib/errors.ts';
import { printable } from '../src/lib/text-table.ts';
import { podTable, progressPrinter, warningLines } from './fleet/text-report.ts';
import type { Flags } from './start.ts';

export async function main(given: Flags): Promise<number> {
  const flags = given as unknown as RotationFlags;
  const request = await rotationFrom(flags, clock.now());
  const query = await queryFrom(flags);
  const warned = new Set<string>();
  function warnOnce(text: string): void {
    if (!warned.has(text)) process.stderr.write(text);
    warned.add(text);
  }
  await new Rotation(request, query, {
    clock,
    environment: process.env,
    reissue: runReissue,
    showProgress: progressPrinter(process.stderr),
    say: (line) => process.stdout.write(`${printable(line)}\n`),
    warn: (line) => warnOnce(`warning: ${printable(line)}\n`),
    showWarnings: (report) => warnOnce(warningLines(report, query)),
    showPods: (pods) => process.stderr.write(podTable(pods, query)),
  }).run();
  return 0;
}

/** The command is the operator's own, so a shell reads it. The context's name reaches it only as a variable. */
async function runReissue(command: string, context: string): Promise<void> {
  const env = { ...process.env, KUBE_CONTEXT: context };
  const child = spawn(command, { shell: true, env, stdio: 'inherit' });
  const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
  if (code !== 0) throw new Fault('failed', `--reissue ended with ${code ?? signal} for ${context || 'this cluster'}`);
}
