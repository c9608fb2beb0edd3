// Whether a bundle is healthy, by what its sidecar says.
import type { BundleStatus } from '../../api/status-schema.ts';
import { no, unknown, yes, type Answer } from './answer.ts';
import { finding, type Finding } from './finding.ts';
import { rejectionOf } from './held-sets.ts';
import type { SeenBundle } from './observation.ts';
import { checkOlderBundle } from './older-sidecars.ts';

/** Under `--strict` any other warning counts, including one that a later sidecar adds. */
const NOT_ABOUT_THE_PRESENT_SET = new Set<string>([
  'NameLost',
  'UsageLost',
  'IntermediatesLost',
  'RootChanged',
  'KeyTypeChanged',
  'FieldLost',
  'FieldEmptied',
  'ApplicationRestarted',
  'StickyFolder',
]);

export const isAboutPresentSet = ({ reason }: Finding): boolean => !NOT_ABOUT_THE_PRESENT_SET.has(reason);

function unsettled({ stage, taken, settled, error }: BundleStatus): Finding | undefined {
  // A bundle can be settled and have an error, on a sidecar without conditions.
  if (taken && settled && !error) return undefined;
  const state =
    stage === 'waiting'
      ? 'it has no files'
      : taken
        ? 'its files may not reflect the newest values'
        : `it is at the stage "${stage}"`;
  return finding('BundleUnsettled', error ? `${state}: ${error}` : state);
}

export function answerSettled(seen: SeenBundle): Answer {
  const { bundle } = seen;
  const open = bundle.conditions?.filter(({ status }) => status !== 'True') ?? [];
  // A step that has failed says more than one that is under way.
  const failure = rejectionOf(bundle) ?? open.find(({ status }) => status === 'False');
  if (failure) return no(finding(failure.reason, failure.message));
  if (open[0]) return unknown(finding(open[0].reason, open[0].message));
  const trouble = unsettled(bundle) ?? checkOlderBundle(seen);
  return trouble ? no(trouble) : yes('settled', `its newest values have reached the stage "${bundle.stage}"`);
}
