// The API server does not proxy to a loopback address. So the measure runs in a network namespace of its own, with no
// way out, where the sidecars have an ordinary address.
import { join } from 'node:path';
import { output } from '../../support/processes.ts';
import { mib } from '../footprint.ts';
import { atMost, headline, report } from '../rig.ts';

const POD_IP = '192.0.2.1';
const seconds = ({ time }) => `${(time / 1000).toFixed(2)} s`;

export default async function fleet({ quick }) {
  const network = `ip link set lo up && ip address add ${POD_IP}/32 dev lo && exec "$@"`;
  const script = join(import.meta.dirname, '../fleet/measure.ts');
  const measure = [process.execPath, '--import', 'tsx', script, POD_IP, quick ? 'quick' : 'full'];
  const { small, bare, medium, large } = JSON.parse(
    await output('unshare', ['-rn', 'sh', '-c', network, 'sh', ...measure]),
  );

  const overhead = small.time / bare.time;
  headline(
    'fleet -A over 1,000 pods',
    `${seconds(small)}, a bare client ${seconds(bare)}: ${overhead.toFixed(2)}x`,
    atMost(overhead, 1.25),
  );
  headline('  its peak resident memory, over 2,000 pods', mib(medium.peak), {
    met: medium.peak < 200,
    target: 'under 200 MiB',
  });
  if (!large) return;

  const growth = large.time / small.time;
  headline('fleet -A over 10,000 pods', `${seconds(large)}: ${growth.toFixed(1)}x that for 1,000`, atMost(growth, 11));
  report('its peak resident memory, over 10,000 pods', mib(large.peak), {
    met: large.peak < 300,
    target: 'under 300 MiB',
  });
}
