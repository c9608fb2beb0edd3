import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rootCertificates } from 'node:tls';
import { until } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { atMost, median, memoryOf, newFields, now, report, settle } from './rig.ts';
import { NODE, NODE_FLAGS } from '../support/image.ts';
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
  const bare = rig.start(NODE, [...NODE_FLAGS, '-e', 'setInterval(() => {}, 1e6)']);
  const secret = await rig.sidecar({ source: 'secret://memory' });
  const aws = await rig.sidecar({ source: 'aws-sm://memory', roleArn: rig.declared.roleArn });
  const config = rig.file(
    JSON.stringify({
      bundles: { a: { source: 'secret://roots' }, b: { source: 'aws-sm://memory', roleArn: rig.declared.roleArn } },
    }),
  );
  const everything = await rig.sidecar({ config, formats: 'combined,der,pkcs12,env' });
  await everything.get('/metrics');
  await settle();
  for (const [name, sidecar, limit] of [
    ['one Secret', secret, 0.25],
    ['one AWS secret under a role', aws, 0.3],
  ]) {
    const ratio = memoryOf(sidecar) / memoryOf(vault);
    report(
      `idle memory, ${name}`,
      `${mib(memoryOf(sidecar))}, Vault Agent ${mib(memoryOf(vault))}: ${ratio.toFixed(3)}x`,
      atMost(ratio, limit),
    );
  }
  report('idle memory, Node alone', mib(memoryOf(bare)));
  report(
    'idle memory, every source and format',
    `${mib(memoryOf(everything))}; peak resident ${mib(peakOf(everything))}`,
  );
}

/** Twenty bundles rotate together, since one swaps at most once a second. */
export async function growth(rig) {
  const names = Array.from({ length: 20 }, (_, index) => `growth-${index}`);
  await Promise.all([
    ...names.map((name) => rig.namespace.putSecret(name, newFields())),
    rig.declared.put('growth', newFields()),
  ]);
  const proxy = await startProxy(rig.moto.url);
  const bundles = Object.fromEntries(names.map((name) => [name, { source: `secret://${name}` }]));
  const config = rig.file(
    JSON.stringify({ bundles: { ...bundles, aws: { source: 'aws-sm://growth', roleArn: rig.declared.roleArn } } }),
  );
  const sidecar = await rig.sidecar({ config, pollInterval: '50ms', env: { AWS_ENDPOINT_URL: proxy.url } });
  async function exercise(rounds) {
    for (let round = 0; round < rounds; round++)
      await Promise.all([sleep(1100), ...names.map((name) => rig.rotate(name))]);
    // The polls go on, and memory rises and falls with each collection, so one sample would be luck.
    const samples = [];
    while (samples.length < 30) samples.push(await sleep(1000).then(() => memoryOf(sidecar)));
    const { bundles: states } = await (await sidecar.get('/status')).json();
    await sleep(100);
    return {
      memory: median(samples),
      swaps: states.reduce((total, { swaps }) => total + swaps, 0),
      polls: proxy.seen('GetSecretValue').length,
      descriptors: fs.readdirSync(`/proc/${sidecar.pid}/fd`).length,
      generations: names.flatMap((name) =>
        fs.readdirSync(join(sidecar.dir, name)).filter((entry) => /^\.\.\d/.test(entry)),
      ).length,
    };
  }
  const [warm, end] = [await exercise(15), await exercise(50)];
  proxy.close();
  const [grown, swaps, polls, descriptors, generations] = Object.keys(warm).map((key) => end[key] - warm[key]);
  report(
    `growth over ${swaps} swaps and ${polls} polls`,
    `${mib(grown)}, from ${mib(warm.memory)}`,
    atMost(grown, 5, ' MiB'),
  );
  report(
    '  more descriptors, more generations',
    `${descriptors}, ${generations}`,
    atMost(Math.max(descriptors, generations), 0, ''),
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
    Secret: await rig.sidecar({ source: 'secret://idle' }),
    'AWS secret': await rig.sidecar({ source: 'aws-sm://idle', roleArn: rig.declared.roleArn }),
  };
  await rig.sidecar({
    source: 'secret://idle',
    resyncInterval: '10s',
    env: { KUBECONFIG: rig.kubeconfig({ server: proxy.url, ca: proxy.ca }) },
  });
  await settle();
  const [started, requests, before] = [now(), proxy.requests.length, Object.values(sidecars).map(cpuMillisecondsOf)];
  for (let probe = 1; probe <= 10; probe++) {
    await Promise.all(Object.values(sidecars).map((sidecar) => sidecar.get('/healthz')));
    await sleep(started + probe * 30_000 - now());
  }
  for (const [index, [name, sidecar]] of Object.entries(sidecars).entries()) {
    const share = ((cpuMillisecondsOf(sidecar) - before[index]) / (now() - started)) * 100;
    report(
      `idle CPU, one ${name}`,
      `${share.toFixed(3)}% of a core, at ${mib(memoryOf(sidecar))}`,
      atMost(share, 0.1, '%'),
    );
  }
  const rate = (proxy.requests.length - requests) / 30;
  report('API requests per Secret and resync', rate.toFixed(2), atMost(rate, 2, ''));
  proxy.close();
}
