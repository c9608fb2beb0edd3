import { closeSync, constants, openSync, writeSync } from 'node:fs';

// The kubelet mounts this file, keeps 4,096 bytes of it, and shows them in `kubectl describe pod`.
const TERMINATION_LOG = '/dev/termination-log';
const LONGEST = 4000;

export function writeTerminationMessage(text: string): void {
  try {
    const descriptor = openSync(TERMINATION_LOG, constants.O_WRONLY | constants.O_TRUNC);
    writeSync(descriptor, Buffer.from(text).subarray(0, LONGEST));
    closeSync(descriptor);
  } catch {
    // Outside a pod there is no such file, and the log says the same.
  }
}
