import type { ReasonTable } from './reason-entry.ts';

/** Why a source was or was not read. */
export const READ_REASONS = {
  SourcesRead: { means: 'Every source has answered.' },
  AwaitingSource: {
    means: 'A source has not answered yet.',
    fix: 'If it lasts, check network policies. In a service mesh, the proxy must start before certferry.',
  },
  Refreshing: { means: 'A refresh was asked for, and the sources have not answered it yet.' },
  SourceForbidden: {
    means: 'The service account may not read a Secret or ConfigMap. The files stay as they are.',
    fix: "Grant `get`, `list` and `watch` on that name, in the object's namespace.",
  },
  CredentialsRejected: {
    means: "The API server does not accept the pod's token.",
    fix: 'Check that the service account still exists. If it was made anew, recreate the pod.',
  },
  SourceFailed: {
    means: 'A source could not be read. The files stay as they are, and certferry tries again.',
    fix: 'If the server is unreachable, check network policies, and let a mesh proxy start before certferry. If there is no token, project one into the sidecar.',
  },
} as const satisfies ReasonTable;
