// Publishers in the test's own process, each with a service account that has only the documented rights.
import { X509Certificate } from 'node:crypto';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { systemClock } from '../../src/lib/clock.ts';
import { checkTargets, openPublisher } from '../../src/sidecar/gates/publish-ca/publisher.ts';
import { startApiServer } from './api-server.ts';
import { allowPublishing, installProviderCrd } from './ca-targets.ts';
import { newNamespace, uniqueName, writeKubeconfig } from './kube.ts';
import { until } from './processes.ts';
import { scene } from './scene.ts';
import { specOf } from './specs.ts';
import { recordingLog } from './virtual-clock.ts';

/** An API server for one file. An APIService that does not answer would break discovery for the other files. */
export function ownApiServer() {
  const api = {};
  beforeAll(async () => {
    Object.assign(api, await startApiServer());
    await installProviderCrd(api.cluster);
  });
  afterAll(() => api.stop?.());
  return api;
}

const parsed = (cas) => cas.map(({ cert }) => new X509Certificate(cert));

export async function publishing(cluster, targets, verbs) {
  const stage = scene();
  const namespace = await newNamespace(cluster);
  const account = await namespace.account([]);
  await allowPublishing(namespace, targets, verbs);

  function prepare({ proxy, clock = systemClock, resync = 1000, ...settings } = {}) {
    const route = proxy && { server: proxy.url, ca: proxy.ca };
    const environment = { KUBECONFIG: writeKubeconfig(stage.path(uniqueName()), { ...account, ...route }) };
    const publishCa = targets.map(({ setting }) => setting).join();
    return [
      specOf({ source: 'secret://tls', publishCa, publishDelay: '300ms', ...settings }),
      { clock, random: Math.random, log: recordingLog(), environment, resyncInterval: resync },
    ];
  }

  return {
    namespace,
    proxy: () => stage.proxy(cluster.server, { ca: cluster.ca }),
    check: () => checkTargets(...prepare(), AbortSignal.timeout(60_000)),
    /** A replica that wants a leaf from `ca`. Like the reconcile, it asks again only when told to. */
    replica(ca, { inUse = [], ...options } = {}) {
      const [settings, context] = prepare(options);
      let needs;
      const ask = () => (replica.answer = publisher.publish(needs));
      const publisher = openPublisher(settings, context, ask);
      onTestFinished(publisher.stop);
      const waitFor = (what, test) => until(() => `${what}: ${JSON.stringify(replica.answer)}`, test);
      const replica = {
        log: context.log.lines,
        stop: publisher.stop,
        want(next, used = []) {
          needs = { wanted: { cas: parsed([next]), issuers: parsed([next]) }, inUse: parsed(used) };
          return ask();
        },
        reaches: (reason) => waitFor(reason, () => replica.answer.reason === reason && replica.answer),
        mayWrite: () => waitFor('leave to write', () => replica.answer.mayWrite),
      };
      replica.want(ca, inUse);
      return replica;
    },
  };
}
