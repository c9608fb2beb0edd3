// RELOAD_COMMAND through the companion's real script, and the preambles against servers that misbehave.
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:net';
import tls from 'node:tls';
import { expect, it } from 'vitest';
import { companionCommand } from '../../../src/apps/companion-script.ts';
import { systemClock } from '../../../src/lib/clock.ts';
import { NotifyQueue } from '../../../src/sidecar/notify/queue.ts';
import { commandNotifier } from '../../../src/sidecar/notify/reload-command.ts';
import { probeTls } from '../../../src/lib/net/tls-handshake.ts';
import { issue, tlsFields } from '../../support/certs.ts';
import { scene } from '../../support/scene.ts';
import { secretValue } from '../../support/secrets.ts';
import { recordingLog } from '../../support/virtual-clock.ts';

function companionScene(command) {
  const stage = scene();
  const reloadPipes = stage.path('pipes');
  fs.mkdirSync(reloadPipes);
  const source = stage.folder({ word: 'first' });
  const [shell, ...words] = companionCommand(reloadPipes, command);
  return {
    stage,
    source,
    settings: { source: source.reference, reloadCommand: JSON.stringify(command), reloadPipes },
    startCompanion: () => stage.launch(shell, words, { cwd: stage.path() }),
  };
}

it('waits for its companion, reports a failure without its output, and outlasts a restart of either side', async () => {
  const script = `echo ${secretValue()}; cat volume/certs/word >>runs; exit $(cat code)`;
  const { stage, source, settings, startCompanion } = companionScene(['sh', '-c', script]);
  const endWith = (code) => fs.writeFileSync(stage.path('code'), code);
  const runs = () => fs.readFileSync(stage.path('runs'), 'utf8');
  endWith('0');
  let sidecar = await stage.run(settings);
  await sidecar.behind({ Notified: 'CompanionNotRunning' });
  const first = startCompanion();
  await sidecar.settled();
  expect(runs()).toBe('first');

  endWith('3');
  source.set({ word: ' second' });
  await expect.poll(() => sidecar.error()).toMatch(/exit code 3\. Run it with kubectl exec/);
  await sidecar.stop('SIGKILL');
  endWith('0');
  sidecar = await stage.run(settings);
  await sidecar.settled();

  // PostgreSQL's image, for one, stops its containers with SIGINT.
  expect([await first.stop('SIGINT'), first.stdout + first.stderr]).toEqual([0, '']);
  await sidecar.refresh();
  await sidecar.behind({ Notified: 'CompanionNotRunning' });
  source.set({ word: ' third' });
  startCompanion();
  await expect.poll(runs).toMatch(/third$/);
  await sidecar.settled();
});

it('runs one command in each of two companions, though both are due at once', async () => {
  const stage = scene();
  const reloadCommand = ['touch', 'ran'];
  const folders = [stage.path('one'), stage.path('other')];
  for (const folder of folders) {
    fs.mkdirSync(folder);
    const [shell, ...words] = companionCommand(folder, reloadCommand);
    stage.launch(shell, words, { cwd: folder });
  }
  const queue = new NotifyQueue({ clock: systemClock, random: Math.random, log: recordingLog() }, () => false);
  const request = { change: { swapTicks: 0 }, signal: AbortSignal.timeout(60_000), onFailure() {} };
  const notifiers = folders.map((reloadPipes) => commandNotifier({ reloadCommand, reloadPipes }));
  await Promise.all(notifiers.map((notifier) => queue.deliver({ ...request, notifier })));
  expect(folders.map((folder) => fs.existsSync(`${folder}/ran`))).toEqual([true, true]);
});

it('says that a program is missing from the image, and writes to nothing but a pipe', async () => {
  const { stage, source, settings, startCompanion } = companionScene(['no-such-client']);
  const companion = startCompanion();
  const sidecar = await stage.run(settings);
  await expect.poll(() => sidecar.error()).toMatch(/exit code 127\. Check that the image has that program/);
  await companion.stop();
  fs.writeFileSync(stage.path('plain'), '');
  fs.renameSync(stage.path('plain'), stage.path('pipes/run'));
  source.set({ word: 'second' });
  await expect.poll(() => sidecar.error()).toMatch(/run is not a pipe/);
  expect(fs.readFileSync(stage.path('pipes/run'), 'utf8')).toBe('');
});

it('shows in check and status what APP came to, and presents the leaf to a server that asks for one', async () => {
  const stage = scene();
  const leaf = issue();
  const presented = new Set();
  const server = tls.createServer(
    { cert: leaf.cert, key: leaf.key, requestCert: true, rejectUnauthorized: false },
    (socket) => {
      presented.add(socket.on('error', () => {}).getPeerCertificate().serialNumber);
      socket.end();
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stage.after(() => server.close());
  const app = await stage.app();
  const verifyAddress = `127.0.0.1:${server.address().port}`;
  const settings = { app: 'nginx', process: app.title, verifyAddress, source: stage.folder(tlsFields(leaf)).reference };
  await (await stage.run(settings)).settled();

  const shown = `app=nginx, process=${app.title}, signal=SIGHUP, verify-address=${verifyAddress}, trial=10s`;
  const { stdout } = await stage.once('check', settings);
  expect(stdout).toContain(shown);
  expect(stdout).toContain(`the application's user ${process.getuid()} may read tls.key`);
  expect((await stage.once('status')).stdout).toContain(shown);
  expect([...presented]).toEqual([leaf.serial]);
});

const greeting = (flags) => `\x16\0\0\0\n8.0\0idid12345678\0${flags}\0\0`;

it.each([
  ['mysql', greeting('\xff\xf7'), 'MySQL does not offer TLS'],
  ['mysql', '\x03\0\0\0\xff\x69\x04', 'with error 1129'],
  ['mysql', 'INFO {}\r\n', 'does not greet as MySQL'],
  ['mysql', '\x16\0\0\0\n8', 'closes the connection'],
  ['nats', 'INFO {"tls_required":false}\r\n', 'NATS does not offer TLS'],
  ['nats', 'HTTP/1.1 400\r\n', 'does not greet as NATS'],
  ['nats', 'x'.repeat(100_000), 'another protocol'],
  ['postgres', '', 'closes the connection'],
])('says why a %s server gives no handshake (%#)', async (protocol, sent, cause) => {
  const server = createServer((socket) =>
    socket
      .on('error', () => {})
      .resume()
      .end(Buffer.from(sent, 'latin1')),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = { protocol, host: '127.0.0.1', port: server.address().port };
  await expect(
    probeTls(address, { protocol }, AbortSignal.timeout(30_000)).finally(() => server.close()),
  ).rejects.toThrow(cause);
});
