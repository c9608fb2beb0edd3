// Private mounts, in a user and mount namespace of the test's own.
import { mkdirSync, realpathSync, writeFileSync } from 'node:fs';
import { output, until } from './processes.ts';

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

/** Mounts a service account's files where a pod has them. Gives what makes a process believe that it is in that pod. */
export async function asInCluster(stage, { server, ca, token, namespace }) {
  const mounts = await privateMounts(stage);
  await mounts.mount('-t', 'tmpfs', 'tmpfs', '/var/run');
  const folder = mounts.inside(`${realpathSync('/var/run')}/secrets/kubernetes.io/serviceaccount`);
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries({ token, 'ca.crt': ca, namespace }))
    writeFileSync(`${folder}/${name}`, content);
  const { hostname, port } = new URL(server);
  return {
    wrapper: mounts.wrapper,
    env: {
      KUBECONFIG: undefined,
      KUBERNETES_SERVICE_HOST: hostname.replace(/[[\]]/g, ''),
      KUBERNETES_SERVICE_PORT: port,
    },
  };
}
