import type { KubernetesOrigin } from '../../config/spec.ts';
import { garbled } from '../../kube/request.ts';
import type { KubeObject } from '../../kube/watch-events.ts';
import { fromBase64 } from '../../lib/base64.ts';
import type { Reading } from '../../lib/data.ts';
import { readingOf } from './source.ts';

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
