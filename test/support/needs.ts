import { spawnSync } from 'node:child_process';
import { describe } from 'vitest';
import { hasTool } from './tools.ts';

/** `describe`, or a skipped one if something is lacking. Under CI=true a skip is a failure. */
export function describeIf(available, lack) {
  if (!available && process.env.CI === 'true') throw new Error(`CI=true allows no skips, and ${lack}`);
  return describe.skipIf(!available);
}

export const needs = (...programs) => describeIf(programs.every(hasTool), `${programs.join(' or ')} is missing`);

export const needsNamespaces = () =>
  describeIf(
    spawnSync('unshare', ['-rm', 'mount', '-n', '-t', 'tmpfs', 'tmpfs', '/mnt']).status === 0,
    'user namespaces are not allowed here',
  );
