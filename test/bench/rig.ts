// What the measurements share: servers, a memory-backed folder, and ways to start and weigh processes.
import fs from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { variableOf } from '../../src/config/settings.ts';
import { startApiServer } from '../support/api-server.ts';
import { issue, newCa, newKey, tlsFields } from '../support/certs.ts';
import { NODE } from '../support/image.ts';
import { newNamespace, toData, writeKubeconfig } from '../support/kube.ts';
import { asInCluster } from '../support/mounts.ts';
import { awsAccount, startMoto } from '../support/moto.ts';
import { launch, until } from '../support/processes.ts';

export const now = () => Number(process.hrtime.bigint()) / 1e6;
export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const median = (values) => percentile(values, 0.5);

/** Private memory, in MiB. */
export const memoryOf = ({ pid }) =>
  Number(/Pss_Anon: +(\d+)/.exec(fs.readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]) / 1024;

/** Long enough for V8 and Go to give back what they needed to start. */
export const settle = () => sleep(30_000);

export { against, atMost, compare, headline, report } from './results.ts';

export const ca = newCa('root', { type: 'rsa' });
const keys = Array.from({ length: 4 }, () => newKey('rsa'));
let issued = 0;

/** What cert-manager issues by default: RSA-2048, with its CA. */
export const newFields = () => tlsFields(issue({ issuer: ca, key: keys[issued++ % keys.length] }), ca);

/** `builds` are the programs to measure, the working tree's first. `quick` asks a part for fewer samples. */
export async function startRig({ builds, quick }) {
  const root = fs.mkdtempSync('/dev/shm/certferry-bench-');
  const [api, moto] = await Promise.all([startApiServer(), startMoto()]);
  const namespace = await newNamespace(api.cluster);
  const account = await namespace.account([{ resources: ['secrets'], verbs: ['get', 'list', 'watch'] }]);
  const [own, declared] = [await awsAccount(moto.url), await awsAccount(moto.url)];
  const agent = new Agent({ keepAlive: true, ca: api.cluster.ca });
  let count = 0;
  const path = (name) => join(root, `${name}-${++count}`);
  const kubeconfig = (overrides) => writeKubeconfig(path('kubeconfig'), { ...account, ...overrides });
  const file = (content, name = path('file')) => (fs.writeFileSync(name, content), name);
  // Every process starts the same way, and certferry finds its token as it does in a pod.
  let holder;
  const inPod = await asInCluster({ launch: (...args) => (holder = launch(...args)) }, account);
  const baseEnv = {
    ...inPod.env,
    ...own.keys,
    AWS_ENDPOINT_URL: moto.url,
    AWS_REGION: 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
  };

  /** Replaces a Secret over an open connection, and gives the time just before the request. */
  async function rotate(name, fields = newFields(), labels) {
    const body = JSON.stringify({ metadata: { name, labels }, data: toData(fields) });
    const headers = { authorization: `Bearer ${api.cluster.token}`, 'content-type': 'application/json' };
    const started = now();
    await new Promise((resolve, reject) => {
      request(`${api.cluster.server}${namespace.core}/secrets/${name}`, { method: 'PUT', agent, headers })
        .on('response', (reply) => reply.resume().on('end', resolve))
        .on('error', reject)
        .end(body);
    });
    return started;
  }

  const shared = { api, moto, account, namespace, declared, builds, quick, path, file, kubeconfig, rotate };
  return {
    /** The rig as one part sees it. Its `clear` ends that part's processes and no others. */
    scope: () => ({ ...shared, ...processesFor({ wrapper: inPod.wrapper, baseEnv, root, path, builds }) }),

    async stop() {
      await Promise.all([api.stop(), moto.stop(), holder.stop()]);
      agent.destroy();
      fs.rmSync(root, { recursive: true });
    },
  };
}

function processesFor({ wrapper: [enter, ...words], baseEnv, root, path, builds }) {
  const children = [];
  function start(command, args, env) {
    children.push(launch(enter, [...words, command, ...args], { env: { PATH: process.env.PATH, HOME: root, ...env } }));
    return children.at(-1);
  }

  function certferry(command, { env, build = builds[0], ...settings }) {
    const all = { dir: path('volume'), listen: '127.0.0.1:0', ...settings };
    const variables = Object.fromEntries(Object.entries(all).map(([key, value]) => [variableOf(key), value]));
    const child = start(NODE, [...build.flags, build.program, command], { ...baseEnv, ...variables, ...env });
    return Object.assign(child, { dir: all.dir, build });
  }

  async function sidecar(settings) {
    const child = certferry('run', settings);
    const { port } = await until(
      () => `certferry: ${child.stderr}`,
      () => child.lines.find(({ msg }) => msg === 'started'),
      { interval: 5 },
    );
    const get = (route) => fetch(`http://127.0.0.1:${port}${route}`);
    await until('readiness', async () => (await get('/readyz')).ok, { interval: 20, timeout: 200_000 });
    return Object.assign(child, { get });
  }

  return {
    start,
    certferry,
    sidecar,
    /** A sidecar of each build, with the same settings. */
    sidecars: (settings) => Promise.all(builds.map((build) => sidecar({ ...settings, build }))),

    /** A process that prints the time of each event, on the clock that all processes share. */
    async timer(...args) {
      const timer = start(NODE, [join(import.meta.dirname, 'timer.mjs'), ...args]);
      await until(
        () => `the timer: ${timer.stderr}`,
        () => timer.lines.length,
      );
      return Object.assign(timer, {
        after: async (time) => (await until('an event', () => timer.lines.find((at) => at > time))) - time,
      });
    },

    clear: () => Promise.all(children.splice(0).map((child) => child.stop('SIGKILL'))),
  };
}
