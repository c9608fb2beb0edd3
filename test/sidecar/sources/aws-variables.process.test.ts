import { writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { profileKeys, twoAccounts } from '../../support/aws-identities.ts';
import { needs } from '../../support/needs.ts';

const source = 'aws-sm://prod/db';

needs('moto_server')("AWS's own variables, on the emulator", () => {
  it("names the session of the pod's own role by AWS_ROLE_SESSION_NAME, and no other", async () => {
    const { stage, own, declared, proxy, ways } = await twoAccounts();
    const pod = { POD_NAMESPACE: 'shop', POD_NAME: 'web-0', AWS_ROLE_SESSION_NAME: 'billing' };
    const env = { ...ways['web identity'](), ...pod };
    await stage.once('init', { source, roleArn: declared.roleArn, externalId: 'shop', env });
    const sessions = proxy.requests.flatMap(({ form }) => (form.RoleArn ? [[form.RoleArn, form.RoleSessionName]] : []));
    expect(sessions).toEqual([
      [own.roleArn, 'billing'],
      [declared.roleArn, 'certferry.shop.web-0'],
    ]);
  });

  it('reads AWS_PROFILE from AWS_CONFIG_FILE, and says what a credential_process needs when it fails', async () => {
    const { stage, own, values } = await twoAccounts();
    const file = stage.path('aws-config');
    writeFileSync(
      file,
      `[profile web]\n${profileKeys(own)}[profile helper]\ncredential_process=${stage.path('absent')}\n`,
    );
    const as = (profile) => ({ source, env: { AWS_CONFIG_FILE: file, AWS_PROFILE: profile } });
    await stage.once('init', as('web'));
    expect(stage.files()).toEqual(values.own);
    const sidecar = await stage.run(as('helper'));
    await expect.poll(() => sidecar.error()).toMatch(/"helper".*credential_process.*\/bin\/sh/);
  });
});
