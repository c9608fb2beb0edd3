import { createHash } from 'node:crypto';

/**
 * A name for a set that is the same in every replica, and safe to publish: no secret value goes into it.
 * Leave out the CAs that are retiring, since each pod drops those in its own time.
 */
export function nameSet(fingerprints: readonly string[], versions: Readonly<Record<string, string | null>>): string {
  const parts = [...fingerprints, ...Object.entries(versions).map(([source, version]) => `${source}@${version}`)];
  return createHash('sha256').update(JSON.stringify(parts.sort())).digest('hex').slice(0, 16);
}
