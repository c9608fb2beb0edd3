import { sleep, type Clock } from '../core/clock.ts';
import { explain } from '../core/errors.ts';
import type { Connection } from '../kube/connection.ts';
import { Refusal, type PodReport, type Surveyor } from './survey.ts';

const PAUSE = 1000;

export interface Vigil {
  readonly surveyor: Surveyor;
  readonly connection: Connection;
  readonly reconnect: () => Promise<Connection>;
  readonly timeout: number;
  readonly onProgress: (line: string) => void;
}

/** No pods at all is a failure: a wrong selector must not pass for success. */
export const allTaken = (reports: readonly PodReport[]): boolean =>
  reports.length > 0 && reports.every(({ taken }) => taken);

function progressOf(reports: readonly PodReport[]): string {
  const behind = reports.filter(({ taken }) => !taken).map(({ pod }) => pod);
  const names = `${behind.slice(0, 3).join(', ')}${behind.length > 3 ? ` and ${behind.length - 3} more` : ''}`;
  return reports.length === 0
    ? 'no pod matches yet'
    : `${reports.length - behind.length} of ${reports.length} pods; waiting for ${names}`;
}

/** Surveys until every pod has taken the change or the time is up. Resolves to the last survey. */
export async function waitForFleet(vigil: Vigil, clock: Clock): Promise<PodReport[]> {
  const deadline = clock.elapsed() + vigil.timeout;
  let connection: Connection | undefined = vigil.connection;
  for (;;) {
    try {
      const reports = await vigil.surveyor.survey((connection ??= await vigil.reconnect()));
      if (allTaken(reports) || clock.elapsed() >= deadline) return reports;
      vigil.onProgress(progressOf(reports));
    } catch (error) {
      if (error instanceof Refusal || clock.elapsed() >= deadline) throw error;
      vigil.onProgress(explain(error));
      // The operator's token may have expired during the wait.
      connection?.close();
      connection = undefined;
    }
    await sleep(clock, Math.min(PAUSE, deadline - clock.elapsed()));
  }
}
