// nginx with ten TLS ports, in two pods. One sidecar finds them all, and the other is given one address.
import { X509Certificate } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mount } from '../../support/folders.ts';
import { NODE } from '../../support/image.ts';
import { temporaryPaths } from '../../support/nginx.ts';
import { until } from '../../support/processes.ts';
import { hasTool, tool } from '../../support/tools.ts';
import { atMost, headline, median, memoryOf, newFields, now, report, settle } from '../rig.ts';
import { ms } from '../speed.ts';

const PORTS = Array.from({ length: 10 }, (_, index) => 8443 + index);

const childOf = ({ pid }) => ({ pid: parseInt(fs.readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')) });

/** `auto` looks at every port, so each pod has a network of its own. From there, only a folder can be the source. */
async function startPod(rig, verifyAddress) {
  const spaces = ['--map-user=65534', '--map-group=65534', '--keep-caps', '--net', '--pid', '--mount-proc'];
  const pause = rig.start('unshare', [
    ...spaces,
    '--kill-child',
    'sh',
    '-c',
    'ip link set lo up && echo up; sleep infinity & wait',
  ]);
  await until(
    () => `the namespaces: ${pause.stderr}`,
    () => pause.stdout,
  );
  const enter = ['--target', `${childOf(pause).pid}`, '--user', '--net', '--pid', '--mount', '--preserve-credentials'];
  const inside = (words, env) => rig.start('nsenter', [...enter, ...words], env);

  const home = rig.path('pod');
  const [source, dir] = [join(home, 'source'), join(home, 'certs')];
  mount(source, newFields());
  const [{ flags, program }] = rig.builds;
  const sidecar = inside([NODE, ...flags, program, 'run'], {
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    CERTFERRY_APP: 'nginx',
    CERTFERRY_SOURCE: `file://${source}`,
    CERTFERRY_DIR: dir,
    CERTFERRY_VERIFY_ADDRESS: verifyAddress,
  });
  await until('the first files', () => fs.existsSync(join(dir, 'tls.key')));

  const listens = PORTS.map((port) => `listen ${port} ssl;`);
  const server = `server { ${listens.join(' ')} ssl_certificate ${dir}/tls.crt; ssl_certificate_key ${dir}/tls.key; }`;
  const config = `daemon off; pid ${home}/pid; events {} http { access_log off; ${temporaryPaths(home)} ${server} }`;
  inside([tool('nginx'), '-e', 'stderr', '-p', home, '-c', rig.file(config)]);
  const timer = inside([NODE, join(import.meta.dirname, '../serial-timer.mjs'), `${PORTS[0]}`]);

  const verifications = () => sidecar.lines.filter(({ msg }) => msg === 'the application serves the new leaf');
  const verified = (count) =>
    until(
      () => `verification: ${sidecar.stdout}${sidecar.stderr}`,
      () => verifications()[count - 1],
    );
  const { seen } = await verified(1);
  const delays = [];
  return {
    sidecar: childOf(sidecar),
    listeners: seen.split(';').length,
    delays,
    async rotate() {
      const fields = newFields();
      timer.child.stdin.write(`${new X509Certificate(fields['tls.crt']).serialNumber}\n`);
      const started = now();
      mount(source, fields);
      delays.push((await until('nginx', () => timer.lines[delays.length])) - started);
      await verified(delays.length + 1);
    },
  };
}

export default async function listeners(rig) {
  if (!hasTool('nginx')) return report('ten listeners', 'skipped: it needs nginx');
  const pods = [await startPod(rig, 'auto'), await startPod(rig, `127.0.0.1:${PORTS[0]}`)];
  const [found, given] = pods;
  if (found.listeners !== PORTS.length) throw new Error(`auto found ${found.listeners} listeners`);

  const count = rig.quick ? 7 : 21;
  for (let round = 0; round < count; round++) {
    for (const pod of pods) {
      await sleep(600);
      await pod.rotate();
    }
  }
  const compare = (measure, [ours, peer], show) => {
    const figure = `${show(ours)}, one address ${show(peer)}: ${(ours / peer).toFixed(2)}x`;
    headline(measure, figure, atMost(ours / peer, 1.1));
  };
  compare(
    `ten listeners, write to nginx serving, median of ${count}`,
    [median(found.delays), median(given.delays)],
    ms,
  );
  await settle();
  compare(
    'ten listeners, idle private memory',
    [memoryOf(found.sidecar), memoryOf(given.sidecar)],
    (value) => `${value.toFixed(1)} MiB`,
  );
}
