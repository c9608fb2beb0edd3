// The one test that every row of the table of applications must pass, against its real server. What a client sees on
// the wire decides, and both the row and the sidecar's evidence must agree with it.
import { generateKeyPairSync } from 'node:crypto';
import fs from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { rowOf } from '../../../src/apps/known-servers.ts';
import { issue, newCa, tlsFields } from '../certs.ts';
import { until } from '../processes.ts';
import { SERVERS } from './index.ts';
import { describeServer, revocationList, serverScene } from './running.ts';

const KEYS = { rsa1024: ['rsa', { modulusLength: 1024 }], secp256k1: ['ec', { namedCurve: 'secp256k1' }] };
const keyOf = (kind) => generateKeyPairSync(...KEYS[kind]).privateKey.export({ type: 'pkcs8', format: 'pem' });

/** Keeps one connection open and makes new ones, until the test ends. */
async function putUnderLoad(connect, patience) {
  const load = { failures: [], brokenOff: [], made: 0, asked: 0, serial: undefined };
  const lasting = await connect();
  let isOn = true;
  const repeat = async (work, failures) => {
    while (isOn) {
      await work().catch((error) => failures.push(error.message));
      await sleep(patience.interval / 2);
    }
  };
  const connectOnce = async () => {
    const { socket, serial, ask } = await connect();
    await ask().finally(() => socket.destroy());
    load.serial = serial;
    load.made++;
  };
  void repeat(connectOnce, load.failures);
  void repeat(() => lasting.ask().then(() => load.asked++), load.brokenOff);
  onTestFinished(() => void (isOn = false));

  /** Waits for a new connection with that leaf, and for more answers on both kinds. */
  load.sees = async ({ serial }) => {
    await expect.poll(() => load.serial, patience).toBe(serial);
    const { made, asked } = load;
    const hasMore = () => load.made > made + 2 && (load.asked > asked + 2 || load.brokenOff.length > 0);
    await until('more answers', hasMore, patience);
  };
  return load;
}

/** Starts the server with its sidecar, and puts it under load. Each step below takes what this gives. */
async function startRow(app) {
  const [row, server] = [rowOf(app), SERVERS[app]];
  const isSlow = row.reloadSeconds > 60;
  const patience = { timeout: 90_000 + 5000 * row.reloadSeconds, interval: isSlow ? 1000 : 100 };
  const cas = { old: newCa('old'), next: newCa('next'), clients: newCa('clients'), added: newCa('added') };
  const files = { leaf: issue({ issuer: cas.old }), trusted: [cas.old, cas.clients], revoked: [] };
  const fields = () => ({
    ...tlsFields(files.leaf, { cert: files.trusted.map(({ cert }) => cert).join('') }),
    ...(row.covers.includes('crls') && {
      'crl.pem': files.trusted.map((ca) => revocationList(ca, ca === cas.clients ? files.revoked : [])).join(''),
    }),
  });
  // The trial is shortened to save time, but not for a server or a client that is slow.
  const scene = await serverScene(
    app,
    fields(),
    isSlow || app === 'mongodb' ? {} : { trial: `${row.reloadSeconds + 2}s` },
  );
  const asClient = ({ cert, key }) => ({ cert, key, ca: [cas.old.cert, cas.next.cert] });
  const client = asClient(issue({ issuer: cas.clients, name: 'client' }));
  const args = await scene.argumentsToStart();
  await scene.launch(args, client);
  await server.prepare?.(scene.place);
  if (row.client) scene.companion();
  const sidecar = await scene.sidecar();
  await expect.poll(() => sidecar.bundle(), patience).toMatchObject({ settled: true, stage: 'verified' });
  const load = await putUnderLoad(() => scene.connect(client), patience);

  return {
    ...{ row, server, scene, sidecar, load, patience, cas, files, client, isSlow },
    relaunch: () => scene.launch(args, client),

    /** Changes the Secret, and waits until the volume has the change. */
    async change(next) {
      const { swaps } = await sidecar.bundle();
      Object.assign(files, next);
      scene.setFields(fields());
      await expect.poll(async () => (await sidecar.bundle()).swaps, patience).toBeGreaterThan(swaps);
    },

    async admits(pair) {
      try {
        const { socket, ask } = await scene.connect(asClient(pair));
        await ask().finally(() => socket.destroy());
        return true;
      } catch {
        return false;
      }
    },

    /** What the sidecar's evidence comes to for one file. A port that the reload leaves out is judged apart. */
    async verdictOn(field, isOfInterest = ({ port }) => !row.portsLeftOut?.some((left) => left.port === port)) {
      const { evidence = [] } = await sidecar.bundle();
      const about = evidence.filter((one) => one.files.includes(scene.nameOf(field)) && isOfInterest(one));
      return ['old', 'pending', 'new'].find((result) => about.some((one) => one.result === result)) ?? 'unknown';
    },

    /** The load opens one connection at a time, so a server that drops one loses at most one for each reload. */
    async lostConnections() {
      const reloads = (await sidecar.bundle()).notifications[0]?.succeeded;
      return load.failures.slice(server.dropsWhatIsOpening ? reloads : 0);
    },
  };
}

const expectVerdict = (run, ...question) => expect.poll(() => run.verdictOn(...question), run.patience);

async function renewsItsLeaf(run, issuer, type, more = {}) {
  await run.change({ leaf: issue({ issuer, type }), ...more });
  await run.load.sees(run.files.leaf);
  await expectVerdict(run, 'tls.crt').toBe('new');
}

/** The first step of a CA's rotation: the leaf stays, and one more CA is trusted. */
async function takesAnotherCa(run, newcomer) {
  const { row, cas } = run;
  expect(await run.admits(newcomer)).toBe(false);
  await run.change({ trusted: [...run.files.trusted, cas.added] });
  const isCovered = row.covers.includes('cas');
  await expectVerdict(run, 'ca.crt').toBe(isCovered ? 'new' : 'old');
  // Evidence must never come before the fact.
  expect(await run.admits(newcomer)).toBe(isCovered);
  if (!isCovered || row.confirmedBy === 'wire') return;
  // A server that asks for no client certificate sends no list of CAs, and must pass all the same.
  await expectVerdict(run, 'ca.crt', ({ kind }) => kind === 'reload').toBe('new');
}

async function takesARevocation(run) {
  const revoked = issue({ issuer: run.cas.clients, name: 'revoked' });
  expect(await run.admits(revoked)).toBe(true);
  await run.change({ revoked: [revoked] });
  await expectVerdict(run, 'crl.pem').toBe('new');
  expect(await run.admits(revoked)).toBe(false);
}

async function leavesItsOtherPortsOut(run, firstLeaf) {
  for (const { port, advice } of run.row.portsLeftOut ?? []) {
    const { socket, serial } = await run.scene.connect(run.client, { speak: run.server.speakOnPortLeftOut, at: port });
    socket.destroy();
    expect(serial).toBe(firstLeaf.serial);
    await expectVerdict(run, 'tls.crt', (one) => one.port === port).toBe('old');
    expect(JSON.stringify((await run.sidecar.bundle()).evidence)).toContain(advice);
  }
}

async function getsItsPairBack(run) {
  const { row, scene, sidecar, load, patience } = run;
  const proven = run.files.leaf;
  await run.change({ leaf: issue({ issuer: run.cas.next, key: keyOf(run.server.refuses) }) });
  const isBack = () => scene.stage.files()[scene.nameOf('tls.crt')] === proven.cert;
  if (row.onRefusal === 'exits') {
    await scene.ended();
    await until('the proven files', isBack);
    await run.relaunch();
  }
  await expect.poll(async () => (await sidecar.unmet()).Proven, patience).toBe('RolledBack');
  expect(isBack()).toBe(true);
  await load.sees(proven);
  await expect.poll(() => sidecar.unmet(), patience).toMatchObject({ Written: 'SetHeld', Proven: 'RolledBack' });
  expect(scene.process().running).toBe(true);
  expect((await run.lostConnections()).length > 0, 'new connections failed').toBe(row.onRefusal !== undefined);
  if (row.onRefusal !== 'exits') expect(load.brokenOff).toEqual([]);
}

async function rotate(app) {
  const run = await startRow(app);
  const { row, server, scene, sidecar, load, cas, patience } = run;
  const firstLeaf = run.files.leaf;
  const newcomer = issue({ issuer: cas.added, name: 'newcomer' });

  if (!run.isSlow) await renewsItsLeaf(run, cas.old, server.firstType ?? 'rsa');
  if (!server.hasNoClientCa) await takesAnotherCa(run, newcomer);
  if (row.covers.includes('crls')) await takesARevocation(run);
  // The server does not trust this leaf's CA yet, and its companion must get in all the same, both now and next time.
  await renewsItsLeaf(run, cas.next, 'ec', { trusted: [cas.next, cas.clients] });
  if (!server.hasNoClientCa) expect(await run.admits(newcomer)).toBe(false);
  if (!run.isSlow) await renewsItsLeaf(run, cas.next, 'ec');
  await leavesItsOtherPortsOut(run, firstLeaf);
  await expect.poll(() => sidecar.unmet(), patience).not.toHaveProperty('Proven');
  expect([await run.lostConnections(), load.brokenOff, (await sidecar.bundle()).rollbacks]).toEqual([[], [], 0]);

  await getsItsPairBack(run);

  if (!row.client) return;
  const seen = fs.readFileSync(scene.stage.path('arguments'), 'utf8');
  expect(seen).toContain(scene.stage.path('bin', basename(server.programs[1])));
  expect(seen).not.toContain(scene.place.password.slice(0, 12));
}

export function testRows(...apps) {
  for (const app of apps) {
    const timeout = 400_000 + 15_000 * rowOf(app).reloadSeconds;
    describeServer(app, () => {
      it('takes under load what its row claims, and gets its pair back after one that it refuses', { timeout }, () =>
        rotate(app),
      );
    });
  }
}
