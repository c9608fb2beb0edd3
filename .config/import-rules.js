// The lint rules that keep certferry's three programs apart.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';

const SRC = resolve(import.meta.dirname, '../src');
const SHARED = ['api', 'apps', 'config', 'kube', 'lib', 'pki'];

/** What each folder of src/ may import, besides itself. A file belongs to the deepest folder that is listed. */
const MAY_IMPORT = {
  lib: ['api', 'config'],
  api: ['apps', 'config', 'lib'],
  config: ['api', 'apps', 'lib'],
  apps: ['config', 'lib'],
  kube: ['api', 'lib'],
  pki: ['api', 'config', 'lib'],

  inject: SHARED,
  fleet: SHARED,
  // It asks injection whether the annotations that it suggests would be accepted.
  'fleet/scan': [...SHARED, 'fleet', 'inject'],

  // The stages do not know each other. The reconcile, and the files beside it, join them.
  'sidecar/sources': SHARED,
  'sidecar/bundle': SHARED,
  'sidecar/volume': SHARED,
  'sidecar/notify': SHARED,
  'sidecar/server': SHARED,
  sidecar: [...SHARED, 'sidecar/sources', 'sidecar/bundle', 'sidecar/volume', 'sidecar/notify', 'sidecar/server'],
};

const DEEPEST_FIRST = Object.keys(MAY_IMPORT).sort((one, other) => other.length - one.length);
const folderOf = (file) => DEEPEST_FIRST.find((folder) => relative(SRC, file).startsWith(`${folder}/`));

/** A rule that calls `check` for each import of a TypeScript file by its path, and reports what that returns. */
const importRule = (check) => ({
  create: (context) => ({
    'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration'(node) {
      const path = node.source?.value;
      if (!/^\..*\.ts$/.test(path)) return;
      const message = check(context.filename, resolve(dirname(context.filename), path));
      if (message) context.report({ node, message });
    },
  }),
});

function wrongDirection(file, imported) {
  const folder = folderOf(file);
  if (!folder) return 'List this folder in .config/import-rules.js.';
  if ([folder, ...MAY_IMPORT[folder]].includes(folderOf(imported))) return undefined;
  return `src/${folder} may import only ${MAY_IMPORT[folder].join(', ')}.`;
}

const knownImports = new Map();

function importsOf(file) {
  if (!knownImports.has(file)) {
    const matches = existsSync(file) ? readFileSync(file, 'utf8').matchAll(/(?:from |import\()'(\.[^']*\.ts)'/g) : [];
    knownImports.set(
      file,
      [...matches].map(([, path]) => resolve(dirname(file), path)),
    );
  }
  return knownImports.get(file);
}

/** Imports of types count, since a reader follows them too. */
function cycle(file, imported) {
  const routes = new Map([[imported, [imported]]]);
  for (const [reached, route] of routes) {
    if (reached === file) return `This import leads back here: ${route.map((step) => relative(SRC, step)).join(' > ')}`;
    for (const next of importsOf(reached)) if (!routes.has(next)) routes.set(next, [...route, next]);
  }
  return undefined;
}

export const importRules = [
  { plugins: { imports: { rules: { direction: importRule(wrongDirection), 'no-cycle': importRule(cycle) } } } },
  { files: ['src/**'], rules: { 'imports/direction': 'error' } },
  { files: ['cmd/**', 'src/**'], rules: { 'imports/no-cycle': 'error' } },
];
