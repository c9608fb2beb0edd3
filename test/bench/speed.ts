import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { filesIn } from '../support/folders.ts';
import { NODE } from '../support/image.ts';
import { PARSERS } from '../support/parsers.ts';
import { atMost, compare, headline, median, newFields, now, percentile, report } from './rig.ts';
import { startVault } from './vault.ts';

export const ms = (value) => `${value.toFixed(1)} ms`;

/** The delays from a write to each timer's event. Swaps are a second apart, so the writes are too. */
export const delaysOf = async (rig, secret, timers, count) =>
  (await delaysInTurns(rig, [{ secret, timers }], count))[0];

/** `delaysOf` for several Secrets, whose writes take turns so that no swap competes with another. */
export async function delaysInTurns(rig, subjects, count) {
  const delays = subjects.map(({ timers }) => timers.map(() => []));
  for (let round = 0; round < count; round++) {
    for (const [turn, { secret, timers }] of subjects.entries()) {
      const fields = newFields();
      await sleep(1050 / subjects.length);
      const started = await rig.rotate(secret, fields);
      await sleep(50);
      for (const [index, timer] of timers.entries()) delays[turn][index].push(await timer.after(started));
    }
  }
  return delays;
}

export async function latency(rig) {
  const { server, ca, token } = rig.account;
  const subjects = [];
  for (const [index, build] of rig.builds.entries()) {
    const secret = `latency-${index}`;
    await rig.namespace.putSecret(secret, newFields());
    const sidecar = await rig.sidecar({ source: `secret://${secret}`, build });
    const url = `${server}${rig.namespace.core}/secrets?watch=true&fieldSelector=metadata.name=${secret}`;
    subjects.push({ secret, timers: [await rig.timer(sidecar.dir), await rig.timer(url, ca, token)] });
  }
  const count = rig.quick ? 41 : 100;
  const delays = await delaysInTurns(rig, subjects, count);
  const at = (share, limit) =>
    delays.map((both, index) => {
      const [value, bare] = both.map((values) => percentile(values, share));
      const figure = `${ms(value)}, bare watch ${ms(bare)}: ${(value / bare).toFixed(2)}x`;
      return { build: rig.builds[index], value, figure, verdict: limit && atMost(value / bare, limit) };
    });
  compare(`Secret write to swap, median of ${count}`, at(0.5, 1.5), headline);
  if (!rig.quick) compare('Secret write to swap, p99', at(0.99));
}

/** The least that any program on Node could do in the place of `init`. */
function bareFetch({ start, account, namespace }, secret, fields) {
  const url = `${account.server}${namespace.core}/secrets/${secret}`;
  const child = start(NODE, [join(import.meta.dirname, 'bare-fetch.mjs'), url, account.ca, account.token]);
  return Object.assign(child, { rendered: () => child.stdout.includes(btoa(fields['tls.key'])) });
}

export async function init(rig) {
  const fields = newFields();
  await rig.namespace.putSecret('init', fields);
  const vaultAgent = await startVault(rig, fields);
  const starters = [
    () => vaultAgent('-exit-after-auth'),
    () => bareFetch(rig, 'init', fields),
    ...rig.builds.map((build) => () => rig.certferry('init', { source: 'secret://init', build })),
  ];
  const count = 31;
  const times = starters.map(() => []);
  for (let round = 0; round < count; round++) {
    for (const [index, start] of starters.entries()) {
      const started = now();
      const child = start();
      assert.equal(await child.exited, 0, child.stdout + child.stderr);
      times[index].push(now() - started);
      assert(child.rendered?.() ?? filesIn(child.dir)['tls.key'] === fields['tls.key']);
    }
  }
  const [vault, bare, ...ours] = times.map(median);
  compare(
    `init, whole process, median of ${count}`,
    ours.map((value, index) => ({
      build: rig.builds[index],
      value,
      figure: `${ms(value)}, Vault Agent ${ms(vault)}: ${(value / vault).toFixed(2)}x`,
      verdict: atMost(value / vault, 1),
    })),
    headline,
    1.2,
  );
  headline('  a Node script that only fetches the Secret', `${ms(bare)}: ${(bare / vault).toFixed(2)}x Vault Agent`);
}

// Wide, so that the size at which garbage collection sets in does not pass for growth.
const SPAN = 64;

/** The exponent is 1 for a linear parser and 2 for a quadratic one. */
export async function parsers() {
  async function timeOf(parse, input) {
    const times = [];
    for (let round = 0; round < 5; round++) {
      const started = now();
      await Promise.resolve(input)
        .then(parse)
        .catch(() => {});
      times.push(now() - started);
    }
    // Below this, the timer and the caches are all that is measured.
    return Math.max(0.2, Math.min(...times));
  }
  for (const [name, { parse, worst }] of Object.entries(PARSERS)) {
    // The config's sizes stay within its limit.
    const size = name === 'config' ? 256_000 : 1_024_000;
    const [small, large] = [worst(size / SPAN), worst(size)];
    let [exponent, longest] = [0, 0];
    for (const [index, input] of large.entries()) {
      const time = await timeOf(parse, input);
      exponent = Math.max(exponent, Math.log(time / (await timeOf(parse, small[index]))) / Math.log(SPAN));
      longest = Math.max(longest, time);
    }
    report(
      `${name}, worst input`,
      `time grows as size^${exponent.toFixed(2)}, ${ms(longest)} for ${size / 1000} kB`,
      atMost(exponent, 1.33, ''),
    );
  }
}
