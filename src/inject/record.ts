// `certferry/injected`: what was chosen for a pod. `fleet` reads it, and it makes a second injection change nothing.
import { createHash } from 'node:crypto';
import { INJECTED, askingAnnotations } from './annotations.ts';
import { containersOf } from './pod-spec.ts';
import { ACCESSES, type Access, type Annotations, type Mode, type Pod } from './pod-types.ts';

export interface InjectionRecord {
  readonly access: Access;
  readonly mode: Mode;
  /** The sidecar, or in `init` mode the init container. */
  readonly container: string;
  /** Null in `init` mode, where nothing listens. */
  readonly port: number | null;
  /** Why the injector could not choose the access as usual. */
  readonly note?: string;
  /** Of the annotations that were asking at the time. */
  readonly digest: string;
}

export function digestOf(annotations: Annotations | undefined): string {
  const sorted = askingAnnotations(annotations).sort(([a], [b]) => (a < b ? -1 : 1));
  return createHash('sha256').update(JSON.stringify(sorted)).digest('hex').slice(0, 12);
}

/** A record counts only beside the container that it names: annotations get copied from one pod to another. */
export function recordOf({ metadata, spec }: Pod): InjectionRecord | undefined {
  let record: InjectionRecord | null;
  try {
    record = JSON.parse(metadata?.annotations?.[INJECTED] ?? 'null') as InjectionRecord | null;
  } catch {
    return undefined;
  }
  if (!record || !ACCESSES.includes(record.access)) return undefined;
  return containersOf(spec).some(({ name }) => name === record.container) ? record : undefined;
}
