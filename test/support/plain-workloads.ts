// Workloads that mount a TLS Secret and know nothing of certferry.
import { RESTRICTED, required } from './cluster.ts';
import { temporaryPaths } from './nginx.ts';

const [CERT, KEY] = ['/tls/tls.crt', '/tls/tls.key'];
const MOUNT = { name: 'tls', mountPath: '/tls' };

const server = (app, script, port, more) => ({
  name: 'server',
  image: required(`TEST_${app.toUpperCase()}_IMAGE`),
  imagePullPolicy: 'IfNotPresent',
  command: ['sh', '-c', script],
  ports: port && [{ containerPort: port }],
  readinessProbe: port && { tcpSocket: { port }, periodSeconds: 1 },
  securityContext: { ...RESTRICTED, runAsUser: 999 },
  volumeMounts: [MOUNT],
  ...more,
});

export const nginx = ({ before = '', ...more } = {}) =>
  server(
    'nginx',
    `echo 'daemon off; pid /tmp/pid; events {} http { access_log off; ${temporaryPaths()}
      server { listen 8443 ssl; ssl_certificate ${CERT}; ssl_certificate_key ${KEY}; } }' >/tmp/conf
      ${before}
      exec nginx -c /tmp/conf -e stderr`,
    8443,
    more,
  );

export const postgres = () =>
  server(
    'postgres',
    `initdb -N -D /tmp/data && exec postgres -h 0.0.0.0 -D /tmp/data -k /tmp --ssl=on --ssl_cert_file=${CERT} --ssl_key_file=${KEY}`,
    5432,
  );

export const mariadb = () =>
  server(
    'mariadb',
    `printf 'FLUSH PRIVILEGES;\\nGRANT ALL ON *.* TO root IDENTIFIED BY "%s";\\n' "$MARIADB_ROOT_PASSWORD" >/tmp/users.sql
      set -- --no-defaults --datadir=/tmp/data --innodb-log-file-size=4M --skip-name-resolve
      /usr/bin/mariadb-install-db "$@" --force --skip-test-db
      exec mariadbd "$@" --socket=/tmp/socket --pid-file=/tmp/pid --init-file=/tmp/users.sql --ssl-cert=${CERT} --ssl-key=${KEY}`,
    3306,
    { env: [{ name: 'MARIADB_ROOT_PASSWORD', valueFrom: { secretKeyRef: { name: 'login', key: 'password' } } }] },
  );

export const idle = (more) => server('nginx', 'exec sleep 3600', undefined, more);
export const RELOAD_ON_CHANGE = `(while seen=$(readlink /tls/..data); sleep 0.5; do [ $seen = $(readlink /tls/..data) ] || kill -HUP $(cat /tmp/pid); done) &`;

export const templateOf = (name, secretName, container) => ({
  metadata: { labels: { app: name, all: 'yes' } },
  spec: {
    terminationGracePeriodSeconds: 0,
    securityContext: { fsGroup: 999 },
    containers: [container],
    volumes: [{ name: 'tls', secret: { secretName, defaultMode: 0o640 } }],
  },
});

export const workload = (kind, name, secret, container, spec) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name },
  spec: { selector: { matchLabels: { app: name } }, template: templateOf(name, secret, container), ...spec },
});
export const deployment = (...args) => workload('Deployment', ...args);

export function cronJob(name, secret) {
  const { metadata, spec } = templateOf(name, secret, idle());
  const template = { metadata, spec: { ...spec, restartPolicy: 'Never' } };
  return {
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name },
    spec: { schedule: '0 0 29 2 *', jobTemplate: { spec: { template } } },
  };
}
