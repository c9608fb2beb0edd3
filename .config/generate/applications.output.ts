import { APPLICATIONS, clientOf, type Application } from '../../src/apps/known-servers.ts';
import { filled, markdownTable } from './markdown.ts';

const PAGE = 'docs/tasks/recipes.md';

const code = (text: string): string => `\`${text}\``;
const either = (names: readonly string[]): string => names.map(code).join(' or ');

function reloadOf(row: Application): string {
  const client = clientOf(row);
  if (client) return `${code(client.request)} by ${code(client.program)}, with ${either(client.passwords)}`;
  return row.reload ? `${row.reload} to ${either(row.process.split('|'))}` : 'By itself';
}

const notesOf = ({ since, formats, privateKey, note }: Application): string =>
  [
    since && `From ${since}.`,
    formats?.includes('combined') && 'Point it at `tls-combined.pem`.',
    privateKey && 'The key gets mode 0600.',
    note,
  ]
    .filter(Boolean)
    .join(' ');

const rows = Object.entries<Application>(APPLICATIONS).map(([name, row]) => [
  code(name),
  reloadOf(row),
  `${row.ports.join(', ')}${row.protocol ? ` as ${code(`${row.protocol}://`)}` : ''}`,
  row.tested,
  notesOf(row),
]);

export default { [PAGE]: filled(PAGE, [markdownTable(['`app`', 'Reload', 'Usual port', 'Tested', 'Notes'], rows)]) };
