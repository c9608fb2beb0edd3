// Runs a kubeconfig's credential plugin as kubectl does. The library would hide what it prints, such as a device code.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { User } from '@kubernetes/client-node/dist/config_types.js';
import { Fault, codeOf, quote } from '../lib/errors.ts';
import { readBody } from '../lib/net/http.ts';
import type { ExecPlugin } from './kubeconfig-users.ts';
import type { FullCluster } from './kubeconfig.ts';

type Credentials = Pick<User, 'token' | 'certData' | 'keyData'>;

interface ExecCredential {
  readonly status?: {
    readonly token?: string;
    readonly clientCertificateData?: string;
    readonly clientKeyData?: string;
  };
}

function clusterInfo({
  server,
  tlsServerName,
  skipTLSVerify,
  caData,
  caFile,
  proxyUrl,
  execConfig,
}: FullCluster): object {
  return {
    server,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': skipTLSVerify || undefined,
    'certificate-authority-data': caData ?? (caFile && readFileSync(caFile, 'base64')),
    'proxy-url': proxyUrl,
    config: execConfig ?? null,
  };
}

async function run(plugin: ExecPlugin, cluster: FullCluster): Promise<ExecCredential> {
  const { command = '', args, env, apiVersion, interactiveMode, provideClusterInfo } = plugin;
  const interactive = interactiveMode !== 'Never' && process.stdin.isTTY === true;
  const spec = { interactive, cluster: provideClusterInfo ? clusterInfo(cluster) : undefined };
  const child = spawn(command, args ?? [], {
    env: {
      ...process.env,
      ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const [output] = await Promise.all([readBody(child.stdout), once(child, 'close')]);
  return child.exitCode === 0 ? (JSON.parse(output.toString()) as ExecCredential) : {};
}

export async function credentialsFromPlugin(plugin: ExecPlugin, cluster: FullCluster): Promise<Credentials> {
  const failed = (code?: string): Fault =>
    new Fault(
      'failed',
      `the kubeconfig's credential plugin ${quote(plugin.command ?? '')} failed${code ? ` (${code})` : ''}. Run kubectl to see why, or log in again`,
    );
  const { status } = await run(plugin, cluster).catch((error: unknown) => {
    throw failed(codeOf(error));
  });
  if (!status) throw failed();
  const inBase64 = (pem?: string): string | undefined => pem && Buffer.from(pem).toString('base64');
  return {
    token: status.token,
    certData: inBase64(status.clientCertificateData),
    keyData: inBase64(status.clientKeyData),
  };
}
