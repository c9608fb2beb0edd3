import { setImmediate } from 'node:timers/promises';

const STARTS_PER_TURN = 32;
let lastTurn = Promise.resolve();
let starts = 0;

/**
 * Lets a few sources connect in each turn of the event loop. Thousands at once would hold all their handshakes in
 * memory and run into deadlines. None waits for another's answer, so a stalled source holds nobody back.
 */
export function ownTurn(): Promise<void> {
  if (++starts % STARTS_PER_TURN === 0) lastTurn = lastTurn.then(() => setImmediate());
  return lastTurn;
}
