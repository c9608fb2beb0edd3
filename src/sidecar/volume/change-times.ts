// When each file of a set last changed. `fleet` compares these times with the start of each container.
//
// The kubelet notes a start by the wall clock, which can be set back. So a change is dated by the time since boot, on
// the fastest clock that the pod has seen. A container that started before the change then never seems to be newer.

/** Stands for the folder, which changes when a file is removed. No file can have this name. */
export const FILE_NAMES = '.';

/** Less than this is the error of reading two clocks. */
const SMALLEST_STEP = 1000;

/** A boot time is the wall clock less the time since boot. It moves only when the clock is set. */
export interface ClockReading {
  readonly bootTime: number;
  /** The latest that this process has seen. */
  readonly latestBootTime: number;
}

export interface ChangeTimes {
  /** For the files that an earlier set had too. The others changed when this one was written. */
  readonly unchangedSince?: Readonly<Record<string, number>>;
  /** When an earlier set was written that came before the application was allowed to start. */
  readonly writtenBeforeStartAt?: number;
  /** The latest boot time that was seen up to this set. */
  readonly latestBootTime?: number;
  /** How far the wall clock had been set back when this set was written. */
  readonly clockSetBackBy?: number;
}

interface WrittenSet extends ChangeTimes {
  readonly writtenAt: number;
  readonly checksums?: Readonly<Record<string, string>>;
  readonly first?: string;
}

const dateOf = ({ writtenAt, clockSetBackBy = 0 }: WrittenSet): number => writtenAt + clockSetBackBy;

export function changedAt(set: WrittenSet, file: string): number {
  const { unchangedSince = {} } = set;
  return (Object.hasOwn(unchangedSince, file) ? unchangedSince[file] : undefined) ?? dateOf(set);
}

export const writtenBeforeStartAt = (set: WrittenSet): number | undefined =>
  set.first === 'early' ? dateOf(set) : set.writtenBeforeStartAt;

function clockAfter(previous: WrittenSet | undefined, clock: ClockReading | undefined): ChangeTimes {
  if (!clock) return {};
  const latestBootTime = Math.max(clock.latestBootTime, Number(previous?.latestBootTime) || 0);
  const setBackBy = latestBootTime - clock.bootTime;
  return { latestBootTime, clockSetBackBy: setBackBy >= SMALLEST_STEP ? setBackBy : undefined };
}

/** The times of a set with these checksums that takes the place of `previous`. */
export function changeTimesAfter(
  previous: WrittenSet | undefined,
  checksums: Readonly<Record<string, string>>,
  clock?: ClockReading,
): ChangeTimes {
  if (!previous) return { unchangedSince: { [FILE_NAMES]: 0 }, ...clockAfter(previous, clock) };
  const before = Object.entries(previous.checksums ?? {});
  const unchanged = before.filter(([file, checksum]) => checksums[file] === checksum);
  // A set that was stored without checksums may have had any file.
  const losesFile = !previous.checksums || before.some(([file]) => !Object.hasOwn(checksums, file));
  return {
    unchangedSince: {
      ...Object.fromEntries(unchanged.map(([file]) => [file, changedAt(previous, file)])),
      ...(!losesFile && { [FILE_NAMES]: changedAt(previous, FILE_NAMES) }),
    },
    writtenBeforeStartAt: writtenBeforeStartAt(previous),
    ...clockAfter(previous, clock),
  };
}

/** Gives a function that reads both clocks, and remembers the latest boot time that they have shown. */
export function clockReader(now: () => number, ticksSinceBoot: () => number): () => ClockReading {
  let latestBootTime = -Infinity;
  return () => {
    const bootTime = now() - ticksSinceBoot() * 10;
    latestBootTime = Math.max(latestBootTime, bootTime);
    return { bootTime, latestBootTime };
  };
}
