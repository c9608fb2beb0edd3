// Reads a kubeconfig as kubectl does, with the Kubernetes client's own parser. The client's modules are imported one by
// one, because its entry point loads a client for every API in Kubernetes.
import { existsSync, readFileSync } from 'node:fs';
import type { Agent, RequestOptions } from 'node:https';
import { delimiter, dirname } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { newClusters, newContexts, newUsers, type Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { load } from 'js-yaml';
import { Fault, codeOf, quote } from '../lib/errors.ts';
import {
  completeUsers,
  credentialsFromPlugin,
  withFileToken,
  withOidcToken,
  withoutCredentials,
  type ExecPlugin,
  type FullCluster,
  type FullUser,
  type WrittenUser,
} from './kubeconfig-users.ts';

const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

export interface ClusterAccess {
  readonly server: string;
  readonly namespace?: string;
  /** The credentials, the CA, and an agent that nothing else uses. */
  readonly options: Omit<RequestOptions, 'agent'> & { readonly agent: Agent };
}

interface WrittenCluster {
  readonly name?: string;
  readonly cluster?: { readonly extensions?: readonly { readonly name?: string; readonly extension?: unknown }[] };
}

interface WrittenConfig {
  readonly clusters?: readonly (WrittenCluster | null)[];
  readonly contexts?: unknown;
  readonly users?: readonly (WrittenUser | null)[];
  readonly 'current-context'?: string;
}

/** Every source connects anew at each resync. A file is read each time, but parsed only when its text has changed. */
const parsed = new Map<string, { readonly text: string; readonly written: WrittenConfig }>();

function parse(file: string): WrittenConfig {
  const text = readFileSync(file, 'utf8');
  let entry = parsed.get(file);
  if (entry?.text !== text) parsed.set(file, (entry = { text, written: load(text) ?? {} }));
  return entry.written;
}

function withExecConfig(cluster: Cluster, { clusters }: WrittenConfig): FullCluster {
  const extensions = clusters?.find((entry) => entry?.name === cluster.name)?.cluster?.extensions;
  return { ...cluster, execConfig: extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension };
}

function loadFile(file: string): KubeConfig {
  const config = new KubeConfig();
  const lenient = { onInvalidEntry: 'filter' } as const;
  try {
    const written = parse(file);
    config.loadFromOptions({
      clusters: newClusters(written.clusters, lenient).map((cluster) => withExecConfig(cluster, written)),
      contexts: newContexts(written.contexts, lenient),
      users: completeUsers(newUsers(written.users, lenient), written.users, dirname(file)),
      currentContext: written['current-context'] ?? '',
    });
    config.makePathsAbsolute(dirname(file));
    return config;
  } catch (error) {
    throw new Fault(
      'failed',
      `cannot load the kubeconfig ${file} (${codeOf(error) ?? 'it is not a valid kubeconfig'})`,
    );
  }
}

async function withPluginCredentials(user: FullUser, cluster: FullCluster): Promise<FullUser> {
  if (!user.exec) return user;
  const { token, certData, keyData } = await credentialsFromPlugin(user.exec as ExecPlugin, cluster);
  const certificate = certData && { certData, keyData, certFile: undefined, keyFile: undefined };
  return { ...user, ...certificate, token: user.token ?? token, exec: undefined };
}

async function credentialsOf(config: KubeConfig, user: FullUser): Promise<ClusterAccess['options']> {
  const options: RequestOptions = { headers: { ...user.impersonation } };
  try {
    await config.applyToHTTPSOptions(options);
    return options as ClusterAccess['options'];
  } catch (error) {
    const cause = codeOf(error) ? ` (${codeOf(error)})` : '';
    throw new Fault('failed', `cannot load the credentials or the CA of the cluster${cause}`);
  }
}

/** As in kubectl, missing files are passed over and the first file to define a name wins. */
function loadFiles(files: readonly string[]): { parts: KubeConfig[]; current: string } {
  const parts = files.filter((file) => existsSync(file)).map(loadFile);
  if (parts.length === 0) throw new Fault('failed', `the kubeconfig ${files.join(delimiter)} does not exist`);
  return { parts, current: parts.find((part) => part.currentContext)?.currentContext ?? '' };
}

export const currentContextIn = (files: readonly string[]): string => loadFiles(files).current;

export async function clusterIn(files: readonly string[], asked: string | undefined): Promise<ClusterAccess> {
  const { parts, current } = loadFiles(files);
  const currentContext = asked ?? current;
  const context = parts.flatMap((part) => part.contexts).find(({ name }) => name === currentContext);
  const cluster = parts.flatMap((part) => part.clusters).find(({ name }) => name === context?.cluster);
  if (!context || !cluster)
    throw new Fault('failed', `the kubeconfig has no cluster for the context ${quote(currentContext)}`);
  // With no user at all, the library would ignore the cluster's CA too.
  const named = parts.flatMap((part) => part.users).find(({ name }) => name === context.user) ?? { name: 'nobody' };
  // That is `kubectl proxy`, which needs no credentials. The library allows plain HTTP only with skipTLSVerify.
  const isPlain = cluster.server.startsWith('http:') && !cluster.skipTLSVerify;
  const user = isPlain
    ? withoutCredentials(named)
    : await withPluginCredentials(withOidcToken(withFileToken(named)), cluster);
  // For kubectl the proxy resolves the server's name, which often only it can. The library needs an "h" for that.
  const proxyUrl = cluster.proxyUrl?.replace(/^socks5:/i, 'socks5h:');

  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: [{ ...cluster, proxyUrl, skipTLSVerify: cluster.skipTLSVerify || isPlain }],
    users: [user],
    contexts: [{ ...context, user: user.name }],
    currentContext,
  });
  return {
    server: cluster.server.trim().replace(/\/$/, ''),
    namespace: context.namespace,
    options: await credentialsOf(config, user),
  };
}
