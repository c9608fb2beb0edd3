// The API server is real, but it has no node, so the proxy in front of it stands in for the way to each pod.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { issue, newCa, tlsFields } from '../support/certs.ts';
import { mayRead } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { kubeScene } from '../support/places.ts';
import { freePort } from '../support/processes.ts';
import { reply } from '../support/proxy.ts';

const LIST_PODS = { resources: ['pods'], verbs: ['list'] };

async function fleetScene() {
  const place = await kubeScene({ rules: [LIST_PODS, mayRead('secrets', 'web-tls')] });
  const { stage, namespace, proxy } = place;
  const load = { now: 0, most: 0, delay: 0 };
  proxy.fault = async ({ url, method }, response) => {
    const [, port, route] = /:(\d+)\/proxy(\/\w+)/.exec(url) ?? [];
    if (!port) return false;
    load.most = Math.max(load.most, ++load.now);
    await sleep(load.delay);
    const answer = await fetch(`http://127.0.0.1:${port}${route}`, { method }).catch(() => undefined);
    load.now--;
    return reply(response, answer?.status ?? 503, (await answer?.text()) ?? '');
  };
  async function addPod(name, port, phase = 'Running') {
    const containers = [{ name: 'app', image: 'none', ports: [{ name: 'certferry', containerPort: port }] }];
    const spec = { serviceAccountName: 'web', nodeName: 'none', containers };
    await namespace.call('POST', `${namespace.core}/pods`, { metadata: { name, labels: { app: 'web' } }, spec });
    await namespace.call('PATCH', `${namespace.core}/pods/${name}/status`, { status: { phase } });
  }
  const file = (name, content) => (fs.writeFileSync(stage.path(name), content), stage.path(name));
  const fleet = (...args) => stage.once('fleet', { args: ['-l', 'app=web', ...args] });
  const reasons = async (...args) =>
    Object.fromEntries(
      JSON.parse((await fleet('--json', ...args)).stdout).pods.map(({ pod, reason }) => [pod, reason]),
    );
  return { ...place, addPod, file, fleet, reasons, load };
}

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
      addPod('starting', sidecar.port, 'Pending'),
    ]);
    await Promise.all([addPod('done', closed, 'Succeeded'), addPod('leaving', sidecar.port)]);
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

  it('makes pods read again with --refresh, and waits for that read', async () => {
    const { stage, namespace, proxy, addPod, fleet } = await fleetScene();
    const toPods = proxy.fault;
    proxy.fault = (request, response) =>
      request.action === 'watch' ? (response.flushHeaders(), true) : toPods(request, response);
    await namespace.putSecret('web-tls', { a: '1' });
    const sidecar = await stage.run({ source: 'secret://web-tls' });
    await sidecar.settled();
    await addPod('a', sidecar.port);
    await namespace.putSecret('web-tls', { a: '2' });
    expect((await fleet('--refresh', '--wait')).code).toBe(0);
    expect(stage.files()).toEqual({ a: '2' });
  });

  it('pages through many pods, and asks at most sixteen at once', async () => {
    const { stage, addPod, reasons, load } = await fleetScene();
    const sidecar = await stage.run({ source: stage.folder({ a: '1' }).reference });
    await sidecar.settled();
    await Promise.all(Array.from({ length: 60 }, (_, index) => addPod(`pod-${index}`, sidecar.port)));
    load.delay = 200;
    expect(Object.values(await reasons())).toEqual(Array(60).fill(null));
    expect(load.most).toBeLessThanOrEqual(16);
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
    expect(await fleet('--wait')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Ask for "get" on pods/proxy'),
    });
    expect((await fleet('--refresh')).stderr).toContain('Ask for "create" on pods/proxy');
    expect(await fleet('-l', '=!')).toMatchObject({ code: 2, stderr: expect.stringContaining('not a label selector') });
    connectAs(exec(['wrong']));
    expect((await fleet()).stderr).toMatch(/credential plugin .*plugin" failed/);
  });
});
