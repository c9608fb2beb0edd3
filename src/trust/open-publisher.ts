import { targetApi } from './target-api.ts';
import { checkTarget } from './check-targets.ts';
import { startPublisher } from './publisher.ts';
import type { CheckTargets, OpenPublisher } from './publisher-types.ts';

export const openPublisher: OpenPublisher = (settings, context, onChange) =>
  startPublisher(settings, context, onChange, (target) => targetApi(target, context.environment));

export const checkTargets: CheckTargets = async ({ publishCa }, { environment }, signal) =>
  (await Promise.all(publishCa.map((target) => checkTarget(target, environment, signal)))).flat();
