// Every secret that a test makes is noted here, so that any output can be searched for all of them.
import { createHash, randomBytes } from 'node:crypto';

export const MARK = 'hush7x';
const traces = new Set([MARK]);

/** Its base64 at each of the three alignments that it can have inside a longer value. */
function base64Traces(bytes) {
  return [0, 1, 2].map((skip) =>
    bytes.subarray(skip, skip + Math.floor((bytes.length - skip) / 3) * 3).toString('base64'),
  );
}

export function noteHashes(value) {
  for (const algorithm of ['md5', 'sha1', 'sha256']) {
    const digest = createHash(algorithm).update(value).digest();
    traces.add(digest.toString('hex').slice(0, 16)).add(digest.toString('base64').slice(0, 16));
  }
}

export function noteBytes(bytes) {
  const part = bytes.subarray(0, 18);
  for (const trace of [...base64Traces(part), part.toString('hex'), [...part].join(',')]) traces.add(trace);
}

/** A new secret value. */
export function secretValue(suffix = '') {
  const value = `${MARK}${randomBytes(8).toString('hex')}${suffix}`;
  noteBytes(Buffer.from(value));
  noteHashes(value);
  return value;
}

export const leaksIn = (text) => [...traces].filter((trace) => text.includes(trace));
