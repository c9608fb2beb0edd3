#!/usr/bin/env node
// This becomes dist/certferry.js. It is small so that its first lines run as soon as Node has started.
import type * as Crypto from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { Script } from 'node:vm';

// SIGHUP asks a sidecar to refresh, and would kill one that is still loading.
process.on('SIGHUP', () => undefined);
// Node opens a debugger on SIGUSR1, and the application runs as the same user.
process.on('SIGUSR1', () => undefined);

interface Chunk {
  exports: unknown;
}

const loaded = new Map<string, Chunk>();
// Bytecode saves some milliseconds once, and would cost a sidecar a MiB for all of its life.
const wantsBytecode = process.argv[2] === 'init';

/**
 * A chunk's bytecode, after a digest of the source and itself. V8 checks only the source's length, so it would run
 * the old code of an edited chunk, and crash on a damaged file.
 */
function bytecodeOf(filename: string, source: Buffer): Buffer | undefined {
  if (!wantsBytecode || !existsSync(`${filename}.v8`)) return undefined;
  const stored = readFileSync(`${filename}.v8`);
  const bytecode = stored.subarray(32);
  const { createHash } = module.require('node:crypto') as typeof Crypto;
  const digest = createHash('sha256').update(source).update(bytecode).digest();
  return digest.equals(stored.subarray(0, 32)) ? bytecode : undefined;
}

/**
 * `require` for the build's chunks. Node's own would search for each, and cannot use code that the build compiled:
 * its compile cache belongs to one user ID and one kind of CPU. V8 passes over code from another version or other flags.
 */
function load(name: string): unknown {
  if (!name.startsWith('./')) return module.require(name);
  let chunk = loaded.get(name);
  if (!chunk) {
    const filename = `${__dirname}/${name.slice(2)}`;
    const source = readFileSync(filename);
    const script = new Script(source.toString(), { filename, cachedData: bytecodeOf(filename, source) });
    loaded.set(name, (chunk = { exports: {} }));
    try {
      (script.runInThisContext() as (...scope: unknown[]) => void)(chunk.exports, load, chunk);
    } catch (error) {
      loaded.delete(name);
      throw error;
    }
  }
  return chunk.exports;
}

load('./main.js');
