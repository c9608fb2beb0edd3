// A real server for each row of the table of applications. Each keeps its default listeners and plugins, and checks
// its clients' certificates against `ca`, and against `crl` if its row says that a reload takes revocation lists.
//   programs:  the server first, then its client, then what else it needs. A path is Debian's, and a name is a tool's.
//   start:     writes its config, and gives its arguments.
//   speak:     a client from wire.ts.
//   refuses:   a kind of key that it will not load.
//   variables: those of its container.
import fs from 'node:fs';
import { dirname } from 'node:path';
import { temporaryPaths } from '../nginx.ts';
import { tool } from '../tools.ts';
import * as wire from './wire.ts';

const sqlText = (text) => `'${text.replace(/['\\]/g, '\\$&')}'`;
const flags = (options) => Object.entries(options).map(([name, value]) => `--${name}=${value}`);

const redisLike = (programs, variables) => ({
  programs,
  start: ({ port, cert, key, ca, password, write, path }) => [
    write(
      'redis.conf',
      `bind 127.0.0.1\nport 0\ntls-port ${port}\ntls-cert-file ${cert}\ntls-key-file ${key}\ntls-ca-cert-file ${ca}
       dir ${path()}\nsave ""\nrequirepass ${JSON.stringify(password)}`,
    ),
  ],
  speak: wire.redis,
  refuses: 'rsa1024',
  variables,
});

const sqlFlags = ({ port, cert, key, ca, crl, path }) => [
  '--no-defaults',
  ...flags({
    datadir: path('data'),
    socket: path('socket'),
    'pid-file': path('pid'),
    'bind-address': '127.0.0.1',
    port,
  }),
  ...flags({
    'ssl-cert': cert,
    'ssl-key': key,
    'ssl-ca': ca,
    'ssl-crl': crl,
    'require-secure-transport': 'on',
    'innodb-buffer-pool-size': '16M',
  }),
  '--skip-name-resolve',
];

const sqlUsers = ({ password, write }) =>
  write(
    'users.sql',
    `FLUSH PRIVILEGES;\nCREATE USER 'load';\nCREATE USER root IDENTIFIED BY ${sqlText(password)};\nGRANT ALL ON *.* TO root;\n`,
  );

export const SERVERS = {
  nginx: {
    programs: ['nginx'],
    start: ({ port, cert, key, ca, crl, backend, write, path }) => {
      const server = `listen 127.0.0.1:${port} ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};
        ssl_verify_client on; ssl_client_certificate ${ca}; ${crl ? `ssl_crl ${crl};` : ''}
        location / { proxy_pass http://${backend}; proxy_buffering off; }`;
      const http = `access_log off; ${temporaryPaths(path('nginx-tmp'))} server { ${server} }`;
      return [
        '-e',
        'stderr',
        '-c',
        write('nginx.conf', `daemon off; worker_processes 2; pid ${path('pid')}; events {} http { ${http} }`),
      ];
    },
    speak: wire.stream,
    refuses: 'rsa1024',
  },
  haproxy: {
    programs: ['/usr/sbin/haproxy'],
    start: ({ port, combined, ca, crl, backend, write }) => {
      const config = `global\nmaxconn 500\nlisten web\nmode http\ntimeout client 1m\ntimeout server 1m\ntimeout connect 1m
        bind 127.0.0.1:${port} ssl crt ${combined} verify required ca-file ${ca} crl-file ${crl}\nserver one ${backend}`;
      return ['-W', '-db', '-f', write('haproxy.cfg', config)];
    },
    speak: wire.stream,
    refuses: 'rsa1024',
  },
  httpd: {
    programs: ['/usr/sbin/apache2'],
    start: ({ port, cert, key, ca, crl, backend, write, path }) => {
      const modules = ['mpm_event', 'authz_core', 'ssl', 'proxy', 'proxy_http'].map(
        (name) => `LoadModule ${name}_module /usr/lib/apache2/modules/mod_${name}.so`,
      );
      const config = `${modules.join('\n')}\nServerName localhost\nListen 127.0.0.1:${port}\nErrorLog ${path('error.log')}
        PidFile ${path('pid')}\nDefaultRuntimeDir ${path()}\nSSLEngine on\nSSLCertificateFile ${cert}\nSSLCertificateKeyFile ${key}
        SSLVerifyClient require\nSSLCACertificateFile ${ca}\nSSLCARevocationFile ${crl}\nSSLCARevocationCheck chain
        ProxyPass / http://${backend}/ flushpackets=on`;
      return ['-DFOREGROUND', '-d', path(), '-f', write('httpd.conf', config)];
    },
    speak: wire.stream,
    refuses: 'rsa1024',
  },
  caddy: {
    programs: ['caddy'],
    start: ({ port, cert, key, ca, backend, write }) => {
      const tls = `tls ${cert} ${key} {\nclient_auth {\ntrust_pool file ${ca}\n}\n}`;
      const site = `https://localhost:${port} {\n${tls}\nreverse_proxy ${backend}\n}`;
      return ['run', '--config', write('Caddyfile', site)];
    },
    speak: wire.stream,
    // The old server closes a connection that it accepted, if the request comes after the reload.
    dropsWhatIsOpening: true,
    refuses: 'secp256k1',
  },
  postgres: {
    programs: ['postgres', 'psql', 'initdb'],
    async start({ port, cert, key, ca, crl, password, run, write, path }) {
      await run('initdb', [
        '--no-sync',
        '-U',
        'test',
        '-A',
        'password',
        '--pwfile',
        write('password', password),
        path('data'),
      ]);
      const tls = { ssl: 'on', ssl_cert_file: cert, ssl_key_file: key, ssl_ca_file: ca, ssl_crl_file: crl };
      return [
        '-D',
        path('data'),
        ...flags({ listen_addresses: '127.0.0.1', port, unix_socket_directories: '', ...tls }),
      ];
    },
    speak: wire.postgres,
    refuses: 'rsa1024',
    variables: ({ password }) => ({ POSTGRES_USER: 'test', POSTGRES_PASSWORD: password }),
  },
  pgbouncer: {
    programs: ['/usr/sbin/pgbouncer'],
    start: ({ port, cert, key, ca, password, write }) => {
      const users = write('users', `"test" "${password.replaceAll('"', '""')}"`);
      const config = `[databases]\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =
        auth_type = plain\nauth_file = ${users}\nadmin_users = test\nclient_tls_sslmode = verify-ca\nclient_tls_ca_file = ${ca}
        client_tls_cert_file = ${cert}\nclient_tls_key_file = ${key}`;
      return [write('pgbouncer.ini', config)];
    },
    speak: (dial, { password }) => wire.postgres(dial, { password, database: 'pgbouncer', query: 'SHOW VERSION' }),
    refuses: 'rsa1024',
  },
  mysql: {
    programs: ['mysqld', 'mysql'],
    async start(place) {
      const small = ['--innodb-redo-log-capacity=8M', `--mysqlx-socket=${place.path('x-socket')}`];
      await place.run('mysqld', [
        '--no-defaults',
        '--initialize-insecure',
        `--datadir=${place.path('data')}`,
        ...small,
      ]);
      return [...sqlFlags(place), ...small, `--init-file=${sqlUsers(place)}`];
    },
    speak: wire.mysql,
    speakOnPortLeftOut: wire.mysqlX,
    refuses: 'rsa1024',
    variables: ({ password, write }) => ({ MYSQL_ROOT_PASSWORD_FILE: write('password', password) }),
  },
  mariadb: {
    programs: ['/usr/sbin/mariadbd', '/usr/bin/mariadb', '/usr/bin/mariadb-install-db'],
    async start(place) {
      const small = ['--innodb-log-file-size=4M'];
      const install = ['--no-defaults', '--force', '--skip-test-db', `--datadir=${place.path('data')}`, ...small];
      await place.run('/usr/bin/mariadb-install-db', install);
      return [...sqlFlags(place), ...small, `--init-file=${sqlUsers(place)}`];
    },
    speak: wire.mysql,
    refuses: 'rsa1024',
    variables: ({ password }) => ({ MARIADB_ROOT_PASSWORD: password }),
  },
  redis: redisLike(['/usr/bin/redis-server', '/usr/bin/redis-cli'], ({ password }) => ({ REDIS_PASSWORD: password })),
  valkey: redisLike(['valkey-server', 'valkey-cli'], ({ password, write }) => ({
    VALKEY_PASSWORD_FILE: write('password', password),
  })),
  mongodb: {
    programs: ['mongod', 'mongosh'],
    start({ port, combined, ca, crl, path }) {
      fs.mkdirSync(path('data'));
      const tls = { tlsMode: 'requireTLS', tlsCertificateKeyFile: combined, tlsCAFile: ca, tlsCRLFile: crl };
      return [
        '--auth',
        '--nounixsocket',
        '--quiet',
        ...flags({ dbpath: path('data'), bind_ip: '127.0.0.1', port, ...tls }),
      ];
    },
    /** Until there is a user, anyone on loopback may make one. */
    prepare: ({ port, combined, ca, run }) =>
      run('mongosh', [
        ...['--quiet', '--norc', '--tls', ...flags({ port, tlsCertificateKeyFile: combined, tlsCAFile: ca }), 'admin'],
        ...['--eval', 'db.createUser({ user: "boss", pwd: process.env.MONGO_INITDB_ROOT_PASSWORD, roles: ["root"] })'],
      ]),
    speak: wire.mongodb,
    refuses: 'rsa1024',
    variables: ({ password }) => ({
      MONGO_INITDB_ROOT_USERNAME: 'boss',
      MONGO_INITDB_ROOT_PASSWORD: password,
      MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING: '1',
    }),
  },
  nats: {
    programs: ['/usr/sbin/nats-server'],
    // The official image's config turns the monitoring port on.
    start: ({ port, cert, key, ca, password, write }) => {
      const config = `listen: 127.0.0.1:${port}\nmonitor_port: 8222
        tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${ca}", verify: true, timeout: 30 }
        authorization { users: [{ user: test, password: ${JSON.stringify(password)} }], timeout: 30 }`;
      return ['-c', write('nats.conf', config)];
    },
    speak: wire.nats,
    // It checks every client's login again, also that of one which has yet to send it.
    dropsWhatIsOpening: true,
    refuses: 'secp256k1',
  },
  mosquitto: {
    programs: ['/usr/sbin/mosquitto', '/usr/bin/mosquitto_passwd'],
    async start({ port, cert, key, ca, password, run, write }) {
      const users = write('users', `test:${password}`);
      await run('/usr/bin/mosquitto_passwd', ['-U', users]);
      const config = `password_file ${users}\nlistener ${port} 127.0.0.1
        certfile ${cert}\nkeyfile ${key}\ncafile ${ca}\nrequire_certificate true`;
      return ['-c', write('mosquitto.conf', config)];
    },
    speak: wire.mqtt,
    // It keeps a certificate of each type of key, and prefers the old EC one to a new RSA one.
    firstType: 'ec',
    refuses: 'rsa1024',
  },
  etcd: {
    programs: ['etcd'],
    start: ({ port, cert, key, ca, path }) =>
      flags({
        'data-dir': path('data'),
        'listen-client-urls': `https://127.0.0.1:${port}`,
        'advertise-client-urls': `https://127.0.0.1:${port}`,
        'cert-file': cert,
        'key-file': key,
        'trusted-ca-file': ca,
        'client-cert-auth': true,
      }),
    speak: wire.http('/version', /etcdserver/),
    refuses: 'secp256k1',
  },
  vault: {
    programs: ['vault'],
    start: ({ port, cert, key, ca, write, path }) => {
      const tls = { tls_cert_file: cert, tls_key_file: key, tls_client_ca_file: ca };
      const listener = { tcp: { address: `127.0.0.1:${port}`, ...tls, tls_require_and_verify_client_cert: true } };
      const config = { listener, storage: { file: { path: path('data') } }, disable_mlock: true };
      return ['server', '-config', write('vault.json', JSON.stringify(config))];
    },
    async prepare({ cert, key, ca, run }) {
      const tls = flags({ 'ca-cert': ca, 'client-cert': cert, 'client-key': key });
      const init = await run('vault', [
        'operator',
        'init',
        ...tls,
        '-key-shares=1',
        '-key-threshold=1',
        '-format=json',
      ]);
      await run('vault', ['operator', 'unseal', ...tls, JSON.parse(init).unseal_keys_b64[0]]);
    },
    speak: wire.http('/v1/sys/seal-status', /"sealed":false/),
    refuses: 'secp256k1',
  },
  rabbitmq: {
    programs: ['rabbitmq-server'],
    start: ({ port, cert, key, ca, write }) => {
      const tls = { certfile: cert, keyfile: key, cacertfile: ca, verify: 'verify_peer', fail_if_no_peer_cert: true };
      const lines = Object.entries(tls).map(([name, value]) => `ssl_options.${name} = ${value}`);
      write('rabbitmq.conf', [`listeners.ssl.default = ${port}`, ...lines].join('\n'));
      return [];
    },
    speak: wire.amqp,
    refuses: 'secp256k1',
    variables: ({ path }) => ({
      PATH: `${dirname(tool('rabbitmq-server'))}:${process.env.PATH}`,
      RABBITMQ_NODENAME: 'rabbit@localhost',
      RABBITMQ_CONFIG_FILE: path('rabbitmq.conf'),
      RABBITMQ_ENABLED_PLUGINS_FILE: path('plugins'),
      RABBITMQ_MNESIA_BASE: path('data'),
      RABBITMQ_LOG_BASE: path('logs'),
      RABBITMQ_LOGS: '-',
    }),
  },
  traefik: {
    programs: ['traefik'],
    start: ({ port, cert, key, ca, backend, write }) => {
      const clientAuth = { caFiles: [ca], clientAuthType: 'RequireAndVerifyClientCert' };
      const tls = { certificates: [{ certFile: cert, keyFile: key }], options: { default: { clientAuth } } };
      const http = {
        routers: { web: { rule: 'Host(`localhost`)', service: 'web', tls: {} } },
        services: { web: { loadBalancer: { servers: [{ url: `http://${backend}` }] } } },
      };
      return flags({
        'entrypoints.https.address': `:${port}`,
        'providers.file.filename': write('dynamic.yml', JSON.stringify({ tls, http })),
        'global.checkNewVersion': false,
        'global.sendAnonymousUsage': false,
      });
    },
    speak: wire.stream,
    refuses: 'secp256k1',
  },
  prometheus: {
    programs: ['/usr/bin/prometheus'],
    start: ({ cert, key, ca, write, path }) => {
      const tls = {
        cert_file: cert,
        key_file: key,
        client_ca_file: ca,
        client_auth_type: 'RequireAndVerifyClientCert',
      };
      return flags({
        'config.file': write('prometheus.yml', '{}'),
        'web.config.file': write('web.yml', JSON.stringify({ tls_server_config: tls })),
        'storage.tsdb.path': path('data'),
      });
    },
    speak: wire.http('/-/healthy', /is Healthy/),
    refuses: 'secp256k1',
  },
  minio: {
    programs: ['minio'],
    fieldNames: { 'tls.crt': 'public.crt', 'tls.key': 'private.key' },
    start: ({ cert, path }) => ['server', '--certs-dir', dirname(cert), path('data')],
    speak: wire.http('/minio/health/live', /^HTTP\/1.1 200[^]*\r\n\r\n/),
    hasNoClientCa: true,
    refuses: 'secp256k1',
    variables: () => ({ MINIO_UPDATE: 'off', MINIO_CALLHOME_ENABLE: 'off' }),
  },
};
