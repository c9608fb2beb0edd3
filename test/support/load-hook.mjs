// Preloaded into certferry. Notes each chunk that it loads, and can send it a signal in front of the first.
import { appendFileSync } from 'node:fs';
import Module from 'node:module';
import { basename } from 'node:path';

const { LOADED_CHUNKS, SIGNAL_AT_LOAD } = process.env;
const { require } = Module.prototype;

Module.prototype.require = function (path) {
  if (SIGNAL_AT_LOAD && path === './main.js') process.kill(process.pid, SIGNAL_AT_LOAD);
  if (LOADED_CHUNKS && path.startsWith('./')) appendFileSync(LOADED_CHUNKS, `${basename(path)}\n`);
  return require.call(this, path);
};
