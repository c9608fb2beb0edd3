import { podPath, type Pod } from '../judge/listed-pod.ts';
import { request, type Api } from './api-request.ts';

const DEADLINE = 15_000;

export async function annotate(api: Api, pod: Pod, name: string, value: string): Promise<void> {
  await request(api, {
    method: 'PATCH',
    patchType: 'merge',
    path: podPath(pod),
    query: { fieldManager: 'certferry' },
    // With the UID, the patch fails on a new pod of the same name.
    body: { metadata: { uid: pod.uid, annotations: { [name]: value } } },
    right: '"patch" on pods',
    deadline: DEADLINE,
  });
}
