import { styleText } from 'node:util';

export type Colour = 'green' | 'yellow' | 'red' | 'bold';
export type Cell = string | { readonly text: string; readonly colour: Colour };

export function wantsColour(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && stream.hasColors();
}

/** Text from a certificate or another pod must not steer the terminal. */
export const printable = (text: string): string => text.replace(/[\p{Cc}\p{Cf}]/gu, '?');

/** Aligns every column but the last, which may be a whole sentence. */
export function renderTable(headings: readonly string[], rows: readonly (readonly Cell[])[], colour: boolean): string {
  const textOf = (cell: Cell | undefined): string =>
    printable(typeof cell === 'object' ? cell.text : (cell ?? '')) || '-';
  const all = [headings.map((text): Cell => ({ text, colour: 'bold' })), ...rows];
  const widths = headings.map((_, column) =>
    all.reduce((widest, row) => Math.max(widest, textOf(row[column]).length), 0),
  );
  const line = (row: readonly Cell[]): string =>
    row
      .map((cell, column) => {
        const text = textOf(cell);
        const padding = column < row.length - 1 ? ' '.repeat((widths[column] ?? 0) - text.length + 2) : '';
        return (
          (colour && typeof cell === 'object' ? styleText(cell.colour, text, { validateStream: false }) : text) +
          padding
        );
      })
      .join('');
  return all.map((row) => `${line(row)}\n`).join('');
}

const SPAN_UNITS = [
  { name: 'd', size: 86_400_000 },
  { name: 'h', size: 3_600_000 },
  { name: 'm', size: 60_000 },
];

/** A length of time, in the largest unit that it holds twice: "47h", "3d". */
export function showSpan(milliseconds: number): string {
  const length = Math.abs(milliseconds);
  const { name, size } = SPAN_UNITS.find((unit) => length >= 2 * unit.size) ?? { name: 's', size: 1000 };
  return `${Math.floor(length / size)}${name}`;
}

/** A time, with how far off it is: "2030-01-31 12:00Z (in 3d)". */
export function expiryCell(time: string, now: number): Cell {
  const left = Date.parse(time) - now;
  const date = `${time.slice(0, 16).replace('T', ' ')}Z`;
  return left < 0
    ? { text: `${date} (expired ${showSpan(left)} ago)`, colour: 'red' }
    : `${date} (in ${showSpan(left)})`;
}
