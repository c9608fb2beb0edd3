import fs from 'node:fs';
import { join } from 'node:path';

let generation = 0;

/** Sets a folder's files as the kubelet does for a mounted Secret. */
export function mount(dir, fields) {
  const name = `..source_${process.pid}_${++generation}`;
  fs.mkdirSync(join(dir, name), { recursive: true });
  for (const [field, value] of Object.entries(fields)) fs.writeFileSync(join(dir, name, field), value);
  fs.symlinkSync(name, join(dir, '..data_tmp'));
  fs.renameSync(join(dir, '..data_tmp'), join(dir, '..data'));
  for (const field of Object.keys(fields)) {
    if (!fs.lstatSync(join(dir, field), { throwIfNoEntry: false })) fs.symlinkSync(`..data/${field}`, join(dir, field));
  }
}

export function replaceFile(path, content, options) {
  fs.writeFileSync(`${path}.new`, content, options);
  fs.renameSync(`${path}.new`, path);
}

/** The files that an application can open in a folder, as text. */
export function filesIn(dir, encoding = 'utf8') {
  const names = fs.existsSync(dir) ? fs.readdirSync(dir).filter((name) => !name.startsWith('..')) : [];
  const files = names.filter((name) => fs.statSync(join(dir, name), { throwIfNoEntry: false })?.isFile());
  return Object.fromEntries(files.map((name) => [name, fs.readFileSync(join(dir, name), encoding)]));
}

export const generationOf = (dir) => fs.readlinkSync(join(dir, '..data'));

export const modeOf = (path) => (fs.statSync(path).mode & 0o7777).toString(8);
