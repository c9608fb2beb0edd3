// The built program dies by SIGKILL at one file operation after another, and is judged by what its folder holds.
import fs from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { expect, it } from 'vitest';
import { ROOT } from '../../support/build.ts';
import { filesIn, generationOf } from '../../support/folders.ts';
import { until } from '../../support/processes.ts';
import { seeded } from '../../support/random.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';

/** A run takes one step at random from each stretch of this many. TEST_KILL_STRIDE=1 takes every step. */
const STRIDE = Number(process.env.TEST_KILL_STRIDE ?? 4);
/** They spend most of their time waiting for timers. */
const AT_ONCE = 8;
const HOOK = join(ROOT, 'test/support/kill-hook.mjs');

// Each has a file of its own, so that links come and go too.
const SETS = {
  proven: { user: secretValue(), password: secretValue(), token: secretValue() },
  next: { user: secretValue(), password: secretValue(), pin: secretValue() },
};
const nameOf = (files) => Object.keys(SETS).find((name) => isDeepStrictEqual(files, SETS[name]));

function look(dir) {
  const { generations } = JSON.parse(fs.readFileSync(join(dir, '..state/state.json'), 'utf8'));
  const folders = fs.readdirSync(dir).filter((name) => /^\.\.\d/.test(name));
  return {
    shown: nameOf(filesIn(dir)),
    kept: folders.map((name) => nameOf(filesIn(join(dir, name)))),
    record: generations.find(({ name }) => name === generationOf(dir)),
  };
}

/** One change, with a kill at that step if it gets so far, and then a restart. */
async function changeAndKill(stage, passes, step) {
  const [dir, armed] = [join(stage.dir, `step-${step}`), stage.path(`armed-${step}`)];
  const source = stage.folder(SETS.proven, `source-${step}`);
  let loaded;
  const app = await stage.server(({ url }, response) => {
    if (url === '/reload') loaded = nameOf(filesIn(join(dir, generationOf(dir))));
    response.writeHead(url === '/reload' || passes || loaded === 'proven' ? 200 : 503).end();
  });
  const urls = { reloadUrl: `${app.url}/reload`, healthUrl: `${app.url}/health` };
  const settings = { dir, source: source.reference, trial: '1s', ...urls };
  const outcome = passes ? 'next' : 'proven';
  function isOver() {
    const { shown, kept, record } = look(dir);
    const isJudged = passes ? record.proof === 'trial' : record.proof && record.rejected;
    return isJudged && record.owed === 'nothing' && isDeepStrictEqual([shown, ...kept], [outcome, outcome]);
  }
  const wait = (what, test) =>
    until(() => `${what} at step ${step}: ${JSON.stringify(look(dir))}`, test, { interval: 250 });

  const env = { KILL_ARMED: armed, KILL_AT: String(step) };
  const first = stage.spawn('run', { ...settings, nodeFlags: ['--import', HOOK], env });
  await wait('a proven set', () => look(dir).record.proof && loaded);
  fs.writeFileSync(armed, '');
  source.set(SETS.next);
  await wait('the kill', () => !first.running || isOver());
  const wasKilled = !first.running;
  expect(await first.stop('SIGKILL')).toBe('SIGKILL');

  const { shown, kept, record } = look(dir);
  expect(shown, `one whole set at step ${step}`).toBeDefined();
  const hasPassed = passes && shown === 'next' && record.proof === 'trial';
  if (!hasPassed) expect(kept, `the proven set at step ${step}`).toContain('proven');

  const second = stage.spawn('run', settings);
  await wait('the end of the trial', () => second.stdout.includes('"started"') && isOver());
  await second.stop();
  expect([look(dir).shown, loaded], `after step ${step}`).toEqual([outcome, outcome]);
  return { wasKilled, shown, steps: first.stderr.match(/^step /gm)?.length ?? 0 };
}

it.each([
  ['passes', true],
  ['fails, and of its rollback', false],
])(
  'leaves one whole set, and the proven one, at each step of a trial that %s',
  { timeout: 900_000 },
  async (_, passes) => {
    const stage = scene();
    const { steps } = await changeAndKill(stage, passes, Infinity);
    const random = seeded(1);
    const due = [];
    for (let from = 1; from <= steps; from += STRIDE) due.push(Math.min(from + random.below(STRIDE), steps));

    const results = [];
    async function work() {
      while (due.length > 0) results.push(await changeAndKill(stage, passes, due.shift()));
    }
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    const killed = results.filter(({ wasKilled }) => wasKilled);
    console.log(`killed at ${killed.length} of ${steps} steps`);
    expect(new Set(killed.map(({ shown }) => shown))).toEqual(new Set(['proven', 'next']));
  },
);
