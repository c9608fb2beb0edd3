import type { KeyObject } from 'node:crypto';
import type { BundleSpec } from '../../config/spec.ts';
import { variableSourcesOf } from '../../config/variables.ts';
import { CA_FILE, KEY_FILE, PEM_FILES } from '../../lib/data.ts';
import { Fault } from '../../lib/errors.ts';
import { encodeKey, type EncodedKey } from '../../pki/key.ts';
import { settleCas } from './cas.ts';
import { warnOfChain } from './chain-warnings.ts';
import { checkExpectations } from './check-expectations.ts';
import { planFiles } from './files.ts';
import { gather } from './gather.ts';
import { withCasReadInTurns } from './held-cas.ts';
import { isBlank, type Readings } from './inputs.ts';
import {
  recordSources,
  refuseLostFiles,
  refuseLostFilesUnrecorded,
  refuseLostLeaf,
  refuseLostStructure,
  warnOfLikelyMistakes,
} from './last-good.ts';
import { checkIdentity, checkLoneKey } from './leaf-and-key.ts';
import { warnOfOmissions } from './omissions.ts';
import { noteOverlapEnds } from './overlap.ts';
import { storePassword } from './password.ts';
import type { AcceptedPlan, OtherCas, Plan, VolumeContents } from './plan-types.ts';
import { idOf, readProvenance, type Provenance } from './provenance.ts';
import { trustToPublish, withValidIssuers } from './publishable-cas.ts';
import { profileOf, regressionsOf } from './regressions.ts';
import { Remarks } from './remarks.ts';
import { recordReplicated, refuseOlderVersions } from './replicas.ts';

async function accept(
  givenSpec: BundleSpec,
  givenReadings: Readings,
  held: VolumeContents,
  now: number,
  remarks: Remarks,
): Promise<AcceptedPlan> {
  const before = readProvenance(held.provenance);
  const history = { before, hasPair: held.leafSource !== undefined };
  const { spec, readings } = givenSpec.adopted
    ? (await import('./adopted.ts')).allowEmptySources(givenSpec, givenReadings, history)
    : { spec: givenSpec, readings: givenReadings };
  refuseLostStructure(spec, readings, before);
  refuseOlderVersions(spec, readings, before);

  const gathered = await gather(spec, readings, history);
  const previous = spec.discovered ? await withCasReadInTurns(held, before, gathered.caSources) : held;
  const wantsLeaf = spec.source.length + spec.cert.length > 0;
  const keyFile = spec.rename.get(KEY_FILE) ?? KEY_FILE;
  const encode = (key: KeyObject): EncodedKey =>
    encodeKey(key, spec.keyFormat, previous.files.includes(keyFile) ? () => previous.read(keyFile) : undefined);
  const loneKey = wantsLeaf ? undefined : await checkLoneKey(gathered.keys, encode);
  const identity = wantsLeaf ? await checkIdentity(gathered, now, spec.allowExpired, encode, remarks) : undefined;
  if (!identity) refuseLostLeaf(spec, readings, previous);
  await checkExpectations(spec, readings, { gathered, identity, now }, remarks);
  const { wanted, cas, retiring, records } = settleCas(spec, gathered.caSources, { previous, before, now }, remarks);
  const trust = withValidIssuers(await trustToPublish(spec, identity, wanted), identity, now, remarks);

  // The CAs that a blank ca.crt keeps go in its place.
  const copied = gathered.copies.filter((field) => !(field.name === CA_FILE && isBlank(field) && cas.length > 0));
  const copies = new Map(copied.map(({ name, bytes }) => [name, bytes]));
  const files = planFiles(
    spec,
    { identity, loneKey, cas, copies, storePassword: () => storePassword(spec, readings) },
    remarks,
  );
  if (variableSourcesOf(spec).length > 0)
    files.push(...(await import('./variable-files.ts')).variableFiles(spec, readings));
  const [chain, sources] = [identity?.chain ?? [], recordSources(spec, readings, gathered.fields)];
  const profile = profileOf(chain);
  const regressions = regressionsOf(spec, readings, { previous, before }, { chain, cas, profile, copies, sources });
  const replicated = recordReplicated(spec, readings);
  const provenance: Provenance = {
    sources,
    cas: records,
    caOrder: cas.map(idOf),
    profile,
    rename: [...spec.rename],
    replicated,
    regressions,
    ...(spec.adopted && {
      verbatim: PEM_FILES.filter((name) => copies.has(name)),
      keyWasEncrypted: (identity?.key ?? loneKey)?.wasEncrypted ?? false,
    }),
  };
  if (before) refuseLostFiles(spec, readings, before, provenance);
  else refuseLostFilesUnrecorded(spec, readings, previous, files);

  remarks.add(regressions);
  if (identity) warnOfChain(identity, cas, now, remarks);
  await warnOfOmissions(gathered, remarks);
  warnOfLikelyMistakes(spec, readings, remarks);
  noteOverlapEnds(retiring, spec.caOverlap, now, remarks);
  const { leafSource } = gathered;
  const certificates = { chain, cas };
  return { verdict: 'accepted', files, retiring, leafSource, provenance, certificates, trust, ...remarks.notes };
}

/** The files that a bundle should hold, or the reason why it should stay as it is. It does no I/O and reads no clock. */
export async function planBundle(
  spec: BundleSpec,
  readings: Readings,
  previous: VolumeContents,
  now: number,
  _otherCas?: OtherCas,
): Promise<Plan> {
  const remarks = new Remarks(now);
  try {
    return await accept(spec, readings, previous, now, remarks);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    // That is when `planRetirement` has work to do.
    noteOverlapEnds(previous.retiring, spec.caOverlap, now, remarks);
    // Only the limits, which all stages share, refuse without a reason.
    return { verdict: 'refused', reason: error.reason ?? 'LimitExceeded', message: error.message, ...remarks.notes };
  }
}
