import { UpdateSecretVersionStageCommand } from '@aws-sdk/client-secrets-manager';
import { expect, it } from 'vitest';
import { byRegion, denial, silence, staleView } from '../../support/aws-mocks.ts';
import { filesIn } from '../../support/folders.ts';
import { needs } from '../../support/needs.ts';
import { awsScene } from '../../support/places.ts';
import { reply } from '../../support/proxy.ts';
import { secretValue } from '../../support/secrets.ts';

const [HOME, REPLICA] = ['us-east-1', 'us-west-2'];
const FAILOVER = `aws-sm://prod/db?failover=${REPLICA}`;
const outage = (_, response) => reply(response, 503);

async function started(source) {
  const { stage, own, proxy } = await awsScene();
  Object.assign(stage.env, own.keys);
  async function rotate(db = secretValue()) {
    return { ...(await own.put('prod/db', db, { replica: REPLICA })), files: { db } };
  }
  const first = await rotate();
  const sidecar = await stage.run({ source });
  await expect.poll(stage.files).toEqual(first.files);
  const reads = (region) => proxy.seen('GetSecretValue').filter((request) => request.region === region).length;
  const moreReads = (count, before = reads(HOME)) => expect.poll(() => reads(HOME)).toBeGreaterThan(before + count);
  const swaps = async () => (await sidecar.bundle()).swaps;
  return { stage, own, proxy, sidecar, first, rotate, reads, moreReads, swaps };
}

needs('moto_server')('versions and regions, on the emulator behind a mock', () => {
  it('does not flap on stale reads, and follows a real rollback', async () => {
    const { stage, own, proxy, sidecar, first, rotate, moreReads, swaps } = await started('aws-sm://prod/db');
    const second = await rotate();
    await expect.poll(stage.files).toEqual(second.files);
    const mostly = (view) => (request, response) => proxy.requests.length % 4 > 0 && view(request, response);
    proxy.fault = mostly(staleView(first, [second]));
    await moreReads(10);
    expect([await swaps(), await sidecar.error()]).toEqual([2, '']);

    proxy.fault = undefined;
    const move = {
      VersionStage: 'AWSCURRENT',
      MoveToVersionId: first.VersionId,
      RemoveFromVersionId: second.VersionId,
    };
    await own.client.send(new UpdateSecretVersionStageCommand({ SecretId: 'prod/db', ...move }));
    await expect.poll(stage.files).toEqual(first.files);
    proxy.fault = mostly(staleView(second));
    await moreReads(10);
    expect([await swaps(), stage.files()]).toEqual([3, first.files]);
  });

  it('never goes back when a region is silent during a rotation, and returns with the older version', async () => {
    const { stage, proxy, sidecar, first, rotate, reads, swaps } = await started(FAILOVER);
    expect(reads(REPLICA)).toBe(0);
    proxy.fault = byRegion({ [HOME]: silence });
    const second = await rotate();
    await expect.poll(stage.files).toEqual(second.files);
    await expect.poll(() => sidecar.logged(/reading the replica in us-west-2/)).toHaveLength(1);
    // A replica can lag, so the pod cannot know that it has the present version.
    expect(await sidecar.unmet()).toEqual({ Read: 'AwsReplicaInUse' });

    proxy.fault = byRegion({ [HOME]: staleView(first, [second]) });
    await expect.poll(() => sidecar.error()).toMatch(/us-east-1 gives the earlier version .* has not caught up/);
    expect(stage.files()).toEqual(second.files);
    proxy.fault = undefined;
    await expect.poll(() => sidecar.error()).toBe('');
    expect([await swaps(), stage.files()]).toEqual([2, second.files]);
  });

  it('starts a new pod on the replica', async () => {
    const { stage, proxy, first } = await started(FAILOVER);
    proxy.fault = byRegion({ [HOME]: outage });
    const { code } = await stage.once('init', { source: FAILOVER, dir: stage.path('new') });
    expect([code, filesIn(stage.path('new'))]).toEqual([0, first.files]);
  });

  it('does not take a replica that lags, also after a restart', async () => {
    const { stage, proxy, sidecar, first, rotate } = await started(FAILOVER);
    // moto dates versions in whole seconds.
    const storedBy = Date.now();
    await expect.poll(Date.now).toBeGreaterThan(storedBy + 1000);
    const second = await rotate();
    await expect.poll(stage.files).toEqual(second.files);
    proxy.fault = byRegion({ [HOME]: outage, [REPLICA]: staleView(first, [second]) });
    await expect.poll(() => sidecar.error()).toMatch(/answered 503.*the replica has an older version/);
    await sidecar.stop();
    const restarted = await stage.run({ source: FAILOVER });
    await expect.poll(() => restarted.logged(/refused.*the replica gives an older version/)).toHaveLength(1);
    expect(stage.files()).toEqual(second.files);
  });

  it('does not turn to the replica after a refusal, even when an outage follows', async () => {
    const { proxy, sidecar, reads } = await started(FAILOVER);
    proxy.fault = byRegion({ [HOME]: (_, response) => denial(response, 'prod/db') });
    await expect.poll(() => sidecar.error()).toMatch(/access is denied/);
    proxy.fault = byRegion({ [HOME]: outage });
    await expect.poll(() => sidecar.error()).toMatch(/the replica is not read/);
    expect(reads(REPLICA)).toBe(0);
  });

  it('tries the replica in `check`, before it is needed', async () => {
    const { stage } = await started(FAILOVER);
    const check = async (source) => (await stage.once('check', { source })).stdout;
    expect(await check(FAILOVER)).toMatch(/ok .*failover.*us-west-2: has version/);
    expect(await check('aws-sm://prod/db?failover=eu-west-1')).toMatch(/warn .*failover.*there is no replica/);
  });
});
