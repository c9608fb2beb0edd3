import { isDeepStrictEqual } from 'node:util';
import type { CaTarget } from '../../../config/spec.ts';
import type { ObjectApi } from '../../../kube/object-api.ts';
import { neededCas, verdictOf } from './published-condition.ts';
import type { CaNeeds, CaPublisher, Publication, PublisherContext, PublisherSettings } from './publisher-types.ts';
import { TargetKeeper } from './target-keeper.ts';
import { timingOf } from './timing.ts';

const fingerprintsOf = (needs: CaNeeds): string[] => neededCas(needs).map(({ fingerprint256 }) => fingerprint256);

export function startPublisher(
  settings: PublisherSettings,
  context: Omit<PublisherContext, 'environment'>,
  onChange: () => void,
  apiFor: (target: CaTarget) => ObjectApi,
): CaPublisher {
  const timing = timingOf(settings, context.resyncInterval);
  let needs: CaNeeds = { inUse: [] };
  let answered: Publication | undefined;
  let isAnswering = false;

  function verdict(): Publication {
    const reports = keepers.map((keeper) => keeper.report());
    return verdictOf(reports, needs, timing);
  }
  // Leases are renewed and targets listed all the time, and the reconcile need not run for that.
  const notify = (): void => {
    if (!isAnswering && !isDeepStrictEqual(verdict(), answered)) onChange();
  };
  const keepers = settings.publishCa.map((target) => new TargetKeeper(target, apiFor(target), context, timing, notify));

  return {
    publish(next) {
      const isNew = !isDeepStrictEqual(fingerprintsOf(needs), fingerprintsOf(next));
      needs = next;
      isAnswering = true;
      if (isNew) for (const keeper of keepers) keeper.need(neededCas(next));
      isAnswering = false;
      return (answered = verdict());
    },
    refresh: () => keepers.forEach((keeper) => keeper.refresh()),
    stop: () => keepers.forEach((keeper) => keeper.stop()),
  };
}
