// A kubeconfig's users as kubectl reads them. The library leaves out a few of their fields.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { User } from '@kubernetes/client-node/dist/config_types.js';
import { Fault, explain } from '../lib/errors.ts';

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
