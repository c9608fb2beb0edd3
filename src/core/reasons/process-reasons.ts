import type { ReasonTable } from './reason-entry.ts';

/** What concerns the whole process, or any step. */
export const PROCESS_REASONS = {
  Reconciling: { means: 'certferry is at work on this step.' },
  ConfigRefused: {
    means:
      'The config file is missing or invalid. The last good config stays in force. After a restart only its files stay, and they are not updated.',
    fix: 'Correct the line that the message names.',
  },
  VolumeInUse: {
    means: 'Another certferry keeps this folder, so this one writes nothing.',
    fix: 'Give each its own `DIR`, or give one sidecar several bundles.',
  },
  InternalError: {
    means: 'certferry has a bug. The log holds the frames of its stack, and the step is tried again.',
    fix: 'Report it, with those frames. They hold no secret.',
  },
} as const satisfies ReasonTable;
