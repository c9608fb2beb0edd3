import { renderTable, wantsColour } from '../src/lib/text-table.ts';
import { checkEverything } from '../src/sidecar/inspect/check-everything.ts';
import { start, type Flags } from './start.ts';

const COLOURS = { ok: 'green', warn: 'yellow', fail: 'red' } as const;

export async function main(flags: Flags): Promise<number> {
  const { options, dependencies } = start(flags, 'silent');
  const findings = await checkEverything(options, dependencies, process.env);
  const ok = findings.every(({ result }) => result !== 'fail');
  const rows = findings.map(({ result, bundle, check, detail }) => [
    { text: result, colour: COLOURS[result] },
    bundle ?? '',
    check,
    detail,
  ]);
  process.stdout.write(
    flags.json
      ? `${JSON.stringify({ ok, findings }, null, 2)}\n`
      : renderTable(['RESULT', 'BUNDLE', 'CHECK', 'DETAIL'], rows, wantsColour(process.stdout)),
  );
  return ok ? 0 : 1;
}
