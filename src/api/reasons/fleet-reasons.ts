import type { ReasonTable } from './reason-entry.ts';

/** Why `fleet` counts a pod or a cluster as behind, beyond what its sidecar says. */
export const FLEET_REASONS = {
  ClusterUnreachable: {
    means: 'The API server of a cluster did not list its pods.',
    fix: 'Try `kubectl --context NAME get pods`.',
  },
  KubeconfigUnusable: {
    means: 'The kubeconfig does not have the context, or gives no credentials for it.',
    fix: 'Compare the name with `kubectl config get-contexts`, or log in again.',
  },
  LoginRejected: { means: 'The API server does not accept your credentials.', fix: 'Log in to that cluster again.' },
  PodsForbidden: {
    means: 'You may not list, reach or patch the pods of a namespace.',
    fix: 'Ask for the right that the message names.',
  },
  NoPodsMatch: {
    means: 'No running pod matches in a namespace or cluster that you named.',
    fix: 'Correct `-l`, `-n` or `--context`, or leave that place out.',
  },
  PodUnscheduled: { means: 'The pod has no node yet.', fix: 'See `kubectl describe pod`, or delete the pod.' },
  PodStarting: {
    means: 'Some containers of the pod have not started yet.',
    fix: 'Wait. If it lasts, see `kubectl describe pod`.',
  },
  PodTerminating: {
    means: 'The pod is being deleted, and may use its old files until it is gone.',
    fix: 'Wait. If it lasts, check its node.',
  },
  ContainerNotRunning: { means: 'A container of the pod has stopped.', fix: 'See `kubectl logs --previous`.' },
  ContainerCrashed: {
    means: 'A container failed, and has run for less than 10 s since.',
    fix: 'Wait. If it fails again, see `kubectl logs --previous`.',
  },
  SidecarUnreachable: {
    means: "The API server got no answer from the sidecar's port.",
    fix: 'Check that `LISTEN` is not off. If a firewall or a mesh keeps the API server out, ask for `get` and `create` on `pods/portforward`.',
  },
  NoSidecar: {
    means: 'A pod that you chose has no certferry sidecar.',
    fix: 'Narrow the selector, or add the sidecar.',
  },
  NotInjected: {
    means: 'The pod has `certferry/` annotations, but was created while the injector was absent.',
    fix: 'Delete the pod. If the new one has no sidecar either, check the injector.',
  },
  UsedDirectly: {
    means: 'A container gets the object of `--uses` from the kubelet, so certferry cannot tell which value it has.',
    fix: 'Name its volume in `certferry/volume`, or set `certferry/watch-env` for variables. Do it in the template, since a running pod stays as it is.',
  },
  UseUnproven: {
    means: 'A container has the new files, but nothing shows that it uses them.',
    fix: 'Restart it, or have it reloaded with `APP`, `RELOAD_URL` or `RELOAD_COMMAND`. If it does not need the files, unmount the volume. If you know that it reloads, add `--allow-unverified`.',
  },
  OldValueInUse: {
    means: 'A container is seen or known to use what was there before the change.',
    fix: 'Restart it, or follow the message.',
  },
  AwaitingEvidence: { means: 'The sidecar is still looking at the ports or at a reload.', fix: 'Add `--wait`.' },
  NotForceable: {
    means: 'The pod holds back a set, and `--force` cannot reach its sidecar.',
    fix: 'Delete the pod. A new one starts on the newest set.',
  },
  SidecarTooOld: { means: 'The sidecar does not report what the question needs.', fix: 'Upgrade it.' },
  StatusUnreadable: {
    means: 'The port answered with something other than a status that this `fleet` knows.',
    fix: "Name the sidecar's port `certferry`, or upgrade `fleet`.",
  },
  WrongPodAnswered: {
    means:
      'The answer came, or may have come, from another pod. Pods with `hostNetwork` share the ports of their node.',
    fix: 'Give each sidecar on a node its own port, and set `POD_NAME` and `POD_NAMESPACE`.',
  },
  NoSuchBundle: {
    means: 'The pod has no bundle with files, or none of the name in `--bundle`.',
    fix: 'Correct the name, or narrow the selector.',
  },
  NothingToJudge: {
    means: 'No bundle has the leaf, the CAs or the source that you asked about.',
    fix: "Narrow the selector, or write the reference as the pod's settings do.",
  },
  CertificatesUnseen: {
    means: 'A file may hold certificates that the sidecar does not report.',
    fix: 'Give the password of a store in `PASSPHRASE_FROM`, or choose another bundle with `--bundle`.',
  },
  OtherLeaf: { means: 'The pod has a leaf that is not in the file of `--serves`.', fix: 'Update its source.' },
  OtherIssuer: { means: 'The leaf does not descend from a CA in the file of `--issued-by`.', fix: 'Reissue the leaf.' },
  IssuerUnknown: {
    means: "The leaf's chain ends before it reaches any CA that is known, so `--issued-by` cannot tell.",
    fix: 'Store the intermediates after the leaf. If the missing CA is an old root, reissue the leaf.',
  },
  CaNotTrusted: {
    means: 'The pod lacks a CA of `--trusts`, or keeps it only for `CA_OVERLAP`.',
    fix: 'Add the CA to its source.',
  },
  CaStillTrusted: {
    means: 'The pod still has a CA of `--distrusts`.',
    fix: 'Remove the CA from every source and field, and wait out `CA_OVERLAP`.',
  },
  OtherSourceVersion: {
    means:
      'The files do not come from the present version, for `--uses`, or from the one in `--source-version` or a later one.',
    fix: 'Add `--wait`.',
  },
  SourceVersionUnconfirmed: {
    means:
      'The version of the files may not be the present one: `fleet` may not read the object, or a replica in AWS may lag.',
    fix: 'Add `--wait`, or give the present version in `--source-version`.',
  },
  AwaitingRefresh: { means: 'The pod has not read a source again since `--refresh`.', fix: 'Add `--wait`.' },
  AwaitingKubelet: {
    means: 'The kubelet has not updated the mounted Secret since `--refresh`.',
    fix: 'Add `--wait`.',
  },
  MountUnconfirmed: {
    means: 'The pod has `mount` access, and nothing shows that the kubelet has mounted the newest Secret.',
    fix: 'Add `--wait`. If that does not help, ask with `--serves`, or give the pod `watch` access.',
  },
  MountStale: {
    means:
      'The Secret was deleted and made again, and the kubelet still mounts the old value, as it does if that was immutable.',
    fix: 'Replace the pod, once no pod on its node mounts the old value. Better, give an immutable Secret a new name for each value.',
  },
  BundleSkipped: {
    means: 'Warning: a bundle that is not required has no files and an error. It is left out of the verdict.',
    fix: 'Correct what the message names.',
  },
  PodNotReady: {
    means: 'The pod runs but is not ready, so it is unverified.',
    fix: 'Check whether the new values are the cause. If the pod is a standby that is never ready, add `--allow-unverified`.',
  },
  PodsWithoutSidecar: {
    means: 'Warning: some pods have no sidecar, so their certificates are not in the list.',
    fix: 'Run `certferry scan`.',
  },
  OtherNamespacesUnseen: {
    means:
      'Warning: with `-n`, `--uses` looks for readers only there. A pod in another namespace may use the value too.',
    fix: 'Leave `-n` out, and write `secret://NAMESPACE/NAME`.',
  },
  InitOnlyPods: {
    means: "Warning: some pods have only certferry's init container. They keep their first files and cannot be asked.",
    fix: 'Restart them after each change.',
  },
} as const satisfies ReasonTable;
