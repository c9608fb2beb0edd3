// The plan: from what a bundle's sources hold to the files that it should have, or a refusal.
//
// 1. Refuse readings that went backwards: a JSON secret that lost its structure, a null, an older version.
// 2. Gather the fields, make the PEM files, and find the leaves and CAs in all of them by content.
// 3. Judge each leaf: its dates, its key, and the expectations.
// 4. Add the further formats and the templates.
// 5. Compare with the set in the volume, and record what the next plan needs to know.
import type { X509Certificate } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { variableSourcesOf } from '../../config/variables.ts';
import { CA_FILE, PEM_FILES } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import { anchorsOf, learnSignatures } from '../../pki/chain.ts';
import type { CaList, FoundLeaf } from '../../pki/contents.ts';
import { encodeKey, storedForms } from '../../pki/key.ts';
import { holdsKey } from '../../pki/pairing.ts';
import { usageProblem } from '../../pki/usage.ts';
import { noteOverlapEnds } from './cas.ts';
import { checkSet, type CheckedSet, type Planning } from './checked-set.ts';
import { FieldDecoder } from './decoder.ts';
import { checkExpectations } from './expectations.ts';
import { planFiles, readerOf, type PlannedFiles } from './files.ts';
import { allowEmptySources, gather } from './gather.ts';
import { storePassword, type Field, type Readings } from './inputs.ts';
import {
  recordReplicated,
  recordSources,
  refuseLostFiles,
  refuseLostFilesUnrecorded,
  refuseLostStructure,
  refuseNulls,
  refuseOlderVersions,
  warnOfLikelyMistakes,
} from './last-good.ts';
import { checkLeaves, warnOfChain } from './leaves.ts';
import { warnOfOmissions, warnOfUnchecked } from './omissions.ts';
import {
  NO_OTHER_CAS,
  Remarks,
  type AcceptedPlan,
  type Leaf,
  type OtherCas,
  type Plan,
  type VolumeContents,
} from './plan-types.ts';
import { idOf, readProvenance, type Provenance } from './provenance.ts';
import { trustToPublish, withValidIssuers } from './publishable-cas.ts';
import { profileOf, regressionsOf, type JudgedLeaf } from './regressions.ts';
import { recordContents } from './set-contents.ts';
import { predecessorOf } from './unworkable.ts';

/** A leaf with its files named as in the volume. */
function renamedLeaf(leaf: FoundLeaf, { rename }: BundleSpec): FoundLeaf {
  const nameOf = (name: string): string => rename.get(name) ?? name;
  const { files, certFile, keyFile } = leaf;
  return {
    ...leaf,
    files: files.map(nameOf),
    certFile: certFile && nameOf(certFile),
    keyFile: keyFile && nameOf(keyFile),
  };
}

/** The other bundles' CAs are parsed only for a leaf that this bundle's own do not vouch for. */
async function withPodCas(
  leaf: FoundLeaf,
  own: readonly X509Certificate[],
  otherCas: OtherCas,
): Promise<FoundLeaf & JudgedLeaf> {
  const { certificate, chain } = leaf;
  await learnSignatures(certificate, chain.slice(1), own);
  if (anchorsOf(chain, own).length > 0) return { ...leaf, cas: own, isAnchored: true };
  const cas = [...own, ...otherCas.read()];
  return { ...leaf, cas, isAnchored: anchorsOf(chain, cas).length > 0 };
}

const isWorkable = ({ chain, cas, isAnchored }: JudgedLeaf): boolean =>
  (isAnchored || cas.length === 0) && !usageProblem(chain, 'server');

/** What truststore.p12 holds and PUBLISH_CA publishes: ca.crt stands alone, and without it every list of CAs counts. */
const mainCasOf = ({ contents }: CheckedSet): readonly X509Certificate[] =>
  contents.caLists.find(({ file }) => file === CA_FILE)?.cas ?? contents.cas;

/** The set's leaves and lists of CAs with the further formats among them, all named as in the volume. */
function withFormats(
  set: CheckedSet,
  planned: PlannedFiles,
  spec: BundleSpec,
): { leaves: FoundLeaf[]; caLists: CaList[] } {
  const leaves = set.leaves.map((leaf, index) =>
    index === 0 ? { ...leaf, files: [...leaf.files, ...planned.leafFormats] } : leaf,
  );
  const caLists = [...set.contents.caLists, ...planned.caFormats.map((file) => ({ file, cas: mainCasOf(set) }))];
  return {
    leaves: leaves.map((leaf) => renamedLeaf(leaf, spec)),
    caLists: caLists.map(({ file, cas }) => ({ file: spec.rename.get(file) ?? file, cas })),
  };
}

function sourceModesOf(fields: readonly Field[], readings: Readings): Map<string, number> {
  const modes = new Map<string, number>();
  for (const { reference, name } of fields) {
    const reading = readings.get(reference.label);
    const mode = reading?.state === 'present' ? reading.modes?.get(name) : undefined;
    if (mode !== undefined) modes.set(name, mode);
  }
  return modes;
}

async function filesOf(
  set: CheckedSet,
  fields: readonly Field[],
  { spec, readings, remarks }: Planning,
): Promise<PlannedFiles> {
  const { pem, copies, key, leaves, decoded } = set;
  const ingredients = {
    pem,
    copies,
    keyHolders: new Set(decoded.filter(holdsKey).map(({ name }) => name)),
    sourceModes: spec.adopted ? sourceModesOf(fields, readings) : undefined,
    chain: leaves[0]?.key ? leaves[0].chain : [],
    key,
    cas: mainCasOf(set),
    storePassword: () => storePassword(spec, readings),
  };
  const planned = planFiles(spec, ingredients, remarks);
  if (variableSourcesOf(spec).length > 0)
    planned.files.push(...(await import('./variable-files.ts')).variableFiles(spec, readings));
  return planned;
}

/** The keys that a client cannot read from a PEM file as they are. */
function openedKeysOf(leaves: readonly FoundLeaf[]): Map<string, Buffer> {
  const opened = new Map<string, Buffer>();
  for (const { certificate, key, keyFile } of leaves)
    if (key && !(keyFile && storedForms.get(key)?.der)) opened.set(idOf(certificate), encodeKey(key, 'pkcs8').pem);
  return opened;
}

async function accept(planning: Planning, otherCas: OtherCas): Promise<AcceptedPlan> {
  const { spec, readings, previous, before, now, decoder, remarks } = planning;
  const gathered = await gather(spec, readings, decoder, planning);
  const set = await checkSet(gathered, planning);
  const { copies, contents, settled } = set;

  const predecessor = (leaf: FoundLeaf): Leaf | undefined =>
    predecessorOf(renamedLeaf(leaf, spec), set.leaves, previous.leaves());
  await checkLeaves(set.leaves, predecessor, { now, allowExpired: spec.allowExpired }, remarks);
  const judged = { files: new Map([...copies, ...set.pem]), leaves: set.leaves };
  const issuerSources = await checkExpectations(spec, readings, judged, planning);
  const [first] = set.leaves;
  const wanted = set.pem.has(CA_FILE) ? settled.wanted : mainCasOf(set);
  const trust = withValidIssuers(await trustToPublish(spec, first, wanted, otherCas), first, now, remarks);

  const planned = await filesOf(set, gathered.fields, planning);
  const { files } = planned;
  const named = withFormats(set, planned, spec);
  const leaves: (FoundLeaf & JudgedLeaf)[] = [];
  for (const leaf of named.leaves) leaves.push(await withPodCas(leaf, contents.cas, otherCas));

  const chains = leaves.map(({ chain }) => chain);
  const [sources, profile] = [recordSources(spec, readings, gathered.fields), profileOf(chains)];
  const regressions = regressionsOf(spec, readings, planning, { leaves, profile, copies, sources });
  const provenance: Provenance = {
    contents: {
      ...recordContents(leaves, named.caLists, readerOf(files)),
      hasOnlyWorkableLeaves: leaves.every(isWorkable),
    },
    sources,
    cas: settled.records,
    caOrder: settled.cas.map(idOf),
    profile,
    rename: [...spec.rename],
    replicated: recordReplicated(spec, readings),
    regressions,
    ...(spec.adopted && {
      verbatim: PEM_FILES.filter((name) => copies.has(name)),
      sourceModes: [...sourceModesOf(gathered.fields, readings)],
      keyWasEncrypted: set.key?.wasEncrypted ?? false,
    }),
  };
  if (before) refuseLostFiles(spec, readings, before, provenance);
  else refuseLostFilesUnrecorded(spec, readings, previous, files);

  remarks.add(regressions);
  for (const leaf of leaves) warnOfChain(leaf, leaf.cas, now, remarks);
  await warnOfOmissions(gathered, decoder.checked, issuerSources, remarks);
  warnOfUnchecked(gathered.copies, set.decoded, contents, remarks);
  warnOfLikelyMistakes(spec, readings, remarks);
  noteOverlapEnds(settled.retiring, spec.caOverlap, now, remarks);
  return {
    verdict: 'accepted',
    files,
    retiring: settled.retiring,
    leafSource: gathered.fields.find(({ name }) => first?.hasKey && name === first.files[0])?.reference.label,
    provenance,
    certificates: { chains, cas: contents.cas },
    openedKeys: openedKeysOf(leaves),
    trust,
    ...remarks.notes,
  };
}

/** The files that a bundle should hold, or the reason why it should stay as it is. It does no I/O and reads no clock. */
export async function planBundle(
  givenSpec: BundleSpec,
  givenReadings: Readings,
  previous: VolumeContents,
  now: number,
  otherCas = NO_OTHER_CAS,
): Promise<Plan> {
  const remarks = new Remarks(now);
  const history = { previous, before: readProvenance(previous.provenance) };
  const { spec, readings } = givenSpec.adopted
    ? allowEmptySources(givenSpec, givenReadings, history)
    : { spec: givenSpec, readings: givenReadings };
  try {
    refuseLostStructure(spec, readings, history.before);
    refuseNulls(spec, readings, history);
    refuseOlderVersions(spec, readings, history.before);
    const decoder = new FieldDecoder(spec, readings);
    return await accept({ ...history, spec, readings, now, decoder, remarks }, otherCas);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    // That is when `planRetirement` has work to do.
    noteOverlapEnds(previous.retiring, spec.caOverlap, now, remarks);
    // Only the limits, which all stages share, refuse without a reason.
    return { verdict: 'refused', reason: error.reason ?? 'LimitExceeded', message: error.message, ...remarks.notes };
  }
}
