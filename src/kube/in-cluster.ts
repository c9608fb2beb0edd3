import { existsSync, readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { Fault, explain, quote } from '../lib/errors.ts';
import type { Environment } from '../lib/runtime.ts';
import type { ClusterAccess } from './config.ts';

const FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';
export const TOKEN_FILE = `${FOLDER}/token`;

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
export function ownCluster(environment: Environment): ClusterAccess {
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
