// Which cluster to talk to: the one in KUBECONFIG, else the pod's own, else the one in ~/.kube/config.
import { existsSync, readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { delimiter, join } from 'node:path';
import { Fault, explain, quote } from '../lib/errors.ts';
import type { Environment } from '../lib/runtime.ts';
import type { ClusterAccess } from './kubeconfig.ts';

const FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';
const TOKEN_FILE = `${FOLDER}/token`;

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

function read(file: string): string {
  try {
    return readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new Fault('failed', `cannot read ${file} (${explain(error)}). Check the service account's volume`);
  }
}

export const isInPod = (environment: Environment): boolean =>
  Boolean(environment.KUBERNETES_SERVICE_HOST?.trim()) && existsSync(TOKEN_FILE);

/** The pod's own cluster, with the token and the CA as the kubelet last wrote them. */
function ownCluster(environment: Environment): ClusterAccess {
  const host = environment.KUBERNETES_SERVICE_HOST?.trim() ?? '';
  const port = environment.KUBERNETES_SERVICE_PORT?.trim() || '443';
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  if (!URL.canParse(server))
    throw new Fault('failed', `KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT give no address: ${quote(server)}`);
  return {
    server,
    namespace: existsSync(`${FOLDER}/namespace`) ? read(`${FOLDER}/namespace`) : undefined,
    options: {
      // Unlike Node's global agent, a new one never takes a proxy from the environment.
      agent: new Agent(),
      // As bytes: Node would take an empty string to mean its public roots.
      ca: Buffer.from(read(`${FOLDER}/ca.crt`)),
      headers: { Authorization: `Bearer ${read(TOKEN_FILE)}` },
    },
  };
}
