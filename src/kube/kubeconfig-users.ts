// A kubeconfig's users and their credential plugins, as kubectl reads them. The client library leaves out some fields.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Cluster, User } from '@kubernetes/client-node/dist/config_types.js';
import { Fault, codeOf, explain, quote } from '../lib/errors.ts';
import { readBody } from '../lib/net/http.ts';

export interface FullCluster extends Cluster {
  /** What the kubeconfig has for a credential plugin that asks about the cluster. */
  readonly execConfig?: unknown;
}

export interface FullUser extends User {
  readonly tokenFile?: string;
  /** Headers for the parts of impersonation beyond the user's name. */
  readonly impersonation?: Readonly<Record<string, string | string[]>>;
}

export interface ExecPlugin {
  readonly command?: string;
  readonly args?: readonly string[] | null;
  readonly apiVersion?: string;
  readonly env?: readonly { name: string; value: string }[] | null;
  readonly interactiveMode?: string;
  readonly provideClusterInfo?: boolean;
}

export interface WrittenUser {
  readonly name?: string;
  readonly user?: {
    readonly tokenFile?: string;
    readonly 'as-uid'?: string;
    readonly 'as-groups'?: string[];
    readonly 'as-user-extra'?: Readonly<Record<string, string[]>> | null;
  };
}

function impersonationOf({
  'as-uid': uid,
  'as-groups': groups,
  'as-user-extra': extra,
}: WrittenUser['user'] = {}): FullUser['impersonation'] {
  const escaped = (key: string): string => encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
  return {
    ...(uid && { 'Impersonate-Uid': uid }),
    ...(groups && { 'Impersonate-Group': groups }),
    ...Object.fromEntries(
      Object.entries(extra ?? {}).map(([key, values]) => [`Impersonate-Extra-${escaped(key)}`, values]),
    ),
  };
}

export function completeUsers(
  users: readonly User[],
  written: readonly (WrittenUser | null)[] | undefined,
  folder: string,
): FullUser[] {
  return users.map((user) => {
    const own = written?.find((entry) => entry?.name === user.name)?.user ?? {};
    const plugin = user.exec as ExecPlugin | undefined;
    return {
      ...user,
      exec: plugin?.command?.includes('/') ? { ...plugin, command: resolve(folder, plugin.command) } : plugin,
      tokenFile: own.tokenFile && resolve(folder, own.tokenFile),
      impersonation: impersonationOf(own),
    };
  });
}

function expiryOf(idToken: string): number {
  try {
    return (JSON.parse(Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString()) as { exp: number }).exp * 1000;
  } catch {
    return NaN;
  }
}

/** A refresh token often works only once, so to use it and not write the next one back would log kubectl out. */
export function withOidcToken(user: FullUser): FullUser {
  const provider = user.authProvider as { name?: string; config?: { 'id-token'?: string } } | undefined;
  if (provider?.name !== 'oidc') return user;
  const token = user.token ?? provider.config?.['id-token'];
  if (token && (user.token || expiryOf(token) > Date.now())) return { ...user, authProvider: undefined, token };
  throw new Fault('failed', "the kubeconfig's OIDC token has expired. Run any kubectl command once, which renews it");
}

export function withFileToken(user: FullUser): FullUser {
  if (!user.tokenFile) return user;
  try {
    return { ...user, token: readFileSync(user.tokenFile, 'utf8').trim() };
  } catch (error) {
    throw new Fault('failed', `cannot read the token file ${user.tokenFile} (${explain(error)}). Check the kubeconfig`);
  }
}

export function withoutCredentials({ name, impersonateUser, impersonation }: FullUser): FullUser {
  return { name, impersonateUser, impersonation };
}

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

/** The client library would hide what a plugin prints, such as a device code. */
async function runPlugin(plugin: ExecPlugin, cluster: FullCluster): Promise<ExecCredential> {
  const { command = '', args, env, apiVersion, interactiveMode, provideClusterInfo } = plugin;
  const interactive = interactiveMode !== 'Never' && process.stdin.isTTY === true;
  const spec = { interactive, cluster: provideClusterInfo ? clusterInfo(cluster) : undefined };
  const { spawn } = await import('node:child_process');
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
  const { status } = await runPlugin(plugin, cluster).catch((error: unknown) => {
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
