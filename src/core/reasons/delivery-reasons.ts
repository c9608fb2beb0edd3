import type { ReasonTable } from './reason-entry.ts';

export const WRITTEN_REASONS = {
  FilesWritten: { means: 'The volume holds the newest good set, whole.' },
  FilesRepaired: {
    means: 'Something deleted or changed the files, and certferry put them back.',
    fix: "Mount the volume `readOnly` in the application's containers.",
  },
  SetHeld: { means: 'The newest set is kept out of the volume. `Cleared` or `Proven` says why.' },
  NoFiles: { means: 'The bundle has no usable files yet.', fix: 'An earlier condition says why.' },
  FilesDamaged: {
    means: 'Something deleted or changed a file, and certferry has no good set to put back.',
    fix: 'Mend the source. The files are then written again.',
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

export const NOTIFIED_REASONS = {
  ApplicationNotified: {
    means: 'The application was told of these files, or started after them, and can be told of the next.',
  },
  NotificationPending: { means: 'The application has yet to be told of these files.' },
  ProcessNotFound: {
    means: 'certferry has never seen the process to signal. It has not started yet, or its name is wrong.',
    fix: '`PROCESS` must be the name that `ps` shows; for a script, that may be its interpreter. `PID_FILE` must be on a volume that both containers mount.',
    transient: true,
  },
  ProcessGone: {
    means: 'The process to signal was running, and has ended.',
    fix: "If it does not come back, read the application's log.",
    transient: true,
  },
  ProcessAmbiguous: {
    means: 'Several unrelated processes have that name.',
    fix: 'Use `PID_FILE` in place of `PROCESS`.',
  },
  ProcessNamespaceNotShared: {
    means: "The sidecar cannot see the application's processes.",
    fix: 'Set `shareProcessNamespace: true` in the pod.',
  },
  SignalForbidden: {
    means: "The sidecar's user may not signal the application.",
    fix: "Give the sidecar the application's `runAsUser`.",
  },
  NoSignalHandler: {
    means: 'The process does not handle the signal yet, so the signal would end it.',
    fix: 'Choose the `SIGNAL` on which it reloads. If it does handle this one and `/proc` cannot show that, as under gVisor, set `SIGNAL_UNCHECKED=true`.',
    transient: true,
  },
  SignalNotHandled: {
    means: 'The signal was sent, but the process is stopped or blocks it.',
    fix: 'Check whether the application hangs.',
    transient: true,
  },
  RestartPending: {
    means: 'The process was told to end, and is still running with the old files.',
    fix: 'If it ignores the signal, choose another `SIGNAL`, use `ROLLOUT`, or delete the pod.',
    transient: true,
  },
  ApplicationRestarted: {
    means: 'A warning: the process ended after the reload signal. certferry does not send it again for these files.',
    fix: 'Unless something else ended it, the application has no reload on that signal. Choose another, or use `RELOAD_URL` or `ROLLOUT`.',
  },
  ApplicationNotStarted: {
    means:
      'The hook or command has not worked yet in this pod. The application has not started, or the setting is wrong.',
    fix: 'If the application is up, check `RELOAD_URL` or `RELOAD_COMMAND`.',
    transient: true,
  },
  HookNotListening: {
    means: 'The hook refuses connections, though the application had started.',
    fix: 'Check that the application is up, and the port in `RELOAD_URL`.',
    transient: true,
  },
  NotificationFailed: {
    means:
      'A hook, command or rollout failed, or took over ten seconds (in a companion, thirty). certferry tries again.',
    fix: "The message gives the answer or exit code. The application's log may say more.",
  },
  RolloutForbidden: {
    means: 'The service account may not change the workload of `ROLLOUT`.',
    fix: 'Grant `get` and `patch` on that name. In the chart, set `rbac.rollout`.',
  },
  WorkloadNotFound: {
    means: "The workload of `ROLLOUT` does not exist in the pod's namespace.",
    fix: 'Correct its kind or name.',
  },
  AwaitingReplacement: {
    means:
      'A rollout has begun. The application runs on its old values until the pod is replaced. Without `TRIAL`, its files are already the new ones.',
    fix: 'If it lasts, see `kubectl rollout status`.',
    transient: true,
  },
  RolloutPaused: {
    means: 'The workload will not replace this pod by itself: it is paused, uses `OnDelete`, or has a partition.',
    fix: 'Resume it, or delete the pod.',
  },
  ArrivedAfterStart: {
    means:
      'The first files of a bundle that is not required came after the application could start. A rollout could repeat for ever, so none is begun.',
    fix: 'Delete the pod. Keep bundles with `ROLLOUT` required.',
  },
} as const satisfies ReasonTable;

export const VERIFIED_REASONS = {
  LeafServed: { means: 'The application presents the leaf in the volume.' },
  NotListening: {
    means: 'Nothing listens at `VERIFY_ADDRESS`.',
    fix: 'If the application is up, check the address.',
    transient: true,
  },
  AwaitingReload: { means: 'The application does not present the new leaf yet.', transient: true },
  OtherLeafServed: {
    means: 'The application presents another leaf. certferry repeats the reload, less and less often.',
    fix: 'It did not reload, reads another path, mounts one file by `subPath`, or needs `VERIFY_SERVER_NAME`. Its log may say which.',
  },
  OtherChainServed: {
    means: 'The application presents the leaf with other intermediates.',
    fix: 'Make it read the chain from the same file as the leaf.',
  },
  HandshakeFailed: {
    means: 'The TLS handshake at `VERIFY_ADDRESS` fails.',
    fix: 'Check that the port speaks TLS. For PostgreSQL, MySQL or NATS, start with `postgres://`, `mysql://` or `nats://`.',
  },
  NoLeafToVerify: {
    means: '`VERIFY_ADDRESS` is set, but certferry knows of no leaf in the bundle.',
    fix: 'Name the fields of the certificate and the key in `CERT` and `KEY`.',
  },
  ChainNotServed: {
    means: 'A warning: the application presents the leaf without its intermediates, which clients may need.',
    fix: 'Make it send the whole of `tls.crt`.',
  },
} as const satisfies ReasonTable;
