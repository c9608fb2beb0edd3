import type { Annotations } from '../api/annotations.ts';
import { readAnnotations as read } from '../config/read-annotations.ts';
import { writeConfig } from '../config/sidecar-config.ts';

export * from '../api/annotations.ts';
export const readAnnotations = (annotations: Annotations): object => ({
  settings: writeConfig(read(annotations).written),
});
