// A bad source must not prolong the trust in a removed CA, so the set is made again from what the volume holds.
import type { BundleSpec } from '../../config/spec.ts';
import { CA_FILE, KEY_FILE, PEM_FILES, type Fields } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import { Budget } from '../../lib/limits.ts';
import { decodeFile, type DecodedFile } from '../../pki/contents.ts';
import { decodeMaterial } from '../../pki/decode.ts';
import { encodeKey, type EncodedKey } from '../../pki/key.ts';
import { holdsKey } from '../../pki/pairing.ts';
import { casToPem, heldRevocationLists, isAnyOverlapOver, noteOverlapEnds, withOverlap } from './cas.ts';
import { COMBINED_FILE, FORMAT_FILES, TRUSTSTORE_FILE, keyFormatOf, planFiles } from './files.ts';
import { refuse, storePassword, withoutLineEnd, type Readings } from './inputs.ts';
import { NO_OTHER_CAS, Remarks, type AcceptedPlan, type OtherCas, type VolumeContents } from './plan-types.ts';
import { idOf, nameInVolume, readProvenance, type ContentsRecord, type Provenance } from './provenance.ts';
import { trustToPublish } from './publishable-cas.ts';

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
  const isReplaced = (name: string): boolean => name === COMBINED_FILE && made.has(name) && !spec.adopted;
  const isCopy = (name: string): boolean =>
    PEM_FILES.includes(name)
      ? (before?.verbatim ?? []).includes(name)
      : (recorded?.has(name) ?? !made.has(name)) && !isReplaced(name);
  return new Map([...held].filter(([name]) => isCopy(name)));
}

const lookAt = (name: string, bytes: Buffer): Promise<DecodedFile> =>
  decodeFile(name, bytes, { passphrases: [], budget: new Budget() });

/** The key of the first leaf, or else one that has no certificate, in the encoding that the volume has. */
async function keyIn(
  spec: BundleSpec,
  previous: VolumeContents,
  before: Provenance | undefined,
): Promise<EncodedKey | undefined> {
  const [leaf] = previous.leaves();
  const file = previous.read(leaf?.keyFile ?? nameInVolume(KEY_FILE, spec, before)) ?? leaf?.key();
  const [key] = file ? (await lookAt(KEY_FILE, file)).material.keys : [];
  const format = keyFormatOf(spec);
  return key && { ...encodeKey(key, format), wasEncrypted: before?.keyWasEncrypted ?? false };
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

/** The record of the same set with other CAs in ca.crt and truststore.p12, and with its files named by today's RENAME. */
function recordAfter(spec: BundleSpec, before: Provenance, ids: readonly string[]): ContentsRecord | undefined {
  const fieldOf = (file: string): string => before.rename.find(([, to]) => to === file)?.[0] ?? file;
  const nameOf = (file: string): string => spec.rename.get(fieldOf(file)) ?? fieldOf(file);
  const isRemade = (file: string): boolean =>
    fieldOf(file) === CA_FILE || (fieldOf(file) === TRUSTSTORE_FILE && spec.formats.includes('pkcs12'));
  if (!before.contents) return undefined;
  const { leaves, cas, embedded } = before.contents;
  return {
    leaves: leaves.map((leaf) => ({
      ...leaf,
      files: leaf.files.map(nameOf),
      certFile: leaf.certFile && nameOf(leaf.certFile),
      keyFile: leaf.keyFile && nameOf(leaf.keyFile),
    })),
    cas: cas.map((list) => ({ file: nameOf(list.file), ids: isRemade(list.file) ? ids : list.ids })),
    embedded,
  };
}

async function retire(
  spec: BundleSpec,
  readings: Readings,
  previous: VolumeContents,
  now: number,
  otherCas: OtherCas,
): Promise<AcceptedPlan | undefined> {
  const before = readProvenance(previous.provenance);
  const held = readBack(previous, before?.rename ?? [...spec.rename]);
  const heldCas = previous.casIn(nameInVolume(CA_FILE, spec, before));
  if (heldCas.length === 0) return undefined;
  const wanted = heldCas.filter((ca) => !(ca.fingerprint256 in previous.retiring));
  const { cas, retiring } = withOverlap(wanted, { cas: heldCas, retiring: previous.retiring }, spec.caOverlap, now);

  const remarks = new Remarks(now);
  remarks.add(before?.regressions ?? []);
  noteOverlapEnds(retiring, spec.caOverlap, now, remarks);
  const copies = copiesIn(held, spec, before);
  const pem = new Map([...held].filter(([name]) => PEM_FILES.includes(name) && !copies.has(name)));
  if (cas.length > 0) pem.set(CA_FILE, casToPem(cas, heldRevocationLists(held.get(CA_FILE), cas)));
  else pem.delete(CA_FILE);
  const [leaves, key] = [previous.leaves(), await keyIn(spec, previous, before)];
  // The further formats cannot be made again without the key.
  if (leaves[0] && !key && spec.formats.some((format) => format !== 'env' && held.has(FORMAT_FILES[format][0] ?? '')))
    return undefined;
  const password = spec.formats.includes('pkcs12') ? await passwordInUse(spec, readings, held) : '';
  const keyHolders = new Set<string>();
  for (const [name, bytes] of copies)
    if (PEM_FILES.includes(name) && holdsKey(await lookAt(name, bytes))) keyHolders.add(name);
  const ingredients = {
    pem,
    copies,
    keyHolders,
    sourceModes: new Map(before?.sourceModes),
    chain: leaves[0]?.chain ?? [],
    key,
    cas,
    storePassword: () => password,
  };
  const caOrder = cas.map(idOf);
  return {
    verdict: 'accepted',
    files: planFiles(spec, ingredients, remarks).files,
    retiring,
    leafSource: previous.leafSource,
    provenance: before && {
      ...before,
      contents: recordAfter(spec, before, caOrder),
      caOrder,
      rename: [...spec.rename],
    },
    certificates: { chains: leaves.map(({ chain }) => chain), cas },
    trust: await trustToPublish(spec, leaves[0], wanted, otherCas),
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
  otherCas = NO_OTHER_CAS,
): Promise<AcceptedPlan | undefined> {
  if (!isAnyOverlapOver(previous.retiring, spec.caOverlap, now)) return undefined;
  try {
    return await retire(spec, readings, previous, now, otherCas);
  } catch (error) {
    if (error instanceof Fault) return undefined;
    throw error;
  }
}
