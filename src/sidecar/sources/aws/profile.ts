import { parseKnownFiles } from '@smithy/core/config';
import type { Environment } from '../../../lib/runtime.ts';

export interface Profile {
  readonly name: string;
  readonly region?: string;
  /** Whether it is meant to give credentials. A default profile that only sets a region is not. */
  readonly isIdentity: boolean;
  /** Whether its chain of source profiles ends at the node's instance role. */
  readonly usesNodeRole: boolean;
  /** Whether that chain runs a `credential_process`. */
  readonly usesProcess: boolean;
}

const CREDENTIAL_KEYS = [
  'aws_access_key_id',
  'role_arn',
  'credential_process',
  'credential_source',
  'sso_session',
  'sso_start_url',
  'login_session',
];

export async function readProfile(environment: Environment): Promise<Profile> {
  const profiles = await parseKnownFiles({ ignoreCache: true });
  const name = environment.AWS_PROFILE || 'default';
  const chain = new Set([name]);
  for (const link of chain) {
    const next = profiles[link]?.source_profile;
    if (next) chain.add(next);
  }
  return {
    name,
    region: profiles[name]?.region,
    isIdentity: Boolean(environment.AWS_PROFILE) || CREDENTIAL_KEYS.some((key) => profiles[name]?.[key]),
    usesNodeRole: [...chain].some((link) => profiles[link]?.credential_source === 'Ec2InstanceMetadata'),
    usesProcess: [...chain].some((link) => profiles[link]?.credential_process),
  };
}
