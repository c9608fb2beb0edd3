// Private mounts, in a user and mount namespace of the test's own.
import { spawnSync } from 'node:child_process';
import { describeIf } from './needs.ts';
import { output, until } from './processes.ts';

const available = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'tmpfs', '/mnt']).status === 0;

export const needsNamespaces = () => describeIf(available, 'user namespaces are not allowed here');

export async function privateMounts(stage) {
  const holder = stage.launch('unshare', ['-rm', 'sh', '-c', 'echo ready; exec cat']);
  await until('the namespace', () => holder.stdout);
  const wrapper = ['nsenter', '-t', String(holder.pid), '-U', '-m', '--preserve-credentials'];
  return {
    /** Put before a command to run it inside. */
    wrapper,
    mount: (...args) => output(wrapper[0], [...wrapper.slice(1), 'mount', '-n', ...args]),
    /** The way to a path inside, from outside. */
    inside: (path) => `/proc/${holder.pid}/root${path}`,
  };
}
