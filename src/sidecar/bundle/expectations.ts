// The EXPECT_* settings. They need no history, so a new pod and an old one agree.
import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { BundleSettings, BundleSpec, Reference } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE, type Fields } from '../../lib/data.ts';
import { Fault, quote } from '../../lib/errors.ts';
import { nameOf } from '../../pki/certificate.ts';
import { dnsNamesOf, isValidFor, namesOf } from '../../pki/names.ts';
import { findPath } from '../../pki/path.ts';
import { usageProblem } from '../../pki/usage.ts';
import { caNotReady, trustedIn, type CaSource } from './cas.ts';
import { FieldDecoder, remember } from './decoder.ts';
import { isBlank, refuse, refusedIn, showNames, storedFields, type Readings } from './inputs.ts';
import { Remarks, type Leaf, type SetContents } from './plan-types.ts';

type Leaves = readonly Pick<Leaf, 'certificate' | 'chain' | 'files'>[];

/** A setting that is a default for all of a pod's bundles applies to those that have what it is about. */
export const isInherited = ({ inherited }: BundleSpec, key: keyof BundleSettings): boolean =>
  inherited?.includes(key) ?? false;

const casOf = ({ ca }: BundleSpec): Reference[] => ca.filter((one) => one !== 'public');

/** `files` are those of the set, by their names before RENAME. */
function checkFields(spec: BundleSpec, readings: Readings, files: Fields, hasLeaf: boolean): void {
  const isAboutLeaf = (name: string): boolean => name === CERT_FILE || name === KEY_FILE;
  const wanted = spec.expectFields.filter(
    (name) => hasLeaf || !isAboutLeaf(name) || !isInherited(spec, 'expectFields'),
  );
  if (wanted.length === 0) return;
  const stored = [...spec.source, ...spec.cert, ...spec.key, ...casOf(spec)].flatMap((one) =>
    storedFields(one, readings),
  );
  for (const name of wanted) {
    const field = stored.find((one) => one.name === name);
    // These three must be files of the set, from whichever field they came.
    const bytes = files.get(name) ?? (isAboutLeaf(name) || name === CA_FILE ? undefined : field?.bytes);
    if (bytes && !isBlank({ bytes })) continue;
    const others = new Set(stored.map((one) => one.name).filter((other) => other !== name));
    const found =
      field && isBlank({ bytes: bytes ?? field.bytes })
        ? `it is empty in ${field.reference.label}`
        : `the fields are ${showNames([...others])}`;
    throw refuse(`EXPECT_FIELDS asks for the field ${quote(name)}, but ${found}`, 'ExpectedFieldMissing');
  }
}

function describeNames(leaf: X509Certificate, missing: readonly string[]): string {
  const misfiled = dnsNamesOf(leaf).find((name) => missing.includes(name) && (isIP(name) || name.includes(':')));
  if (misfiled)
    return `has ${quote(misfiled)} as a DNS name, and clients look for it as ${isIP(misfiled) ? 'an IP address' : 'a URI'}. Reissue it so`;
  const names = namesOf(leaf);
  return names.length > 0
    ? `is valid only for ${showNames(names)}`
    : 'has no subject alternative names, and a common name does not count';
}

/** Each name must be covered by one of the leaves. The message speaks of the first. */
function checkNames({ expectNames }: BundleSpec, leaves: Leaves): void {
  const missing = expectNames.filter((name) => !leaves.some(({ certificate }) => isValidFor(certificate, name)));
  const first = leaves[0]?.certificate;
  if (missing.length === 0 || !first) return;
  throw refuse(
    `EXPECT_NAMES asks for ${showNames(missing)}, but the certificate ${quote(nameOf(first))} ${describeNames(first, missing)}`,
    'ExpectedNameMissing',
  );
}

/** Each use must be allowed to one of the leaves. */
function checkUsage({ expectUsage }: BundleSpec, leaves: Leaves): void {
  for (const usage of expectUsage) {
    const [first] = leaves;
    if (!first || leaves.some(({ chain }) => !usageProblem(chain, usage))) continue;
    throw refuse(
      `EXPECT_USAGE asks for ${usage}, but the certificate ${quote(nameOf(first.certificate))} is not for that: ${usageProblem(first.chain, usage)}`,
      'ExpectedUsageMissing',
    );
  }
}

async function allowedIssuers(decoder: FieldDecoder, { expectIssuer }: BundleSpec): Promise<CaSource[]> {
  const sources: CaSource[] = [];
  const checkedBefore = decoder.checked.length;
  try {
    for (const reference of expectIssuer)
      if (reference !== 'public') sources.push(...(await trustedIn(decoder, reference)));
    for (const { blank, mayBeBlank } of sources) if (blank && !mayBeBlank) throw caNotReady(blank);
    decoder.checked.slice(checkedBefore).forEach(remember);
    return sources;
  } catch (error) {
    throw refusedIn('EXPECT_ISSUER', error);
  }
}

async function checkIssuer(
  { expectIssuer }: BundleSpec,
  { certificate: leaf, chain }: Leaves[number],
  issuerSources: readonly CaSource[],
  now: number,
  remarks: Remarks,
): Promise<void> {
  const allowed = issuerSources.flatMap(({ cas }) => cas);
  const isPublic = expectIssuer.includes('public');
  const roots = isPublic ? (await import('../../pki/public-roots.ts')).publicRootsFor(chain) : [];
  const { problem, changesAt } = findPath(leaf, chain.slice(1), [...allowed, ...roots], now);
  for (const time of changesAt) remarks.changesAt(time);
  if (!problem) return;
  const labels = expectIssuer.flatMap((issuer) => (issuer === 'public' ? [] : issuer.label)).join(', ');
  const expected = [labels && `a CA in ${labels} (${showNames(allowed.map(nameOf))})`, isPublic && 'a public root'];
  throw refuse(
    `EXPECT_ISSUER asks for ${expected.filter(Boolean).join(' or ')}, ` +
      `but the certificate ${quote(nameOf(leaf))} does not lead there: ${problem}`,
    'ExpectedIssuerMissing',
  );
}

const LEAF_EXPECTATIONS = [
  ['expectNames', 'EXPECT_NAMES', 'ExpectedNameMissing'],
  ['expectIssuer', 'EXPECT_ISSUER', 'ExpectedIssuerMissing'],
  ['expectUsage', 'EXPECT_USAGE', 'ExpectedUsageMissing'],
] as const;

/** Optional sources that do not exist leave nothing to judge. */
function hasAnything(spec: BundleSpec, readings: Readings): boolean {
  const own = [...spec.source, ...spec.cert, ...spec.key];
  return (own.length > 0 ? own : casOf(spec)).some(({ label }) => readings.get(label)?.state === 'present');
}

interface Judging {
  readonly decoder: FieldDecoder;
  readonly now: number;
  readonly remarks: Remarks;
}

/** Gives the CAs that EXPECT_ISSUER allows. */
async function checkLeafExpectations(spec: BundleSpec, leaves: Leaves, judging: Judging): Promise<CaSource[]> {
  if (leaves.length === 0) {
    const [, setting, reason] =
      LEAF_EXPECTATIONS.find(([key]) => spec[key].length > 0 && !isInherited(spec, key)) ?? [];
    if (!reason) return [];
    throw refuse(`${setting} is set, but the bundle has no certificate. Add one to the source, or set CERT`, reason);
  }
  const issuerSources = await allowedIssuers(judging.decoder, spec);
  // A pair that was left beside tls.crt must not answer for it.
  const inCertFile = leaves.filter(({ files }) => files.includes(CERT_FILE));
  const judged = inCertFile.length > 0 ? inCertFile : leaves;
  checkNames(spec, judged);
  checkUsage(spec, judged);
  if (spec.expectIssuer.length > 0)
    for (const leaf of leaves) await checkIssuer(spec, leaf, issuerSources, judging.now, judging.remarks);
  return issuerSources;
}

/** Refuses a set that breaks an expectation. Gives the CAs that EXPECT_ISSUER allows. */
export async function checkExpectations(
  spec: BundleSpec,
  readings: Readings,
  { files, leaves }: { readonly files: Fields; readonly leaves: Leaves },
  judging: Judging,
): Promise<CaSource[]> {
  if (!hasAnything(spec, readings)) return [];
  checkFields(spec, readings, files, leaves.length > 0);
  return checkLeafExpectations(spec, leaves, judging);
}

/** How a set that was written earlier breaks today's expectations, if it does. Each expected field must be a file of it. */
export async function unmetExpectation(
  spec: BundleSpec,
  contents: SetContents,
  readings: Readings,
  now: number,
): Promise<string | undefined> {
  const missing = spec.expectFields.find((field) =>
    isBlank({ bytes: contents.read(spec.rename.get(field) ?? field) ?? Buffer.alloc(0) }),
  );
  if (missing !== undefined) return `EXPECT_FIELDS asks for the field ${quote(missing)}, but it is missing or empty`;
  try {
    const judging = { decoder: new FieldDecoder(spec, readings), now, remarks: new Remarks(now) };
    await checkLeafExpectations(spec, contents.leaves(), judging);
    return undefined;
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    // A source of EXPECT_ISSUER that cannot be read says nothing about the set.
    return error.reason?.startsWith('Expected') ? error.message : undefined;
  }
}
