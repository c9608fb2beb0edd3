// What a process loads as it starts, and what it survives meanwhile.
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { bundle } from '../../.config/build/bundle.mjs';
import { ROOT } from '../support/build.ts';
import { issue, tlsFields } from '../support/certs.ts';
import { NODE } from '../support/image.ts';
import { asInCluster } from '../support/mounts.ts';
import { needs, needsNamespaces } from '../support/needs.ts';
import { awsScene, kubeScene } from '../support/places.ts';
import { output } from '../support/processes.ts';
import { scene } from '../support/scene.ts';

const HOOK = ['--import', join(ROOT, 'test/support/load-hook.mjs')];

const chunksIn = (file) => fs.readFileSync(file, 'utf8').trim().split('\n');

/** Code that only some pods need, by a part of its path. */
const OPTIONAL = {
  injector: /^src\/inject\//,
  fleet: /^src\/fleet\//,
  publishCa: /^src\/sidecar\/gates\/publish-ca\//,
  canary: /^src\/sidecar\/gates\/canary\//,
  discovery: /^src\/sidecar\/discovery\//,
  kubernetes: /^src\/sidecar\/sources\/kubernetes\.ts/,
  kubeconfig: /node_modules\/(@kubernetes|js-yaml)\//,
  files: /^src\/sidecar\/sources\/file\/|node_modules\/chokidar\//,
  secretsManager: /node_modules\/@aws-sdk\/client-secrets-manager\//,
  acm: /node_modules\/@aws-sdk\/client-acm\//,
  ssm: /node_modules\/@aws-sdk\/client-ssm\//,
  proxy: /node_modules\/https-proxy-agent\//,
  commandLine: /node_modules\/commander\//,
  configFile: /node_modules\/yaml\//,
  keystores: /node_modules\/node-forge\//,
};

function optionalCodeIn(stage, sources) {
  const loaded = chunksIn(stage.path('loaded')).flatMap((name) => sources.get(name));
  return Object.keys(OPTIONAL).filter((name) => loaded.some((path) => OPTIONAL[name].test(path)));
}

/** Runs a sidecar through a change and all its routes, and names the optional code that it loaded. */
async function optionalCodeOf(stage, { env, ...settings }, put) {
  const sources = await bundle(stage.path('dist'));
  const app = await stage.app();
  await put(tlsFields(issue()));
  const sidecar = await stage.run({
    ...settings,
    script: stage.path('dist/certferry.js'),
    process: app.title,
    nodeFlags: HOOK,
    env: { ...env, LOADED_CHUNKS: stage.path('loaded') },
  });
  await sidecar.settled();
  const next = tlsFields(issue());
  await put(next);
  await expect.poll(stage.files).toEqual(next);
  await sidecar.settled();
  await sidecar.get('/metrics');
  return optionalCodeIn(stage, sources);
}

describe('a sidecar loads no injector, fleet or gate, and no source but its own', () => {
  it('with a folder', async () => {
    const stage = scene();
    const { reference, set } = stage.folder({});
    expect(await optionalCodeOf(stage, { source: reference }, set)).toEqual(['files']);
  });

  needs('kube-apiserver')('with a Secret', () => {
    needsNamespaces()('in a pod', () => {
      it('not even the kubeconfig library', async () => {
        const { stage, namespace, account } = await kubeScene();
        const settings = { source: 'secret://web-tls', ...(await asInCluster(stage, account)) };
        const put = (fields) => namespace.putSecret('web-tls', fields);
        expect(await optionalCodeOf(stage, settings, put)).toEqual(['kubernetes']);
      });
    });
  });

  needs('moto_server')('with an AWS secret', () => {
    it('not even the other AWS clients or the proxy agent', async () => {
      const { stage, own } = await awsScene();
      const settings = { source: 'aws-sm://web', env: own.keys };
      expect(await optionalCodeOf(stage, settings, (fields) => own.put('web', fields))).toEqual(['secretsManager']);
    });
  });

  needs('moto_server')('with another AWS source', () => {
    it.each([
      ['ssm', async (own) => (await own.putParameter('web', 'value'), 'aws-ssm://web')],
      ['acm', async (own) => (await own.requestCertificate()).arn],
    ])('only the client of %s', async (name, store) => {
      const { stage, own } = await awsScene();
      const sources = await bundle(stage.path('dist'));
      const env = { ...own.keys, LOADED_CHUNKS: stage.path('loaded') };
      await stage.once('init', {
        source: await store(own),
        script: stage.path('dist/certferry.js'),
        nodeFlags: HOOK,
        env,
      });
      expect(optionalCodeIn(stage, sources)).toEqual([name]);
    });
  });
});

it('keeps a compile cache beside the program for init, where Node has one, and runs an edited chunk anew', async () => {
  const stage = scene();
  const dist = stage.path('dist');
  await bundle(dist);
  const init = (fields) =>
    stage.once('init', { source: stage.folder(fields).reference, script: join(dist, 'certferry.js') });
  await init({ a: 'b' });
  const hasCache = await output(NODE, ['-p', "'enableCompileCache' in require('node:module')"]);
  expect(fs.existsSync(join(dist, 'compile-cache'))).toBe(JSON.parse(hasCache));

  for (const chunk of fs.readdirSync(dist).filter((name) => name.endsWith('.js'))) {
    const code = fs.readFileSync(join(dist, chunk), 'utf8');
    fs.writeFileSync(join(dist, chunk), code.replaceAll('wrote a new set', 'WROTE A NEW SET'));
  }
  expect((await init({ a: 'c' })).stdout).toContain('WROTE A NEW SET');
});

describe.each(['SIGHUP', 'SIGUSR1'])('%s, before any of the program has loaded', (signal) => {
  const early = { nodeFlags: HOOK, env: { SIGNAL_AT_LOAD: signal } };

  it('leaves a sidecar running', async () => {
    const stage = scene();
    const sidecar = await stage.run({ source: stage.folder({ a: 'b' }).reference, ...early });
    await sidecar.settled();
    expect([stage.files(), sidecar.stderr]).toEqual([{ a: 'b' }, '']);
  });

  it('lets init finish', async () => {
    const stage = scene();
    const result = await stage.once('init', { args: ['--source', stage.folder({ a: 'b' }).reference], ...early });
    expect(result).toMatchObject({ code: 0, stderr: '' });
  });
});

needs('kube-apiserver')('a command that a person runs', () => {
  it('ends when the terminal hangs up', async () => {
    const { stage, proxy } = await kubeScene();
    proxy.fault = () => true;
    const fleet = stage.spawn('fleet', { args: ['-l', 'app=web', '--wait'] });
    await expect.poll(() => proxy.requests.length).toBeGreaterThan(0);
    expect(await fleet.stop('SIGHUP')).toBe('SIGHUP');
  });
});
