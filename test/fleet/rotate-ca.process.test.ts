// A real API server and real sidecars. Two namespaces, each behind a proxy of its own, stand for two clusters.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, it } from 'vitest';
import { HOUR, issue, newCa, tlsFields } from '../support/certs.ts';
import { LIST_PODS, podsIn, routeToPods, sidecarsOn } from '../support/fleet-scene.ts';
import { replaceFile } from '../support/folders.ts';
import { mayRead, newNamespace, writeKubeconfig } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { reply } from '../support/proxy.ts';
import { scene } from '../support/scene.ts';

const [old, next, partner] = ['old', 'new', 'partner'].map((name) => newCa(name));
const withPartner = (...roots) => `# ours\n${roots.map(({ cert }) => cert).join('')}# theirs\n${partner.cert}`;
const ROOTS = 'configmap://roots#ca.crt';

async function twoClusters() {
  const stage = scene();
  const cluster = inject('cluster');
  const { start, file } = sidecarsOn(stage);
  async function place(name) {
    const namespace = await newNamespace(cluster);
    const proxy = await stage.proxy(cluster.server, { ca: cluster.ca });
    const editor = { resources: ['configmaps'], verbs: ['get'] };
    const account = await namespace.account([mayRead('secrets', 'web-tls'), mayRead('configmaps', 'roots'), editor]);
    const reissue = (root) => namespace.putSecret('web-tls', tlsFields(issue({ issuer: root })));
    await Promise.all([reissue(old), namespace.putConfigMap('roots', { 'ca.crt': withPartner(old), note: 'keep' })]);
    const env = { KUBECONFIG: writeKubeconfig(stage.path(`${name}.kubeconfig`), account) };
    const sidecar = await start({ cert: 'secret://web-tls', ca: 'configmap://roots', env });
    const pods = podsIn(namespace);
    await pods.addPod('web', sidecar.port);
    const path = `${namespace.core}/configmaps/roots`;
    const route = routeToPods(proxy);
    const { fault } = proxy;
    // The API server also has the pods of other tests.
    proxy.fault = async (request, response) => {
      if (!request.url.startsWith('/api/v1/pods?')) return fault(request, response);
      return reply(response, 200, await namespace.call('GET', request.url.replace('/api/v1', namespace.core)));
    };
    return {
      ...pods,
      name,
      namespace,
      proxy,
      account,
      sidecar,
      reissue,
      route,
      addSidecar: async (pod, app, settings) =>
        pods.addPod(pod, (await start({ ...settings, env })).port, { metadata: { labels: { app } } }),
      patch: (body) => namespace.call('PATCH', path, body),
      data: async () => (await namespace.call('GET', path)).data,
      roots: async () => (await namespace.call('GET', path)).data['ca.crt'],
      claim: async () => (await namespace.call('GET', path)).metadata.annotations?.['certferry/rotation'],
      edits: () => proxy.seen('PATCH').filter(({ url }) => url.startsWith(path) && !url.includes('dryRun')),
    };
  }
  const [eu, us] = await Promise.all([place('eu'), place('us')]);
  function logIn(tokens = {}) {
    const config = {
      clusters: [eu, us].map(({ name, proxy }) => ({
        name,
        cluster: { server: proxy.url, 'certificate-authority-data': btoa(proxy.ca) },
      })),
      users: [eu, us].map(({ name }) => ({ name, user: { token: tokens[name] ?? cluster.token } })),
      contexts: [eu, us].map(({ name, namespace }) => ({
        name,
        context: { cluster: name, user: name, namespace: namespace.name },
      })),
    };
    replaceFile(stage.path('kubeconfig'), JSON.stringify(config));
  }
  logIn();
  const files = { from: file('old.crt', old.cert), to: file('new.crt', next.cert) };
  /** The command for --reissue only leaves a note, so that a test decides when the leaves change. */
  function command({ from = files.from, to = files.to, trust = ROOTS, ...more } = {}) {
    const flags = { from, to, trust, reissue: 'echo "$KUBE_CONTEXT" >>reissued', pause: '0s', selector: 'app=web' };
    const words = Object.entries({ ...flags, ...more })
      .filter(([, value]) => value !== undefined)
      .flatMap(([flag, value]) => (value === true ? `--${flag}` : [`--${flag}`, value]));
    const contexts = more.context ? [] : ['--context', 'eu', '--context', 'us'];
    return { args: [...contexts, ...words], env: { KUBECONFIG: stage.path('kubeconfig') } };
  }
  return {
    eu,
    us,
    files,
    file,
    logIn,
    start: (flags) => stage.spawn('rotate-ca', command(flags)),
    run: (flags) => stage.once('rotate-ca', command(flags)),
    reissued: () => (fs.existsSync(stage.path('reissued')) ? fs.readFileSync(stage.path('reissued'), 'utf8') : ''),
    roots: () => Promise.all([eu.roots(), us.roots()]),
  };
}

const inBoth = (...roots) => [withPartner(...roots), withPartner(...roots)];

needs('kube-apiserver')('rotate-ca', () => {
  it('keeps the clusters in step, and keeps what else the object holds, also when it changes meanwhile', async () => {
    const { eu, us, start, run, reissued, roots } = await twoClusters();
    expect((await run({ 'dry-run': true })).stdout.replaceAll(/\/t\w{10}\//g, '/NS/')).toBe(
      [
        `From "CN=old" (${old.fingerprint.slice(0, 11)}) to "CN=new" (${next.fingerprint.slice(0, 11)}) in 2 pods: at step 1`,
        'Step 1 of 3: trust both roots',
        '  eu: add the new root to configmap://NS/roots#ca.crt',
        '  us: add the new root to configmap://NS/roots#ca.crt',
        'Step 2 of 3: reissue every leaf',
        '  eu: run --reissue',
        '  us: run --reissue',
        'Step 3 of 3: drop the old root',
        '  eu: remove the old root from configmap://NS/roots#ca.crt',
        '  us: remove the old root from configmap://NS/roots#ca.crt',
        'Nothing was changed.\n',
      ].join('\n'),
    );
    expect([await roots(), reissued()]).toEqual([inBoth(old), '']);

    const late = `${withPartner(old)}# added meanwhile\n`;
    eu.route.otherwise = async ({ method }) => {
      if (method === 'PATCH' && eu.edits().length === 2) await eu.patch({ data: { 'ca.crt': late } });
    };
    await us.setStatus('web', { phase: 'Pending' });
    const rotation = start();
    await expect.poll(() => rotation.stderr).toMatch(/eu: 1 of 1 pods\n/);
    expect([rotation.stderr, reissued()]).toEqual([expect.stringContaining('us: 0 of 1 pods'), '']);

    await us.setStatus('web', { phase: 'Running' });
    await expect.poll(reissued).toBe('eu\nus\n');
    const said = rotation.stderr.length;
    await eu.reissue(next);
    await expect.poll(() => rotation.stderr.slice(said)).toContain('eu: 1 of 1 pods\n');
    expect(await roots()).toEqual([`${withPartner(old, next)}# added meanwhile\n`, withPartner(old, next)]);

    await us.reissue(next);
    expect(await rotation.exited).toBe(0);
    expect(await eu.data()).toEqual({ 'ca.crt': `${withPartner(next)}# added meanwhile\n`, note: 'keep' });
    expect([await eu.claim(), await us.claim()]).toEqual([undefined, undefined]);
    expect(await run()).toMatchObject({ code: 0, stdout: expect.stringMatching(/at step 3\nNothing to edit/) });
    await us.setStatus('web', { phase: 'Pending' });
    expect(await run({ timeout: '0s' })).toMatchObject({ code: 1, stdout: expect.stringContaining('at step 3') });
    expect(reissued()).toBe('eu\nus\n');
  });

  it('refuses before any edit', async () => {
    const { eu, us, run, file, logIn, reissued } = await twoClusters();
    const refusal = async (flags) => {
      const { code, stderr } = await run(flags);
      return `${code} ${stderr}`;
    };
    const to = (name, text) => refusal({ to: file(name, text) });
    expect(await to('leaf.crt', issue().cert)).toMatch(/^2 .*--to: "CN=web" is not a CA/);
    expect(await to('past.crt', newCa('past', { to: Date.now() - HOUR / 2 }).cert)).toMatch(/^2 .*expired at/);
    expect(await to('sub.crt', newCa('sub', { issuer: next }).cert)).toMatch(/^2 .*is an intermediate/);
    expect(await to('two.crt', old.cert + next.cert)).toMatch(/^2 .*holds 2 certificates/);
    expect(await refusal({ trust: 'configmap://roots#note' })).toMatch(/^1 .*"note" holds neither root/);
    expect(await refusal({ trust: 'secret://web-tls' })).toMatch(/^1 .*eu: secret:.*it holds neither root/);
    expect(await refusal({ trust: 'configmap://root' })).toMatch(/^1 .*does not exist/);
    expect(await refusal({ selector: 'app=wep' })).toMatch(/^1 .*NoPodsMatch/);

    await us.namespace.grant('web', [LIST_PODS]);
    logIn({ us: us.account.token });
    expect(await refusal()).toMatch(/^1 .*us: configmap:.*Ask for "patch"/);
    logIn();
    const owner = { apiVersion: 'trust.cert-manager.io/v1alpha1', kind: 'Bundle', name: 'pki', uid: '1' };
    await us.patch({ metadata: { ownerReferences: [{ ...owner, controller: true }] } });
    expect(await refusal()).toMatch(/^1 .*us: .*the Bundle "pki" manages it/);
    await us.patch({ metadata: { ownerReferences: null }, immutable: true });
    expect(await refusal()).toMatch(/^1 .*us: .*immutable/);
    expect([eu.edits(), us.edits(), reissued()]).toEqual([[], [], '']);
  });

  it('keeps the old root while a cluster is away, or a pod that was not chosen uses it', async () => {
    const { eu, us, start, run, reissued, roots } = await twoClusters();
    expect(await run({ reissue: 'exit 7' })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('with 7 for eu'),
    });

    const rotation = start();
    await expect.poll(reissued).toBe('eu\nus\n');
    const { fault } = us.proxy;
    us.proxy.fault = (_, response) => reply(response, 503);
    await Promise.all([eu.reissue(next), us.reissue(next)]);
    await expect
      .poll(() => rotation.stderr)
      .toMatch(/us: cannot list the pods[^]*eu: 1 of 1 pods\n|eu: 1 of 1 pods\n[^]*us: cannot list the pods/);
    us.proxy.fault = (_, response) => reply(response, 403);
    expect(await rotation.exited).toBe(1);
    expect(rotation.stderr).toMatch(/step 2 has not passed. cluster us/);
    expect(await roots()).toEqual(inBoth(old, next));

    us.proxy.fault = fault;
    const spec = {
      containers: [{ name: 'app', image: 'none', volumeMounts: [{ name: 'roots', mountPath: '/roots' }] }],
      volumes: [{ name: 'roots', configMap: { name: 'roots' } }],
    };
    await us.addPod('report', 0, { metadata: { labels: { app: 'report' } }, spec });
    const stopped = await run({ reissue: undefined });
    expect(stopped.stdout).toMatch(/at step 2\n[^]*us: reissue each chosen pod's leaf from "CN=new" now/);
    expect(stopped.stderr).toMatch(/the old root stays.*not chosen: .*us\/\w+\/report/);
    expect([stopped.code, await roots()]).toEqual([1, inBoth(old, next)]);
  });

  it("stops at a store that lacks the new root, and at a chosen pod's other bundle", async () => {
    const { eu, us, run, reissued, roots } = await twoClusters();
    const tls = { cert: 'secret://web-tls', ca: 'configmap://roots' };
    await us.namespace.putConfigMap('store', { 'truststore.pem': withPartner(old) });
    await us.namespace.grant('web', [mayRead('configmaps', 'store')]);
    await us.addSidecar('stale', 'web', { ...tls, source: 'configmap://store' });
    expect(await run({ timeout: '2s' })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/stale .*truststore.pem[^]*step 1 has not passed/),
    });
    expect(reissued()).toBe('');

    await us.addSidecar('double', 'two', { bundles: JSON.stringify({ default: tls, client: { ca: tls.ca } }) });
    await us.namespace.call('DELETE', `${us.namespace.core}/pods/stale?gracePeriodSeconds=0`);
    await Promise.all([eu.reissue(next), us.reissue(next)]);
    const { stderr } = await run({ selector: 'app in (web, two)', bundle: 'default' });
    expect(stderr).toMatch(/the old root stays.*not chosen: us\/\w+\/double\./);
    expect(await roots()).toEqual(inBoth(old, next));
  });

  it('stops when its undo takes over, and removes no root from which that is reissuing', async () => {
    const { eu, us, files, start, reissued, roots } = await twoClusters();
    const forward = start({ pause: '4s' });
    await expect.poll(reissued).toBe('eu\nus\n');
    await Promise.all([eu.reissue(next), us.reissue(next)]);
    await expect.poll(() => forward.stdout).toContain('passed step 2');

    // The undo's issuer is slow, so every leaf is still from the new root when the first run wakes.
    const undo = start({ from: files.to, to: files.from });
    expect([await forward.exited, await roots()]).toEqual([1, inBoth(old, next)]);
    expect(forward.stderr).toMatch(/a rotation to another root has taken over/);
    await Promise.all([eu.reissue(old), us.reissue(old)]);
    expect([await undo.exited, await roots()]).toEqual([0, inBoth(old)]);
  });

  it('refuses to undo a run whose --reissue is under way, and takes over once that has ended', async () => {
    const { eu, us, files, file, start, run, reissued, roots } = await twoClusters();
    const forward = start({ reissue: 'echo begun >>reissued; until [ -e go ]; do sleep 0.1; done' });
    await expect.poll(reissued).toBe('begun\n');
    const undo = { from: files.to, to: files.from };
    expect(await run(undo)).toMatchObject({ code: 1, stderr: expect.stringContaining('is running its --reissue') });
    expect(await roots()).toEqual(inBoth(old, next));

    file('go', '');
    await expect.poll(async () => `${await eu.claim()}${await us.claim()}`).not.toContain('isReissuing');
    expect([(await run(undo)).code, await forward.exited, await roots()]).toEqual([0, 1, inBoth(old)]);
  });

  it('keeps the old root while a CronJob between runs has a leaf from it', async () => {
    const { eu, us, run, roots } = await twoClusters();
    const annotations = { 'certferry/cert': 'secret://export-tls', 'certferry/ca': 'configmap://roots' };
    const spec = { restartPolicy: 'Never', containers: [{ name: 'app', image: 'none' }] };
    await us.namespace.call('POST', `/apis/batch/v1/namespaces/${us.namespace.name}/cronjobs`, {
      metadata: { name: 'export' },
      spec: { schedule: '@daily', jobTemplate: { spec: { template: { metadata: { annotations }, spec } } } },
    });
    const putLeaf = (issuer) => us.namespace.putSecret('export-tls', tlsFields(issue({ issuer })));
    await Promise.all([putLeaf(old), eu.reissue(next), us.reissue(next)]);
    expect(await run()).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(
        /the old root stays: us: \w+\/cronjob\/export .*export-tls holds a leaf from the old/,
      ),
    });
    expect(await roots()).toEqual(inBoth(old, next));
    await putLeaf(next);
    expect([(await run()).code, await roots()]).toEqual([0, inBoth(next)]);
  });

  it('keeps the old root if it may not look for readers in other namespaces', async () => {
    const { eu, us, run, roots } = await twoClusters();
    const { fault } = us.proxy;
    us.proxy.fault = (request, response) =>
      request.url.startsWith('/api/v1/pods?') ? reply(response, 403) : fault(request, response);
    await Promise.all([eu.reissue(next), us.reissue(next)]);
    expect(await run()).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/the old root stays: us: you may not list the pods of all .*with -n/),
    });
    expect(await roots()).toEqual(inBoth(old, next));
    const limited = await run({ context: 'us', namespace: us.namespace.name });
    expect([limited.code, await us.roots()]).toEqual([0, withPartner(next)]);
    expect(limited.stderr).toMatch(/warning: us: you may not list the pods of all/);
  });

  it('goes on after it is killed between two edits, in either direction', async () => {
    const { eu, us, files, start, run, reissued, roots } = await twoClusters();
    async function killAtEditOfUs(flags) {
      const rotation = start(flags);
      const isEditing = () => /us: (add|remove) the/.test(rotation.stdout);
      // Its output and its requests arrive in no fixed order.
      us.route.otherwise = async ({ method }) =>
        method === 'PATCH' && (await sleep(100), isEditing()) && rotation.stop('SIGKILL');
      expect(await rotation.exited).toBe('SIGKILL');
      us.route.otherwise = undefined;
    }
    await killAtEditOfUs();
    expect(await roots()).toEqual([withPartner(old, next), withPartner(old)]);
    expect((await run({ reissue: 'false' })).stdout).toContain('at step 1');

    await Promise.all([eu.reissue(next), us.reissue(next)]);
    await killAtEditOfUs({ reissue: undefined });
    expect(await roots()).toEqual([withPartner(next), withPartner(old, next)]);
    expect((await run({ 'dry-run': true })).stdout).toMatch(/at step 3\nStep 3.*\n {2}us: remove .*\nNothing/);

    const undo = start({ from: files.to, to: files.from });
    await expect.poll(reissued).toBe('eu\nus\n');
    expect(await roots()).toEqual([withPartner(next, old), withPartner(old, next)]);
    await Promise.all([eu.reissue(old), us.reissue(old)]);
    expect([await undo.exited, await roots()]).toEqual([0, inBoth(old)]);
  });
});
