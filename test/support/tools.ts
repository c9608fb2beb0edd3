// The real programs that tests run against. They come from conda-forge into the ignored folder .tools.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './build.ts';

const SETS = {
  kubernetes: {
    packages: ['kubernetes-server=1.34', 'kubernetes-helm', 'etcd=3.4'],
    programs: ['kube-apiserver', 'helm', 'etcd'],
  },
  moto: { packages: ['moto=5', 'flask', 'flask-cors'], programs: ['moto_server'] },
  awscli: { packages: ['awscli'], programs: ['aws'] },
  consumers: {
    packages: ['nginx', 'postgresql', 'openjdk', 'openssl=3', 'actionlint'],
    programs: ['nginx', 'postgres', 'initdb', 'psql', 'java', 'keytool', 'openssl', 'actionlint'],
  },
  caddy: { packages: ['caddy=2.11'], programs: ['caddy'] },
  mysql: { packages: ['mysql-server=9', 'mysql-client=9'], programs: ['mysqld', 'mysql'] },
  valkey: { packages: ['valkey-server=9'], programs: ['valkey-server', 'valkey-cli'] },
  mongodb: { packages: ['mongodb=8.0'], programs: ['mongod'] },
  // MongoDB's own package, since neither Debian nor conda-forge has its shell.
  mongosh: { npm: true, packages: ['mongosh@2.12.0'], programs: ['mongosh'] },
  bench: { packages: ['vault'], programs: ['vault'] },
  traefik: { packages: ['traefik=3'], programs: ['traefik'] },
  minio: { packages: ['minio-server'], programs: ['minio'] },
  rabbitmq: { packages: ['rabbitmq-server=4'], programs: ['rabbitmq-server'] },
  node24: { packages: ['nodejs=24'], programs: ['node'] },
};

export const TOOLS = process.env.TEST_TOOLS ?? join(ROOT, '.tools');

const folderOf = (set) => join(TOOLS, set);
const stampOf = (set) => join(folderOf(set), `installed-${SETS[set].packages.join('-')}`);
const setOf = (program) => Object.keys(SETS).find((set) => SETS[set].programs.includes(program));

const BIN = { nginx: 'sbin', mongosh: 'node_modules/.bin' };

export const tool = (program) => join(folderOf(setOf(program)), BIN[program] ?? 'bin', program);
export const hasTool = (program) => existsSync(stampOf(setOf(program)));

/** Installs what is missing. Gives the programs that it could not install for want of micromamba. */
export function installTools(sets = ['kubernetes', 'moto', 'awscli', 'consumers']) {
  const missing = sets.filter((set) => !existsSync(stampOf(set)));
  if (missing.length > 0 && spawnSync('micromamba', ['--version']).error)
    return missing.flatMap((set) => SETS[set].programs);
  for (const set of missing) {
    const { npm, packages } = SETS[set];
    console.log(`Installing ${packages.join(', ')} from ${npm ? 'npm' : 'conda-forge'}, once`);
    const [installer, ...args] = npm
      ? ['npm', 'install', '--prefix', folderOf(set), '--ignore-scripts', '--omit=optional', '--no-audit', '--no-fund']
      : ['micromamba', 'create', '-y', '-q', '-p', folderOf(set), '--override-channels', '-c', 'conda-forge'];
    execFileSync(installer, [...args, ...packages], { stdio: 'inherit' });
    writeFileSync(stampOf(set), '');
  }
  return [];
}
