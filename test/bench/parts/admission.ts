// What injection adds to a pod's admission, beside a webhook that only says yes.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { patchBetween } from '../../../src/inject/webhook/patch.ts';
import { PROGRAM } from '../../support/build.ts';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { NODE, NODE_FLAGS } from '../../support/image.ts';
import * as injector from '../../support/injector.ts';
import { newNamespace, writeKubeconfig } from '../../support/kube.ts';
import { until } from '../../support/processes.ts';
import { against, atMost, headline, median, memoryOf, now, percentile, report } from '../rig.ts';
import { ms } from '../speed.ts';

const PODS = Number(process.env.BENCH_PODS ?? 500);
const WARM_UP = 50;
const READ = [{ resources: ['secrets'], verbs: ['get', 'list', 'watch'] }];

export default async function admission(rig) {
  const { cluster } = rig.api;
  const ca = newCa();
  const certs = rig.path('serving');
  fs.mkdirSync(certs);
  for (const [name, text] of Object.entries(tlsFields(issue({ issuer: ca })))) rig.file(text, join(certs, name));
  const cleanups = [];

  /** Registers a server under the chart's own rules and matchConditions, for one new namespace for each of `rules`. */
  async function serve(start, ...rules) {
    const home = await newNamespace(cluster);
    const namespaces = await Promise.all(rules.map(() => newNamespace(cluster)));
    await Promise.all(namespaces.map((namespace, index) => namespace.account(rules[index], 'default')));
    const names = namespaces.map(({ name }) => name);
    const chart = await injector.renderInjector({ namespaces: names }, { namespace: home.name });
    const server = start(await injector.injectorAccount(cluster, chart, home.name));
    const { port } = await until(
      () => `a webhook: ${server.stderr}`,
      () => server.lines.find((line) => line.port),
    );
    cleanups.push(await injector.registerWebhooks(cluster, chart, port, ca.cert));
    return { server, names };
  }
  const flags = ['--image', injector.IMAGE, '--cert-dir', certs, '--listen=127.0.0.1:0', '--health-listen=127.0.0.1:0'];
  const startProgram = (program) => (account) =>
    rig.start(NODE, [...NODE_FLAGS, program, 'webhook', ...flags], {
      KUBECONFIG: writeKubeconfig(rig.path('kubeconfig'), account),
    });
  const ours = await serve(startProgram(PROGRAM), READ, []);
  const earlier = [];
  for (const { program } of rig.builds.slice(1)) earlier.push(await serve(startProgram(program), READ));
  const script = join(import.meta.dirname, '../yes-webhook.mjs');
  const startYes =
    (...patch) =>
    () =>
      rig.start(NODE, [script, certs, ...patch]);
  const yes = await serve(startYes(), []);

  const client = { ...cluster, agent: new Agent({ keepAlive: true }) };
  async function create(namespace, pod, query = '') {
    const started = now();
    const answer = await injector.submit(client, 'POST', injector.collectionOf(pod, namespace) + query, pod);
    assert(answer.object, answer.refusal);
    return { ...answer, time: now() - started };
  }
  const plain = injector.plainPod();
  const saidYes = ({ warnings }) => warnings.includes('yes');
  const has = (access) => (answer) => injector.accessOf(answer.object) === access;
  await until('both webhooks', async () => saidYes(await create(yes.names[0], plain, '?dryRun=All')));
  const { object: untouched } = await create(yes.names[0], plain, '?dryRun=All');
  const { object } = await create(ours.names[0], plain, '?dryRun=All');
  // The API server's share: it applies, validates and stores the same change, which no time was spent to work out.
  const patch = JSON.stringify(patchBetween(untouched.spec, object.spec, '/spec'));
  const canned = await serve(startYes(patch), []);
  await until('the third webhook', async () => saidYes(await create(canned.names[0], plain, '?dryRun=All')));

  const cases = [
    { namespace: ours.names[0], check: has('watch') },
    { namespace: ours.names[1], check: has('mount') },
    { namespace: yes.names[0], check: saidYes },
    { namespace: canned.names[0], check: (answer) => saidYes(answer) && has('watch')(answer) },
    ...earlier.map(({ names }) => ({ namespace: names[0], check: has('watch') })),
  ].map((entry) => ({ ...entry, times: [] }));
  // In turns, so that a busy moment falls on all alike.
  for (let round = -WARM_UP; round < PODS; round++) {
    for (const { namespace, check, times } of cases) {
      const answer = await create(namespace, plain);
      assert(check(answer));
      if (round >= 0) times.push(answer.time);
    }
  }

  const [watch, mount, bare, ready, ...before] = cases.map(({ times }) => times);
  for (const [access, times] of Object.entries({ watch, mount })) {
    const ratio = median(times) / median(bare);
    const figure = `${ms(median(times))}, yes-only webhook ${ms(median(bare))}: ${ratio.toFixed(2)}x`;
    headline(`admission with ${access} access, median`, figure, atMost(ratio, 1.5));
  }
  for (const [index, times] of before.entries())
    against(`  at ${rig.builds[index + 1].name}`, ms(median(times)), median(watch) / median(times));
  report(
    'a webhook with that patch ready-made, median',
    `${ms(median(ready))}: ${(median(ready) / median(bare)).toFixed(2)}x`,
  );
  report(
    'admission, p99',
    `${ms(percentile([...watch, ...mount], 0.99))}, yes-only webhook ${ms(percentile(bare, 0.99))}`,
  );
  report('webhook, private memory under load', `${memoryOf(ours.server).toFixed(1)} MiB`);
  client.agent.destroy();
  await Promise.all(cleanups.map((cleanup) => cleanup()));
}
