import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';

export const ROOT = resolve(import.meta.dirname, '../..');
export const PROGRAM = resolve(ROOT, 'dist/certferry.js');

export default function build() {
  execFileSync(process.execPath, ['.config/build.mjs'], { cwd: ROOT, stdio: 'inherit' });
}
