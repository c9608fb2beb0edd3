// Preloaded into certferry. Once the file KILL_ARMED exists, it prints each call that changes or syncs something in
// the volume, and sends its own process SIGKILL in place of the call whose number is KILL_AT.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { CERTFERRY_DIR, KILL_ARMED, KILL_AT } = process.env;
const CALLS = [
  'mkdir',
  'open',
  'writeFile',
  'fchmod',
  'fsync',
  'close',
  'symlink',
  'rename',
  'utimes',
  'unlink',
  'rm',
  'rmdir',
];

const descriptors = new Set();
const isInVolume = (argument) => descriptors.has(argument) || String(argument).startsWith(CERTFERRY_DIR);
let made = 0;

function step(name) {
  if (!fs.existsSync(KILL_ARMED)) return;
  if (String(++made) === KILL_AT) process.kill(process.pid, 'SIGKILL');
  process.stderr.write(`step ${name}\n`);
}

// Node reads a file through `openSync` too, which is no step.
let isReading = false;
const { readFileSync } = fs;
fs.readFileSync = (...args) => {
  isReading = true;
  try {
    return readFileSync(...args);
  } finally {
    isReading = false;
  }
};

for (const name of CALLS) {
  const real = fs[`${name}Sync`];
  fs[`${name}Sync`] = (...args) => {
    if (isReading || !isInVolume(name === 'symlink' ? args[1] : args[0])) return real(...args);
    step(name);
    const result = real(...args);
    if (name === 'open') descriptors.add(result);
    if (name === 'close') descriptors.delete(args[0]);
    return result;
  };
}
syncBuiltinESMExports();
