// Every `import()` in the source becomes a chunk, which costs a process nothing until it is loaded.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { build, transform } from 'esbuild';
import { stubs } from './stubs.mjs';

// Names are kept, so that a stack trace can be read.
const OUTPUT = {
  platform: 'node',
  target: 'node20.19',
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: 'warning',
};
const BUNDLING = {
  ...OUTPUT,
  absWorkingDir: resolve(import.meta.dirname, '../..'),
  bundle: true,
  mainFields: ['module', 'main'],
  legalComments: 'eof',
};

/** Writes the program to `outdir`, and gives the source files of each chunk. */
export async function bundle(outdir, stubValue) {
  const options = { ...BUNDLING, outdir, write: false };
  const [launcher, split] = await Promise.all([
    build({ ...options, format: 'cjs', entryPoints: ['cmd/launch.ts'] }),
    // esbuild splits only ES modules, but CommonJS starts sooner. Also, importing a builtin as an ES module runs all its
    // lazy getters, and one in node:http loads the whole of fetch. So the program is split first and converted after.
    build({
      ...options,
      format: 'esm',
      entryPoints: { main: 'cmd/certferry.ts' },
      splitting: true,
      plugins: [stubs(stubValue)],
      metafile: true,
    }),
  ]);

  rmSync(outdir, { recursive: true, force: true });
  mkdirSync(outdir);
  writeFileSync(resolve(outdir, 'package.json'), '{ "type": "commonjs" }\n');
  writeFileSync(resolve(outdir, 'certferry.js'), launcher.outputFiles[0].text, { mode: 0o755 });
  const { outputs } = split.metafile;
  for (const { path, text } of split.outputFiles) {
    const { code } = await transform(text, { ...OUTPUT, format: 'cjs', supported: { 'dynamic-import': false } });
    writeFileSync(path, code);
  }
  const sourcesOf = ({ inputs }) => Object.keys(inputs).filter((path) => inputs[path].bytesInOutput > 0);
  return new Map(Object.entries(outputs).map(([path, output]) => [basename(path), sourcesOf(output)]));
}
