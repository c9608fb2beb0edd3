import { makeFiles } from '../../src/sidecar/bundle/files.ts';
import { planBundle } from '../../src/sidecar/bundle/plan.ts';
import { planRetirement } from '../../src/sidecar/bundle/retire.ts';
import { EMPTY_VOLUME } from '../../src/sidecar/bundle/plan-types.ts';
import { readOptions } from '../../src/config/options.ts';
import { setContentsOf } from '../../src/sidecar/bundle/set-contents.ts';
import { readingOfValue } from '../../src/sidecar/sources/json/fields.ts';

export const specOf = (settings, extra) => ({ ...readOptions({}, settings).bundles.spec, ...extra });

export const present = (fields, version = '1') => ({
  state: 'present',
  version,
  fields: new Map(Object.entries(fields).map(([name, value]) => [name, Buffer.from(value)])),
});

/** An object is the fields of the Secret of that name, and a string is the value of the AWS secret. */
const readingsOf = (sources) =>
  new Map(
    Object.entries(sources).map(([name, value]) =>
      typeof value === 'string'
        ? [`aws-sm://${name}`, readingOfValue(name, '1', value, {})]
        : [`secret://${name}`, present(value)],
    ),
  );

const asText = (plan) => ({
  ...plan,
  files: plan.files && Object.fromEntries(plan.files.map(({ name, bytes }) => [name, bytes?.toString()])),
});

/** Plans a bundle from sources given by name, and gives its files as text or the reason why there are none. */
export async function planned(
  settings,
  sources,
  { now = Date.now(), previous = { cas: [], retiring: {} }, ...extra } = {},
) {
  const volume = { ...EMPTY_VOLUME, casIn: () => previous.cas, retiring: previous.retiring };
  return asText(await planBundle(specOf(settings, extra), readingsOf(sources), volume, now));
}

/** Plans one bundle again and again. Only what a restart would leave passes from one plan to the next: files and JSON. */
export class PlannedVolume {
  now = Date.now();
  contents = EMPTY_VOLUME;
  /** The CAs of the pod's other bundles. */
  otherCas = undefined;
  #stored;

  constructor(settings, extra) {
    this.configure(settings, extra);
  }

  configure(settings, extra) {
    this.spec = specOf(settings, extra);
  }

  plan = async (sources) =>
    this.#write(await planBundle(this.spec, readingsOf(sources), this.contents, this.now, this.otherCas));
  retire = async (sources) =>
    this.#write(await planRetirement(this.spec, readingsOf(sources), this.contents, this.now));

  /** As in a volume whose state was lost. */
  forgetProvenance() {
    this.#open({ ...this.#stored, provenance: undefined });
  }

  #open(stored) {
    this.#stored = stored;
    this.contents = { ...stored, ...setContentsOf(stored) };
  }

  async #write(plan) {
    if (plan?.verdict !== 'accepted') return plan;
    const files = new Map((await makeFiles(plan.files)).map(({ name, bytes }) => [name, bytes]));
    const { rename } = this.spec;
    const { retiring, leafSource, provenance } = plan;
    const record = JSON.parse(JSON.stringify({ retiring, leafSource, provenance }));
    const names = { certFile: rename.get('tls.crt') ?? 'tls.crt', caFile: rename.get('ca.crt') ?? 'ca.crt' };
    this.#open({ files: [...files.keys()], read: (name) => files.get(name), ...names, ...record });
    return asText(plan);
  }
}

export const reasonsOf = ({ warnings }) => warnings.map(({ reason }) => reason);
