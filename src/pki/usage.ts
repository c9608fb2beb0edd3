// Whether a chain may be used by a TLS server or client.
import type { X509Certificate } from 'node:crypto';
import type { Usage } from '../config/spec.ts';
import { quote } from '../lib/errors.ts';
import { nameOf } from './certificate.ts';
import { extensionOf } from './extensions.ts';

const [SIGNATURE, ENCIPHERMENT, AGREEMENT] = [0x80, 0x20, 0x08];

const NEEDS = {
  server: { purpose: '1.3.6.1.5.5.7.3.1', anyOf: SIGNATURE | ENCIPHERMENT | AGREEMENT },
  client: { purpose: '1.3.6.1.5.5.7.3.2', anyOf: SIGNATURE | AGREEMENT },
} as const;

const PURPOSES: Readonly<Record<string, string>> = {
  [NEEDS.server.purpose]: 'server',
  [NEEDS.client.purpose]: 'client',
  '1.3.6.1.5.5.7.3.3': 'code signing',
  '1.3.6.1.5.5.7.3.4': 'email',
  '2.5.29.37.0': '"any", which OpenSSL does not take for TLS',
};

// Despite its name, `keyUsage` is the extended key usage, and is undefined where there is none.
const purposesOf = (certificate: X509Certificate): readonly string[] | undefined => certificate.keyUsage;

const allows = (certificate: X509Certificate, usage: Usage): boolean =>
  purposesOf(certificate)?.includes(NEEDS[usage].purpose) ?? true;

const showPurposes = (certificate: X509Certificate): string =>
  purposesOf(certificate)
    ?.slice(0, 8)
    .map((purpose) => PURPOSES[purpose] ?? purpose)
    .join(', ') || 'empty';

/** Why a peer would not take this chain, leaf first, for a use. Nothing if it would. */
export function usageProblem(chain: readonly X509Certificate[], usage: Usage): string | undefined {
  const [leaf, ...issuers] = chain;
  if (!leaf) return undefined;
  if (!allows(leaf, usage)) return `its extended key usage is ${showPurposes(leaf)}`;
  const bits = extensionOf(leaf, 'keyUsage')?.content;
  if (bits && ((bits[1] ?? 0) & NEEDS[usage].anyOf) === 0) return 'its key usage lacks digital signature';
  // Of two forms of one issuer, a peer can take the one that allows it.
  const obstacle = issuers.find(
    ({ subject }) => !issuers.some((form) => form.subject === subject && allows(form, usage)),
  );
  return obstacle && `the extended key usage of its issuer ${quote(nameOf(obstacle))} is ${showPurposes(obstacle)}`;
}
