import type { GateEntry } from './gate.ts';

/** In the order in which they are asked. */
export const GATES: readonly GateEntry[] = [
  {
    condition: 'Published',
    settings: ({ publishCa, publishDelay, caOverlap }) => publishCa.length > 0 && [publishCa, publishDelay, caOverlap],
    load: () => import('./publish-ca/publish-ca-gate.ts'),
  },
  {
    condition: 'Cleared',
    settings: ({ tryUpstream }) => tryUpstream.length > 0 && tryUpstream,
    load: () => import('./upstream-gate.ts'),
  },
  { condition: 'Cleared', settings: (spec) => spec.canary && spec, load: () => import('./canary/canary-gate.ts') },
];
