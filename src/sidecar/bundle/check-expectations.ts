// The EXPECT_* settings. They need no history, so a new pod and an old one agree.
import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { BundleSpec, Reference } from '../../config/spec.ts';
import { CA_FILE, CERT_FILE, KEY_FILE } from '../../lib/data.ts';
import { quote } from '../../lib/errors.ts';
import { nameOf } from '../../pki/certificate.ts';
import { dnsNamesOf, isValidFor, namesOf } from '../../pki/names.ts';
import { findPath } from '../../pki/path.ts';
import { usageProblem } from '../../pki/usage.ts';
import type { Gathered } from './gather.ts';
import { isBlank, refuse, showNames, storedFields, type Readings } from './inputs.ts';
import type { Identity } from './leaf-and-key.ts';
import type { Remarks } from './remarks.ts';

const casOf = ({ ca }: BundleSpec): Reference[] => ca.filter((one) => one !== 'public');

function checkFields(spec: BundleSpec, readings: Readings, gathered: Gathered): void {
  if (spec.expectFields.length === 0) return;
  const stored = [...spec.source, ...spec.cert, ...spec.key, ...casOf(spec)].flatMap((one) =>
    storedFields(one, readings),
  );
  // These three are files of the set, from whichever field they came.
  const made = new Map([
    [CERT_FILE, gathered.certificates.length > 0],
    [KEY_FILE, gathered.keys.length > 0],
    [CA_FILE, gathered.caSources.some(({ cas }) => cas.length > 0)],
  ]);
  for (const name of spec.expectFields) {
    const field = [...gathered.copies, ...stored].find((one) => one.name === name);
    const isFile = field && (!made.has(name) || gathered.copies.includes(field));
    if (made.get(name) || (isFile && !isBlank(field))) continue;
    const others = new Set(stored.map((one) => one.name).filter((other) => other !== name));
    const found =
      field && isBlank(field) ? `it is empty in ${field.reference.label}` : `the fields are ${showNames([...others])}`;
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

function checkNames({ expectNames }: BundleSpec, { leaf }: Identity): void {
  const missing = expectNames.filter((name) => !isValidFor(leaf, name));
  if (missing.length === 0) return;
  const found = describeNames(leaf, missing);
  throw refuse(
    `EXPECT_NAMES asks for ${showNames(missing)}, but the certificate ${quote(nameOf(leaf))} ${found}`,
    'ExpectedNameMissing',
  );
}

function checkUsage({ expectUsage }: BundleSpec, { leaf, chain }: Identity): void {
  for (const usage of expectUsage) {
    const problem = usageProblem(chain, usage);
    if (!problem) continue;
    throw refuse(
      `EXPECT_USAGE asks for ${usage}, but the certificate ${quote(nameOf(leaf))} is not for that: ${problem}`,
      'ExpectedUsageMissing',
    );
  }
}

async function checkIssuer(
  { expectIssuer }: BundleSpec,
  { leaf, chain }: Identity,
  { issuerSources }: Gathered,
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

export async function checkExpectations(
  spec: BundleSpec,
  readings: Readings,
  { gathered, identity, now }: { gathered: Gathered; identity?: Identity; now: number },
  remarks: Remarks,
): Promise<void> {
  if (!hasAnything(spec, readings)) return;
  checkFields(spec, readings, gathered);
  if (!identity) {
    const [, setting, reason] = LEAF_EXPECTATIONS.find(([key]) => spec[key].length > 0) ?? [];
    if (!reason) return;
    throw refuse(
      `${setting} is set, but the bundle has no certificate. Add tls.crt to the source, or set CERT`,
      reason,
    );
  }
  checkNames(spec, identity);
  checkUsage(spec, identity);
  if (spec.expectIssuer.length > 0) await checkIssuer(spec, identity, gathered, now, remarks);
}
