import { APPLICATIONS, type Application, type FileKind } from '../../src/apps/known-servers.ts';
import { filled, markdownTable } from './markdown.ts';

const PAGE = 'docs/tasks/recipes.md';
const ROWS = Object.entries<Application>(APPLICATIONS);

const FILE_KINDS: Record<FileKind, string> = { leaf: 'leaf', cas: 'CAs', crls: 'CRLs', other: 'other files' };
const ON_REFUSAL = {
  exits: 'It exits on a pair that it refuses, and the kubelet restarts it on the proven one.',
  'fails handshakes': 'On a pair that it refuses, handshakes fail until the trial takes that back.',
};

const code = (text: string): string => `\`${text}\``;
const either = (names: readonly string[]): string => names.map(code).join(' or ');

function reloadOf({ client, signal, process, reloadSeconds }: Application): string {
  if (client) return `${code(client.request)} by ${code(client.program)}`;
  if (signal) return `${signal} to ${either(process.split('|'))}`;
  return reloadSeconds > 0 ? `By itself, within ${reloadSeconds} seconds` : 'By itself';
}

function confirmationOf({ confirmedBy, reloadReport }: Application): string {
  return {
    client: "Its client's answer",
    workers: 'New workers',
    report: `The time of reload on port ${reloadReport && new URL(reloadReport.url).port}`,
    ticket: 'A new key for session tickets',
    'each connection': 'It reads them for each connection',
    wire: 'Only a handshake',
  }[confirmedBy];
}

function userOf({ imageUser }: Application): string {
  if (!imageUser) return '';
  if (imageUser.starts === 'as root, and stays root') return 'root';
  return imageUser.starts === 'as its user' ? `${imageUser.uid}` : `root, then ${imageUser.uid}`;
}

const notesOf = ({ since, formats, privateKey, portsLeftOut = [], onRefusal, note }: Application): string =>
  [
    since && `From version ${since}.`,
    formats?.includes('combined') &&
      'It wants the certificate and the key in one file. If your Secret has none, point it at `tls-combined.pem`.',
    privateKey && 'The key gets mode 0600.',
    ...portsLeftOut.map(({ port, advice }) => `A reload leaves out port ${port}. ${advice}.`),
    onRefusal && ON_REFUSAL[onRefusal],
    note,
  ]
    .filter(Boolean)
    .join(' ');

const reloads = markdownTable(
  ['`app`', 'Reload', 'What it covers', 'What confirms it'],
  ROWS.map(([name, row]) => [
    code(name),
    reloadOf(row),
    row.covers.map((kind) => FILE_KINDS[kind]).join(', '),
    confirmationOf(row),
  ]),
);

const passwords = markdownTable(
  ['`app`', 'The password comes from'],
  ROWS.flatMap(([name, { client }]) => (client ? [[code(name), either(client.passwords)]] : [])),
);

const details = markdownTable(
  ['`app`', 'Usual port', "Official image's user", 'Tested', 'Notes'],
  ROWS.map(([name, row]) => [code(name), row.ports.join(', '), userOf(row), row.tested, notesOf(row)]),
);

export default { [PAGE]: filled(PAGE, [reloads, passwords, details]) };
