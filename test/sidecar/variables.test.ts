import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { workloadOf } from '../../src/config/workload.ts';
import { readEnvFile } from '../support/env-file.ts';
import { leaksIn, secretValue } from '../support/secrets.ts';
import { planned } from '../support/specs.ts';

describe("the kubelet's env file", () => {
  const TWO = { variables: 'DB_PASSWORD=secret://db#password\nDB_USER=secret://db#user' };

  it('gives the kubelet each value exactly, or is refused for a cause that the value has', async () => {
    const pieces = ["'", '"', '\n', '\r', ' ', '\t', '#', '=', '\\', '$(DB_USER)', '`', 'é', '\uFEFF', '\0', 'a'];
    const text = fc.string({ unit: fc.constantFrom(...pieces, '\nDB_USER=root'), maxLength: 5 });
    await fc.assert(
      fc.asyncProperty(text, async (password) => {
        const { files, message } = await planned(TWO, { db: { password, user: 'shop' } });
        if (/^$|'|\r\n|\0/.test(password)) expect(message).toMatch(/^the variable DB_PASSWORD: /);
        else expect(readEnvFile(files['variables.env'])).toEqual({ DB_PASSWORD: password, DB_USER: 'shop' });
      }),
      { seed: 1, numRuns: 400 },
    );
  });

  it.each([
    ['a quote', secretValue("'"), /single quote/],
    ['bytes that are not text', Buffer.concat([Buffer.from(secretValue()), Buffer.from([0xff])]), /binary/],
    ['CRLF', secretValue('\r\n'), /CRLF/],
    ['nothing', '', /empty/],
    ['too much', secretValue('x'.repeat(65_500)), /past 65535 bytes/],
  ])('refuses %s, and names the variable but not its value', async (_, password, cause) => {
    const { reason, message } = await planned(TWO, { db: { password, user: 'shop' } });
    expect([reason, leaksIn(message)]).toEqual(['VariableUnusable', []]);
    expect(message).toMatch(/^the variable DB_PASSWORD: /);
    expect(message).toMatch(cause);
  });

  it('takes the longest value that the kubelet can read', async () => {
    const A = 'x'.repeat(65_535 - "A=''\n".length);
    expect(readEnvFile((await planned({ variables: 'A=secret://db' }, { db: { A } })).files['variables.env'])).toEqual({
      A,
    });
  });

  it('honours ?optional and ?base64, and takes the only field of a source', async () => {
    const variables = 'A=secret://gone?optional#a\nB=secret://db?base64#b\nC=aws-sm://token';
    const { files } = await planned({ variables }, { db: { b: 'aGk=' }, token: 'plain' });
    expect(files).toEqual({ 'variables.env': "B='hi'\nC='plain'\n" });
  });

  it.each([
    ['A=secret://db', /^the variable A: .*Pick one with #FIELD/],
    ['A=secret://db#pass', /^the variable A: .*no field "pass"/],
  ])('says what is wrong with %s', async (variables, message) =>
    expect((await planned({ variables }, { db: { password: 'a', user: 'b' } })).message).toMatch(message),
  );
});

describe('watched variables', () => {
  const watchVariables = 'secret://db#password\nsecret://all except HIDDEN\nsecret://extra?optional';
  const before = { db: { password: 'a', other: 'a' }, all: { A: 'a', B: 'b', HIDDEN: 'a' } };
  const plan = (change) => planned({ watchVariables }, JSON.parse(JSON.stringify({ ...before, ...change })));

  it.each([
    ['a used key', { db: { password: 'b' } }, true],
    ['a new key under envFrom', { all: { ...before.all, C: '' } }, true],
    ['text that moves between keys', { all: { A: 'ab', B: '' } }, true],
    ['the last key under envFrom going', { all: {} }, true],
    ['an optional source that appears', { extra: { a: 'a' } }, true],
    ['an optional source that appears with no keys', { extra: {} }, false],
    ['an unused key', { db: { password: 'a', other: 'b' } }, false],
    ['an overridden key', { all: { ...before.all, HIDDEN: 'b' } }, false],
    ['the order of the keys', { all: { B: 'b', A: 'a' } }, false],
  ])('tell whether %s is a change', async (_, change, isChange) => {
    const [old, changed] = [await plan({}), await plan(change)];
    expect(changed.verdict).toBe('accepted');
    expect(changed.files['watched.sha256'] !== old.files['watched.sha256']).toBe(isChange);
  });

  it.each([
    [{ db: { other: 'a' } }, 'FieldMissing'],
    [{ all: undefined }, 'SourceMissing'],
  ])('refuse %j, on which no container could start', async (change, reason) =>
    expect(await plan(change)).toMatchObject({ reason }),
  );
});

describe("a pod's workload", () => {
  const podOf = (apiVersion, kind, name, labels) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'p', labels, ownerReferences: [{ apiVersion, kind, name, controller: true }] },
  });

  it.each([
    [['apps/v1', 'ReplicaSet', 'a-b-5d9', { 'pod-template-hash': '5d9' }], { kind: 'deployment', name: 'a-b' }],
    [['apps/v1', 'ReplicaSet', 'a-5d9', { 'rollouts-pod-template-hash': '5d9' }], { kind: 'rollout', name: 'a' }],
    [['apps/v1', 'StatefulSet', 'db'], { kind: 'statefulset', name: 'db' }],
    [['apps/v1', 'DaemonSet', 'agent'], { kind: 'daemonset', name: 'agent' }],
    [['apps/v1', 'ReplicaSet', 'bare-set'], undefined],
    [['apps.kruise.io/v1beta1', 'StatefulSet', 'db'], undefined],
    [['batch/v1', 'Job', 'once'], undefined],
  ])('follows from the owner %j', (owner, workload) => expect(workloadOf(podOf(...owner))).toEqual(workload));
});
