import fs from 'node:fs';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { fleetScene } from '../support/fleet-scene.ts';
import { needs } from '../support/needs.ts';
import { freePort } from '../support/processes.ts';
import { reply } from '../support/proxy.ts';
import { scene } from '../support/scene.ts';

needs('kube-apiserver')('fleet', () => {
  it('judges each condition, by signature and not by name', async () => {
    const { stage, namespace, addPod, file, fleet, reasons } = await fleetScene();
    const [root, namesake] = [newCa(), newCa()];
    const middle = newCa('middle', { issuer: root });
    const leaf = issue({ issuer: middle });
    const version = await namespace.putSecret('web-tls', {
      ...tlsFields(leaf, root),
      'tls.crt': leaf.cert + middle.cert,
    });
    const sidecar = await stage.run({ source: 'secret://web-tls' });
    await sidecar.settled();
    await addPod('a', sidecar.port);
    const [right, wrong] = [file('root.der', root.der), file('other.pem', namesake.cert)];

    const met = ['--serves', file('leaf', leaf.cert), '--issued-by', right, '--trusts', right, '--distrusts', wrong];
    const passing = await fleet('--wait', ...met, '--source-version', `secret://${namespace.name}/web-tls=${version}`);
    expect([passing.code, passing.stdout]).toEqual([
      0,
      expect.stringMatching(new RegExp(`a +taken +written +${leaf.serial}`)),
    ]);
    for (const [args, reason] of [
      [['--serves', wrong], /another leaf/],
      [['--issued-by', wrong], /another issuer/],
      [['--trusts', right, '--trusts', wrong], /does not trust "CN=root"/],
      [['--distrusts', right], /still trusts "CN=root"/],
      [['--source-version', `secret://web-tls=${version}0`], new RegExp(`from version ${version} of`)],
      [['--source-version', 'aws-sm://x?stage=A=1'], /no bundle has aws-sm:\/\/x\?stage=A/],
      [['--bundle', 'other'], /no bundle "other"/],
    ]) {
      expect((await reasons(...args)).a).toMatch(reason);
    }
    expect((await fleet('--distrusts', right)).code).toBe(1);

    const refused = await namespace.putSecret('web-tls', { ...tlsFields(leaf), 'tls.key': root.key });
    await expect.poll(() => sidecar.error()).toMatch(/matches no certificate/);
    expect((await reasons('--source-version', `secret://web-tls=${refused}`)).a).toMatch(
      /from version.*matches no certificate/,
    );
  });

  it('counts unreachable, starting and terminating pods as behind, and no pods as a failure', async () => {
    const { stage, namespace, addPod, fleet, reasons } = await fleetScene();
    expect(await fleet('--wait', '--timeout', '0s')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no pod in \w+ matches app=web/),
    });
    const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference });
    await sidecar.settled();
    const closed = await freePort();
    await Promise.all([
      addPod('fine', sidecar.port),
      addPod('blocked', closed),
      addPod('starting', sidecar.port, { status: { phase: 'Pending' } }),
    ]);
    await Promise.all([addPod('done', closed, { status: { phase: 'Succeeded' } }), addPod('leaving', sidecar.port)]);
    await namespace.call('DELETE', `${namespace.core}/pods/leaving`);
    expect(await reasons()).toEqual({
      fine: null,
      blocked: expect.stringMatching(/unreachable.*firewalls/),
      starting: 'it is starting',
      leaving: 'it is terminating',
    });
    const { code, stderr } = await fleet('--wait', '--timeout', '3s');
    expect([code, stderr]).toEqual([
      1,
      '1 of 4 pods; waiting for blocked, leaving, starting\ncertferry: 3 of 4 pods are behind: blocked, leaving, starting\n',
    ]);
  });

  it('makes pods read again with --wait, and waits for that read', async () => {
    const { stage, namespace, route, addPod, fleet } = await fleetScene();
    route.otherwise = ({ action }, response) => action === 'watch' && (response.flushHeaders(), true);
    await namespace.putSecret('web-tls', { a: '1' });
    const sidecar = await stage.run({ source: 'secret://web-tls' });
    await sidecar.settled();
    await addPod('a', sidecar.port);
    await namespace.putSecret('web-tls', { a: '2' });
    expect((await fleet('--wait')).code).toBe(0);
    expect(stage.files()).toEqual({ a: '2' });
  });

  it('lists pods in pages, asks at most sixteen at once, and past a screenful shows only those behind', async () => {
    const { proxy, route, holding, addPod, fleet, reasons } = await fleetScene();
    const { port } = await holding({ a: '1' });
    await Promise.all(Array.from({ length: 45 }, (_, index) => addPod(`pod-${index}`, port)));
    await addPod('blocked', await freePort());
    // As if the pods were so large that only a short page fits.
    const oversized = 'x'.repeat(2 ** 24 + 1);
    route.otherwise = ({ url }, response) => /limit=(\d{3}|[4-9]\d)/.test(url) && reply(response, 200, oversized);
    route.delay = 200;
    expect(Object.values(await reasons()).filter((reason) => reason === null)).toHaveLength(45);
    expect(proxy.requests.filter(({ url }) => /\/pods\?.*continue=\w/.test(url)).length).toBeGreaterThan(1);
    expect(route.mostAtOnce).toBeLessThanOrEqual(16);
    Object.assign(route, { delay: 0, otherwise: undefined });
    expect((await fleet()).stdout).toMatch(
      /^POD .*\nblocked +behind .*\n\nCLUSTER .*\ntest +46 +45 +1 +1 SidecarUnreachable\n$/,
    );
    expect((await fleet('--full')).stdout.match(/ taken /g)).toHaveLength(45);
  });

  it('names pods/proxy when the operator lacks it, through an exec plugin in a merged kubeconfig', async () => {
    const { stage, account, proxy, connectAs, addPod, file, fleet } = await fleetScene();
    proxy.fault = undefined;
    await addPod('a', 9753);
    const credential = JSON.stringify({ kind: 'ExecCredential', status: { token: account.token } });
    fs.chmodSync(
      file('plugin', `#!/bin/sh\n[ "$1" = get-token ] && [ -n "$KUBERNETES_EXEC_INFO" ] && echo '${credential}'`),
      0o755,
    );
    const exec = (args) => ({
      user: { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: './plugin', args, env: null } },
    });
    const path = connectAs(exec(['get-token']));
    stage.env.KUBECONFIG = [stage.path('missing'), path, path].join(':');
    expect(await fleet()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Ask for "get" on pods/proxy'),
    });
    expect((await fleet('--wait')).stderr).toContain('Ask for "create" on pods/proxy');
    expect(await fleet('-l', '=!')).toMatchObject({ code: 2, stderr: expect.stringContaining('not a label selector') });
    connectAs(exec(['wrong']));
    expect((await fleet()).stderr).toMatch(/credential plugin .*plugin" failed/);
  });
});

it.each([
  [['-l', ' '], /--selector: it is empty/],
  [['--context', ''], /--context: it is empty/],
  [['-n', '*'], /not the name of a namespace.*-A/],
  [['--expiring', '7'], /--expiring: "7" is not a duration/],
  [['--trusts', 'missing.crt'], /--trusts: cannot use missing.crt/],
  [['--source-version', 'secret://db='], /write REFERENCE=VERSION/],
  [['-A', '--source-version', 'secret://db=1'], /write secret:\/\/NAMESPACE\/db/],
  [['--context', 'a', '--context', 'b', '--source-version', 'secret://db=1'], /belongs to one cluster/],
])('fleet exits 2 for %j, and says what to write', async (args, advice) => {
  expect(await scene().once('fleet', { args })).toMatchObject({ code: 2, stderr: expect.stringMatching(advice) });
});
