// A secret:// or configmap:// source.
import type { Reason } from '../../api/reasons/reason-table.ts';
import type { KubernetesOrigin } from '../../config/spec.ts';
import { LIST_DEADLINE, ListWatch, type Watchable } from '../../kube/list-watch.ts';
import { objectReader, type TargetIn } from '../../kube/object.ts';
import { explainRequest, garbled, hasStatus } from '../../kube/request.ts';
import type { KubeObject } from '../../kube/watch.ts';
import { fromBase64 } from '../../lib/base64.ts';
import { withDeadline } from '../../lib/clock.ts';
import type { Reading } from '../../lib/data.ts';
import { isBug } from '../../lib/errors.ts';
import { ownTurn, readingOf, type Observer, type Source, type SourceContext } from './source.ts';

function reasonFor(error: unknown): Reason {
  if (hasStatus(error, 403)) return 'SourceForbidden';
  return hasStatus(error, 401) ? 'CredentialsRejected' : 'SourceFailed';
}

/** One Secret or ConfigMap, by name. */
export function kubernetesSource(origin: KubernetesOrigin, context: SourceContext): Source {
  const { clock, environment } = context;
  const { kind, name } = origin;
  /** The pod's own is known from the first connection on. */
  let { namespace } = origin;
  const targetIn: TargetIn = (podNamespace) => {
    namespace = origin.namespace ?? podNamespace;
    return { resource: `${kind}s`, namespace, name };
  };
  const reader = objectReader(environment, targetIn);
  const loop = new ListWatch(context);

  const reportingTo = (observer: Observer): Watchable => ({
    async list() {
      const asOf = clock.now();
      const { object, version } = await withDeadline(clock, LIST_DEADLINE, (signal) => reader.list(signal));
      observer.read(toReading(kind, object), asOf);
      return version;
    },
    watch: (request) =>
      reader.watch({
        ...request,
        onEvent({ type, object }) {
          if (type === 'BOOKMARK') observer.heard(clock.now());
          else observer.read(toReading(kind, type === 'DELETED' ? undefined : object), clock.now());
        },
      }),
    working: () => observer.working(),
    failed(verb, error) {
      if (isBug(error)) throw error;
      const object = `${kind === 'secret' ? 'Secret' : 'ConfigMap'} ${namespace ? `${namespace}/` : ''}${name}`;
      const cause = explainRequest(error, verb, `Grant get, list and watch on ${kind}s of that name`);
      observer.failed(`cannot read ${object}: ${cause}`, reasonFor(error));
    },
    paused: () => reader.close?.(),
  });

  return {
    async round(observer, interrupt) {
      await ownTurn();
      await loop.round(reportingTo(observer), interrupt);
    },
    async check(signal) {
      // A sidecar never checks, and so does not load this.
      const { checkObjectAccess } = await import('../../kube/access.ts');
      return [await checkObjectAccess(environment, targetIn, ['get', 'list', 'watch'], signal)];
    },
  };
}

function decodeFields(data: unknown, decode: (text: string) => Buffer | undefined): [string, Buffer][] {
  if (data !== undefined && (typeof data !== 'object' || Array.isArray(data))) throw garbled();
  return Object.entries(data ?? {}).map(([name, text]) => {
    const bytes = typeof text === 'string' ? decode(text) : text === null ? Buffer.alloc(0) : undefined;
    if (!bytes) throw garbled();
    return [name, bytes];
  });
}

export function toReading(kind: KubernetesOrigin['kind'], object: KubeObject | undefined): Reading {
  if (!object) return { state: 'absent' };
  const data = decodeFields(object.data, kind === 'secret' ? fromBase64 : (text) => Buffer.from(text));
  return readingOf(
    object.metadata.resourceVersion,
    () => new Map([...data, ...decodeFields(object.binaryData, fromBase64)]),
  );
}
