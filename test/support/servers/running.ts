// One known server in a local pod, with its files, its companion and its sidecar.
import { createPrivateKey, sign } from 'node:crypto';
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { onTestFailed } from 'vitest';
import { rowOf } from '../../../src/apps/known-servers.ts';
import { readOptions } from '../../../src/config/options.ts';
import { der } from '../certs.ts';
import { describeIf } from '../needs.ts';
import { until } from '../processes.ts';
import { scene } from '../scene.ts';
import { secretValue } from '../secrets.ts';
import { hasTool, tool } from '../tools.ts';
import { SERVERS } from './index.ts';
import { BACKEND_PORT, localPod } from './local-pod.ts';
import { dialler } from './wire.ts';

const pathOf = (program) => (program.startsWith('/') ? program : tool(program));
const isInstalled = (program) => (program.startsWith('/') ? fs.existsSync(program) : hasTool(program));

export function describeServer(app, body) {
  const { programs } = SERVERS[app];
  describeIf(programs.every(isInstalled), `${programs.join(' or ')} is missing`)(app, body);
}

/** A revocation list in PEM, from a CA with an EC key. */
export function revocationList(ca, revoked = []) {
  const sequence = (...parts) => der(0x30, ...parts);
  const hex = (text) => Buffer.from(text, 'hex');
  const [past, future] = [der(0x17, '200101000000Z'), der(0x17, '490101000000Z')];
  const ecdsaWithSha256 = sequence(der(0x06, hex('2a8648ce3d040302')));
  const issuer = sequence(der(0x31, sequence(der(0x06, hex('550403')), der(0x0c, ca.name))));
  const entries = revoked.map(({ serial }) => sequence(der(0x02, hex(serial)), past));
  const body = sequence(ecdsaWithSha256, issuer, past, future, entries.length > 0 ? sequence(...entries) : []);
  const list = sequence(body, ecdsaWithSha256, der(0x03, [0], sign('sha256', body, createPrivateKey(ca.key))));
  return `-----BEGIN X509 CRL-----\n${list.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END X509 CRL-----\n`;
}

/** Stands before the server's client on PATH, and notes the arguments of every process while that runs. */
function spyOn(client, stage) {
  fs.mkdirSync(stage.path('bin'), { recursive: true });
  const script = `#!/bin/sh\ncat /proc/[0-9]*/cmdline >>${stage.path('arguments')} 2>/dev/null\nexec ${client} "$@"\n`;
  fs.writeFileSync(stage.path('bin', basename(client)), script, { mode: 0o755 });
  return { PATH: `${stage.path('bin')}:${process.env.PATH}` };
}

/**
 * Writes the first files, as an init container would, and starts nothing yet. `fields` are those of a Secret.
 * The sidecar has only the settings that injection would give it, and `moreSettings`.
 */
export async function serverScene(app, fields, moreSettings = {}) {
  const [row, server, stage] = [rowOf(app), SERVERS[app], scene()];
  const pod = await localPod(stage);
  const nameOf = (field) => server.fieldNames?.[field] ?? field;
  const renamed = (values) => Object.fromEntries(Object.entries(values).map(([name, value]) => [nameOf(name), value]));
  const source = stage.folder(renamed(fields));
  const [port] = row.ports;
  const settings = {
    app,
    source: source.reference,
    verifyAddress: 'auto',
    ...(row.client && { reloadPipes: stage.path('pipes') }),
    ...moreSettings,
  };
  const init = await stage.once('init', { ...settings, verifyAddress: `:${port}` });
  if (init.code !== 0) throw new Error(init.all);

  const place = {
    port,
    backend: `127.0.0.1:${BACKEND_PORT}`,
    password: secretValue(` it's "a" $(b) $HOME \`c\` \\ *`),
    cert: join(stage.dir, nameOf('tls.crt')),
    key: join(stage.dir, nameOf('tls.key')),
    ca: join(stage.dir, 'ca.crt'),
    crl: 'crl.pem' in fields ? join(stage.dir, 'crl.pem') : '',
    combined: join(stage.dir, 'tls-combined.pem'),
    path: stage.path,
    write: (name, text) => (fs.writeFileSync(stage.path(name), `${text.replace(/^ +/gm, '')}\n`), stage.path(name)),
    run: (program, args) => pod.run([pathOf(program), ...args], variables),
  };
  const variables = server.variables?.(place);
  let launched;
  onTestFailed(() => console.log(`${launched?.stdout}${launched?.stderr}`.slice(-3000)));

  /** `program` is another path to the server. */
  function start(args, program = pathOf(server.programs[0])) {
    launched = pod.launch([program, ...args], variables, { detached: true });
  }

  /** `client` has a pair to present, and the CAs to trust as `ca`. */
  const connect = (client, { speak = server.speak, at = port } = {}) =>
    speak(
      dialler(() => pod.connect(at), client),
      place,
    );

  return {
    stage,
    place,
    connect,
    nameOf,
    setFields: (next) => source.set(renamed(next)),
    argumentsToStart: () => server.start(place),
    process: () => launched,

    start,

    /** Starts the server, and waits until `client` gets in. */
    async launch(args, client, program) {
      start(args, program);
      const isUp = async () => !launched.running || (await connect(client)).socket.destroy();
      await until(`${app} to answer`, isUp, { timeout: 120_000, interval: 200 });
      if (!launched.running) throw new Error(`${app} has ended`);
    },

    /** Waits for the server to end, and then ends what it leaves behind, as the end of a container would. */
    async ended(signal) {
      const { child, pid, exited } = launched;
      if (signal) process.kill(-pid, signal);
      await until(`${app} to end`, () => child.exitCode !== null || child.signalCode !== null);
      if (!signal && launched.running) process.kill(-pid, 'SIGKILL');
      await exited;
    },

    companion(env = variables, places = {}) {
      const { spec } = readOptions({}, { ...settings, dir: stage.dir }).bundles;
      const address = { host: '127.0.0.1', port };
      return pod.companion(spec, { ...env, ...spyOn(pathOf(server.programs[1]), stage) }, { address, ...places });
    },

    sidecar: () => pod.sidecar({ ...settings, env: { KUBERNETES_SERVICE_HOST: '127.0.0.1' } }),
  };
}
