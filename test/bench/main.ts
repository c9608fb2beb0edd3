// Measures certferry and its peers in one run.
import { existsSync, readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, join } from 'node:path';
import { Command } from 'commander';
import build, { PROGRAM } from '../support/build.ts';
import { NODE, NODE_FLAGS, imageFlags } from '../support/image.ts';
import { output } from '../support/processes.ts';
import { installTools, tool } from '../support/tools.ts';
import { buildCommit } from './earlier-commit.ts';
import { growth, idle, memory } from './footprint.ts';
import { pod } from './pod.ts';
import { currentPart, report, writeResults } from './results.ts';
import { now, startRig } from './rig.ts';
import { bundles, herd } from './scale.ts';
import { init, latency, parsers } from './speed.ts';

const PARTS = { latency, init, memory, growth, idle, bundles, herd, parsers, pod };
// Each parts/NAME.ts is a part too: its default export takes the rig.
const FOLDER = join(import.meta.dirname, 'parts');
for (const file of existsSync(FOLDER) ? readdirSync(FOLDER).filter((name) => name.endsWith('.ts')) : [])
  PARTS[basename(file, '.ts')] = async (rig) => (await import(join(FOLDER, file))).default(rig);

/** These need real pods. The others run outside a cluster, where no kubelet competes for the CPU. */
const WITH_PODS = ['pod', 'pod-start', 'fleet-forward', 'scan-forward'];
const place = process.env.TEST_KUBECONFIG ? 'pods' : 'processes';
const possible = Object.keys(PARTS).filter((name) => WITH_PODS.includes(name) === (place === 'pods'));

const QUICK = ['latency', 'init', 'memory', 'growth'];
/** The first to run, while `idle` waits behind them. The parts of one group run side by side. */
const LIGHT_GROUPS = [
  // These weigh processes and time nothing.
  ['memory', 'growth', 'aws-memory'],
  ['latency'],
  ['init'],
  ['parsers'],
  // These give only medians, and sleep for nearly all of their time.
  ['pod', 'expectations'],
];

const command = new Command('npm run bench --')
  .argument('[parts...]', `Any of ${possible.join(', ')}. Unset, all.`)
  .option('--quick', `Take fewer samples, and unless parts are named, only ${QUICK.join(', ')}.`)
  .option('--against <commit>', 'Measure that commit too, in turns with the working tree.')
  .option('--write', 'Put the results in docs/reference/performance.md.')
  .parse();
const { quick = false, against, write } = command.opts();
const asked = command.args.length > 0 ? command.args : quick && place === 'processes' ? QUICK : possible;
const unknown = asked.find((name) => !possible.includes(name));
if (unknown)
  command.error(`"${unknown}" is not one of ${possible.join(', ')}. npm run bench:lab has ${WITH_PODS.join(', ')}`);
if (installTools(['kubernetes', 'moto', 'bench']).length > 0)
  command.error('The benchmark needs micromamba to fetch its servers.');

const builds = [{ name: 'the working tree', program: PROGRAM, flags: NODE_FLAGS }];
if (against) {
  const program = buildCommit(against);
  builds.push({ name: against, program, flags: imageFlags(join(program, '../..')) });
}
build();

const [node, vault] = await Promise.all([output(NODE, ['--version']), output(tool('vault'), ['version'])]);
const machine = `${cpus().length} cores of ${cpus()[0].model.trim()}`;
const conditions = `Node ${node.trim()} and ${/Vault v[\d.]+/.exec(vault)[0]}, on ${machine}`;
console.log(conditions);
if (!node.startsWith('v24'))
  console.log('The image carries Node 24. Set TEST_NODE to one, or the figures will differ.');

const started = now();
const rig = await startRig({ builds, quick });

/** A part that fails says so, and the others still run. */
const runPart = (name) =>
  currentPart.run(name, async () => {
    const [scope, from] = [rig.scope(), now()];
    try {
      await PARTS[name](scope);
    } catch (error) {
      console.error(error);
      report('the rest of this part', 'failed', { met: false, target: 'runs' });
      process.exitCode = 1;
    } finally {
      await scope.clear();
      console.log(`${name.padEnd(15)}took ${((now() - from) / 1000).toFixed(0)} s`);
    }
  });

try {
  const waiting = asked.includes('idle') && runPart('idle');
  for (const group of LIGHT_GROUPS) await Promise.all(group.filter((name) => asked.includes(name)).map(runPart));
  // The rest put the API server under stress, or restart it.
  await waiting;
  for (const name of asked) if (name !== 'idle' && !LIGHT_GROUPS.flat().includes(name)) await runPart(name);
} finally {
  await rig.stop();
}

const minutes = `${((now() - started) / 60_000).toFixed(0)} minutes`;
console.log(`The run took ${minutes}.`);
const words = [...(quick ? ['--quick'] : []), ...command.args];
const line = [
  place === 'pods' ? 'npm run bench:lab' : 'npm run bench',
  ...(words.length > 0 ? ['--', ...words] : []),
].join(' ');
if (write) await writeResults(place, `One run of \`${line}\`, which took ${minutes}: ${conditions}.`, asked);
