import { labelOf } from '../../config/parse-reference.ts';
import type { KubernetesOrigin } from '../../config/spec.ts';
import { hasStatus, parseObject } from '../../kube/request.ts';
import { request, type Api } from './api-request.ts';

/** Reads only the object's metadata. Gives null if that fails: most operators may not read Secrets. */
async function readPresentVersion(api: Api, { namespace, kind, name }: KubernetesOrigin): Promise<string | null> {
  try {
    const { body } = await request(api, {
      path: `/api/v1/namespaces/${namespace}/${kind}s/${name}`,
      accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1',
      right: `"get" on ${kind}s`,
      deadline: 5000,
    });
    return (parseObject(body) as { metadata?: { resourceVersion?: string } }).metadata?.resourceVersion ?? null;
  } catch (error) {
    return hasStatus(error, 404) ? 'none' : null;
  }
}

/** The versions of objects during one pass over the pods. Each is read once. */
export class PresentVersions {
  readonly known = new Map<string, string | null>();
  readonly #reads = new Map<string, Promise<string | null>>();

  async lookUp(api: Api, object: KubernetesOrigin): Promise<void> {
    const label = labelOf(object);
    const read = this.#reads.get(label) ?? readPresentVersion(api, object);
    this.#reads.set(label, read);
    this.known.set(label, await read);
  }
}
