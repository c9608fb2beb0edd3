// Whether the proven set may be put back.
import type { Warning } from '../../../api/conditions.ts';
import type { BundleSpec, Reference } from '../../../config/spec.ts';
import { CA_FILE, CERT_FILE, PEM_FILES, type Fields, type OutputFile } from '../../../lib/data.ts';
import type { Readings } from '../../bundle/inputs.ts';
import { EMPTY_VOLUME } from '../../bundle/plan-types.ts';
import { planBundle } from '../../bundle/plan.ts';
import type { BundleState } from '../bundle-state.ts';
import { lifetimeOf } from '../expiry.ts';
import { endedByExpiry, holdEndFor } from '../holds.ts';
import { certificatesIn } from '../volume-contents.ts';

const PROVEN: Reference = {
  origin: { kind: 'file', path: '' },
  label: 'the proven set',
  optional: false,
  base64: false,
};

/** Plans the files as if a source held them, so that they meet the very checks that a new set would. */
async function brokenExpectation(
  spec: BundleSpec,
  fields: Fields,
  readings: Readings,
  now: number,
): Promise<string | undefined> {
  const plain: BundleSpec = {
    ...spec,
    source: [PROVEN],
    cert: [],
    key: [],
    ca: [],
    variables: [],
    watchVariables: [],
    formats: [],
    publishCa: [],
    templates: new Map(),
    allowExpired: true,
  };
  const all = new Map(readings).set(PROVEN.label, { state: 'present', version: '', fields });
  const plan = await planBundle(plain, all, EMPTY_VOLUME, now);
  return plan.verdict === 'refused' && plan.reason.startsWith('Expected') ? plan.message : undefined;
}

/** Why the set that failed must stay, if it must. `files` are the proven ones, and absent if they are damaged. */
export async function rollbackBlocker(
  { spec, ledger, disk, jitter }: BundleState,
  files: readonly OutputFile[] | undefined,
  readings: Readings,
  now: number,
): Promise<Warning | undefined> {
  const { current, proven, comparison, rejected } = ledger;
  const stays = (why: string): Warning => ({
    reason: 'NoWayBack',
    message: `the files failed a check (${(rejected ?? comparison?.failure)?.cause}), but stay, since ${why}`,
  });
  if (!files) return stays('the proven ones are damaged');
  const fileOf = (field: string): string =>
    (field === CERT_FILE ? proven?.certFile : field === CA_FILE ? proven?.caFile : spec.rename.get(field)) ?? field;
  const bytesOf = (field: string): Buffer | undefined => files.find(({ name }) => name === fileOf(field))?.bytes;

  const [leaf] = certificatesIn(bytesOf(CERT_FILE));
  const lifetime = leaf && lifetimeOf(leaf);
  if (lifetime && now > lifetime.end && !spec.allowExpired) return stays('the proven leaf has expired');
  if (lifetime && now >= (holdEndFor(lifetime, disk.leaf, jitter) ?? Infinity)) return endedByExpiry(lifetime.end);

  // A field that gives no file of its own leaves nothing to judge.
  const expectFields = spec.expectFields.filter((field) => current?.files.includes(fileOf(field)));
  const fields = new Map<string, Buffer>();
  for (const field of [...PEM_FILES, ...expectFields]) {
    const bytes = bytesOf(field);
    if (bytes) fields.set(field, bytes);
  }
  // A source with no fields would be refused before any expectation is looked at.
  if (fields.size === 0) fields.set('-', Buffer.alloc(1));
  const broken = await brokenExpectation({ ...spec, expectFields }, fields, readings, now);
  return broken === undefined ? undefined : stays(`the proven ones break an expectation: ${broken}`);
}
