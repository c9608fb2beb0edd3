// A bad source must not prolong the trust in a removed CA, so the set is made again from what the volume holds.
import type { BundleSpec } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE, PEM_FILES, type Fields } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { decodeMaterial } from '../../pki/decode.ts';
import { encodeKey } from '../../pki/key.ts';
import { FORMAT_FILES, TRUSTSTORE_FILE, planFiles, type Contents } from './files.ts';
import { refuse, withoutLineEnd, type Readings } from './inputs.ts';
import { isAnyOverlapOver, noteOverlapEnds, withOverlap } from './overlap.ts';
import { storePassword } from './password.ts';
import type { AcceptedPlan, VolumeContents } from './plan-types.ts';
import { idOf, readProvenance, type Provenance } from './provenance.ts';
import { trustToPublish } from './publishable-cas.ts';
import { Remarks } from './remarks.ts';

/** The files of the volume, by their names before RENAME. */
function readBack(previous: VolumeContents, rename: Provenance['rename']): Fields {
  return new Map(
    previous.files.map((name) => {
      const bytes = previous.read(name);
      if (!bytes) throw refuse('a file in the volume is damaged', 'ValueDamaged');
      return [rename.find(([, to]) => to === name)?.[0] ?? name, bytes];
    }),
  );
}

function copiesIn(held: Fields, spec: BundleSpec, before: Provenance | undefined): Fields {
  const made = new Set([...spec.templates.keys(), ...spec.formats.flatMap((format) => FORMAT_FILES[format])]);
  const recorded = before && new Set(before.sources.flatMap(({ fields }) => fields));
  const isCopy = (name: string): boolean =>
    PEM_FILES.includes(name) ? (before?.verbatim ?? []).includes(name) : (recorded?.has(name) ?? !made.has(name));
  return new Map([...held].filter(([name]) => isCopy(name)));
}

async function identityIn(
  held: Fields,
  { keyFormat }: BundleSpec,
  previous: VolumeContents,
  before: Provenance | undefined,
): Promise<Pick<Contents, 'identity' | 'loneKey'>> {
  const bytes = held.get(KEY_FILE);
  const isUnpaired = before?.verbatim?.includes(KEY_FILE) && !previous.leafSource;
  const [stored] = bytes && !isUnpaired ? (await decodeMaterial(bytes, [], new Budget())).keys : [];
  const key = stored && { ...encodeKey(stored, keyFormat), wasEncrypted: before?.keyWasEncrypted ?? false };
  const chain = held.has(CERT_FILE) ? previous.chain() : [];
  return key && chain[0] ? { identity: { leaf: chain[0], chain, key } } : { loneKey: key };
}

/** The password that the application has now. A new one in a refused set must not reach the stores. */
async function passwordInUse(spec: BundleSpec, readings: Readings, held: Fields): Promise<string> {
  const copy = held.get(spec.keystorePasswordFrom?.field ?? '');
  const password =
    copy && spec.source.some(({ label }) => label === spec.keystorePasswordFrom?.label)
      ? withoutLineEnd(copy).toString()
      : storePassword(spec, readings);
  const store = held.get(TRUSTSTORE_FILE);
  if (store) await decodeMaterial(store, [Buffer.from(password)], new Budget());
  return password;
}

async function retire(
  spec: BundleSpec,
  readings: Readings,
  previous: VolumeContents,
  now: number,
): Promise<AcceptedPlan | undefined> {
  const before = readProvenance(previous.provenance);
  const held = readBack(previous, before?.rename ?? [...spec.rename]);
  const heldCas = held.has(CA_FILE) ? previous.cas() : [];
  if (heldCas.length === 0) return undefined;
  const wanted = heldCas.filter((ca) => !(ca.fingerprint256 in previous.retiring));
  const { cas, retiring } = withOverlap(wanted, { cas: heldCas, retiring: previous.retiring }, spec.caOverlap, now);

  const remarks = new Remarks(now);
  remarks.add(before?.regressions ?? []);
  noteOverlapEnds(retiring, spec.caOverlap, now, remarks);
  const { identity, loneKey } = await identityIn(held, spec, previous, before);
  const password = spec.formats.includes('pkcs12') ? await passwordInUse(spec, readings, held) : '';
  const contents = { identity, loneKey, cas, copies: copiesIn(held, spec, before), storePassword: () => password };
  return {
    verdict: 'accepted',
    files: planFiles(spec, contents, remarks),
    retiring,
    leafSource: previous.leafSource,
    provenance: before && { ...before, caOrder: cas.map(idOf), rename: [...spec.rename] },
    certificates: { chain: identity?.chain ?? [], cas },
    trust: await trustToPublish(spec, identity, wanted),
    ...remarks.notes,
  };
}

/**
 * The set in the volume without the CAs whose overlap is over. Nothing if none is over, or if the whole set cannot be
 * made again: a file is damaged, or the stores' password is neither in the volume nor in `readings`.
 */
export async function planRetirement(
  spec: BundleSpec,
  readings: Readings,
  previous: VolumeContents,
  now: number,
): Promise<AcceptedPlan | undefined> {
  if (!isAnyOverlapOver(previous.retiring, spec.caOverlap, now)) return undefined;
  try {
    return await retire(spec, readings, previous, now);
  } catch (error) {
    if (error instanceof Fault) return undefined;
    throw error;
  }
}
