// Workloads that use the trust objects and have no pod to ask, such as a CronJob between runs. Their Secrets show which
// leaf their next pod will get.
import type { X509Certificate } from 'node:crypto';
import type { V1Pod, V1Secret } from '@kubernetes/client-node';
import { hasStatus, parseObject } from '../../kube/request.ts';
import { explain } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { decodeMaterial } from '../../pki/decode.ts';
import { isCa } from '../../pki/path.ts';
import { UNFINISHED_PODS, listObjects, request, type Api } from '../collect/api-request.ts';
import { keyOf, listWorkloads, type Workload } from '../collect/workloads.ts';
import { issuerAmong } from '../judge/certificate-questions.ts';
import { sourcesOf } from '../judge/listed-pod.ts';
import { usesOrigin, type UsedOrigin } from '../judge/pod-uses.ts';
import type { Roots } from './root-edits.ts';

const ONLY_METADATA = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
const DEADLINE = 30_000;

/** Each is a sentence. */
export interface IdleFindings {
  readonly oldLeaves: string[];
  /** What could not be listed or read. */
  readonly unseen: string[];
}

async function holdsOldLeaf(api: Api, namespace: string, name: string, { from, to }: Roots): Promise<boolean> {
  const path = `/api/v1/namespaces/${namespace}/secrets/${name}`;
  const { body } = await request(api, { path, right: '"get" on it', deadline: DEADLINE });
  const certificates: X509Certificate[] = [];
  for (const text of Object.values((parseObject(body) as V1Secret).data ?? {})) {
    const material = await decodeMaterial(Buffer.from(text, 'base64'), [], new Budget()).catch(() => undefined);
    certificates.push(...(material?.certificates ?? []));
  }
  return certificates
    .filter((certificate) => !isCa(certificate))
    .some((leaf) => issuerAmong([to, from], leaf, certificates) === from);
}

async function idleWorkloads(api: Api, namespace: string, findings: IdleFindings): Promise<Workload[]> {
  const list = await listWorkloads(api, namespace);
  const [failure] = list.failures;
  if (failure) findings.unseen.push(`in ${namespace}, ${explain(failure)}`);
  const withPods = new Set<string>();
  const wanted = { resource: 'pods', namespace, fieldSelector: UNFINISHED_PODS, accept: ONLY_METADATA };
  for await (const { items } of listObjects<V1Pod>(api, wanted))
    for (const { metadata = {} } of items) withPods.add(keyOf(list.ownerOf(metadata)));
  return list.workloads.filter((workload) => !withPods.has(keyOf(workload)));
}

export async function checkIdleWorkloads(
  api: Api,
  namespace: string,
  trusted: readonly UsedOrigin[],
  roots: Roots,
): Promise<IdleFindings> {
  const findings: IdleFindings = { oldLeaves: [], unseen: [] };
  for (const { kind, name, template } of await idleWorkloads(api, namespace, findings)) {
    const sources = sourcesOf(template);
    if (trusted.every((object) => usesOrigin(sources, object) !== 'yes')) continue;
    const secrets = sources.origins.flatMap((origin) =>
      origin.kind === 'secret' ? `${origin.namespace ?? namespace}/${origin.name}` : [],
    );
    for (const secret of new Set(secrets)) {
      const subject = `${namespace}/${kind}/${name} has no pod now, and its Secret ${secret}`;
      const [secretNamespace = '', secretName = ''] = secret.split('/');
      try {
        if (await holdsOldLeaf(api, secretNamespace, secretName, roots))
          findings.oldLeaves.push(`${subject} holds a leaf from the old root`);
      } catch (error) {
        if (!hasStatus(error, 404)) findings.unseen.push(`${subject} cannot be read: ${explain(error)}`);
      }
    }
  }
  return findings;
}
