// refreshMounts in a large cluster: its memory, how soon it annotates the pods of one Secret, and admission meanwhile.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { Agent } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { PROGRAM } from '../../support/build.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { NODE, NODE_FLAGS } from '../../support/image.ts';
import * as injector from '../../support/injector.ts';
import { newNamespace, toData, writeKubeconfig } from '../../support/kube.ts';
import { until } from '../../support/processes.ts';
import { MOUNTS_VERSION, mountingPod, refresherAccount, startRefresher } from '../../support/refresh-mounts.ts';
import { atMost, headline, median, newFields, now, report } from '../rig.ts';
import { ms } from '../speed.ts';

const WRITERS = 8;

/** The most resident memory that it has had, Node's own code included, in MiB. */
const peakMemoryOf = ({ pid }) =>
  Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

/** Makes `count` pods and Secrets. A tenth of the pods share web-tls, and each of the others has its own Secret. */
async function populate(client, namespace, count) {
  const data = toData(newFields());
  let next = 0;
  async function create(resource, object) {
    const { refusal } = await injector.submit(client, 'POST', `${namespace.core}/${resource}`, object);
    assert(!refusal, refusal);
  }
  async function write() {
    for (let index = next++; index < count; index = next++) {
      const secret = index === 0 ? 'web-tls' : `tls-${index}`;
      const own = index < count / 10 ? {} : { volume: '', source: `secret://${secret}` };
      await create('secrets', { metadata: { name: secret }, data });
      await create('pods', mountingPod(`web-${index}`, own));
    }
  }
  await Promise.all(Array.from({ length: WRITERS }, write));
}

/** Gives a function that has one pod admitted as a dry run, and gives the time that took. */
async function startWebhook(rig, client) {
  const { cluster } = rig.api;
  const [home, namespace] = [await newNamespace(cluster), await newNamespace(cluster)];
  await namespace.account([], 'default');
  const [ca, certs] = [newCa(), rig.path('serving')];
  fs.mkdirSync(certs);
  for (const [name, text] of Object.entries(tlsFields(issue({ issuer: ca })))) rig.file(text, `${certs}/${name}`);
  const chart = await injector.renderInjector({ namespaces: [namespace.name] }, { namespace: home.name });
  const KUBECONFIG = writeKubeconfig(rig.path('kubeconfig'), await injector.injectorAccount(cluster, chart, home.name));
  const flags = ['--image', injector.IMAGE, '--cert-dir', certs, '--listen=127.0.0.1:0', '--health-listen=127.0.0.1:0'];
  const webhook = rig.start(NODE, [...NODE_FLAGS, PROGRAM, 'webhook', ...flags], { KUBECONFIG });
  const { port } = await until('the webhook', () => webhook.lines.find((line) => line.port));
  const remove = await injector.registerWebhooks(cluster, chart, port, ca.cert);
  async function admit() {
    const started = now();
    const { object } = await injector.submit(client, 'POST', `${namespace.core}/pods?dryRun=All`, injector.plainPod());
    assert(injector.sidecarsOf(object).length > 0);
    return now() - started;
  }
  await until('an admission', admit);
  return { admit, remove };
}

async function timesOf(admit, goesOn) {
  const times = [];
  while (goesOn(times.length)) times.push(await admit());
  return times;
}

export default async function refreshMounts(rig) {
  const count = rig.quick ? 1000 : 10_000;
  const sharing = count / 10;
  const { cluster } = rig.api;
  const client = { ...cluster, agent: new Agent({ keepAlive: true }) };
  const namespace = await newNamespace(cluster);
  await namespace.account([], 'default');
  await populate(client, namespace, count);

  const { account, args } = await refresherAccount(cluster, [namespace.name]);
  const KUBECONFIG = writeKubeconfig(rig.path('kubeconfig'), account);
  const spawn = (flags) => rig.start(NODE, [...NODE_FLAGS, PROGRAM, 'refresh-mounts', ...flags], { KUBECONFIG });
  const launched = now();
  const { program, ready, metric } = await startRefresher(spawn, args);
  await ready();
  assert.equal(await metric('pods'), count);
  report(`refreshMounts ready with ${count} pods`, ms(now() - launched));

  // In turns, with its process stopped and running, so that a busy moment falls on both alike.
  const { admit, remove } = await startWebhook(rig, client);
  await timesOf(admit, (done) => done < 100);
  const times = { SIGSTOP: [], SIGCONT: [] };
  for (let round = 0; round < 10; round++) {
    for (const signal of Object.keys(times)) {
      program.child.kill(signal);
      times[signal].push(...(await timesOf(admit, (done) => done < 30)));
    }
  }
  const [without, beside] = [median(times.SIGSTOP), median(times.SIGCONT)];
  const compared = (time) => `${ms(time)}, without it ${ms(without)}: ${(time / without).toFixed(2)}x`;
  headline('admission beside refreshMounts, median', compared(beside), atMost(beside / without, 1.1));

  const started = now();
  const version = await namespace.putSecret('web-tls', newFields());
  let took;
  const annotating = (async () => {
    while ((await metric('writes_total{result="written"}')) < sharing && now() - started < 120_000) await sleep(100);
    took = (now() - started) / 1000;
  })();
  const during = median(await timesOf(admit, () => took === undefined));
  await annotating;
  const last = await namespace.call('GET', `${namespace.core}/pods/web-${sharing - 1}`);
  assert.equal(last.metadata.annotations[MOUNTS_VERSION], version);
  assert.equal(await metric('writes_total{result="written"}'), sharing);
  headline(`${sharing} pods of one Secret annotated`, `${took.toFixed(1)} s`, atMost(took, 30, ' s'));
  headline('  admission while they are, median', compared(during), atMost(during / without, 1.1));

  const peak = peakMemoryOf(program);
  headline(
    `refreshMounts, peak memory with ${count} pods and Secrets`,
    `${peak.toFixed(0)} MiB`,
    atMost(peak, 150, ' MiB'),
  );
  await remove();
  await program.stop();
  // Later parts list the pods and Secrets of all namespaces.
  await namespace.call('DELETE', `${namespace.core}/pods?gracePeriodSeconds=0`).catch(() => {});
  await namespace.call('DELETE', `${namespace.core}/secrets`).catch(() => {});
  client.agent.destroy();
}
