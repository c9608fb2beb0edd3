// 1,000 Secrets by SELECTOR, beside the same Secrets by name, and beside one bundle alone.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { filesIn } from '../../support/folders.ts';
import { toData } from '../../support/kube.ts';
import { mib, peakOf } from '../footprint.ts';
import { atMost, headline, median, memoryOf, newFields, now, report, settle } from '../rig.ts';
import { delaysInTurns, ms } from '../speed.ts';

const COUNT = 1000;
const LABELS = { bench: 'discovery' };

export default async function discovery(rig) {
  const { namespace } = rig;
  const secrets = new Map(Array.from({ length: COUNT }, (_, index) => [`found-${index}`, newFields()]));
  const queue = secrets.entries();
  const create = async () => {
    for (const [name, fields] of queue)
      await namespace.call('POST', `${namespace.core}/secrets`, {
        metadata: { name, labels: LABELS },
        data: toData(fields),
      });
  };
  await Promise.all(Array.from({ length: 16 }, create));

  const names = [...secrets.keys()];
  const config = rig.file(`bundles:\n${names.map((name) => `  ${name}: { source: secret://${name} }\n`).join('')}`);
  const sides = [
    { settings: { config }, prefix: '', times: [] },
    { settings: { selector: 'bench=discovery' }, prefix: `${namespace.name}_`, times: [] },
  ];
  const rounds = rig.quick ? 1 : 3;
  for (let round = 0; round < rounds; round++) {
    await rig.clear();
    for (const side of sides) {
      const started = now();
      side.sidecar = await rig.sidecar(side.settings);
      side.times.push(now() - started);
      // Readiness counts as the time to all files only if they are all there.
      for (const [name, fields] of secrets)
        assert.deepEqual(filesIn(join(side.sidecar.dir, side.prefix + name)), fields);
    }
  }
  await settle();
  const [named, found] = sides.map(({ sidecar, times }) => ({
    sidecar,
    time: median(times),
    memory: memoryOf(sidecar),
  }));
  const beside = (key, show) =>
    `${show(found[key])}, by name ${show(named[key])}: ${(found[key] / named[key]).toFixed(2)}x`;
  report(`${COUNT} Secrets by SELECTOR, all files, median of ${rounds}`, beside('time', ms));
  report(
    `${COUNT} Secrets by SELECTOR, memory`,
    `${beside('memory', mib)}; peak resident ${mib(peakOf(found.sidecar))}`,
  );
  await named.sidecar.stop('SIGKILL');

  await namespace.putSecret('alone', newFields());
  const alone = await rig.sidecar({ source: 'secret://alone' });
  const subjects = [
    { secret: names[0], timers: [await rig.timer(join(found.sidecar.dir, sides[1].prefix + names[0]))] },
    { secret: 'alone', timers: [await rig.timer(alone.dir)] },
  ];
  const rotate = (name, fields) => rig.rotate(name, fields, name === 'alone' ? undefined : LABELS);
  const count = rig.quick ? 21 : 61;
  const [among, single] = (await delaysInTurns({ rotate }, subjects, count)).map(([delays]) => median(delays));
  headline(
    `one change among ${COUNT} Secrets by SELECTOR, median of ${count}`,
    `${ms(among)}, one bundle alone ${ms(single)}: ${(among / single).toFixed(2)}x`,
    atMost(among / single, 1.5),
  );
}
