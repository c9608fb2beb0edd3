import type { Option } from 'commander';
import type { Flags } from './start.ts';

/** Loads a command's code, which no other command pays for. */
export type Action = () => Promise<{ main(flags: Flags): Promise<number> }>;

export interface CommandDefinition {
  readonly name: string;
  readonly description: string;
  /** Shown in the help. */
  readonly example: string;
  readonly options: readonly Option[];
  readonly load: Action;
}
