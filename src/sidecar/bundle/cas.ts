// Which CAs the set holds, and in what order, given those that the volume holds.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import type { Retiring } from '../../lib/data.ts';
import { distinct } from '../../pki/certificate.ts';
import { caNotReady, type CaSource } from './ca-sources.ts';
import { placeOf } from './inputs.ts';
import { withOverlap } from './overlap.ts';
import type { VolumeContents } from './plan-types.ts';
import { idOf, type CaRecord, type Provenance } from './provenance.ts';
import type { Remarks } from './remarks.ts';

export interface SettledCas {
  /** Those of the sources. */
  readonly wanted: readonly X509Certificate[];
  /** Those of ca.crt, which also has the retiring ones. */
  readonly cas: readonly X509Certificate[];
  readonly retiring: Retiring;
  readonly records: readonly CaRecord[];
}

/** The CAs in the volume that came from a reference. */
function formerCas(
  id: string,
  isSole: boolean,
  previous: VolumeContents,
  before: Provenance | undefined,
): X509Certificate[] | 'lost' {
  if (!before) return isSole ? previous.cas().filter((ca) => !(ca.fingerprint256 in previous.retiring)) : [];
  const ids = new Set(before.cas.find(({ from }) => from === id)?.ids);
  const found = ids.size > 0 ? previous.cas().filter((ca) => ids.has(idOf(ca))) : [];
  return found.length < ids.size ? 'lost' : found;
}

/** CAs that only change their order change no file. */
function inHeldOrder(
  wanted: readonly X509Certificate[],
  previous: VolumeContents,
  before?: Provenance,
): readonly X509Certificate[] {
  if (wanted.length < 2) return wanted;
  const order = new Set(before?.caOrder ?? previous.cas().map(idOf));
  const byId = new Map(wanted.map((ca) => [idOf(ca), ca]));
  const ordered = [...order].flatMap((id) => byId.get(id) ?? []);
  return order.size === wanted.length && ordered.length === wanted.length ? ordered : wanted;
}

export function settleCas(
  spec: BundleSpec,
  sources: readonly CaSource[],
  { previous, before, now }: { previous: VolumeContents; before?: Provenance; now: number },
  remarks: Remarks,
): SettledCas {
  // Issuers blank the field by accident, and an application with no CAs would turn every peer away.
  const filled = sources.map(({ id, cas, blank, mayBeBlank }) => {
    if (!blank) return { id, cas };
    const kept = formerCas(id, sources.length === 1, previous, before);
    if (kept === 'lost' || (kept.length === 0 && !mayBeBlank)) throw caNotReady(blank);
    if (kept.length > 0)
      remarks.warn('CaKept', `${placeOf(blank)} has become blank, so its CAs stay. To remove them, delete the field`);
    return { id, cas: kept };
  });
  const records = filled
    .filter(({ cas }) => cas.length > 0)
    .map(({ id, cas }) => ({ from: id, ids: [...new Set(cas.map(idOf))].sort() }));
  const wanted = distinct(filled.flatMap(({ cas }) => cas));
  if (spec.caOverlap === 0) return { wanted, cas: inHeldOrder(wanted, previous, before), retiring: {}, records };
  const held = { cas: previous.cas(), retiring: previous.retiring };
  return { wanted, ...withOverlap(wanted, held, spec.caOverlap, now), records };
}
