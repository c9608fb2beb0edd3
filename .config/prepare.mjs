// npm's `prepare`: builds dist/, also during `npm install -g GIT-URL`.
//
// There npm clones the project and runs `npm install` in the clone, but in npm 10 and 11 that inner command inherits -g.
// So it installs no dependencies, and links the package's global folder to the clone, which is deleted afterwards.
// See https://github.com/npm/cli/issues/8440 and https://github.com/npm/cli/issues/3692.
import { execSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

const { _PACOTE_NO_PREPARE_: gitUrl, npm_config_global: isGlobal } = process.env;

if (gitUrl && isGlobal === 'true') {
  const installed = join(execSync('npm root --global', { encoding: 'utf8' }).trim(), 'certferry');
  if (existsSync(installed) && realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
  execSync('npm ci --global=false --include=dev --ignore-scripts --no-audit --no-fund', { stdio: 'inherit' });
}

await import('./build.mjs');
