import type { ReasonTable } from './reason-entry.ts';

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
