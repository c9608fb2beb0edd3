// When each file of a set last changed. `fleet --strict` holds these times against the start of the application.

/** Stands for the folder, which changes when a file goes. No file can have this name. */
export const FILE_NAMES = '.';

export interface ChangeTimes {
  /** For the files that an earlier set had too. The others changed when this one was written. */
  readonly unchangedSince?: Readonly<Record<string, number>>;
  /** When an earlier set was written that came before the application was allowed to start. */
  readonly writtenBeforeStartAt?: number;
}

interface WrittenSet extends ChangeTimes {
  readonly writtenAt: number;
  readonly checksums?: Readonly<Record<string, string>>;
  readonly first?: string;
}

export const changedAt = ({ unchangedSince = {}, writtenAt }: WrittenSet, file: string): number =>
  (Object.hasOwn(unchangedSince, file) ? unchangedSince[file] : undefined) ?? writtenAt;

export const writtenBeforeStartAt = (set: WrittenSet): number | undefined =>
  set.first === 'early' ? set.writtenAt : set.writtenBeforeStartAt;

/** The times of a set with these checksums that takes the place of `previous`. */
export function changeTimesAfter(
  previous: WrittenSet | undefined,
  checksums: Readonly<Record<string, string>>,
): ChangeTimes {
  if (!previous) return { unchangedSince: { [FILE_NAMES]: 0 } };
  const before = Object.entries(previous.checksums ?? {});
  const unchanged = before.filter(([file, checksum]) => checksums[file] === checksum);
  // Version 0.1 kept no checksums, so any file may have gone.
  const losesFile = !previous.checksums || before.some(([file]) => !Object.hasOwn(checksums, file));
  return {
    unchangedSince: {
      ...Object.fromEntries(unchanged.map(([file]) => [file, changedAt(previous, file)])),
      ...(!losesFile && { [FILE_NAMES]: changedAt(previous, FILE_NAMES) }),
    },
    writtenBeforeStartAt: writtenBeforeStartAt(previous),
  };
}
