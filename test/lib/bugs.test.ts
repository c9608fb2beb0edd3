import { expect, it } from 'vitest';
import { issue, tlsFields } from '../support/certs.ts';
import { MARK } from '../support/secrets.ts';
import { podWith } from '../simulation/bundle/pod.ts';

const bug = () => {
  throw new TypeError(`cannot parse ${MARK}`);
};

it.each([
  ['Read', (pod) => (pod.remote.get = bug)],
  ['Accepted', (pod) => (pod.remote.get('tls').fields[Symbol.iterator] = bug)],
  ['Written', (pod) => (pod.disk.link = bug)],
  ['Notified', (pod) => (pod.onDelivery = bug)],
  ['Verified', (pod) => (pod.onProbe = bug)],
])('gives a bug in the step behind %s its own reason, and logs its frames but not its message', async (type, plant) => {
  const pod = await podWith(tlsFields(issue()), { verifyAddress: ':443' });
  pod.put('tls', tlsFields(issue()));
  plant(pod);
  await pod.clock.advance(3000);
  const { conditions, settled, refusals } = pod.agent.reconcilers[0].status();
  expect(conditions.filter(({ status }) => status === 'False')).toMatchObject([{ type, reason: 'InternalError' }]);
  expect([settled, refusals]).toEqual([false, 0]);
  const said = pod.log.lines.join('\n');
  expect(said).toMatch(/a bug in certferry threw an unexpected TypeError.*"frames":\["at .*bugs\.test\.ts/);
  expect(said + JSON.stringify(conditions)).not.toMatch(new RegExp(`${MARK}|refused|cannot write`));
});
