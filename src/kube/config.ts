// Which cluster to talk to: the one in KUBECONFIG, else the pod's own, else the one in ~/.kube/config.
import { existsSync } from 'node:fs';
import type { Agent, RequestOptions } from 'node:https';
import { delimiter, join } from 'node:path';
import { Fault, quote } from '../lib/errors.ts';
import type { Environment } from '../lib/runtime.ts';
import { TOKEN_FILE, isInPod, ownCluster } from './in-cluster.ts';

export interface ClusterAccess {
  readonly server: string;
  readonly namespace?: string;
  /** The credentials, the CA, and an agent that nothing else uses. */
  readonly options: Omit<RequestOptions, 'agent'> & { readonly agent: Agent };
}

/** The kubeconfig's files, or none for the pod's own cluster. The client library's default would end at localhost:8080. */
async function kubeconfigFiles(environment: Environment, context?: string): Promise<string[]> {
  const files = (environment.KUBECONFIG ?? '').split(delimiter).flatMap((file) => file.trim() || []);
  if (files.length > 0) return files;
  // Whoever names a context means that cluster. An answer from the pod's own would be an answer about the wrong one.
  if (context === undefined && isInPod(environment)) return [];

  const personal = join(environment.HOME?.trim() || (await import('node:os')).homedir(), '.kube', 'config');
  if (existsSync(personal)) return [personal];
  throw new Fault(
    'failed',
    context === undefined
      ? `there is neither a service-account token nor a kubeconfig. In a pod, mount the token at ${TOKEN_FILE}; elsewhere, set KUBECONFIG`
      : `there is no kubeconfig in which to find the context ${quote(context)}. Set KUBECONFIG, or leave out --context to use the pod's own cluster`,
  );
}

// A pod has no kubeconfig, and so never loads the code that reads one.
const kubeconfig = (): Promise<typeof import('./kubeconfig.ts')> => import('./kubeconfig.ts');

export async function findCluster(environment: Environment, context?: string): Promise<ClusterAccess> {
  const files = await kubeconfigFiles(environment, context);
  return files.length === 0 ? ownCluster(environment) : (await kubeconfig()).clusterIn(files, context?.trim());
}

/** The kubeconfig's current context. The pod's own cluster has none. */
export async function currentContext(environment: Environment): Promise<string | undefined> {
  const files = await kubeconfigFiles(environment);
  return files.length === 0 ? undefined : (await kubeconfig()).currentContextIn(files);
}
