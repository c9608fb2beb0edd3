// The Kubernetes client's kubeconfig code imports its whole API client, which certferry never calls. Without it, a
// command that reads a kubeconfig starts sooner. test/kube/stubs.process.test.ts shows that no stub is reached.

/** Each module that is left out, and the names that are imported from it. */
export const STUBS = {
  './gen/index.js': ['createConfiguration', 'ServerConfiguration'],
  'node-fetch': ['Headers'],
  'openid-client': ['discovery', 'refreshTokenGrant'],
};

/** `valueOf` gives the expression that stands for a module's exports. The test puts a trap there. */
export const stubs = (valueOf = () => 'undefined') => ({
  name: 'stubs',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /./ }, ({ path, importer }) =>
      Object.hasOwn(STUBS, path) && importer.includes('/client-node/dist/') ? { path, namespace: 'stub' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'stub' }, ({ path }) => ({
      contents: STUBS[path].map((name) => `export const ${name} = ${valueOf(path)};`).join('\n'),
    }));
  },
});
