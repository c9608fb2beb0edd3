// A pod for tests of VERIFY_ADDRESS=auto, which looks at every port and so needs a network namespace of its own.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { temporaryPaths } from '../../support/nginx.ts';
import { until } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { BACKEND_PORT, localPod } from '../../support/servers/local-pod.ts';
import { tool } from '../../support/tools.ts';

const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1' };

/** `bundles` gives each bundle's first fields. They are in the volume, under its name, when this resolves. */
export async function podWith(bundles, settings = {}) {
  const stage = scene();
  const pod = await localPod(stage);
  const sources = Object.fromEntries(
    Object.entries(bundles).map(([name, fields]) => [name, stage.folder(fields, name)]),
  );
  const listed = Object.fromEntries(
    Object.entries(sources).map(([name, { reference }]) => [name, { source: reference }]),
  );
  const all = { config: stage.config(listed), verifyAddress: 'auto', env, ...settings };
  await stage.once('init', all);

  /** Runs a program in a mount namespace that has the termination log of a container with that name. */
  function container(name, words) {
    const log = stage.path('pods', randomUUID(), 'containers', name, '0a1b2c3d');
    fs.mkdirSync(dirname(log), { recursive: true });
    fs.writeFileSync(log, '');
    const asItsUser = 'unshare --map-user=65534 --map-group=65534';
    return pod.launch([
      'unshare',
      '-rm',
      'sh',
      '-c',
      `mount --bind "$0" "$0" && exec ${asItsUser} "$@"`,
      log,
      ...words,
    ]);
  }

  return {
    stage,
    sources,
    dirOf: (name) => join(stage.dir, name),
    sidecar: async (more) => withEvidence(await pod.sidecar({ ...all, ...more })),
    once: (command, more) => stage.once(command, { ...all, ...more, wrapper: pod.wrapper }),

    async program(name, options) {
      const program = container(name, [
        process.execPath,
        join(import.meta.dirname, 'ports.mjs'),
        JSON.stringify(options),
      ]);
      await until(
        () => `${name} to listen: ${program.stderr}`,
        () => program.lines.some(({ ready }) => ready),
      );
      return Object.assign(program, {
        connections: (port) => program.lines.filter(({ connection }) => connection === port).length,
        signals: () => program.lines.filter(({ signal }) => signal).length,
      });
    },

    /** The program is the child of the process that entered the pod. */
    async end({ pid, exited }) {
      process.kill(parseInt(fs.readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')), 'SIGTERM');
      await exited;
    },

    async nginx(servers) {
      const http = `access_log off; ${temporaryPaths(stage.path())} ${servers}`;
      const config = `daemon off; error_log stderr notice; pid ${stage.path('pid')}; events {} http { ${http} }`;
      fs.writeFileSync(stage.path('nginx.conf'), config);
      const nginx = container('web', [
        tool('nginx'),
        '-e',
        'stderr',
        '-p',
        stage.path(),
        '-c',
        stage.path('nginx.conf'),
      ]);
      await until(
        () => `nginx to start: ${nginx.stderr}`,
        () => nginx.stderr.includes('start worker process '),
      );
      return Object.assign(nginx, { reloads: () => nginx.stderr.match(/SIGHUP\) received/g)?.length ?? 0 });
    },
  };
}

function withEvidence(sidecar) {
  return Object.assign(sidecar, {
    /** Without the port that the test's own way into the pod has. */
    listeners: async () => (await sidecar.status()).listeners.filter(({ port }) => port !== BACKEND_PORT),
    /** A bundle's evidence of one kind, as sorted lines of the container, the port and the result. */
    async evidence(name, kind = 'handshake') {
      const entries = (await sidecar.bundle(name)).evidence.filter((entry) => entry.kind === kind);
      return entries.map(({ container, port, result }) => [container, port, result].filter(Boolean).join(' ')).sort();
    },
    /** What the evidence of one kind says of a file. */
    async about(name, file, kind = 'reload') {
      const entries = (await sidecar.bundle(name)).evidence.filter((entry) => entry.kind === kind);
      return entries.filter(({ files }) => files.includes(file)).map(({ result }) => result);
    },
    /** Resolves once the bundle is settled on that leaf. */
    settledOn: (name, { serial }) =>
      until(
        () => `the leaf to settle:\n${sidecar.stdout.slice(-3000)}`,
        async () => {
          const { settled, certificates } = await sidecar.bundle(name);
          return settled && certificates.some((one) => one.kind === 'leaf' && one.serial === serial);
        },
      ),
  });
}
