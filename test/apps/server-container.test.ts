import { expect, it } from 'vitest';
import { rowOf } from '../../src/apps/known-servers.ts';
import { checkServerContainer, passwordProjections } from '../../src/apps/server-container.ts';

const severityOf = (app, container) =>
  checkServerContainer(app, { name: 'server', ...container }, rowOf(app).client)?.severity;
const withVariables = (...names) => ({ env: names.map((name) => ({ name, value: 'x' })) });
const envFrom = [{ secretRef: { name: 'db' } }];

it.each([
  ['haproxy', {}, undefined],
  ['haproxy', { args: ['haproxy', '-f', '/conf'] }, undefined],
  ['haproxy', { command: ['haproxy', '-f', '/conf'] }, 'refusal'],
  ['haproxy', { command: ['/usr/sbin/haproxy'], args: ['-db', '-f', '/conf'] }, 'refusal'],
  ['haproxy', { command: ['sh', '-c', 'mkdir /run/x; exec haproxy -f /conf'] }, 'refusal'],
  ['haproxy', { command: ['haproxy'], args: ['-W', '-f', '/conf'] }, undefined],
  ['haproxy', { command: ['sh', '-c', 'exec haproxy -Ws -f /conf'] }, undefined],
  ['haproxy', { command: ['docker-entrypoint.sh', 'haproxy', '-f', '/conf'] }, undefined],
  ['haproxy', { command: ['/start.sh'] }, undefined],
  ['haproxy', { image: 'bitnami/haproxy:3' }, 'refusal'],
  ['caddy', { args: ['caddy', 'run', '--config', '/conf'] }, undefined],
  ['caddy', { args: ['caddy', 'run', '--resume'] }, 'refusal'],
  ['traefik', {}, undefined],
  ['traefik', { args: ['--providers.kubernetescrd', '--providers.file.directory=/conf'] }, undefined],
  ['traefik', { args: ['--providers.kubernetesCRD'] }, 'refusal'],
  ['mysql', withVariables('MYSQL_MASTER_ROOT_PASSWORD_FILE'), undefined],
  ['mysql', withVariables('MYSQL_ALLOW_EMPTY_PASSWORD'), undefined],
  ['mysql', { envFrom }, undefined],
  ['mysql', withVariables('MYSQL_PASSWORD'), 'warning'],
  ['mariadb', withVariables('MARIADB_MASTER_ROOT_PASSWORD'), undefined],
  ['mariadb', withVariables('MARIADB_ROOT_PASSWORD_HASH'), 'warning'],
  ['mariadb', { ...withVariables('MARIADB_RANDOM_ROOT_PASSWORD'), envFrom }, 'warning'],
  ['redis', {}, undefined],
  ['postgres', {}, undefined],
])('judges %s in %j', (app, container, severity) => {
  expect(severityOf(app, container)).toBe(severity);
});

it("mounts the keys behind a client's passwords, and no others", () => {
  const fromSecret = (name, key) => ({ name, valueFrom: { secretKeyRef: { name: 'login', key } } });
  const container = {
    env: [fromSecret('REDIS_PASSWORD', 'word'), fromSecret('TOKEN', 'token'), { name: 'REDISCLI_AUTH', value: 'x' }],
    envFrom: [{ secretRef: { name: 'more' }, prefix: 'REDIS_' }, { configMapRef: { name: 'plain' } }],
  };
  const source = (name, key, path) => ({ secret: { name, optional: true, items: [{ key, path }] } });
  expect(passwordProjections(container, rowOf('redis').client)).toEqual([
    source('login', 'word', 'REDIS_PASSWORD.0'),
    source('more', 'PASSWORD', 'REDIS_PASSWORD.3'),
  ]);
});
