// Bundles certferry into dist/. What a pod does not use must cost it no memory or time; all tuning for that is here.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { resolve } from 'node:path';
import { build, transform } from 'esbuild';

const root = resolve(import.meta.dirname, '..');
const outdir = resolve(root, 'dist');
// Names are kept, so that a stack trace can be read.
const output = {
  platform: 'node',
  target: 'node20.19',
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: 'warning',
};
const bundling = {
  ...output,
  absWorkingDir: root,
  outdir,
  bundle: true,
  mainFields: ['module', 'main'],
  legalComments: 'eof',
};

/** Modules that dependencies import at once but seldom need. Each is loaded by the first call of one of these exports. */
const ON_DEMAND = {
  'js-yaml': ['load'],
  'openid-client': ['discovery', 'refreshTokenGrant'],
  'jsonpath-plus': ['JSONPath'],
  'socks-proxy-agent': ['SocksProxyAgent'],
  hpagent: ['HttpProxyAgent', 'HttpsProxyAgent'],
  'node:child_process': ['exec', 'execSync', 'spawn', 'spawnSync'],
};

function onDemandModule(name) {
  const forwarders = ON_DEMAND[name].map(
    (member) => `export function ${member}(...args) {
      const real = require('${isBuiltin(name) ? name : `./${name}.js`}').${member};
      return new.target ? new real(...args) : real(...args);
    }`,
  );
  return `${forwarders.join('\n')}\nexport default { ${ON_DEMAND[name].join(', ')} };`;
}

/** What dependencies import for features that certferry never uses, and what they get instead. */
const STAND_INS = [
  [/client-node\/dist\/config\.js$/, 'node-fetch', 'export let Headers;'],
  [/client-node\/dist\/config\.js$/, './gen/index.js', 'export let createConfiguration, ServerConfiguration;'],
  ...['./transport', './lib/transport', './redaction', './lib/redaction', './lib/multistream'].map((path) => [
    /\/pino\//,
    path,
    'module.exports = undefined;',
  ]),
  [/\/pino\//, 'worker_threads', 'exports.isMainThread = true;'],
  [/\/sonic-boom\//, 'assert', "module.exports = (value, message) => value || require('node:assert')(value, message);"],
];

const trim = {
  name: 'trim',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /./ }, ({ path, importer, namespace }) => {
      if (namespace === 'stand-in') return { path, external: true };
      const contents = Object.hasOwn(ON_DEMAND, path)
        ? onDemandModule(path)
        : STAND_INS.find(([from, name]) => name === path && from.test(importer))?.[2];
      if (contents) return { path, namespace: 'stand-in', pluginData: contents };
      // Otherwise a builtin is loaded even when the only code that uses it has been dropped.
      return isBuiltin(path) ? { path, external: true, sideEffects: false } : undefined;
    });
    onLoad({ filter: /./, namespace: 'stand-in' }, ({ pluginData }) => ({ contents: pluginData }));
  },
};

rmSync(outdir, { recursive: true, force: true });
mkdirSync(outdir);
writeFileSync(resolve(outdir, 'package.json'), '{ "type": "commonjs" }\n');
await build({
  ...bundling,
  format: 'cjs',
  entryPoints: Object.keys(ON_DEMAND).flatMap((name) => (isBuiltin(name) ? [] : { in: name, out: name })),
});

// esbuild splits only ES modules, but CommonJS starts sooner. Also, importing a builtin as an ES module runs all its
// lazy getters, and one in node:http loads the whole of fetch. So the program is split first and converted after.
const split = await build({
  ...bundling,
  format: 'esm',
  entryPoints: ['cmd/certferry.ts'],
  splitting: true,
  plugins: [trim],
  write: false,
});
for (const { path, text } of split.outputFiles) {
  const { code } = await transform(text, { ...output, format: 'cjs', supported: { 'dynamic-import': false } });
  writeFileSync(path, code, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
}
