import type { Annotations } from '../api/annotations.ts';
import { readAnnotations as read, type Request } from '../config/read-annotations.ts';
import { writeConfig } from '../config/sidecar-config.ts';

export * from '../api/annotations.ts';

export function readAnnotations(annotations: Annotations | undefined): Request & { settings: object } {
  const request = read(annotations);
  return { ...request, settings: writeConfig(request.written) };
}
