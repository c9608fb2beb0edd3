import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
// The package's entry point would load a client for every API in Kubernetes.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Fault, codeOf, quote } from '../core/errors.ts';
import type { Environment } from '../core/runtime.ts';

const TOKEN_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/token';

interface ExecPlugin {
  command?: string;
  apiVersion?: string;
  env?: { name: string; value: string }[] | null;
}

/** Gives an exec plugin what kubectl gives it and the library does not. */
function completePlugin(plugin: ExecPlugin, file: string): void {
  if (plugin.command?.includes('/')) plugin.command = resolve(dirname(file), plugin.command);
  const info = { apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec: { interactive: false } };
  plugin.env = [...(plugin.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: JSON.stringify(info) }];
}

function loadFile(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(file, { onInvalidEntry: 'filter' });
  } catch (error) {
    throw new Fault(
      'failed',
      `cannot load the kubeconfig ${file} (${codeOf(error) ?? 'it is not a valid kubeconfig'})`,
    );
  }
  for (const user of config.users) if (user.exec) completePlugin(user.exec as ExecPlugin, file);
  return config;
}

/** As in kubectl, missing files are passed over and the first file to define a name wins. */
function loadFiles(files: readonly string[], context: string | undefined): KubeConfig {
  const parts = files.filter((file) => existsSync(file)).map(loadFile);
  if (parts.length === 0) throw new Fault('failed', `the kubeconfig ${files.join(delimiter)} does not exist`);
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
    contexts: parts.flatMap((part) => part.contexts),
    currentContext: context ?? parts.find((part) => part.currentContext)?.currentContext ?? '',
  });
  if (!config.getCurrentCluster()) {
    throw new Fault('failed', `the kubeconfig has no cluster for the context ${quote(config.currentContext)}`);
  }
  return config;
}

/** The library's own default would end at localhost:8080, so each place is tried by name. */
export function loadConfig(environment: Environment, context?: string): KubeConfig {
  if (environment.KUBECONFIG) return loadFiles(environment.KUBECONFIG.split(delimiter), context);
  if (environment.KUBERNETES_SERVICE_HOST && existsSync(TOKEN_FILE)) {
    const config = new KubeConfig();
    config.loadFromCluster();
    return config;
  }
  const personal = join(homedir(), '.kube', 'config');
  if (existsSync(personal)) return loadFiles([personal], context);
  throw new Fault(
    'failed',
    `there is neither a service-account token nor a kubeconfig. In a pod, mount the token at ${TOKEN_FILE}; elsewhere, set KUBECONFIG`,
  );
}
