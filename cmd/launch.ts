#!/usr/bin/env node
// This becomes dist/certferry.js. It is small so that its first lines run as soon as Node has started.
import Module from 'node:module';

// SIGHUP asks a sidecar to refresh, and would kill one that is still loading.
process.on('SIGHUP', () => undefined);
// Node opens a debugger on SIGUSR1, and the application runs as the same user.
process.on('SIGUSR1', () => undefined);

// Node 20 has no compile cache. The cache lies beside the program, because others can write to the default folder.
// A sidecar goes without it: it would save a few milliseconds once, and cost memory for good.
const { enableCompileCache } = Module as { enableCompileCache?: (directory: string) => void };
if ((process.argv[2] ?? 'run') !== 'run') enableCompileCache?.(`${__dirname}/compile-cache`);

module.require('./main.js');
