import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { PARSERS } from '../support/parsers.ts';
import { atMost, median, newFields, now, percentile, report } from './rig.ts';
import { startVault } from './vault.ts';

export const ms = (value) => `${value.toFixed(1)} ms`;

/** The delays from a write to each timer's event. Swaps are a second apart, so the writes are too. */
export async function delaysOf(rig, secret, timers, count) {
  const delays = timers.map(() => []);
  for (let round = 0; round < count; round++) {
    const fields = newFields();
    await sleep(1050);
    const started = await rig.rotate(secret, fields);
    await sleep(50);
    for (const [index, timer] of timers.entries()) delays[index].push(await timer.after(started));
  }
  return delays;
}

export async function latency(rig) {
  await rig.namespace.putSecret('latency', newFields());
  const { server, ca, token } = rig.account;
  const sidecar = await rig.sidecar({ source: 'secret://latency' });
  const url = `${server}${rig.namespace.core}/secrets?watch=true&fieldSelector=metadata.name=latency`;
  const timers = [await rig.timer(sidecar.dir), await rig.timer(url, ca, token)];
  const [ours, bare] = await delaysOf(rig, 'latency', timers, Number(process.env.BENCH_WRITES ?? 100));
  const ratio = median(ours) / median(bare);
  report(
    'write to swap, median',
    `${ms(median(ours))}, bare watch ${ms(median(bare))}: ${ratio.toFixed(2)}x`,
    atMost(ratio, 2),
  );
  report('write to swap, p99', `${ms(percentile(ours, 0.99))}, bare watch ${ms(percentile(bare, 0.99))}`);
}

export async function init(rig) {
  const fields = newFields();
  await rig.namespace.putSecret('init', fields);
  const vaultAgent = await startVault(rig, fields);
  const starters = [() => rig.certferry('init', { source: 'secret://init' }), () => vaultAgent('-exit-after-auth')];
  const times = [[], []];
  for (let round = 0; round < 31; round++) {
    for (const [index, start] of starters.entries()) {
      const started = now();
      const child = start();
      assert.equal(await child.exited, 0, child.stdout + child.stderr);
      times[index].push(now() - started);
      assert(child.rendered?.() ?? true);
    }
  }
  const [ours, vault] = times.map(median);
  report(
    'init, whole process, median',
    `${ms(ours)}, Vault Agent ${ms(vault)}: ${(ours / vault).toFixed(2)}x`,
    atMost(ours / vault, 1),
  );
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
