import { printable } from '../../src/lib/text-table.ts';

/** On a terminal, lines that are redrawn in place; elsewhere, each line when it changes. No lines clear it. */
export function progressPrinter(stream: NodeJS.WriteStream): (lines: readonly string[]) => void {
  let shown: readonly string[] = [];
  return (lines) => {
    if (stream.isTTY) {
      // A line that wrapped or scrolled away could not be drawn over.
      lines = lines.slice(0, (stream.rows || 24) - 1).map((line) => line.slice(0, (stream.columns || 80) - 1));
      if (shown.length > 0) stream.write(`\x1b[${shown.length}F\x1b[J`);
    }
    for (const line of lines) if (stream.isTTY || !shown.includes(line)) stream.write(`${printable(line)}\n`);
    shown = lines;
  };
}
