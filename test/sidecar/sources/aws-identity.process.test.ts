import { writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { WAYS, profileKeys, twoAccounts } from '../../support/aws-identities.ts';
import { needs } from '../../support/needs.ts';
import { awsError, reply } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const source = 'aws-sm://prod/db';

needs('moto_server')('AWS identity, on the emulator', () => {
  it.each([...WAYS, 'an SSO profile'])('reads only as the declared role, from %s', async (way) => {
    const { stage, declared, proxy, values, ways } = await twoAccounts();
    const env = { ...(await ways[way]()), POD_NAMESPACE: 'shop', POD_NAME: 'web-0' };
    const { code, stdout } = await stage.once('init', { source, roleArn: declared.roleArn, env, timeout: '20s' });
    expect(stage.files()).toEqual(values.declared);
    expect(code).toBe(0);
    expect(stdout).toContain(`reading AWS secrets as ${declared.roleArn}`);
    const sessions = proxy.requests
      .filter(({ form }) => form.RoleArn)
      .map(({ action, form }) => [action, form.RoleSessionName]);
    expect(sessions).toEqual([
      [way === 'web identity' ? 'AssumeRoleWithWebIdentity' : 'AssumeRole', 'certferry.shop.web-0'],
    ]);
  });

  it.each(WAYS)('reads as the pod itself with no needless call to STS, and `check` names it, from %s', async (way) => {
    const { stage, own, proxy, values, ways } = await twoAccounts();
    const env = await ways[way]();
    expect((await stage.once('init', { source, env })).stdout).toContain('reading AWS secrets as');
    expect(stage.files()).toEqual(values.own);
    const exchange = way === 'web identity' ? ['AssumeRoleWithWebIdentity'] : [];
    expect([...new Set(proxy.requests.map(({ action }) => action))]).toEqual([...exchange, 'GetSecretValue']);
    expect((await stage.once('check', { source, env })).stdout).toMatch(new RegExp(`is read as arn:.*${own.id}`));
  });

  it('passes `check` under Pod Identity though STS never answers', async () => {
    const { stage, proxy, ways } = await twoAccounts();
    proxy.fault = ({ action }) => action === 'GetCallerIdentity';
    const { code, stdout } = await stage.once('check', { source, env: await ways['container credentials']() });
    expect([code, stdout]).toEqual([0, expect.stringContaining('STS did not give its name')]);
  });

  it.each(WAYS)('reads nothing when the role is refused, and names both identities, from %s', async (way) => {
    const { stage, own, declared, proxy, ways, deny } = await twoAccounts();
    deny(() => true);
    const sidecar = await stage.run({
      source: `${source}?optional`,
      roleArn: declared.roleArn,
      env: await ways[way](),
    });
    await expect
      .poll(() => sidecar.error())
      .toMatch(new RegExp(`cannot become ${declared.roleArn} from arn:aws:\\w+::${own.id}:.*denied`));
    expect((await sidecar.error()).includes('sts:TagSession')).toBe(way === 'container credentials');
    expect(proxy.seen('GetSecretValue')).toEqual([]);
    expect((await sidecar.get('/readyz')).code).toBe(503);
  });

  it.each(['keys', 'web identity'])(
    'assumes nothing when the pod already is the role, whatever its path, from %s',
    async (way) => {
      const { stage, own, proxy, values, ways } = await twoAccounts();
      await stage.once('init', { source, roleArn: own.roleArn.replace('role/', 'role/some/path/'), env: ways[way]() });
      expect(stage.files()).toEqual(values.own);
      expect(proxy.seen('AssumeRole')).toEqual([]);
    },
  );

  it('does not take a role of the same name in another account for its own', async () => {
    const { stage, own, declared, values } = await twoAccounts();
    await stage.once('init', { source, roleArn: `arn:aws:iam::${declared.id}:role/pod`, env: own.keys });
    expect(stage.files()).toEqual(values.declared);
  });

  it('chains with an external ID, and never exchanges the token for that role', async () => {
    const { stage, own, declared, proxy, values, ways } = await twoAccounts();
    await stage.once('init', {
      source,
      roleArn: declared.roleArn,
      externalId: 'tenant-7',
      env: ways['web identity'](),
    });
    expect(stage.files()).toEqual(values.declared);
    expect(proxy.seen('AssumeRoleWithWebIdentity').map(({ form }) => form.RoleArn)).toEqual([own.roleArn]);
    expect(proxy.seen('AssumeRole')[0].form.ExternalId).toBe('tenant-7');
  });

  it('chains when the exchange is denied, remembers that, and renews both hops with a fresh token', async () => {
    const { stage, declared, proxy, values, ways, tokenFile, deny } = await twoAccounts();
    const denial = deny((action) => action === 'AssumeRoleWithWebIdentity');
    proxy.fault = async (request, response) => {
      if (denial(request, response)) return true;
      if (!request.form.RoleArn) return false;
      const soon = `<Expiration>${new Date(Date.now() + 60_000).toISOString()}<`;
      return reply(response, 200, (await text(await request.forward())).replace(/<Expiration>[^<]*</, soon));
    };
    await stage.run({ source, roleArn: declared.roleArn, env: ways['web identity']() });
    await expect.poll(stage.files).toEqual(values.declared);
    const token = secretValue();
    writeFileSync(tokenFile, token);
    await expect.poll(() => proxy.seen('AssumeRoleWithWebIdentity').at(-1).form.WebIdentityToken).toBe(token);
    await expect.poll(() => proxy.seen('AssumeRole').length).toBeGreaterThan(2);
    expect(
      proxy.seen('AssumeRoleWithWebIdentity').filter(({ form }) => form.RoleArn === declared.roleArn),
    ).toHaveLength(1);
  });

  it('keeps a session across polls, and replaces one that AWS calls expired', async () => {
    const { stage, own, declared, proxy } = await twoAccounts();
    await stage.run({ source, roleArn: declared.roleArn, env: own.keys });
    await expect.poll(() => proxy.seen('GetSecretValue').length).toBeGreaterThan(3);
    expect(proxy.seen('AssumeRole')).toHaveLength(1);
    const old = proxy.seen('GetSecretValue')[0].headers['x-amz-security-token'];
    proxy.fault = ({ headers }, response) =>
      headers['x-amz-security-token'] === old && awsError(response, 400, 'ExpiredTokenException');
    await expect.poll(() => proxy.seen('AssumeRole')).toHaveLength(2);
    const db = secretValue();
    await declared.put('prod/db', db);
    await expect.poll(stage.files).toEqual({ db });
    expect(proxy.seen('AssumeRole')).toHaveLength(2);
  });

  it('names a missing token file, and tries no other identity', async () => {
    const { stage, proxy, ways, node } = await twoAccounts();
    const others = { ...(await ways['container credentials']()), ...ways.node() };
    const env = { ...others, ...ways['web identity'](), AWS_WEB_IDENTITY_TOKEN_FILE: stage.path('gone') };
    const sidecar = await stage.run({ source, allowNodeRole: 'true', env });
    await expect.poll(() => sidecar.error()).toContain(`cannot read the token file ${stage.path('gone')} (ENOENT)`);
    expect([proxy.requests, node.calls]).toEqual([[], []]);
  });

  it("uses the node's role only when allowed", async () => {
    const { stage, values, ways, node } = await twoAccounts();
    const sidecar = await stage.run({ source, env: { ...ways.node(), AWS_DEFAULTS_MODE: 'auto' } });
    await expect.poll(() => sidecar.error()).toMatch(/no AWS identity. Check the service account.*recreate the pod/);
    expect(node.calls).toEqual([]);
    await sidecar.stop();
    await stage.once('init', { source, allowNodeRole: 'true', env: ways.node() });
    expect(stage.files()).toEqual(values.own);
  });

  it.each([
    ['keys', (own) => `source_profile=base\n[profile base]\n${profileKeys(own)}`],
    ['a web identity token', (_, tokenFile) => `web_identity_token_file=${tokenFile}`],
  ])("takes a profile's own role from %s, when only the reference names a region", async (_, origin) => {
    const { stage, own, declared, values, tokenFile, profile } = await twoAccounts();
    profile(`[default]\nrole_arn=${declared.roleArn}\n${origin(own, tokenFile)}`);
    await stage.once('init', { source: `${source}?region=us-east-1`, env: { AWS_REGION: undefined }, timeout: '20s' });
    expect(stage.files()).toEqual(values.declared);
  });

  it("does not reach the node's role through a profile", async () => {
    const { stage, own, ways, node, profile } = await twoAccounts();
    profile(
      `[default]\nrole_arn=${own.roleArn}\nsource_profile=base\n[profile base]\nrole_arn=${own.roleArn}\ncredential_source=Ec2InstanceMetadata\n`,
    );
    const sidecar = await stage.run({ source, env: ways.node() });
    await expect.poll(() => sidecar.error()).toMatch(/profile "default" uses the node's role/);
    expect(node.calls).toEqual([]);
  });

  it('shares a fetch between bundles only when the identity is the same', async () => {
    const { stage, own, declared, proxy, values } = await twoAccounts();
    const config = stage.config({
      a: { source },
      b: { source, roleArn: declared.roleArn },
      c: { source: `${source}#db` },
    });
    await stage.once('init', { config, env: { ...own.keys, CERTFERRY_POLL_INTERVAL: '1h' } });
    expect(['a', 'b', 'c'].map((name) => stage.files(name))).toEqual([values.own, values.declared, values.own]);
    expect(proxy.seen('GetSecretValue')).toHaveLength(2);
  });
});
