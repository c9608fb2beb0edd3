import { text } from 'node:stream/consumers';
import { DeleteParameterCommand } from '@aws-sdk/client-ssm';
import { expect, it } from 'vitest';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { awsError, reply } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const isLaterPage = ({ action, body }) => action === 'GetParametersByPath' && 'NextToken' in JSON.parse(body);

/** Twelve parameters, which take two pages. */
async function pathScene() {
  const { stage, own, proxy } = await awsScene();
  Object.assign(stage.env, own.keys);
  const values = {};
  async function put(name) {
    const value = secretValue();
    await own.putParameter(`/prod/web/${name}`, value);
    values[name.replace('/', '_')] = value;
  }
  for (const name of [...'abcdefghijk', 'z/user']) await put(name);
  await own.putParameter('/prod/web-other/a', secretValue());
  return { stage, own, proxy, values, put };
}

needs('moto_server')('a path of parameters, on the emulator', () => {
  it('is read in pages, and stays whole while a later page fails or two names collide', async () => {
    const { stage, own, proxy, values, put } = await pathScene();
    const sidecar = await stage.run({ source: 'aws-ssm:///prod/web/' });
    await sidecar.settled();
    expect([stage.files(), proxy.requests.some(isLaterPage)]).toEqual([values, true]);

    const lastGood = stage.files();
    proxy.fault = (request, response) => isLaterPage(request) && awsError(response, 400, 'AccessDeniedException');
    await expect.poll(() => sidecar.error()).toMatch(/lacks ssm:GetParametersByPath/);
    await put('a');
    const asked = proxy.requests.filter(isLaterPage).length;
    await sidecar.refresh();
    await expect.poll(() => proxy.requests.filter(isLaterPage).length).toBeGreaterThan(asked);
    expect([stage.files(), (await sidecar.bundle()).settled]).toEqual([lastGood, false]);
    proxy.fault = undefined;
    await sidecar.refresh();
    await expect.poll(stage.files).toEqual(values);

    await own.ssm.send(new DeleteParameterCommand({ Name: '/prod/web/b' }));
    delete values.b;
    await expect.poll(stage.files).toEqual(values);

    await own.putParameter('/prod/web/z_user', secretValue());
    await expect.poll(() => sidecar.error()).toMatch(/would both be the field "z_user"/);
    expect(stage.files()).toEqual(values);
  });

  it('does not mix two versions when both change between its pages', async () => {
    const { stage, proxy, values, put } = await pathScene();
    proxy.fault = async (request) => {
      if (!isLaterPage(request)) return;
      proxy.fault = undefined;
      await put('a');
      await put('z/user');
    };
    expect((await stage.once('init', { source: 'aws-ssm:///prod/web/' })).code).toBe(0);
    expect(stage.files()).toEqual(values);
  });

  it('reads on past an empty page, and says when there is nothing under the path', async () => {
    const { stage, proxy, values } = await pathScene();
    proxy.fault = async (request, response) => {
      const { NextToken: token, ...rest } = JSON.parse(request.body);
      if (token === undefined) return reply(response, 200, { Parameters: [], NextToken: 'start' });
      if (token === 'start') request.body = JSON.stringify(rest);
      return reply(response, 200, await text(await request.forward()));
    };
    expect((await stage.once('init', { source: 'aws-ssm:///prod/web/' })).code).toBe(0);
    expect(stage.files()).toEqual(values);
    expect((await stage.once('check', { source: 'aws-ssm:///prod/none/' })).all).toMatch(/no parameters under it/);
  });
});
