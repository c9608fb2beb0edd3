import { queryFrom } from '../src/fleet/fleet-query.ts';
import { runReissue } from '../src/fleet/rotate-ca/reissue.ts';
import { rotationFrom, type RotationFlags } from '../src/fleet/rotate-ca/rotation-request.ts';
import { Rotation } from '../src/fleet/rotate-ca/rotation.ts';
import { systemClock as clock } from '../src/lib/clock.ts';
import { printable } from '../src/lib/text-table.ts';
import { progressPrinter } from './fleet/progress-printer.ts';
import { podTable, warningLines } from './fleet/text-report.ts';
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
