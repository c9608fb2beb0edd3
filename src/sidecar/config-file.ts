import type { BundleList } from '../config/options.ts';
import type { BundleSpec } from '../config/spec.ts';
import type { Reading } from '../lib/data.ts';
import { Fault, explain, quote } from '../lib/errors.ts';

export type ConfigFile = Extract<BundleList, { kind: 'file' }>;

function configBytes({ reference: { field } }: ConfigFile, reading: Reading): Buffer {
  if (reading.state !== 'present')
    throw new Fault('settings', reading.state === 'absent' ? 'it does not exist' : reading.reason);
  const bytes =
    field === undefined && reading.fields.size === 1
      ? [...reading.fields.values()][0]
      : reading.fields.get(field ?? '');
  if (!bytes)
    throw new Fault(
      'settings',
      field ? `it has no field ${quote(field)}` : 'it is not one file; name a field with #FIELD',
    );
  return bytes;
}

/** The bundles in one reading of the config file. */
export async function specsIn(config: ConfigFile, reading: Reading): Promise<BundleSpec[]> {
  try {
    return await config.parse(configBytes(config, reading));
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    throw new Fault('settings', `CERTFERRY_CONFIG, ${config.reference.label}: ${explain(error)}`);
  }
}
