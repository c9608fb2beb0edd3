import type { Finding } from '../../../lib/data.ts';
import { checkTarget } from './check-targets.ts';
import type { CaPublisher, PublisherContext, PublisherSettings } from './publisher-types.ts';
import { startPublisher } from './publisher.ts';
import { targetApi } from './target-api.ts';

/** `onChange` is called whenever `publish` may answer differently. */
export function openPublisher(
  settings: PublisherSettings,
  context: PublisherContext,
  onChange: () => void,
): CaPublisher {
  return startPublisher(settings, context, onChange, (target) => targetApi(target, context.environment));
}

/** Permissions and the state of each target, for `certferry check`. */
export async function checkTargets(
  { publishCa }: PublisherSettings,
  { environment }: PublisherContext,
  signal: AbortSignal,
): Promise<Finding[]> {
  return (await Promise.all(publishCa.map((target) => checkTarget(target, environment, signal)))).flat();
}
