// `fleet --uses` over many pods of which few use the Secret. It runs in a network namespace, for the reason in fleet.ts.
import { join } from 'node:path';
import { output } from '../../support/processes.ts';
import { mib } from '../footprint.ts';
import { atMost, headline, report } from '../rig.ts';

const POD_IP = '192.0.2.1';
const seconds = ({ time }) => `${(time / 1000).toFixed(2)} s`;

export default async function fleetUses({ quick }) {
  const network = `ip link set lo up && ip address add ${POD_IP}/32 dev lo && exec "$@"`;
  const script = join(import.meta.dirname, '../fleet/measure-uses.ts');
  const [pods, rounds] = quick ? [2000, 1] : [10_000, 3];
  const measure = [process.execPath, '--import', 'tsx', script, POD_IP, String(pods), String(rounds)];
  const { own, bare } = JSON.parse(await output('unshare', ['-rn', 'sh', '-c', network, 'sh', ...measure]));
  const overhead = own.time / bare.time;
  headline(
    `fleet --uses over ${pods.toLocaleString('en')} pods, of which ${pods / 100} use the Secret`,
    `${seconds(own)}, a bare paged list ${seconds(bare)}: ${overhead.toFixed(2)}x`,
    atMost(overhead, 1.5),
  );
  report('its peak resident memory', mib(own.peak), { met: own.peak < 300, target: 'under 300 MiB' });
}
