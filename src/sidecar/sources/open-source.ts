import type { Origin, Role } from '../../config/spec.ts';
import type { Source, SourceContext } from './source.ts';

async function openKind(origin: Origin, role: Role, context: SourceContext): Promise<Source> {
  switch (origin.kind) {
    case 'aws':
      return (await import('./aws/aws-source.ts')).awsSource(origin, role, context);
    case 'file':
      return (await import('./file/file-source.ts')).fileSource(origin, context);
    case 'secret':
    case 'configmap':
      return (await import('./kubernetes.ts')).kubernetesSource(origin, context);
  }
}

/** Each kind of source is loaded on first use: most pods need only one, and memory is paid in every pod. */
export async function openSource(origin: Origin, role: Role, context: SourceContext): Promise<Source> {
  const source = await openKind(origin, role, context);
  return origin.pointer ? (await import('./json/pointer.ts')).withPointer(source, origin.pointer, origin) : source;
}
