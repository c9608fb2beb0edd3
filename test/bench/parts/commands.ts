// Each command that needs no pods, from its start to its exit: on one thing, on many, and on ten times as many.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/build.ts';
import { issue, newCa, newKey, tlsFields } from '../../support/certs.ts';
import { NODE } from '../../support/image.ts';
import { atMost, headline, median, now, report } from '../rig.ts';

const SIZES = [1, 100, 1000];
const seconds = (time) => (time / 1000).toFixed(2);

/** A team's manifests: the manual's example, with its comments, and an object that is none of certferry's business. */
function manifestsOf(count) {
  const example = fs.readFileSync(join(ROOT, 'docs/examples/web.yaml'), 'utf8');
  const service = (name) =>
    `apiVersion: v1\nkind: Service\nmetadata: { name: ${name} }\nspec: { ports: [{ port: 443 }] }\n`;
  const team = (name) => `${example.replace(/\bweb\b/g, name)}---\n${service(name)}`;
  return Array.from({ length: count }, (_, index) => team(`team${index}`)).join('---\n');
}

/** Every second team has a CA of its own. The others have none, as with a public issuer. */
async function storeSecrets({ namespace }, count) {
  const key = newKey();
  for (let from = 0; from < count; from += 20) {
    const stored = Array.from({ length: 20 }, (_, offset) => {
      const issuer = newCa(`team${from + offset}`);
      const fields = tlsFields(issue({ issuer, key }), offset % 2 === 0 ? issuer : undefined);
      return namespace.putSecret(`command-${from + offset}`, fields);
    });
    await Promise.all(stored);
  }
}

export default async function commands(rig) {
  const sizes = rig.quick ? SIZES.map((size) => Math.ceil(size / 10)) : SIZES;
  const [{ program }] = rig.builds;
  async function timeOf(start) {
    const times = [];
    while (times.length < 3) {
      const started = now();
      const child = start();
      assert.equal(await child.exited, 0, child.stderr + child.stdout.slice(-2000));
      times.push(now() - started);
    }
    return median(times);
  }
  const run = (...args) => timeOf(() => rig.start(NODE, [program, ...args]));

  await storeSecrets(rig, sizes.at(-1));
  const times = { inject: [], init: [], check: [], status: [] };
  for (const size of sizes) {
    times.inject.push(await run('inject', '--image', 'certferry', '-f', rig.file(manifestsOf(size))));
    const bundles = Array.from(
      { length: size },
      (_, index) => `  team${index}: { source: secret://command-${index} }\n`,
    );
    const config = rig.file(`bundles:\n${bundles.join('')}`);
    times.init.push(await timeOf(() => rig.certferry('init', { config })));
    const sidecar = await rig.sidecar({ config });
    for (const command of ['check', 'status'])
      times[command].push(await timeOf(() => rig.certferry(command, { config, dir: sidecar.dir })));
    await rig.clear();
  }

  const counts = sizes.map((size) => size.toLocaleString('en')).join(', ');
  for (const [command, [small, large, tenfold]] of Object.entries(times)) {
    const figure = `${[small, large, tenfold].map(seconds).join(', ')} s: ${(tenfold / large).toFixed(1)}x for the last step`;
    headline(
      `${command}, for ${counts} ${command === 'inject' ? 'workloads' : 'bundles'}`,
      figure,
      atMost(tenfold / large, 10),
    );
  }
  const bare = await timeOf(() => rig.start(NODE, ['-e', '0']));
  for (const args of [['--help'], ['completion', 'bash']])
    report(args.join(' '), `${seconds(await run(...args))} s, Node alone ${seconds(bare)} s`);
}
