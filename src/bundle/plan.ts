import type { Retiring } from '../core/data.ts';
import { explain } from '../core/errors.ts';
import type { BundleSpec } from '../core/spec.ts';
import { distinct } from '../pki/certificate.ts';
import { planFiles, type PlannedFile } from './files.ts';
import { gather } from './gather.ts';
import { checkIdentity, type Remarks } from './identity.ts';
import {
  decoded,
  placeOf,
  refuse,
  soleField,
  storedFields,
  withoutLineEnd,
  type Field,
  type Readings,
} from './inputs.ts';
import { withOverlap, type Trust } from './overlap.ts';

export type Plan = {
  readonly warnings: readonly string[];
  /** When the same readings would give another plan. */
  readonly lookAgainAt?: number;
} & (
  | {
      readonly verdict: 'accepted';
      readonly files: readonly PlannedFile[];
      readonly retiring: Retiring;
      readonly leafSource?: string;
    }
  | { readonly verdict: 'refused'; readonly reason: string }
);

/** What matters of the set that is in the volume. */
export interface Past {
  /** Called only if CA_OVERLAP is set, since it parses every CA. */
  readonly trust: () => Trust;
  /** The source whose tls.crt gave the leaf, if one in SOURCE did. */
  readonly leafSource?: string;
}

/** Whether SOURCE gives a leaf depends on its fields, so a source that lost them would otherwise take the leaf away. */
function refuseLostLeaf({ source, cert }: BundleSpec, readings: Readings, { leafSource }: Past): void {
  const reference = source.find(({ label, field }) => label === leafSource && field === undefined);
  if (reference && cert.length === 0 && storedFields(reference, readings).length > 0) {
    throw refuse(`${leafSource} no longer has tls.crt. Restore it; to go on without a leaf, recreate the pod`);
  }
}

function storePassword(spec: BundleSpec, readings: Readings): string {
  const field = soleField(spec.keystorePasswordFrom, readings);
  if (!field) return 'changeit';
  const password = withoutLineEnd(decoded(field).bytes).toString();
  if (!/^[ -~]{1,1024}$/.test(password)) {
    throw refuse(
      `${placeOf(field)}: Java cannot open a store unless its password is 1 to 1024 printable ASCII characters`,
    );
  }
  return password;
}

function warnOfUnchecked(spec: BundleSpec, copies: readonly Field[], { warnings }: Remarks): void {
  const checked = [...spec.cert, ...spec.ca];
  for (const copy of copies.filter(({ bytes }) => bytes.includes('-----BEGIN CERTIFICATE-----'))) {
    if (checked.some(({ label, field = copy.name }) => label === copy.reference.label && field === copy.name)) continue;
    warnings.push(
      `${placeOf(copy)} holds a certificate that is copied unchecked. To have it checked, name it in CERT or CA`,
    );
  }
}

/** The files that a bundle should hold, or the reason why it should stay as it is. It does no I/O and reads no clock. */
export async function planBundle(spec: BundleSpec, readings: Readings, past: Past, now: number): Promise<Plan> {
  const remarks: Remarks = { warnings: [], turningPoints: [] };
  const notes = (): Pick<Plan, 'warnings' | 'lookAgainAt'> => ({
    warnings: remarks.warnings,
    lookAgainAt: remarks.turningPoints.length > 0 ? Math.min(...remarks.turningPoints) : undefined,
  });
  try {
    const gathered = await gather(spec, readings);
    const identity = checkIdentity(gathered, now, spec.allowExpired, remarks);
    if (!identity) refuseLostLeaf(spec, readings, past);
    const wanted = distinct(gathered.cas);
    const { cas, retiring } =
      spec.caOverlap > 0 ? withOverlap(wanted, past.trust(), spec.caOverlap, now) : { cas: wanted, retiring: {} };
    remarks.turningPoints.push(...Object.values(retiring).map((removedAt) => removedAt + spec.caOverlap));
    warnOfUnchecked(spec, gathered.copies, remarks);
    const copies = new Map(gathered.copies.map(({ name, bytes }) => [name, bytes]));
    const files = planFiles(
      spec,
      { identity, cas, copies, storePassword: () => storePassword(spec, readings) },
      remarks.warnings,
    );
    return { verdict: 'accepted', files, retiring, leafSource: gathered.leafSource, ...notes() };
  } catch (error) {
    return { verdict: 'refused', reason: explain(error), ...notes() };
  }
}
