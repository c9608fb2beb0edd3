// TRY_UPSTREAM, against real servers that ask for a client's certificate.
import fs from 'node:fs';
import { get } from 'node:https';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../../support/certs.ts';
import { replaceFile } from '../../support/folders.ts';
import { needs, needsNamespaces } from '../../support/needs.ts';
import { temporaryPaths } from '../../support/nginx.ts';
import { freePort, output, until } from '../../support/processes.ts';
import { scene } from '../../support/scene.ts';
import { tool } from '../../support/tools.ts';

const [oldCa, nextCa] = [newCa('old'), newCa('next')];
const pem = (...cas) => cas.map(({ cert }) => cert).join('');
const clientOf = (issuer, ...cas) => ({ ...tlsFields(issue({ name: 'test', issuer })), 'ca.crt': pem(...cas) });

/** Writes the server's files, and tells it if it runs. */
function serverFiles(stage) {
  const files = {
    server: undefined,
    set(issuer, ...trusted) {
      const { cert, key } = issue({ issuer });
      // New files, since on a reload nginx passes over one with the same inode that changed within the same second.
      for (const [name, text] of Object.entries({ 'server.pem': cert + key, 'clients.pem': pem(...trusted) }))
        replaceFile(stage.path(name), text, { mode: 0o600 });
      files.server?.child.kill('SIGHUP');
    },
  };
  files.set(oldCa, oldCa);
  return files;
}

/** A client that makes one request after another, each with the files of the moment. */
function keepCalling(stage, request) {
  const client = { made: 0, failures: [], isRunning: true };
  const calling = (async () => {
    for (; client.isRunning; client.made++) {
      await request(stage.files()).catch((error) => client.failures.push(String(error)));
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  })();
  stage.after(() => ((client.isRunning = false), calling));
  client.callsAgain = (from = client.made) => until('more requests', () => client.made > from + 1);
  return client;
}

/** The client's leaf moves before the server trusts its CA, and its old root goes before the server has left it. */
async function rotateTooEarly(stage, server, tryUpstream, request) {
  const source = stage.folder(clientOf(oldCa, oldCa, nextCa));
  const sidecar = await stage.run({ source: source.reference, tryUpstream });
  await sidecar.settled();
  await until('the server', () =>
    request(stage.files()).then(
      () => true,
      () => false,
    ),
  );
  const client = keepCalling(stage, request);

  async function waitsFor(fields, cause, catchUp) {
    const before = stage.files();
    source.set(fields);
    await expect.poll(() => sidecar.unmet()).toMatchObject({ Cleared: 'UpstreamRefused' });
    expect(await sidecar.error()).toMatch(cause);
    await client.callsAgain();
    expect(stage.files()).toEqual(before);
    catchUp();
    await expect.poll(() => stage.files(), { timeout: 60_000 }).toEqual(fields);
    await sidecar.settled();
    await client.callsAgain();
  }

  const renewed = clientOf(nextCa, oldCa, nextCa);
  await waitsFor(renewed, /it answers 400|TLS alert/, () => server.set(oldCa, oldCa, nextCa));
  await waitsFor({ ...renewed, 'ca.crt': nextCa.cert }, /not trusted/, () => server.set(nextCa, nextCa));
  expect([client.failures, await sidecar.warnings()]).toEqual([[], []]);
}

describe('a client keeps its set until its server takes the new one, and no request fails', () => {
  needs('nginx')('nginx', () => {
    it('which refuses only in its answer', async () => {
      const stage = scene();
      const [port, server] = [await freePort(), serverFiles(stage)];
      fs.writeFileSync(
        stage.path('nginx.conf'),
        `${process.getuid() === 0 ? 'user root;' : ''} daemon off; pid nginx.pid; error_log stderr; events {}
        http { access_log off; ${temporaryPaths('tmp')}
          server { listen 127.0.0.1:${port} ssl; ssl_certificate server.pem; ssl_certificate_key server.pem;
            ssl_client_certificate clients.pem; ssl_verify_client on; location / { return 204; } } }`,
      );
      server.server = stage.launch(tool('nginx'), ['-e', 'stderr', '-p', stage.path(), '-c', 'nginx.conf']);
      const url = `https://127.0.0.1:${port}/`;
      const request = (files) =>
        new Promise((resolve, reject) => {
          const options = { cert: files['tls.crt'], key: files['tls.key'], ca: files['ca.crt'], agent: false };
          get(url, options, (reply) => (reply.resume().statusCode === 204 ? resolve() : reject(reply.statusCode))).on(
            'error',
            reject,
          );
        });
      await rotateTooEarly(stage, server, url, request);
    });
  });

  needs('postgres')('PostgreSQL', () =>
    needsNamespaces()('in a user namespace', () => {
      it('which refuses after the handshake', async () => {
        const stage = scene();
        const [port, data, server] = [await freePort(), stage.path('data'), serverFiles(stage)];
        // PostgreSQL refuses to run as root, so this user gets another number.
        const asUser = ['--map-user=65534', '--map-group=65534'];
        await output('unshare', [...asUser, tool('initdb'), '--no-sync', '-U', 'test', data]);
        fs.writeFileSync(join(data, 'pg_hba.conf'), 'hostssl all all 127.0.0.1/32 cert\n');
        const options = {
          port,
          ssl: 'on',
          ssl_cert_file: stage.path('server.pem'),
          ssl_key_file: stage.path('server.pem'),
          ssl_ca_file: stage.path('clients.pem'),
          unix_socket_directories: '',
          listen_addresses: '127.0.0.1',
        };
        const flags = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
        server.server = stage.launch('unshare', [...asUser, tool('postgres'), '-D', data, ...flags], {}, 'SIGINT');
        const request = async (files) => {
          for (const [name, text] of Object.entries(files)) fs.writeFileSync(stage.path(name), text, { mode: 0o600 });
          const tls = `sslcert=${stage.path('tls.crt')} sslkey=${stage.path('tls.key')} sslrootcert=${stage.path('ca.crt')}`;
          const login = `host=127.0.0.1 port=${port} user=test dbname=postgres sslmode=verify-full`;
          await output(join(dirname(tool('postgres')), 'psql'), ['-X', '-c', 'select 1', `${login} ${tls}`]);
        };
        await rotateTooEarly(stage, server, `postgres://127.0.0.1:${port}`, request);
      });
    }),
  );
});
