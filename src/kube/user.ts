// A kubeconfig's users as kubectl reads them. The library leaves out a few of their fields.
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { User } from '@kubernetes/client-node/dist/config_types.js';
// The library has loaded this parser already, so it costs nothing, where the config file's would.
import { load } from 'js-yaml';
import { Fault, explain } from '../core/errors.ts';

export interface FullUser extends User {
  readonly tokenFile?: string;
  /** Headers for the parts of impersonation beyond the user's name. */
  readonly impersonation?: Readonly<Record<string, string | string[]>>;
}

interface ExecPlugin {
  readonly command?: string;
  readonly apiVersion?: string;
  readonly env?: readonly { name: string; value: string }[] | null;
}

interface WrittenUser {
  readonly name?: string;
  readonly user?: { readonly tokenFile?: string; readonly 'as-uid'?: string; readonly 'as-groups'?: string[] };
}

function completePlugin(plugin: ExecPlugin, folder: string): ExecPlugin {
  const info = { apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec: { interactive: false } };
  return {
    ...plugin,
    command: plugin.command?.includes('/') ? resolve(folder, plugin.command) : plugin.command,
    env: [...(plugin.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: JSON.stringify(info) }],
  };
}

export function completeUsers(users: readonly User[], file: string): FullUser[] {
  const written = (load(readFileSync(file, 'utf8')) as { users?: (WrittenUser | null)[] }).users;
  return users.map((user) => {
    const {
      tokenFile,
      'as-uid': uid,
      'as-groups': groups,
    } = written?.find((entry) => entry?.name === user.name)?.user ?? {};
    return {
      ...user,
      exec: user.exec ? completePlugin(user.exec as ExecPlugin, dirname(file)) : undefined,
      tokenFile: tokenFile && resolve(dirname(file), tokenFile),
      impersonation: { ...(uid && { 'Impersonate-Uid': uid }), ...(groups && { 'Impersonate-Group': groups }) },
    };
  });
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
