// What the sources and the config of a history may hold, and the files that those should give. It uses none of the plan's code.
import { HOUR, issue, newCa, tlsFields } from '../../support/certs.ts';
import { MARK } from '../../support/secrets.ts';
import { specOf } from '../../support/specs.ts';
import { MISSPELT } from './application.ts';
import { ROOT } from './pod.ts';

export const START = Date.UTC(2030, 0, 1);
export const OVERLAP = 15_000;

const lasting = { type: 'ed25519', from: START - 999 * HOUR, to: START + 9999 * HOUR };
export const CAS = ['one', 'two'].map((name) => newCa(name, lasting));

/** A jump of the clock can end the last one's life. */
export const PAIRS = [lasting, lasting, lasting, { ...lasting, to: START + 2 * HOUR }].map((dates, index) => {
  const ca = CAS[index % 2];
  const leaf = issue({ ...dates, issuer: ca });
  return { fields: tlsFields(leaf, ca), der: leaf.der, end: dates.to };
});

export const BAD_PAIRS = [
  { ...PAIRS[0].fields, 'tls.key': PAIRS[1].fields['tls.key'] },
  tlsFields(issue({ type: 'ed25519', from: 0, to: HOUR })),
  { ...PAIRS[0].fields, 'tls.crt': MARK },
];

export const login = (role, version) => ({ password: `${MARK} ${role} ${version}`, user: `${role} ${version}` });
export const sourceOf = (name) => (name === 'web' ? 'tls' : `db@${name}`);
export const pairOf = (files) =>
  PAIRS.find(({ fields }) => ['tls.crt', 'tls.key'].every((name) => fields[name] === files[name]));

const bundle = (name, settings) => specOf({ process: 'app', ...settings }, { name, dir: `${ROOT}/${name}` });
const underRole = (name, settings) =>
  bundle(name, { source: 'aws-sm://db', roleArn: `arn:aws:iam::111122223333:role/${name}`, ...settings });
const web = (caOverlap) =>
  [{}, { verifyAddress: ':443' }, { verifyAddress: ':443', formats: 'combined der' }, { process: undefined }].map(
    (settings) => bundle('web', { source: 'secret://tls', caOverlap, ...settings }),
  );
const rolled = underRole('rolled', { process: undefined });

/** The settings that a bundle may have. `overlapping` stands in for `web` in some histories. */
export const VARIANTS = {
  red: [{}, { source: 'aws-sm://db secret://extra?optional' }, { splay: '3s' }, { process: MISSPELT }].map((settings) =>
    underRole('red', settings),
  ),
  blue: [underRole('blue'), underRole('blue', { process: 'helper' })],
  rolled: [rolled, ...Array(3).fill({ ...rolled, rollout: { kind: 'deployment', name: 'web' } })],
  web: web(undefined),
  overlapping: web(`${OVERLAP}ms`),
};

const textOf = (reading) =>
  Object.fromEntries([...(reading?.fields ?? [])].map(([field, value]) => [field, `${value}`]));

export function derivedFrom({ fields, der }) {
  const key = Buffer.from(fields['tls.key'].replace(/-----.*/g, ''), 'base64');
  return { 'tls-combined.pem': fields['tls.crt'] + fields['tls.key'], 'tls.der': `${der}`, 'tls-key.der': `${key}` };
}

/** The files that a bundle should hold, without retiring CAs. Nothing if its values are not good. */
export function wantedFiles(spec, readingOf) {
  const files = textOf(readingOf(sourceOf(spec.name)));
  if (spec.name !== 'web') return files.user && { ...files, ...(spec.source.length > 1 && textOf(readingOf('extra'))) };
  const pair = pairOf(files);
  return pair && { ...files, ...(spec.formats.length > 0 && derivedFrom(pair)) };
}
