// Input that is slow to judge must not hold up other bundles, so long work is bounded or done in turns.
import type { X509Certificate } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { enforce } from '../lib/limits.ts';
import { isSignedBy } from './certificate.ts';

const ITEMS_PER_TURN = 8;
const FEW_ROUNDS = 100_000;
/** Node has four threads for crypto and DNS. One stays free of long work. */
let freeThreads = 3;
const waitingForThread: (() => void)[] = [];

/** For a key derivation that runs on one of Node's threads. */
export async function onSpareThread<T>(rounds: number, derive: () => Promise<T>): Promise<T> {
  if (rounds <= FEW_ROUNDS) return derive();
  if (--freeThreads < 0) await new Promise<void>((resolve) => waitingForThread.push(resolve));
  try {
    return await derive();
  } finally {
    freeThreads++;
    waitingForThread.shift()?.();
  }
}

/** Call it before each item of a list that may be long. A short list never waits. */
export async function pace(index: number): Promise<void> {
  if (index > 0 && index % ITEMS_PER_TURN === 0) await setImmediate();
}

/** Checks in turns each signature that a path from the leaf could use, so that `isSignedBy` then answers at once. */
export async function learnSignatures(
  leaf: X509Certificate,
  supplied: readonly X509Certificate[],
  cas: readonly X509Certificate[],
): Promise<void> {
  const reached = new Set([leaf]);
  let checked = 0;
  for (const link of reached) {
    enforce('chain', reached.size);
    const issuers = supplied.filter((one) => link.checkIssued(one) || one.subject === link.issuer);
    for (const issuer of [...issuers, ...cas.filter((ca) => link.checkIssued(ca))]) {
      if (++checked > ITEMS_PER_TURN) await setImmediate();
      if (isSignedBy(link, issuer) && issuers.includes(issuer) && link.checkIssued(issuer)) reached.add(issuer);
    }
  }
}
