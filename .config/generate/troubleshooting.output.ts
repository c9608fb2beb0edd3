import { REASON_GROUPS } from '../../src/api/reasons/reason-table.ts';
import { filled, markdownTable } from './markdown.ts';

const sections = Object.entries(REASON_GROUPS)
  .filter(([, reasons]) => Object.keys(reasons).length > 0)
  .map(([title, reasons]) => {
    const rows = Object.entries(reasons).map(([code, { means, fix = '' }]) => [`\`${code}\``, means, fix]);
    return `## ${title}\n\n${markdownTable(['Reason', 'What it means', 'What to do'], rows)}`;
  });

export default { 'docs/troubleshooting.md': filled('docs/troubleshooting.md', [sections.join('\n\n')]) };
