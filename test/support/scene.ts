// One test's stage: a scratch folder and the processes in it. At the end, all that certferry said is searched for leaks.
import fs from 'node:fs';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { variableOf } from '../../src/config/settings.ts';
import { PROGRAM } from './build.ts';
import { filesIn, mount, replaceFile } from './folders.ts';
import { NODE, NODE_FLAGS } from './image.ts';
import { uniqueName } from './kube.ts';
import { launch, until } from './processes.ts';
import { startProxy } from './proxy.ts';
import { leaksIn } from './secrets.ts';

export function scene() {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'certferry-')));
  const path = (...parts) => join(root, ...parts);
  const [programs, cleanups, replies] = [[], [], []];

  onTestFailed(() => console.log(programs.map(({ stdout, stderr }) => (stdout + stderr).slice(-4000)).join('\n---\n')));
  onTestFinished(async () => {
    for (const program of programs.filter(({ running, port }) => running && port)) {
      await Promise.allSettled([program.get('/status'), program.get('/metrics')]);
    }
    await Promise.all(programs.map((program) => program.stop('SIGKILL')));
    for (const cleanup of cleanups.reverse()) await cleanup();
    const names = fs.existsSync(stage.dir) ? fs.readdirSync(stage.dir, { recursive: true }) : [];
    const states = names
      .filter((name) => name.endsWith('state.json'))
      .map((name) => fs.readFileSync(join(stage.dir, name), 'utf8'));
    fs.rmSync(root, { recursive: true, force: true });
    const said = [...programs.flatMap(({ stdout, stderr }) => [stdout, stderr]), ...replies, ...names, ...states];
    expect(leaksIn(said.join('\n')), 'secrets in what certferry said').toEqual([]);
  });

  /** Settings are given by their config keys; `env`, `args`, `nodeFlags`, `wrapper` and `script` go to the process. */
  function spawn(command, { env, args = [], nodeFlags = [], wrapper = [], script = PROGRAM, ...settings } = {}) {
    const all = { dir: stage.dir, listen: '127.0.0.1:0', logLevel: 'trace', ...settings };
    const variables = Object.entries(all).map(([key, value]) => [variableOf(key), value]);
    const [file, ...words] = [
      ...wrapper,
      NODE,
      ...NODE_FLAGS,
      '--max-old-space-size=128',
      ...nodeFlags,
      script,
      ...(command ? [command] : []),
      ...args,
    ];
    const base = { PATH: process.env.PATH, HOME: root, AWS_EC2_METADATA_DISABLED: 'true' };
    const program = launch(file, words, {
      cwd: root,
      env: { ...base, ...Object.fromEntries(variables), ...stage.env, ...env },
    });
    programs.push(program);
    return program;
  }

  const stage = {
    path,
    dir: path('volume/certs'),
    /** Variables for every certferry of this test. */
    env: {},
    spawn,
    after: (cleanup) => cleanups.push(cleanup),
    files: (bundle = '', encoding = 'utf8') => filesIn(join(stage.dir, bundle), encoding),

    /** Runs a command to its end. */
    async once(command, settings) {
      const program = spawn(command, settings);
      const code = await program.exited;
      return { code, stdout: program.stdout, stderr: program.stderr, all: program.stdout + program.stderr };
    },

    async run(settings) {
      const program = spawn('run', settings);
      const { port } = await until(
        () => `certferry to start: ${program.stderr}`,
        () => program.lines.find(({ msg }) => msg === 'started'),
      );
      const get = async (route, options) => {
        const response = await fetch(`http://127.0.0.1:${port}${route}`, options);
        const body = await response.text();
        replies.push(body);
        return { code: response.status, body };
      };
      const status = async () => JSON.parse((await get('/status')).body);
      const bundle = async (name = 'default') => (await status()).bundles.find((entry) => entry.name === name);
      let refreshes = 0;
      return Object.assign(program, {
        port,
        get,
        status,
        bundle,
        error: async (name) => (await bundle(name))?.error ?? '',
        settled: (name) =>
          until(
            () => `a settled bundle:\n${program.stdout.slice(-3000)}`,
            async () => (await bundle(name)).settled,
            { timeout: 30_000 },
          ),
        /** Has it look at everything again. The signal spares the ten seconds that a repeated request would wait. */
        async refresh() {
          await get('/refresh', { method: 'POST' });
          if (refreshes++ > 0) program.child.kill('SIGHUP');
        },
        /** Once this resolves, whatever the sidecar was going to do has been done. */
        caughtUp: (name) => program.refresh().then(() => program.settled(name)),
        /** The conditions that are not True, as `{Type: reason}`. */
        unmet: async (name) =>
          Object.fromEntries(
            (await bundle(name)).conditions
              .filter(({ status }) => status !== 'True')
              .map(({ type, reason }) => [type, reason]),
          ),
        /** Waits until the bundle is not settled, for exactly these reasons. */
        async behind(reasons, name) {
          await expect.poll(async () => (await bundle(name)).settled).toBe(false);
          await expect.poll(() => program.unmet(name)).toEqual(reasons);
        },
        warnings: async (name) => (await bundle(name)).warnings.map(({ reason }) => reason),
        logged: (pattern) => program.lines.filter(({ msg }) => pattern.test(msg)),
      });
    },

    /** A mounted Secret to read with file://. */
    folder(fields, name = 'source') {
      const set = (next) => mount(path(name), next);
      set(fields);
      return { set, path: path(name), reference: `file://${path(name)}` };
    },

    /** Writes the config file, from text or from an object of bundles. */
    config(bundles) {
      replaceFile(path('config.yaml'), typeof bundles === 'string' ? bundles : JSON.stringify({ bundles }, null, 1));
      return path('config.yaml');
    },

    /** Another program, stopped at the end of the test. */
    launch(command, args, options, signal = 'SIGTERM') {
      const handle = launch(command, args, options);
      cleanups.push(() => handle.stop(signal));
      return handle;
    },

    async app({ title = uniqueName('app'), ...options } = {}) {
      // /proc dates a start in ticks of 10 ms, and a process that ties with a swap is signalled. No kubelet is as quick.
      await sleep(30);
      const env = { APP: JSON.stringify({ title, ...options }) };
      const app = stage.launch(process.execPath, [join(import.meta.dirname, 'app.mjs')], { env }, 'SIGKILL');
      const { port } = await until(
        () => `the application: ${app.stderr}`,
        () => app.lines[0],
      );
      const count = (kind) => app.lines.filter(({ event }) => event === kind).length;
      return Object.assign(app, {
        title,
        port,
        signals: () => count('signal'),
        /** The same, once it has handled every signal that was sent before now. */
        async allSignals() {
          const before = count('pong');
          app.child.stdin.write('ping\n');
          await until('the application to answer', () => count('pong') > before);
          return count('signal');
        },
      });
    },

    /** An HTTP server that records its calls. */
    async server(respond = (_, response) => response.end(), port = 0) {
      const calls = [];
      const server = createServer((request, response) => {
        calls.push({ method: request.method, url: request.url, headers: request.headers, at: Date.now() });
        respond(request, response, calls.length);
      });
      await once(server.listen(port, '127.0.0.1'), 'listening');
      cleanups.push(() => server.close().closeAllConnections());
      return { server, calls, port: server.address().port, url: `http://127.0.0.1:${server.address().port}` };
    },

    async proxy(upstream, options) {
      const proxy = await startProxy(upstream, options);
      cleanups.push(proxy.close);
      return proxy;
    },
  };
  return stage;
}
