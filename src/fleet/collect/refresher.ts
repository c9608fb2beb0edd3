// Has pods read their sources again. A pod with mounted sources is also annotated, which makes the kubelet update them.
import { REFRESH_ANNOTATION } from '../../api/refresh-mark.ts';
import { isoTime } from '../../lib/clock.ts';
import type { Pod, Sidecar } from '../judge/listed-pod.ts';
import type { Refresh } from '../judge/observation.ts';
import { podPath, request, type Api } from './api-request.ts';
import { callSidecar, unreadable, type SidecarApi } from './sidecar-client.ts';

/** The kubelet updates a changed pod's volumes in about half a second. This is for pods that cannot show that it has. */
const KUBELET_ALLOWANCE = 3000;
const PATCH_DEADLINE = 15_000;

interface Touch {
  readonly at: number;
  readonly mark: string;
  /** The annotation that this one replaced. */
  readonly replaced?: string;
}

/** Makes each pod of one cluster read its sources again, once. */
export class Refresher {
  readonly #willWait: boolean;
  /** By UID: the pods to refresh, and whether the kubelet must act too. */
  readonly #chosen = new Map<string, boolean>();
  readonly #touches = new Map<string, Touch>();
  readonly #requestedAt = new Map<string, string>();

  constructor(willWait: boolean) {
    this.#willWait = willWait;
  }

  /** False if that adds nothing. */
  choose({ uid }: Pod, touchesPod: boolean): boolean {
    const before = this.#chosen.get(uid);
    this.#chosen.set(uid, before === true || touchesPod);
    return before !== this.#chosen.get(uid);
  }

  /** Takes the next step for a chosen pod, and says how far it is. */
  async refresh(api: SidecarApi, pod: Pod, sidecar: Sidecar): Promise<Refresh | undefined> {
    const touchesPod = this.#chosen.get(pod.uid);
    if (touchesPod === undefined) return undefined;
    const touch = touchesPod ? await this.#touch(api, pod) : undefined;
    const showsRefresh = sidecar.mounts.length > 0 && sidecar.mounts.every((mount) => mount.showsRefresh);
    // The read that counts is one after the kubelet's update, and a sidecar takes only one request in ten seconds.
    const isEarly =
      touch?.isRecent && this.#willWait && !showsRefresh && (sidecar.hasMountAccess || sidecar.mounts.length > 0);
    return { touch, requestedAt: isEarly ? undefined : await this.#askSidecar(api, pod, sidecar) };
  }

  async #askSidecar(api: SidecarApi, pod: Pod, { port }: Sidecar): Promise<string> {
    const key = `${pod.uid}:${port}`;
    const known = this.#requestedAt.get(key);
    if (known) return known;
    const { requestedAt } = (await callSidecar(api, { pod, port }, 'refresh')) as { requestedAt?: unknown };
    if (typeof requestedAt !== 'string') throw unreadable(port);
    this.#requestedAt.set(key, requestedAt);
    return requestedAt;
  }

  async #touch(api: SidecarApi, pod: Pod): Promise<Refresh['touch']> {
    let touch = this.#touches.get(pod.uid);
    if (!touch) {
      const mark = isoTime(api.clock.now());
      await annotate(api, pod, REFRESH_ANNOTATION, mark);
      touch = { at: api.clock.elapsed(), mark, replaced: pod.refreshedAt };
      this.#touches.set(pod.uid, touch);
    }
    // Somebody else's refresh may have followed this one, and the kubelet then shows only theirs.
    const later = pod.refreshedAt !== undefined && pod.refreshedAt !== touch.replaced ? [pod.refreshedAt] : [];
    return { marks: [touch.mark, ...later], isRecent: api.clock.elapsed() - touch.at < KUBELET_ALLOWANCE };
  }
}

export async function annotate(api: Api, pod: Pod, name: string, value: string): Promise<void> {
  await request(api, {
    method: 'PATCH',
    patchType: 'merge',
    path: podPath(pod),
    query: { fieldManager: 'certferry' },
    // With the UID, the patch fails on a new pod of the same name.
    body: { metadata: { uid: pod.uid, annotations: { [name]: value } } },
    right: '"patch" on pods',
    deadline: PATCH_DEADLINE,
  });
}
