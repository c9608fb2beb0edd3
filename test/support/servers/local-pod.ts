// A pod without a cluster. It has its own processes, so a server can be signalled by its real name. It has its own
// network with nothing but loopback, so a server opens all its usual ports and can reach nothing else. Its user is not
// root, as databases insist.
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';
import { clientEnvironment } from '../../../src/apps/client-script.ts';
import { companionCommand } from '../../../src/apps/companion-script.ts';
import { freePort, launch, output, until } from '../processes.ts';

export const BACKEND_PORT = 8081;

async function startNamespaces(stage) {
  const user = ['--map-user=65534', '--map-group=65534', '--keep-caps'];
  // Like a pod's pause container, the shell reaps orphans.
  const script = `ip link set lo up && echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start && echo up
    sleep infinity & wait`;
  const pause = launch('unshare', [...user, '--net', '--pid', '--mount-proc', '--kill-child', 'sh', '-c', script]);
  // This comes before the scene's own end, and takes every process inside with it.
  onTestFinished(() => void pause.child.kill('SIGKILL'));
  await until(
    () => `the namespaces: ${pause.stderr}`,
    () => pause.stdout,
  );
  const pid = fs.readFileSync(`/proc/${pause.pid}/task/${pause.pid}/children`, 'utf8').trim();
  const spaces = ['--user', '--net', '--pid', '--mount'];
  return ['nsenter', '--target', pid, ...spaces, '--preserve-credentials', 'env', '-C', stage.path()];
}

/** Gives a function that connects to a port inside the pod. */
async function startGateway(launchInside) {
  const words = [process.execPath, join(import.meta.dirname, 'gateway.mjs'), String(BACKEND_PORT)];
  const gateway = launchInside(words, {}, { stdio: ['pipe', 'pipe', 'pipe', 'ipc'] });
  await until(
    () => `the gateway: ${gateway.stderr}`,
    () => gateway.stdout,
  );
  const waiting = new Map();
  let count = 0;
  gateway.child.on('message', ({ id, code }, socket) => {
    waiting.get(id)(socket, code);
    waiting.delete(id);
  });
  gateway.child.on('disconnect', () => waiting.forEach((answer) => answer(undefined, 'the pod has ended')));
  return (port) =>
    new Promise((resolve, reject) => {
      waiting.set(++count, (socket, code) => (socket ? resolve(socket) : reject(new Error(`${code} at ${port}`))));
      gateway.child.send({ id: count, port }, (error) => error && reject(error));
    });
}

export async function localPod(stage) {
  const wrapper = await startNamespaces(stage);
  const inside = (words, env, options) => [
    wrapper[0],
    [...wrapper.slice(1), ...words],
    { env: { PATH: process.env.PATH, HOME: stage.path(), ...env }, ...options },
  ];
  const launchInside = (words, env, options) => stage.launch(...inside(words, env, options), 'SIGKILL');
  const connect = await startGateway(launchInside);

  return {
    /** The words that run a program inside. */
    wrapper,
    connect,
    run: (words, env) => output(...inside(words, env)),
    launch: launchInside,

    /** Runs a sidecar in the pod. Its port is forwarded, so the test can ask it as any other. */
    async sidecar(settings) {
      const port = await freePort();
      const forward = async (outer) => {
        const inner = await connect(port).catch(() => void outer.destroy());
        if (inner) pipeline(outer, inner, outer, () => {});
      };
      const server = createServer((outer) => void forward(outer.on('error', () => {})));
      await once(server.listen(port, '127.0.0.1'), 'listening');
      stage.after(() => void server.close());
      return stage.run({ logLevel: 'debug', ...settings, wrapper, listen: `127.0.0.1:${port}` });
    },

    /** What injection adds for `reload-in`, from the settings of a bundle. */
    companion(spec, env, places) {
      fs.mkdirSync(spec.reloadPipes, { recursive: true });
      const variables = clientEnvironment(spec, { dir: spec.dir, ...places });
      return launchInside(
        companionCommand(spec.reloadPipes, spec.reloadCommand),
        { ...env, ...variables },
        { detached: true },
      );
    },
  };
}
