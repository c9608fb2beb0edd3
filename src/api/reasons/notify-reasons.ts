import type { ReasonTable } from './reason-entry.ts';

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
  ReloadRefused: {
    means: 'The server was told to reload, did not load the files, and goes on with the old ones.',
    fix: "The server's log says why.",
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

export const COMPANION_REASONS = {
  CompanionNotRunning: {
    means: 'The container that `certferry/reload-in` adds has not started, or has ended.',
    fix: 'See why with `kubectl describe pod`. Its image needs `sh` and `mkfifo`.',
    transient: true,
  },
  CompanionLockedOut: {
    means: "The server's own client cannot log in, or may not reload it, so no renewal would be served.",
    fix: 'The message names the cause: a password, a client certificate or a permission.',
  },
} as const satisfies ReasonTable;

export const VARIABLE_REASONS = {
  VariableUnusable: {
    means: "The kubelet's env file cannot hold this variable's value. The message says why.",
    fix: 'Store another value, or use `certferry/formats: env` and a shell.',
  },
  VariablesChanging: {
    means: 'A variable has just changed. certferry waits two seconds for more, so that they share one restart.',
    transient: true,
  },
  KubeletBehind: {
    means: 'The kubelet has not shown that it has the new value, so a container that starts now may get the old one.',
    fix: 'Wait a minute, or run `fleet --wait`. If an immutable Secret was recreated, the kubelet keeps the old one until no pod on its node uses it.',
    transient: true,
  },
  ContainerNotRestarted: {
    means: 'The process was started again inside the same container, so it inherited the old variables.',
    fix: "Name the container's first process in `PROCESS`, or use `ROLLOUT`. Then delete the pod.",
  },
} as const satisfies ReasonTable;
