// A real etcd and kube-apiserver on loopback.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { issue, newCa, newKey } from './certs.ts';
import { adminCall } from './kube.ts';
import { freePort, launch, until } from './processes.ts';
import { tool } from './tools.ts';

export async function startApiServer() {
  const dir = mkdtempSync(join(tmpdir(), 'certferry-api-'));
  const [clientPort, peerPort, port] = [await freePort(), await freePort(), await freePort()];
  const ca = newCa('cluster');
  const serving = issue({ name: 'api', issuer: ca });
  const cluster = {
    server: `https://127.0.0.1:${port}`,
    ca: ca.cert,
    caKey: ca.key,
    token: randomBytes(16).toString('hex'),
  };
  const files = {
    'ca.crt': ca.cert,
    'api.crt': serving.cert,
    'api.key': serving.key,
    'sa.key': newKey('rsa'),
    tokens: `${cluster.token},admin,admin,system:masters\n`,
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
  const start = (program, flags) =>
    launch(
      tool(program),
      Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
      { cwd: dir, env: {} },
    );

  const [clientUrl, peerUrl] = [clientPort, peerPort].map((number) => `http://127.0.0.1:${number}`);
  const etcd = start('etcd', {
    'data-dir': 'etcd',
    'listen-client-urls': clientUrl,
    'advertise-client-urls': clientUrl,
    'listen-peer-urls': peerUrl,
    'experimental-watch-progress-notify-interval': '250ms',
  });
  let api;
  const resume = async () => {
    api = start('kube-apiserver', {
      'etcd-servers': clientUrl,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'service-cluster-ip-range': '10.0.0.0/24',
      'tls-cert-file': 'api.crt',
      'tls-private-key-file': 'api.key',
      'client-ca-file': 'ca.crt',
      'token-auth-file': 'tokens',
      'authorization-mode': 'RBAC',
      'service-account-key-file': 'sa.key',
      'service-account-signing-key-file': 'sa.key',
      'service-account-issuer': 'https://kubernetes.default.svc',
    });
    const what = () => `kube-apiserver:\n${api.stderr.slice(-2000)}${etcd.stderr.slice(-500)}`;
    await until(what, () => adminCall(cluster, 'GET', '/readyz'), { timeout: 100_000, interval: 100 });
  };
  await resume();
  return {
    cluster,
    resume,
    halt: () => api.stop('SIGKILL'),
    async stop() {
      await Promise.all([api.stop('SIGKILL'), etcd.stop('SIGKILL')]);
      rmSync(dir, { recursive: true });
    },
  };
}
