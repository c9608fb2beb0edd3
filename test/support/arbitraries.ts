import fc from 'fast-check';

export const SEEDED = { seed: 20_260_101, numRuns: 200 };

const AWKWARD = [
  ...'\'"\\$`\n\r\t =:#!{}|*?&;<>()~%\u00a0\u2028\ufeffé😀',
  '$(id)',
  '\\u0041',
  '\\\n',
  '{{ a }}',
  "'\\''",
  "$'",
];

/** Any text without NUL, thick with the characters that shells and config formats care about. */
export const awkwardText = fc
  .string({
    unit: fc.oneof(fc.constantFrom(...AWKWARD), fc.string({ unit: 'binary', minLength: 1, maxLength: 1 })),
    maxLength: 30,
    size: 'max',
  })
  .map((text) => text.replaceAll('\0', ''));
