// From a Secret's write until Redis, through its companion, and nginx, by a signal, serve the new leaf.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { clientEnvironment } from '../../../src/apps/client-script.ts';
import { companionCommand } from '../../../src/apps/companion-script.ts';
import { readOptions } from '../../../src/config/options.ts';
import { freePort, until } from '../../support/processes.ts';
import { SERVERS } from '../../support/servers/index.ts';
import { dialler } from '../../support/servers/wire.ts';
import { hasTool, tool } from '../../support/tools.ts';
import { atMost, headline, median, newFields, now, report } from '../rig.ts';
import { ms } from '../speed.ts';

const [REDIS] = SERVERS.redis.programs;

const fromProc = ({ pid }, file, key) =>
  Number(new RegExp(`^${key}:\\s+(\\d+)`, 'm').exec(fs.readFileSync(`/proc/${pid}/${file}`, 'utf8'))[1]);
const wakeUpsOf = (child) => fromProc(child, 'status', 'voluntary_ctxt_switches');

async function startServer(rig, app, program, more) {
  const [port, home, fields] = [await freePort(), rig.path(app), newFields()];
  fs.mkdirSync(home);
  const path = (name = '') => `${home}/${name}`;
  await rig.namespace.putSecret(app, fields);
  const settings = { app, source: `secret://${app}`, verifyAddress: `:${port}`, dir: path('certs'), ...more(path) };
  const sidecar = await rig.sidecar(settings);
  const [cert, key, ca] = ['tls.crt', 'tls.key', 'ca.crt'].map((name) => path(`certs/${name}`));
  const write = (name, text) => rig.file(text, path(name));
  const args = SERVERS[app].start({
    port,
    cert,
    key,
    ca,
    path,
    write,
    backend: `127.0.0.1:${port}`,
    password: 'bench',
  });
  // The rig's processes are root in a namespace that has no other user, so nginx could not drop to one.
  const server = rig.start('unshare', ['--map-user=65534', '--map-group=65534', program, ...args]);
  const open = async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket;
  };
  const dial = dialler(open, { cert: fields['tls.crt'], key: fields['tls.key'], ca: fields['ca.crt'] });
  const served = () => dial().then(({ socket, serial }) => (socket.end(), serial));
  await until(() => `${app}: ${server.stdout}${server.stderr}`, served);
  const isSettled = async () => (await (await sidecar.get('/status')).json()).bundles[0].settled;
  return { app, port, settings, server, served, isSettled, delays: [] };
}

export default async function applications(rig) {
  if (!fs.existsSync(REDIS) || !hasTool('nginx'))
    return report('write to Redis serving', 'skipped: it needs redis-server and nginx');
  const nginx = await startServer(rig, 'nginx', tool('nginx'), (path) => ({ pidFile: path('pid') }));
  try {
    const redis = await startServer(rig, 'redis', REDIS, (path) => ({ reloadPipes: path() }));
    const { spec } = readOptions({}, redis.settings).bundles;
    const [shell, ...words] = companionCommand(spec.reloadPipes, spec.reloadCommand);
    const variables = clientEnvironment(spec, { address: { host: '127.0.0.1', port: redis.port }, dir: spec.dir });
    const companion = rig.start(shell, words, { REDIS_PASSWORD: 'bench', ...variables });
    await Promise.all([nginx, redis].map(({ isSettled }) => until('a settled bundle', isSettled)));

    const count = rig.quick ? 7 : 21;
    for (let round = 0; round < count; round++) {
      for (const { app, served, delays } of [nginx, redis]) {
        const fields = newFields();
        const { serialNumber } = new X509Certificate(fields['tls.crt']);
        await sleep(600);
        const started = await rig.rotate(app, fields);
        await until(app, async () => (await served()) === serialNumber, { interval: 1 });
        delays.push(now() - started);
      }
    }
    const [ours, peer] = [median(redis.delays), median(nginx.delays)];
    const figure = `${ms(ours)}, nginx ${ms(peer)}: ${(ours / peer).toFixed(2)}x`;
    headline(`write to Redis serving, median of ${count}`, figure, atMost(ours / peer, 3));

    await sleep(1000);
    const before = wakeUpsOf(companion);
    await sleep(5000);
    const [memory, wakeUps] = [fromProc(companion, 'smaps_rollup', 'Pss_Anon') / 1024, wakeUpsOf(companion) - before];
    report('the idle companion, private memory', `${memory.toFixed(2)} MiB`, atMost(memory, 2, ' MiB'));
    report('the idle companion, wake-ups in 5 s', String(wakeUps), { met: wakeUps === 0, target: 'none' });
  } finally {
    // Killed, it would leave its workers behind.
    await nginx.server.stop();
  }
}
