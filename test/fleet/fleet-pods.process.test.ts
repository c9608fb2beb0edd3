// What `fleet` draws from the pod objects, and how it waits.
import { expect, it } from 'vitest';
import { LIST_PODS, byPod, fleetScene, sidecarContainer } from '../support/fleet-scene.ts';
import { needs } from '../support/needs.ts';
import { freePort } from '../support/processes.ts';

const APP = { name: 'app', image: 'none' };
const ago = (seconds) => new Date(Date.now() - seconds * 1000).toISOString();
const exit = (exitCode, seconds) => ({ terminated: { exitCode, startedAt: ago(3600), finishedAt: ago(seconds) } });
const running = (seconds) => ({ running: { startedAt: ago(seconds) } });
const appStatus = (state, lastState) => ({
  containerStatuses: [{ ...APP, imageID: '', ready: false, restartCount: lastState ? 1 : 0, state, lastState }],
});
const withApp = (port, status, spec) => ({ spec: { containers: [APP, sidecarContainer(port)], ...spec }, status });

needs('kube-apiserver')('fleet', () => {
  it('holds a pod behind while its application is down, and for ten seconds after it failed', async () => {
    const { holding, addPod, codes } = await fleetScene();
    const { port } = await holding({ a: '1' });
    const statuses = {
      error: appStatus(exit(1, 60)),
      'backing-off': appStatus({ waiting: { reason: 'CrashLoopBackOff' } }, exit(1, 60)),
      'just-back': appStatus(running(0), exit(1, 60)),
      'ended-by-another': appStatus(running(0), exit(143, 0)),
      recovered: appStatus(running(15), exit(1, 60)),
      'clean-restart': appStatus(running(0), exit(0, 1)),
    };
    await Promise.all(Object.entries(statuses).map(([name, status]) => addPod(name, port, withApp(port, status))));
    await addPod('job', port, withApp(port, appStatus(exit(0, 1)), { restartPolicy: 'Never' }));
    expect(await codes('--allow-unverified')).toEqual({
      error: 'ContainerNotRunning',
      'backing-off': 'ContainerNotRunning',
      'just-back': 'ContainerCrashed',
      'ended-by-another': 'ContainerCrashed',
      recovered: null,
      'clean-restart': null,
      job: null,
    });
  });

  it('passes a pod that is not ready only when that is allowed, since its new value may be the cause', async () => {
    const { holding, addPod, fleet } = await fleetScene();
    await addPod('a', (await holding({ a: '1' })).port, {
      status: { conditions: [{ type: 'Ready', status: 'False' }] },
    });
    expect(await fleet('--wait', '--timeout', '1s')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('PodNotReady'),
    });
    expect(await fleet('--wait', '--allow-unverified')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('warning: a: PodNotReady'),
    });
  });

  it('finds sidecars without a selector, however they were added, and warns of pods that have only init', async () => {
    const { stage, holding, addPod } = await fleetScene();
    const { port } = await holding({ a: '1' });
    const byHand = { name: 'certs', image: 'example.com/certferry:1' };
    const env = [{ name: 'CERTFERRY_LISTEN', value: `:${port}` }];
    const annotations = { 'certferry/injected': JSON.stringify({ access: 'watch', container: 'other', port }) };
    const native = { ...sidecarContainer(port), restartPolicy: 'Always' };
    await Promise.all([
      addPod('native', port, { spec: { containers: [APP], initContainers: [native] } }),
      addPod('by-hand', port, { spec: { containers: [APP, { ...byHand, env }] } }),
      addPod('injected', port, { metadata: { annotations }, spec: { containers: [APP, { ...APP, name: 'other' }] } }),
      addPod('init', port, { spec: { containers: [APP], initContainers: [{ ...byHand, args: ['init'] }] } }),
      addPod('operator', port, { spec: { containers: [{ ...byHand, args: ['fleet', '-A'] }] } }),
      addPod('plain', port, { spec: { containers: [APP] } }),
    ]);
    const { code, stdout } = await stage.once('fleet', { args: ['--allow-unverified', '--json'] });
    const report = JSON.parse(stdout);
    expect([code, byPod(report, 'taken')]).toEqual([0, { native: true, 'by-hand': true, injected: true }]);
    expect(report.warnings).toMatchObject([{ reason: 'InitOnlyPods', message: expect.stringMatching(/\/init$/) }]);

    const gate = await stage.once('fleet', { args: ['--allow-unverified', '--wait', '--timeout', '0s'] });
    expect([gate.code, gate.stdout]).toEqual([1, expect.stringMatching(/^init +behind .*only certferry's init/m)]);
    expect((await stage.once('fleet', { args: ['--expiring', '1d'] })).stdout).toMatch(
      /2 pods have no sidecar.*certferry scan/,
    );
  });

  it('reports on the other pods when something else holds the port of one', async () => {
    const { stage, holding, addPod, codes } = await fleetScene();
    const sidecar = await holding({ a: '1' });
    const status = await sidecar.status();
    const answers = {
      page: '<html>',
      nothing: 'null',
      newer: JSON.stringify({ ...status, schema: 2 }),
      partial: JSON.stringify({ ...status, bundles: [{ name: 'a', taken: true, settled: true }] }),
      endless: JSON.stringify({ ...status, continue: 'again' }),
    };
    for (const [name, answer] of Object.entries(answers))
      await addPod(name, (await stage.server((_, response) => response.end(answer))).port);
    await addPod('mesh', (await stage.server((_, response) => response.writeHead(403).end('denied'))).port);
    await addPod('fine', sidecar.port);
    expect(await codes()).toEqual({
      ...Object.fromEntries(Object.keys(answers).map((name) => [name, 'StatusUnreadable'])),
      mesh: 'SidecarUnreachable',
      fine: null,
    });
  });

  it('asks each pod once if all are good', async () => {
    const { route, holding, addPod, fleet } = await fleetScene();
    const { port } = await holding({ a: '1' });
    await Promise.all([addPod('a', port), addPod('b', port)]);
    expect((await fleet('--strict')).code).toBe(0);
    expect(route.asked.sort()).toEqual(['GET /status of a', 'GET /status of b']);
  });

  it('asks only the pods that are behind while it waits, and then confirms the whole', async () => {
    const { stage, route, holding, addPod, setStatus } = await fleetScene();
    const [early, late] = await Promise.all([holding({ a: '1' }), holding({ a: '1' })]);
    await Promise.all([addPod('early', early.port), addPod('late', late.port, { status: { phase: 'Pending' } })]);
    const timesAsked = (pod) => route.asked.filter((line) => line.endsWith(pod)).length;
    const fleet = stage.spawn('fleet', { args: ['--wait'] });
    await expect.poll(() => timesAsked('late')).toBeGreaterThan(2);
    const soFar = [timesAsked('early'), timesAsked('late')];
    await expect.poll(() => timesAsked('late')).toBeGreaterThan(soFar[1] + 1);
    expect(timesAsked('early')).toBe(soFar[0]);

    await early.stop();
    await setStatus('late', { phase: 'Running' });
    await expect.poll(() => fleet.stderr).toMatch(/waiting for late\n[^]*waiting for early\n$/);
    await holding({ a: '1' }, { listen: `127.0.0.1:${early.port}` });
    expect(await fleet.exited).toBe(0);
  });

  it('notices a pod that appears while others, with new files, are being asked', async () => {
    const { route, holding, addPod, codes } = await fleetScene();
    await addPod('a', (await holding({ a: '1' })).port);
    route.before = async (pod) => pod === 'a' && addPod('new', await freePort());
    expect(await codes()).toEqual({ a: null, new: 'SidecarUnreachable' });
  });

  it('touches only the pods with mount access on --refresh, and has them read after the kubelet could act', async () => {
    const { namespace, proxy, holding, addPod, fleet } = await fleetScene({ rules: [LIST_PODS] });
    const add = async (access) => {
      const { port } = await holding({ a: '1' });
      const annotations = { 'certferry/injected': JSON.stringify({ access, container: 'certferry', port }) };
      await addPod(access, port, { metadata: { annotations } });
    };
    await add('mount');
    expect(await fleet('--wait')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Ask for "patch" on pods'),
    });

    await namespace.grant('web', [{ resources: ['pods'], verbs: ['patch'] }]);
    await add('watch');
    proxy.requests.length = 0;
    expect(await fleet('--wait', '--allow-unverified')).toMatchObject({
      code: 0,
      all: expect.stringMatching(/warning: mount: MountUnconfirmed/),
    });
    const { items } = await namespace.call('GET', `${namespace.core}/pods`);
    const touched = items.filter(({ metadata }) => metadata.annotations['certferry/refreshed-at']);
    expect(touched.map(({ metadata }) => metadata.name)).toEqual(['mount']);
    const [patches, [refresh]] = [proxy.seen('PATCH'), proxy.seen('POST').filter(({ url }) => url.includes('/mount:'))];
    expect(patches).toHaveLength(1);
    expect(refresh.at - patches[0].at).toBeGreaterThanOrEqual(2990);
  });
});
