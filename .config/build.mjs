// Bundles certferry into dist/. What a pod does not use must cost it no memory, so all the tuning for that is here.
import { chmodSync, rmSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { resolve } from 'node:path';
import { build } from 'esbuild';

const root = resolve(import.meta.dirname, '..');
const outdir = resolve(root, 'dist');
const common = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'external',
  logLevel: 'warning',
};

/** Packages that only some kubeconfigs need. Each becomes a file of its own, loaded by the first call of an export. */
const ON_DEMAND = {
  'js-yaml': ['load'],
  'openid-client': ['discovery', 'refreshTokenGrant'],
  'jsonpath-plus': ['JSONPath'],
  'socks-proxy-agent': ['SocksProxyAgent'],
  hpagent: ['HttpProxyAgent', 'HttpsProxyAgent'],
};

function onDemandModule(name) {
  const forwarders = ON_DEMAND[name].map(
    (member) => `export function ${member}(...args) {
      const real = process.getBuiltinModule('node:module').createRequire(import.meta.url)('./${name}.cjs').${member};
      return new.target ? new real(...args) : real(...args);
    }`,
  );
  return `${forwarders.join('\n')}\nexport default { ${ON_DEMAND[name].join(', ')} };`;
}

/** Modules that a dependency imports for features that certferry never uses. */
const UNUSED = [
  { importer: /client-node\/dist\/config\.js$/, path: 'node-fetch', contents: 'export let Headers;' },
  {
    importer: /client-node\/dist\/config\.js$/,
    path: './gen/index.js',
    contents: 'export let createConfiguration, ServerConfiguration;',
  },
  { importer: /\/pino\//, path: './transport', contents: 'module.exports = undefined;' },
  { importer: /\/pino\//, path: './lib/transport', contents: 'module.exports = undefined;' },
];

const trim = {
  name: 'trim',
  setup({ onResolve, onLoad }) {
    const virtual = (path, contents) => ({ path, namespace: 'virtual', pluginData: contents });
    onResolve({ filter: /./ }, ({ path, importer }) => {
      // Importing a builtin runs all its lazy getters, and one in node:http loads the whole of fetch.
      if (isBuiltin(path)) {
        const name = path.replace(/^(node:)?/, 'node:');
        return virtual(name, `module.exports = process.getBuiltinModule('${name}');`);
      }
      if (Object.hasOwn(ON_DEMAND, path)) return virtual(path, onDemandModule(path));
      const unused = UNUSED.find((entry) => entry.path === path && entry.importer.test(importer));
      return unused && virtual(`unused:${path}`, unused.contents);
    });
    onLoad({ filter: /./, namespace: 'virtual' }, ({ pluginData }) => ({ contents: pluginData }));
  },
};

rmSync(outdir, { recursive: true, force: true });
await Promise.all([
  build({
    ...common,
    entryPoints: ['cmd/certferry.ts'],
    outdir,
    format: 'esm',
    splitting: true,
    plugins: [trim],
  }),
  build({
    ...common,
    entryPoints: Object.keys(ON_DEMAND).map((name) => ({ in: name, out: name })),
    outdir,
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
  }),
]);
chmodSync(resolve(outdir, 'certferry.js'), 0o755);
