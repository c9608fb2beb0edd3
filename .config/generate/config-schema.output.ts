import { BUNDLE_SETTINGS, publicSettings } from '../../src/config/settings.ts';
import { DRAFT, bundles, object, properties } from './schema.ts';

function configSchema(): object {
  // certferry reads a mode from its text, so it needs no quotes here. Helm would turn 0440 into 288, so there it does.
  const fileMode = { ...properties(BUNDLE_SETTINGS).fileMode, type: ['string', 'integer'] };
  return {
    ...DRAFT,
    title: 'certferry config file',
    ...object({ bundles: bundles({ fileMode }, publicSettings(BUNDLE_SETTINGS)) }),
    required: ['bundles'],
  };
}

export default { 'docs/config.schema.json': JSON.stringify(configSchema()) };
