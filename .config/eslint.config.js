import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

/** What each folder of src/ may import, besides itself. Stages do not know each other; only the reconcile joins them. */
const MAY_IMPORT = {
  core: [],
  apps: ['core'],
  config: ['core', 'apps'],
  net: ['core'],
  pki: ['core'],
  kube: ['core', 'net'],
  sources: ['core', 'net', 'kube'],
  bundle: ['core', 'pki'],
  volume: ['core'],
  notify: ['core', 'apps', 'net', 'kube'],
  observe: ['core', 'net', 'kube'],
  fleet: ['core', 'config', 'net', 'kube', 'pki'],
  trust: ['core', 'net', 'kube', 'pki'],
  canary: ['core', 'net', 'kube'],
  'rotate-ca': ['core', 'config', 'kube', 'pki', 'fleet'],
  inject: ['core', 'apps', 'config', 'net', 'kube'],
  reconcile: ['core', 'kube', 'pki', 'sources', 'bundle', 'trust', 'canary', 'volume', 'notify'],
  discovery: ['core', 'config', 'net', 'kube', 'sources', 'volume', 'notify', 'reconcile'],
  agent: [
    'core',
    'config',
    'kube',
    'sources',
    'trust',
    'canary',
    'volume',
    'notify',
    'reconcile',
    'discovery',
    'observe',
  ],
  inspect: [
    'core',
    'config',
    'net',
    'kube',
    'pki',
    'sources',
    'bundle',
    'trust',
    'canary',
    'apps',
    'volume',
    'notify',
    'reconcile',
    'discovery',
    'agent',
  ],
};

const importDirection = Object.entries(MAY_IMPORT).map(([folder, allowed]) => {
  const others = ['cmd', 'test', ...Object.keys(MAY_IMPORT)].filter(
    (name) => name !== folder && !allowed.includes(name),
  );
  // A selector cannot hold a slash, so it is written as \x2f.
  const forbidden = folder === 'core' ? '^(?!\\.\\x2f)' : `\\.\\.\\x2f(${others.join('|')})\\x2f`;
  const selector = `:matches(ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration)[source.value=/${forbidden}/]`;
  const message = `src/${folder} may import ${allowed.join(', ') || 'nothing'}.`;
  return { files: [`src/${folder}/**`], rules: { 'no-restricted-syntax': ['error', { selector, message }] } };
});

export default defineConfig(
  { ignores: ['dist', '.tools'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    files: ['**/*.{js,mjs}'],
    languageOptions: {
      globals: {
        Buffer: 'readonly',
        process: 'readonly',
        console: 'readonly',
        setInterval: 'readonly',
        setTimeout: 'readonly',
      },
    },
  },
  {
    files: ['cmd/**', 'src/**'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: process.cwd() } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      'no-restricted-globals': ['error', { name: 'fetch', message: 'It costs several MiB. Use src/net/http.ts.' }],
      'no-console': 'error',
      eqeqeq: 'error',
    },
  },
  importDirection,
);
