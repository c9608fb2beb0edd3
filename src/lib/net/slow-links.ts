import { setDefaultAutoSelectFamilyAttemptTimeout } from 'node:net';

// Enough for a far region and one lost SYN, and short enough to reach the next address within any request's deadline.
const TIME_PER_ADDRESS = 2500;

/** When a name has several addresses, Node abandons each but the last after 250 ms. This holds for the whole process. */
export const allowSlowLinks = (): void => setDefaultAutoSelectFamilyAttemptTimeout(TIME_PER_ADDRESS);
