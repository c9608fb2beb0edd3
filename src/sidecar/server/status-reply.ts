import type { LazyStatus } from '../../api/status-schema.ts';

// Well under what a client takes in one reply, even with the largest bundle on top.
const PAGE_SIZE = 1024 * 1024;

/**
 * The status as JSON, a bundle at a time. With `after`, it is one page: the bundles whose names sort after that,
 * which no change of the list between two pages can shift.
 */
export function* statusChunks(status: () => LazyStatus, after: string | null): Generator<string> {
  // Readiness looks at the files of every bundle, so that too waits for the reply's turn.
  const { bundles, ...head } = status();
  const chosen =
    after === null ? bundles : bundles.filter(({ name }) => name > after).sort((a, b) => (a.name < b.name ? -1 : 1));
  yield `${JSON.stringify(head).slice(0, -1)},"bundles":[`;
  let size = 0;
  for (const [index, bundle] of chosen.entries()) {
    const text = JSON.stringify(bundle.status());
    yield index > 0 ? `,${text}` : text;
    size += text.length;
    if (after === null || size < PAGE_SIZE || index === chosen.length - 1) continue;
    yield `],"continue":${JSON.stringify(bundle.name)}}\n`;
    return;
  }
  yield ']}\n';
}
