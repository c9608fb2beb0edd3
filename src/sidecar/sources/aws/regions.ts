import type { AwsOrigin } from '../../../config/spec.ts';
import { quote } from '../../../lib/errors.ts';
import type { Environment } from '../../../lib/runtime.ts';
import { failure } from './aws-errors.ts';
import { readProfile } from './profile.ts';

/** Credentials from one partition, such as China or GovCloud, mean nothing in another. */
const partitionOf = (region: string): string | undefined => /^(cn|eusc|\w+-gov|\w+-iso\w*)-/.exec(region)?.[1];

/** Where a value is read, and where STS is asked: in the pod's region, the only one that a private cluster may reach. */
export async function regionsOf(origin: AwsOrigin, environment: Environment): Promise<{ own: string; sts: string }> {
  const given = environment.AWS_REGION || environment.AWS_DEFAULT_REGION || (await readProfile(environment)).region;
  const pod = given !== undefined && /^[a-z0-9-]{1,40}$/i.test(given) ? given.toLowerCase() : undefined;
  const own = origin.region ?? pod;
  if (own === undefined) {
    const problem = given ? `${quote(given)} is not a region` : 'no region is set';
    throw failure('AwsSettingsWrong', `${problem}. Set AWS_REGION, add ?region=, or use the ARN`);
  }
  if (own === origin.failover) {
    const fix = "Add ?region= for the secret's own, or give ?failover that of its replica";
    throw failure('AwsSettingsWrong', `?failover names ${own}, where the secret is read anyway. ${fix}`);
  }
  return { own, sts: pod !== undefined && partitionOf(pod) === partitionOf(own) ? pod : own };
}

/** The same value in another region. A replica's ARN differs in nothing else. */
export function inRegion(origin: AwsOrigin, region: string): AwsOrigin & { region: string } {
  return { ...origin, region, id: origin.id.replace(/^(arn:[^:]+:[^:]+:)[^:]+/, `$1${region}`) };
}
