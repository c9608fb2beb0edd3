import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rootCertificates } from 'node:tls';
import { until } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { atMost, compare, headline, median, memoryOf, newFields, now, report, settle } from './rig.ts';
import { NODE } from '../support/image.ts';
import { startVault } from './vault.ts';

export const mib = (value) => `${value.toFixed(1)} MiB`;

export const peakOf = ({ pid }) =>
  Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

export async function memory(rig) {
  const fields = newFields();
  await Promise.all([rig.namespace.putSecret('memory', fields), rig.declared.put('memory', fields)]);
  await rig.namespace.putSecret('roots', { ...fields, 'ca.crt': rootCertificates.join('\n') });
  const vault = (await startVault(rig, fields))();
  await until('Vault Agent', vault.rendered);
  const bare = rig.start(NODE, ['-e', 'setInterval(() => {}, 1e6)']);
  const role = { source: 'aws-sm://memory', roleArn: rig.declared.roleArn };
  // Two like processes differ by some hundred kB, so the figure that matters most is a median.
  const secrets = [];
  while (secrets.length < 5) secrets.push(await rig.sidecars({ source: 'secret://memory' }));
  const aws = await rig.sidecars(role);
  const config = rig.file(JSON.stringify({ bundles: { a: { source: 'secret://roots' }, b: role } }));
  const everything = await rig.sidecars({ config, formats: 'combined,der,pkcs12,env' });
  await Promise.all(everything.map((sidecar) => sidecar.get('/metrics')));
  await settle();
  const peer = memoryOf(vault);
  const weigh = (sidecars, limit) =>
    sidecars.map((sidecar) => {
      const value = memoryOf(sidecar);
      const figure = limit
        ? `${mib(value)}, Vault Agent ${mib(peer)}: ${(value / peer).toFixed(3)}x`
        : `${mib(value)}, peak resident ${mib(peakOf(sidecar))}`;
      return { build: sidecar.build, value, figure, verdict: limit && atMost(value / peer, limit) };
    });
  const middleOf = (index) =>
    secrets.map((sidecars) => sidecars[index]).toSorted((one, other) => memoryOf(one) - memoryOf(other))[2];
  const secret = rig.builds.map((_, index) => middleOf(index));
  compare('idle memory, one Secret', weigh(secret, 0.2), headline);
  compare('idle memory, one AWS secret under a role', weigh(aws, 0.3), headline);
  compare('idle memory, both, every format and public roots', weigh(everything));
  report('idle memory, Node alone', mib(memoryOf(bare)));
}

/** Memory rises and falls with each collection, so one sample would be luck. */
async function medianMemories(sidecars, seconds) {
  const samples = [];
  while (samples.length < seconds) samples.push(await sleep(1000).then(() => sidecars.map(memoryOf)));
  return sidecars.map((_, index) => median(samples.map((sample) => sample[index])));
}

/** Twenty bundles rotate together, since one swaps at most once a second. */
export async function growth(rig) {
  const names = Array.from({ length: 20 }, (_, index) => `growth-${index}`);
  await Promise.all([
    ...names.map((name) => rig.namespace.putSecret(name, newFields())),
    rig.declared.put('growth', newFields()),
  ]);
  const bundles = Object.fromEntries(names.map((name) => [name, { source: `secret://${name}` }]));
  const swapping = await rig.sidecars({ config: rig.file(JSON.stringify({ bundles })) });
  // This one also polls AWS without a pause, which shows a leak there.
  const proxy = await startProxy(rig.moto.url);
  const aws = { source: 'aws-sm://growth', roleArn: rig.declared.roleArn };
  const config = rig.file(JSON.stringify({ bundles: { ...bundles, aws } }));
  const polling = await rig.sidecar({ config, pollInterval: '50ms', env: { AWS_ENDPOINT_URL: proxy.url } });
  const swapsOf = async (sidecar) =>
    (await (await sidecar.get('/status')).json()).bundles.reduce((total, { swaps }) => total + swaps, 0);

  async function exercise(rounds) {
    for (let round = 0; round < rounds; round++)
      await Promise.all([sleep(1100), ...names.map((name) => rig.rotate(name))]);
    const [memory, ...memories] = await medianMemories([polling, ...swapping], rig.quick ? 15 : 30);
    const swaps = await swapsOf(polling);
    await sleep(100);
    return {
      memory,
      swaps,
      polls: proxy.seen('GetSecretValue').length,
      descriptors: fs.readdirSync(`/proc/${polling.pid}/fd`).length,
      generations: names.flatMap((name) =>
        fs.readdirSync(join(polling.dir, name)).filter((entry) => /^\.\.\d/.test(entry)),
      ).length,
      memories,
    };
  }
  await settle();
  const rested = swapping.map(memoryOf);
  const [warm, end] = [await exercise(15), await exercise(rig.quick ? 35 : 50)];
  proxy.close();

  compare(
    `memory after ${await swapsOf(swapping[0])} swaps of 20 bundles`,
    end.memories.map((value, index) => ({
      build: rig.builds[index],
      value,
      figure: `${mib(value)}, itself idle ${mib(rested[index])}: ${(value / rested[index]).toFixed(2)}x`,
      verdict: atMost(value / rested[index], 1.5),
    })),
    headline,
  );
  const more = (key) => end[key] - warm[key];
  report(
    `growth over ${more('swaps')} swaps and ${more('polls')} AWS polls`,
    `${mib(more('memory'))}, from ${mib(warm.memory)}`,
    atMost(more('memory'), 5, ' MiB'),
  );
  report(
    '  more descriptors, more generations',
    `${more('descriptors')}, ${more('generations')}`,
    atMost(Math.max(more('descriptors'), more('generations')), 0, ''),
  );
}

const cpuMillisecondsOf = ({ pid }) =>
  fs
    .readdirSync(`/proc/${pid}/task`)
    .reduce((total, task) => total + parseInt(fs.readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8')) / 1e6, 0);

/** Five minutes hold one whole resync, and the chart's liveness probes. */
export async function idle(rig) {
  await Promise.all([rig.namespace.putSecret('idle', newFields()), rig.declared.put('idle', newFields())]);
  const proxy = await startProxy(rig.account.server, { ca: rig.account.ca });
  const sidecars = {
    Secret: await rig.sidecars({ source: 'secret://idle' }),
    'AWS secret': await rig.sidecars({ source: 'aws-sm://idle', roleArn: rig.declared.roleArn }),
  };
  await rig.sidecar({
    source: 'secret://idle',
    resyncInterval: '10s',
    env: { KUBECONFIG: rig.kubeconfig({ server: proxy.url, ca: proxy.ca }) },
  });
  await settle();
  const all = Object.values(sidecars).flat();
  const [started, requests] = [now(), proxy.requests.length];
  const before = new Map(all.map((sidecar) => [sidecar, cpuMillisecondsOf(sidecar)]));
  const probes = rig.quick ? 2 : 10;
  for (let probe = 1; probe <= probes; probe++) {
    await Promise.all(all.map((sidecar) => sidecar.get('/healthz')));
    await sleep(started + probe * 30_000 - now());
  }
  for (const [name, ofEachBuild] of Object.entries(sidecars)) {
    const results = ofEachBuild.map((sidecar) => {
      const value = ((cpuMillisecondsOf(sidecar) - before.get(sidecar)) / (now() - started)) * 100;
      const figure = `${value.toFixed(3)}% of a core, at ${mib(memoryOf(sidecar))}`;
      return { build: sidecar.build, value, figure, verdict: atMost(value, 0.1, '%') };
    });
    compare(`CPU over ${probes * 30} idle seconds, one ${name}`, results, name === 'Secret' ? headline : report);
  }
  const rate = (proxy.requests.length - requests) / (probes * 3);
  report('API requests per Secret and resync', rate.toFixed(2), atMost(rate, 2, ''));
  proxy.close();
}
