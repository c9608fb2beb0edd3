import type { Connection } from '../kube/connection.ts';
import { call, garbled } from '../kube/request.ts';

const PORT_NAME = 'certferry';
const DEFAULT_PORT = 9753;
const PAGE_SIZE = '50';

interface Container {
  readonly ports?: readonly { readonly name?: string; readonly containerPort: number }[];
}

interface PodObject {
  readonly metadata: { readonly name: string; readonly uid: string; readonly deletionTimestamp?: string };
  readonly spec: { readonly containers: readonly Container[]; readonly initContainers?: readonly Container[] };
  readonly status?: {
    readonly phase?: string;
    readonly containerStatuses?: readonly { readonly state?: { readonly waiting?: object } }[];
  };
}

export interface Pod {
  readonly name: string;
  readonly uid: string;
  readonly port: number;
  readonly phase: 'starting' | 'running' | 'terminating';
}

function toPod({ metadata, spec, status }: PodObject): Pod {
  const ports = [...(spec.initContainers ?? []), ...spec.containers].flatMap((container) => container.ports ?? []);
  const running = status?.phase === 'Running' && !status.containerStatuses?.some(({ state }) => state?.waiting);
  return {
    name: metadata.name,
    uid: metadata.uid,
    port: ports.find(({ name }) => name === PORT_NAME)?.containerPort ?? DEFAULT_PORT,
    phase: metadata.deletionTimestamp ? 'terminating' : running ? 'running' : 'starting',
  };
}

/** The pods that match and have not ended. One that has ended uses no credential. */
export async function listPods(
  connection: Connection,
  namespace: string,
  selector: string,
  signal: AbortSignal,
): Promise<Pod[]> {
  const pods: Pod[] = [];
  const query = {
    labelSelector: selector,
    fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed',
    limit: PAGE_SIZE,
    continue: '',
  };
  do {
    const page = await call<{ items?: PodObject[]; metadata?: { continue?: string } }>(connection, {
      path: `/api/v1/namespaces/${namespace}/pods`,
      query,
      signal,
    });
    if (!Array.isArray(page.items)) throw garbled();
    pods.push(...page.items.map(toPod));
    query.continue = page.metadata?.continue ?? '';
  } while (query.continue);
  return pods;
}
