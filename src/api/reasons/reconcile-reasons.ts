import type { ReasonTable } from './reason-entry.ts';

export const WRITTEN_REASONS = {
  FilesWritten: { means: 'The volume holds the newest good set, whole.' },
  KeptSetWritten: { means: 'The pod starts on the last set that the canary proved, in place of the newest.' },
  FilesRepaired: {
    means: 'Something deleted or changed the files, and certferry put them back.',
    fix: "Mount the volume `readOnly` in the application's containers.",
  },
  SetHeld: { means: 'The newest set is kept out of the volume. `Cleared` or `Proven` says why.' },
  NoFiles: { means: 'The bundle has no usable files yet.', fix: 'An earlier condition says why.' },
  FilesDamaged: {
    means: 'Something deleted or changed a file, and certferry has no good set to put back.',
    fix: 'Fix the source. The files are then written again.',
  },
  ServedLeafExpired: {
    means: 'The leaf in the volume has expired. It stays there until it has a successor.',
    fix: 'Renew the certificate. To accept an expired one, set `ALLOW_EXPIRED`.',
  },
  RenewalOverdue: {
    means: 'A warning: the leaf is in the last fifth of its life, and within 30 days of its end.',
    fix: 'Check its issuer, such as the Certificate in cert-manager.',
  },
  VolumeFull: { means: 'The volume has no room for the new set.', fix: 'Raise its `sizeLimit`, or free space in it.' },
  VolumeNotWritable: {
    means: 'The sidecar may not write to `DIR`.',
    fix: "Mount an `emptyDir` one level above it, without `readOnly` in the sidecar, and let the sidecar's user or group write there.",
  },
  FileInTheWay: {
    means: 'A file that certferry did not write has a name that the bundle needs.',
    fix: 'Remove that file, or choose another name with `RENAME`.',
  },
  WriteFailed: {
    means: 'The volume gave another error. certferry tries again.',
    fix: "Look up the error code in the message, and check the node's disk.",
  },
  StickyFolder: {
    means: "A warning: `DIR` is the volume's root, where other users may be unable to follow links.",
    fix: 'Set `DIR` to a subfolder of the volume.',
  },
} as const satisfies ReasonTable;

export const TRIAL_REASONS = {
  SetProven: { means: 'The application has passed its checks on these files.' },
  AwaitingProof: { means: 'The application has yet to pass its checks on these files.' },
  OnTrial: { means: 'The files are on trial. The proven set stays in the volume until they pass.' },
  Comparing: {
    means:
      'A check failed on the newest set, so the proven files are back to show whether it passes on them. The newest set then gets another try.',
  },
  ProofUnsaved: {
    means: 'The files passed, but the volume cannot be written. Until it can, a crash would put them on trial again.',
  },
  KeptForRollout: { means: 'The new pods are the trial of the newest set. This pod keeps its proven files.' },
  RolledBack: {
    means: 'The newest set failed its trial, and the proven files are back.',
    fix: 'Correct the source: without `CANARY`, a new pod still starts on the set that failed. If that set is good after all, use `certferry fleet --force`.',
  },
  Unhealthy: {
    means: '`HEALTH_URL` does not answer 200 to 399.',
    fix: "Read the application's log. If it is healthy, check `HEALTH_URL` and `HEALTH_HEADERS`.",
    transient: true,
  },
  TrialSkipped: {
    means:
      'A warning: a set cannot be taken back, since the application never passed its checks on an earlier one, or that one is damaged.',
    fix: 'If the application works, check `VERIFY_ADDRESS` and `HEALTH_URL`. Until it passes, nothing can be taken back.',
  },
  TrialInconclusive: {
    means: 'A warning: the application fails in the same way on the proven files, so the newest set stays, unproven.',
    fix: 'Look for another cause, or for a wrong `HEALTH_URL`, `VERIFY_ADDRESS` or notifier.',
  },
  NoWayBack: {
    means:
      'A set failed a check and stays. The proven one is damaged, has expired or breaks an expectation, or the volume cannot be written.',
    fix: 'Store a set that the application can use. A trial needs room for three sets.',
  },
  HoldEnded: {
    means: 'A warning: a set that was held went in for good, because the leaf before it was about to expire.',
    fix: 'If the application cannot use it, store one that it can.',
  },
  HoldForced: { means: 'A warning: a set that was held went in for good, because of `certferry fleet --force`.' },
} as const satisfies ReasonTable;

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
