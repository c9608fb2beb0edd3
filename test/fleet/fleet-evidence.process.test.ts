// What `fleet` takes as evidence, against a real API server and real sidecars.
import fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { version } from '../../package.json';
import { chained, issue, newCa, tlsFields } from '../support/certs.ts';
import { READABLE, pkcs12 } from '../support/encodings.ts';
import { LIST_PODS, byPod, fleetScene, sidecarContainer } from '../support/fleet-scene.ts';
import { replaceFile } from '../support/folders.ts';
import { mayRead } from '../support/kube.ts';
import { needs } from '../support/needs.ts';
import { reply } from '../support/proxy.ts';
import { scene } from '../support/scene.ts';

const APP = { name: 'app', image: 'none' };
const PATCH_PODS = { resources: ['pods'], verbs: ['patch'] };
const warningsOf = (report) =>
  Object.fromEntries(report.pods.map(({ pod, warnings }) => [pod, warnings.map(({ reason }) => reason)]));
const withSettings = (port, settings) => ({
  ...sidecarContainer(port),
  env: Object.entries(settings).map(([name, value]) => ({ name: `CERTFERRY_${name}`, value })),
});
const startedAt = (time) => ({
  containerStatuses: [
    {
      ...APP,
      imageID: '',
      ready: true,
      restartCount: 0,
      state: { running: { startedAt: new Date(time).toISOString() } },
    },
  ],
});

needs('kube-apiserver', 'openssl')('fleet', () => {
  it('finds a root or a leaf in any file, and passes no store that it cannot open', async () => {
    const { stage, holding, addPod, file, report } = await fleetScene();
    const [old, next] = [newCa('old'), newCa('new')];
    const own = issue({ issuer: next });
    const passphraseFrom = stage.folder({ password: 'a passphrase\n' }, 'passphrase').reference;
    const pods = {
      p12: [{ 'truststore.p12': READABLE.pkcs12(old) }],
      p7b: [{ 'roots.p7b': READABLE.pkcs7(old) }],
      jks: [{ cacerts: READABLE.jks(old) }],
      der: [{ 'server.der': issue({ issuer: old }).der }],
      // The key file of an adopted volume is written as it is stored.
      beside: [{ 'tls.key': own.key + issue({ issuer: old }).cert, 'tls.crt': own.cert }, { adopted: 'true' }],
      'locked-key': [{ store: pkcs12(issue({ issuer: old }), 'a passphrase') }],
      locked: [{ store: pkcs12(next, 'a passphrase', '-nokeys') }],
      opened: [{ store: pkcs12(next, 'a passphrase', '-nokeys') }, { passphraseFrom }],
    };
    for (const [name, [fields, settings]] of Object.entries(pods))
      await addPod(name, (await holding({ ...tlsFields(issue({ issuer: next }), next), ...fields }, settings)).port);
    const distrusts = await report('--distrusts', file('old.crt', old.cert));
    expect(byPod(distrusts, 'reasonCode')).toEqual({
      ...{ p12: 'CaStillTrusted', p7b: 'CaStillTrusted', jks: 'CaStillTrusted' },
      ...{ der: null, beside: null, locked: 'CertificatesUnseen', 'locked-key': 'CertificatesUnseen', opened: null },
    });
    expect(warningsOf(distrusts)).toMatchObject({ opened: [] });
    expect(byPod(distrusts, 'answers')).toMatchObject({
      opened: [{ question: 'settled' }, { question: '--distrusts', answer: 'yes', evidence: [{ kind: 'file' }] }],
      locked: [
        { answer: 'yes' },
        { answer: 'unknown', evidence: [], message: expect.stringContaining('PASSPHRASE_FROM') },
      ],
      jks: [{ answer: 'yes' }, { answer: 'no', message: 'it still trusts "CN=old" in cacerts' }],
    });
    const issued = await report('--issued-by', file('new.crt', next.cert));
    expect(byPod(issued, 'reasonCode')).toMatchObject({
      der: 'IssuerUnknown',
      beside: 'IssuerUnknown',
      // A store with no key holds no leaf.
      locked: null,
      'locked-key': 'CertificatesUnseen',
      p12: null,
    });
    expect(byPod(issued, 'reason').der).toContain('server.der');
  });

  it("passes --serves beside a client's leaf or one of another key type, and not beside an earlier one", async () => {
    const { stage, start, addPod, file, codes } = await fleetScene();
    const leaf = issue();
    const others = {
      client: issue({ name: 'client', names: ['client'] }),
      rsa: issue({ type: 'rsa' }),
      earlier: issue(),
    };
    const source = (one, name) => ({ source: stage.folder(tlsFields(one), name).reference });
    const tls = source(leaf, 'tls');
    for (const [name, other] of Object.entries(others))
      await addPod(name, (await start({ bundles: JSON.stringify({ tls, other: source(other, name) }) })).port);
    expect(await codes('--serves', file('leaf.crt', leaf.cert))).toEqual({
      client: null,
      rsa: null,
      earlier: 'OtherLeaf',
    });
  });

  it('asks both sidecars of a pod, shows their versions, and finds a pod that was never injected', async () => {
    const { stage, holding, addPod, file } = await fleetScene();
    const [old, next] = [newCa('old'), newCa('new')];
    const first = await holding({ 'ca.crt': next.cert });
    const second = await holding({ 'ca.crt': old.cert });
    const other = { name: 'more', image: 'example.com/certferry:1', args: ['run', `--listen=:${second.port}`] };
    await addPod('two', first.port, { spec: { containers: [APP, sidecarContainer(first.port), other] } });
    const plain = (annotations) => ({ metadata: { annotations }, spec: { containers: [APP] } });
    await addPod('missed', 0, plain({ 'certferry/volume': 'tls' }));
    await addPod('opted-out', 0, plain({ 'certferry/volume': 'tls', 'certferry/inject': 'false' }));
    await addPod('rolled', 0, plain({ 'certferry/rolled-at': 'once' }));
    const fleet = (...args) => stage.once('fleet', { args: ['--distrusts', file('old.crt', old.cert), ...args] });
    const report = JSON.parse((await fleet('--json')).stdout);
    expect(byPod(report, 'reason')).toEqual({
      two: 'sidecar more: it still trusts "CN=old"',
      missed: expect.stringMatching(/without the injector\. Delete it/),
    });
    expect(byPod(report, 'sidecars').two).toEqual([
      { container: 'certferry', version },
      { container: 'more', version },
    ]);
    expect((await fleet()).stdout).not.toContain(' VERSION ');

    const older = JSON.stringify({ ...(await first.status()), version: '0.2.0' });
    await addPod('older', (await stage.server((_, response) => response.end(older))).port);
    expect((await fleet()).stdout).toMatch(/ VERSION [^]* 0\.2\.0 /);
  });

  it('passes a leaf that nothing shows in use only when allowed, and --strict none that has lost its intermediate', async () => {
    const { holding, addPod, setStatus, file, report, codes } = await fleetScene();
    const root = newCa();
    const middle = newCa('middle', { issuer: root });
    const leaf = issue({ issuer: middle });
    const sidecar = await holding(chained(leaf, middle));
    await addPod('a', 0, { spec: { containers: [APP, sidecarContainer(sidecar.port)] }, status: startedAt(0) });
    const serves = ['--serves', file('leaf.crt', leaf.cert)];
    expect(await codes(...serves)).toEqual({ a: 'UseUnproven' });
    const allowed = await report(...serves, '--allow-unverified');
    expect([allowed.taken, byPod(allowed, 'answer'), warningsOf(allowed)]).toEqual([
      true,
      { a: 'unverified' },
      { a: ['UseUnproven'] },
    ]);
    await setStatus('a', startedAt(Date.now() + 600_000));
    expect(await codes(...serves, '--strict')).toEqual({ a: null });

    // With no CAs in the pod, nothing holds this change back.
    sidecar.source.set(tlsFields(leaf));
    await expect.poll(() => sidecar.warnings()).toContain('IntermediatesLost');
    await sidecar.settled();
    expect([await codes(...serves), await codes(...serves, '--strict')]).toEqual([
      { a: null },
      { a: 'ChainIncomplete' },
    ]);
    expect(await codes('--issued-by', file('root.crt', root.cert))).toEqual({ a: 'ChainIncomplete' });
  });

  it('holds only the files that were asked about against the start of the application', async () => {
    const { holding, addPod, file, codes } = await fleetScene();
    const root = newCa();
    const sidecar = await holding({ 'ca.crt': root.cert, password: '1', token: '1' });
    // The earliest whole second that is surely after the first files.
    const start = Math.ceil(Date.parse((await sidecar.bundle()).writtenAt) / 1000) * 1000 + 2000;
    await addPod('a', 0, { spec: { containers: [APP, sidecarContainer(sidecar.port)] }, status: startedAt(start) });
    expect(await codes()).toEqual({ a: null });
    await expect.poll(Date.now).toBeGreaterThan(start - 1000);
    sidecar.source.set({ 'ca.crt': root.cert, password: '2', token: '1' });
    await expect.poll(() => codes()).toEqual({ a: 'UseUnproven' });
    expect(await codes('--trusts', file('root.crt', root.cert))).toEqual({ a: null });
  });

  it('confirms a refresh of a mounted Secret by the annotation that comes with it, and never by time', async () => {
    const { stage, namespace, start, addPod, fleet, report } = await fleetScene({ rules: [LIST_PODS, PATCH_PODS] });
    await namespace.putSecret('db', { password: '1' });
    const source = stage.folder({ password: '1' });
    const mark = join(source.path, '..data/@certferry/refreshed-at');
    fs.mkdirSync(join(mark, '..'));
    fs.writeFileSync(mark, '');
    const { port } = await start({ source: source.reference });
    const item = {
      path: '@certferry/refreshed-at',
      fieldRef: { fieldPath: "metadata.annotations['certferry/refreshed-at']" },
    };
    await addPod('a', port, {
      metadata: {
        annotations: { 'certferry/injected': JSON.stringify({ access: 'mount', container: 'certferry', port }) },
      },
      spec: {
        containers: [{ ...sidecarContainer(port), volumeMounts: [{ name: 'db', mountPath: source.path }] }],
        volumes: [
          { name: 'db', projected: { sources: [{ secret: { name: 'db' } }, { downwardAPI: { items: [item] } }] } },
        ],
      },
    });
    expect(warningsOf(await report())).toEqual({ a: [] });
    expect(await fleet('--wait', '--timeout', '4s')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('AwaitingKubelet'),
    });

    const annotation = async () =>
      (await namespace.call('GET', `${namespace.core}/pods/a`)).metadata.annotations['certferry/refreshed-at'];
    const before = await annotation();
    const waiting = stage.spawn('fleet', { args: ['-n', namespace.name, '--uses', 'secret://db', '--wait', '--json'] });
    await expect.poll(annotation).not.toBe(before);
    replaceFile(mark, await annotation());
    // The kubelet's swap is what wakes the sidecar.
    fs.symlinkSync(fs.readlinkSync(join(source.path, '..data')), join(source.path, '..data_tmp'));
    fs.renameSync(join(source.path, '..data_tmp'), join(source.path, '..data'));
    expect(await waiting.exited).toBe(0);
    expect(JSON.parse(waiting.stdout).pods).toMatchObject([
      { warnings: [], answers: [{}, { question: '--uses', evidence: [{ kind: 'mount' }] }] },
    ]);
  });

  it('chooses by --uses the pods whose spec or sidecar has the Secret, and asks for its present version', async () => {
    const { stage, namespace, route, start, holding, addPod } = await fleetScene();
    const stallWatches = ({ action }, response) => action === 'watch' && (response.flushHeaders(), true);
    route.otherwise = stallWatches;
    await namespace.putSecret('web-tls', { a: '1' });
    const [reader, other] = [await start({ source: 'secret://web-tls' }), await holding({ a: '1' })];
    const add = (name, ...containers) => addPod(name, 0, { spec: { containers } });
    const envFrom = [{ secretRef: { name: 'web-tls' } }];
    await Promise.all([
      add('named', withSettings(reader.port, { SOURCE: 'secret://web-tls#a' })),
      add('by-config', withSettings(reader.port, { CONFIG: 'configmap://config' })),
      add('other-config', withSettings(other.port, { CONFIG: 'configmap://config' })),
      add('unrelated', withSettings(other.port, { SOURCE: 'secret://web-tls-2,configmap://web-tls' })),
      add('plain', { ...APP, envFrom }),
      add('also-direct', { ...APP, envFrom }, withSettings(reader.port, { SOURCE: 'secret://web-tls' })),
    ]);
    const fleet = (...args) =>
      stage.once('fleet', { args: ['-n', namespace.name, '--uses', 'secret://web-tls', '--json', ...args] });
    const codes = async () => byPod(JSON.parse((await fleet()).stdout), 'reasonCode');
    const others = { plain: 'NoSidecar', 'also-direct': 'UsedDirectly' };
    expect(await codes()).toEqual({ named: null, 'by-config': null, ...others });
    expect(route.asked.filter((line) => /unrelated|plain|POST/.test(line))).toEqual([]);

    await namespace.putSecret('web-tls', { a: '2' });
    expect(await codes()).toEqual({ named: 'OtherSourceVersion', 'by-config': 'OtherSourceVersion', ...others });
    await Promise.all(
      Object.keys(others).map((name) =>
        namespace.call('DELETE', `${namespace.core}/pods/${name}?gracePeriodSeconds=0`),
      ),
    );
    await namespace.call('DELETE', `${namespace.core}/pods/by-config?gracePeriodSeconds=0`);
    // An operator who may not read the Secret has the pod read it again.
    route.otherwise = (request, response) =>
      request.headers.accept?.includes('PartialObjectMetadata')
        ? reply(response, 403)
        : stallWatches(request, response);
    expect((await fleet('--wait')).code).toBe(0);
    expect(fs.readFileSync(stage.path('volume-1/a'), 'utf8')).toBe('2');
    expect(await stage.once('fleet', { args: ['-n', namespace.name, '--uses', 'secret://wbe-tls'] })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no pod in \w+ uses secret:\/\/wbe-tls/),
    });
  });

  it("passes --bundle for one team while another's Secret has no bundle", async () => {
    const rules = [LIST_PODS, { ...mayRead('secrets'), resourceNames: undefined }];
    const { namespace, start, addPod, fleet } = await fleetScene({ rules });
    for (const name of ['ours', 'x'.repeat(250)])
      await namespace.call('POST', `${namespace.core}/secrets`, {
        metadata: { name, labels: { team: 'any' } },
        stringData: { a: '1' },
      });
    await addPod('a', (await start({ selector: 'team' })).port);
    const wait = async (...args) => (await fleet('--wait', '--timeout', '3s', ...args)).code;
    expect([await wait('--bundle', `${namespace.name}_ours`), await wait()]).toEqual([0, 1]);
    expect(await wait('-n', namespace.name, '--uses', 'secret://ours')).toBe(0);
  });
});

it.each([
  [['--uses', 'web-tls'], /--uses: write secret:\/\/NAME or configmap:\/\/NAME/],
  [['--uses', 'file:///etc/tls'], /--uses: name a Secret/],
  [['--uses', ''], /--uses: this is not a reference/],
])('fleet exits 2 for %j, and says what to write', async (args, advice) => {
  expect(await scene().once('fleet', { args })).toMatchObject({ code: 2, stderr: expect.stringMatching(advice) });
});
