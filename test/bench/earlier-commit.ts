// Earlier commits of certferry, built, for the benchmark's --against.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/build.ts';
import { NODE } from '../support/image.ts';
import { TOOLS } from '../support/tools.ts';

const git = (...args) => execFileSync('git', args, { cwd: ROOT, maxBuffer: Infinity, stdio: 'pipe' });

function hashOf(commit) {
  try {
    return String(git('rev-parse', '--verify', `${commit}^{commit}`)).trim();
  } catch {
    throw new Error(`This clone has no commit ${commit}. If it is shallow, run: git fetch --unshallow`);
  }
}

/** Builds a commit with this checkout's dependencies and the Node under test, once, and gives the path of its dist/certferry.js. */
export function buildCommit(commit) {
  const hash = hashOf(commit);
  const lock = fs.readFileSync(join(ROOT, 'package-lock.json'));
  const folder = join(
    TOOLS,
    'commits',
    `${hash}-${createHash('sha256').update(lock).update(NODE).digest('hex').slice(0, 8)}`,
  );
  const program = join(folder, 'dist/certferry.js');
  if (fs.existsSync(program)) return program;

  // Each caller builds in a folder of its own, and the first rename wins, so nobody sees half a build.
  fs.mkdirSync(join(TOOLS, 'commits'), { recursive: true });
  const draft = fs.mkdtempSync(`${folder}.draft-`);
  try {
    fs.chmodSync(draft, 0o755);
    execFileSync('tar', ['-x', '-C', draft], { input: git('archive', hash) });
    fs.symlinkSync(fs.realpathSync(join(ROOT, 'node_modules')), join(draft, 'node_modules'));
    execFileSync(NODE, ['.config/build.mjs'], { cwd: draft, stdio: 'inherit' });
    fs.unlinkSync(join(draft, 'node_modules'));
    fs.renameSync(draft, folder);
  } catch (error) {
    if (!fs.existsSync(program)) throw error;
  } finally {
    fs.rmSync(draft, { recursive: true, force: true });
  }
  return program;
}
