// Makes docs/scan.svg from the real output of `scan`, at a terminal, on real pods. Run it with: npm run picture
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import build, { PROGRAM, ROOT } from '../support/build.ts';
import { HOUR, issue, newCa, tlsFields } from '../support/certs.ts';
import { clusterNamespace } from '../support/cluster.ts';
import { cronJob, deployment, nginx, postgres, workload } from '../support/plain-workloads.ts';
import { launch } from '../support/processes.ts';

const [COLUMN, ROW, MARGIN] = [8.4, 20, 16];
const PLAIN = '#e6edf3';
const STYLES = { 1: 'font-weight="bold"', 31: 'fill="#ff7b72"', 32: 'fill="#7ee787"', 33: 'fill="#e3b341"' };

/** Each word is placed in its own column, so that the table stays aligned in any font. */
function drawLine(line, row) {
  const words = [];
  let column = 0;
  const [first, ...rest] = line.split('\x1b[');
  for (const [code, text] of [[0, first], ...rest.map((part) => /^(\d+)m(.*)/.exec(part).slice(1))]) {
    for (const { 0: word, index } of text.matchAll(/\S+( \S+)*/g)) {
      const place = `x="${(MARGIN + (column + index) * COLUMN).toFixed(1)}" y="${MARGIN + (row + 0.75) * ROW}"`;
      const escaped = word.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
      words.push(
        `<text ${place} textLength="${(word.length * COLUMN).toFixed(1)}" ${STYLES[code] ?? ''}>${escaped}</text>`,
      );
    }
    column += text.length;
  }
  return words.join('');
}

function toSvg(lines) {
  const [width, height] = [120 * COLUMN + 2 * MARGIN, lines.length * ROW + 2 * MARGIN];
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="monospace" font-size="14" fill="${PLAIN}">
<rect width="${width}" height="${height}" rx="8" fill="#0d1117"/>
${lines.map(drawLine).join('\n')}
</svg>\n`;
}

const ca = newCa();
const fromNow = (days) => Date.now() + days * 24 * HOUR + HOUR;
const leafFor = (name, daysLeft) =>
  tlsFields(issue({ name, issuer: ca, from: fromNow(daysLeft - 90), to: fromNow(daysLeft) }));

build();
const cluster = await clusterNamespace({ name: 'shop' });
try {
  for (const [name, daysLeft] of Object.entries({ web: 2, db: 61, admin: 9, api: 44 }))
    await cluster.putSecret(`${name}-tls`, leafFor(name, daysLeft));
  const items = [
    deployment('web', 'web-tls', nginx(), { replicas: 3 }),
    deployment('admin', 'admin-tls', nginx()),
    deployment('api', 'api-tls', nginx()),
    workload('StatefulSet', 'db', 'db-tls', postgres()),
    cronJob('export', 'db-tls'),
  ];
  await cluster.apply({ apiVersion: 'v1', kind: 'List', items });
  const [replaced] = await cluster.ready('app=web', 3);
  await cluster.putSecret('web-tls', leafFor('web', 89));
  await cluster.kubectl(['delete', 'pod', replaced.metadata.name]);
  await cluster.ready('all=yes', 6);

  const command = `'${process.execPath}' '${PROGRAM}' scan -n shop 2>/dev/null`;
  const env = { PATH: process.env.PATH, KUBECONFIG: cluster.kubeconfig, TERM: 'xterm-256color' };
  const terminal = launch('script', ['-qc', command, '/dev/null'], { env });
  await terminal.exited;
  const lines = ['$ certferry scan -n shop', ...terminal.stdout.trimEnd().split('\r\n')];
  writeFileSync(join(ROOT, 'docs/scan.svg'), toSvg(lines));
  console.log(lines.join('\n'));
} finally {
  await cluster.remove();
}
