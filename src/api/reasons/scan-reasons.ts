import type { ReasonTable } from './reason-entry.ts';

/** Why `scan` gives a workload its state. */
export const SCAN_REASONS = {
  ServesStoredLeaf: { means: 'Each pod presents the certificate that the Secret holds.' },
  StartedAfterChange: {
    means: 'No port presents the certificate, but each pod started after the Secret last changed.',
  },
  SidecarConfirms: { means: "Each pod's sidecar has evidence that the Secret's present version is in use." },
  OldLeafServed: {
    means: 'A pod presents an earlier certificate than its Secret holds.',
    fix: 'Restart the workload, and add the annotations that `scan` suggests.',
  },
  NeedsRestart: {
    means:
      "A container got the certificate through `subPath`, an init container's copy or a variable, and the Secret has changed since.",
    fix: 'Restart the workload, and add the annotations that `scan` suggests.',
  },
  SidecarBehind: {
    means: "A pod's sidecar reports that an earlier version of the Secret is in use.",
    fix: 'Run `certferry fleet --uses secret://NAME` for the cause.',
  },
  RenewalDue: {
    means: 'The certificate has less than a sixth of its life left, or less than `--expiring`.',
    fix: 'Renew it. If cert-manager should have, run `kubectl describe certificate`.',
  },
  NoRunningPod: {
    means: 'The workload has no pod now, or one of its pods is not running.',
    fix: 'Nothing, if it is meant to be idle. A new pod starts on what the Secret holds.',
  },
  SecretNotRead: {
    means: 'The Secret could not be read, or no longer exists.',
    fix: 'Ask for `get` on Secrets in that namespace.',
  },
  KeystoreLocked: {
    means: 'The Secret holds only a keystore, and not its password.',
    fix: 'Compare the certificate that `scan --json` reports for each pod with `keytool -list`.',
  },
  PortNotSeen: {
    means: 'A port could not be reached, or did not answer.',
    fix: 'Ask for `get` and `create` on `pods/portforward`, or look at why the pod hangs.',
  },
  UseNotSeen: {
    means: "Nothing shows which version of the Secret a pod uses. A client's certificate and CAs appear on no port.",
    fix: 'Declare the TLS port in the pod, or restart the workload.',
  },
  InjectionRefused: {
    means: "This release of certferry would refuse the workload's annotations.",
    fix: 'Make the change that the message names before you upgrade the injector.',
  },
} as const satisfies ReasonTable;

export type ScanReason = keyof typeof SCAN_REASONS;
