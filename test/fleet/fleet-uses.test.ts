import { expect, it } from 'vitest';
import { queryFrom } from '../../src/fleet/fleet-query.ts';
import { sourcesOf } from '../../src/fleet/judge/listed-pod.ts';
import { inContext, usesOrigin } from '../../src/fleet/judge/pod-uses.ts';

const ARN = 'arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-AbCdEf';

it.each([
  ['secret://db', { SOURCE: 'secret://db?optional#password' }, 'yes'],
  ['secret://db', { BUNDLES: '{"a":{"ca":["configmap://a","secret://shop/db"]}}' }, 'yes'],
  ['secret://db', { SOURCE: 'secret://other/db, configmap://db secret://db-2' }, 'no'],
  ['secret://other/db', { SOURCE: 'secret://other/db' }, 'yes'],
  ['secret://other/db', { SOURCE: 'secret://db' }, 'no'],
  ['secret://db', { CONFIG: 'configmap://config' }, 'maybe'],
  ['secret://db', { SELECTOR: 'team', CA: 'configmap://roots' }, 'maybe'],
  ['secret://db-0', { SOURCE: 'secret://{pod}' }, 'yes'],
  ['secret://db', { SOURCE: 'secret://$(NAME)' }, 'maybe'],
  ['aws-sm://prod/db', { SOURCE: ARN }, 'yes'],
  [ARN, { SOURCE: 'aws-sm://prod/db?region=us-east-1' }, 'yes'],
  ['aws-sm://prod/db', { SOURCE: 'aws-sm://prod/db-2 aws-ssm:///prod/db' }, 'no'],
  ['aws-ssm:///prod/web/key', { SOURCE: 'aws-ssm:///prod/web/' }, 'yes'],
  ['aws-ssm:///prod/web-2', { SOURCE: 'aws-ssm:///prod/web/' }, 'no'],
])('--uses %s, of a sidecar in shop with %j: %s', async (reference, settings, expected) => {
  const env = Object.entries(settings).map(([name, value]) => ({ name: `CERTFERRY_${name}`, value }));
  const pod = { metadata: { namespace: 'shop', name: 'db-0' }, spec: { containers: [{ name: 'certferry', env }] } };
  const { used } = await queryFrom({ uses: [reference], timeout: '0s' });
  expect(usesOrigin(sourcesOf(pod), inContext(used[0], 'shop'))).toBe(expected);
});
