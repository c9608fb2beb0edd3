// For `fleet`: a real API server and real sidecars. There is no node, so the pods are only objects, and a proxy in front
// of the API server stands in for the way to each pod's port.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { required } from './cluster.ts';
import { mayRead } from './kube.ts';
import { kubeScene } from './places.ts';
import { until } from './processes.ts';
import { reply } from './proxy.ts';

export const LIST_PODS = { resources: ['pods'], verbs: ['list'] };

/** Makes a proxy pass the requests for a pod's port to that port on loopback. */
export function routeToPods(proxy) {
  const route = {
    /** Each request for a pod, as `GET /status of NAME`. */
    asked: [],
    delay: 0,
    mostAtOnce: 0,
    /** Awaited with the pod's name, before it is asked. */
    before: undefined,
    /** As a proxy's fault, for the requests that are not for a pod. */
    otherwise: undefined,
  };
  let open = 0;
  proxy.fault = async (request, response) => {
    const [, pod, port, path, query] = /pods\/([^:]+):(\d+)\/proxy(\/\w+)(.*)/.exec(request.url) ?? [];
    if (!pod) return route.otherwise?.(request, response);
    const { method } = request;
    route.asked.push(`${method} ${path} of ${pod}`);
    route.mostAtOnce = Math.max(route.mostAtOnce, ++open);
    await Promise.all([sleep(route.delay), route.before?.(pod)]);
    const answer = await fetch(`http://127.0.0.1:${port}${path}${query}`, { method }).catch(() => undefined);
    open--;
    return reply(response, answer?.status ?? 503, (await answer?.text()) ?? '');
  };
  return route;
}

export const sidecarContainer = (port) => ({
  name: 'certferry',
  image: 'none',
  ports: [{ name: 'certferry', containerPort: port }],
});

/** Ways to make pod objects in a namespace that has the service account `web`. */
export function podsIn({ call, core }) {
  const setStatus = (name, status) => call('PATCH', `${core}/pods/${name}/status`, { status });
  async function addPod(name, port, { metadata, spec, status } = {}) {
    await call('POST', `${core}/pods`, {
      metadata: { name, labels: { app: 'web' }, ...metadata },
      spec: { serviceAccountName: 'web', nodeName: 'none', containers: [sidecarContainer(port)], ...spec },
    });
    await setStatus(name, { phase: 'Running', ...status });
  }
  return { addPod, setStatus };
}

export const byPod = ({ pods }, field) => Object.fromEntries(pods.map((entry) => [entry.pod, entry[field]]));

/** Real sidecars, each with a volume of its own. */
export function sidecarsOn(stage) {
  let count = 0;
  async function start(settings) {
    const sidecar = await stage.run({ dir: stage.path(`volume-${++count}`), ...settings });
    const allSettled = ({ bundles }) => bundles.length > 0 && bundles.every(({ settled }) => settled);
    await until('its bundles to settle', async () => allSettled(await sidecar.status()), { interval: 100 });
    return sidecar;
  }
  return {
    start,
    /** One that reads these fields from a folder, which its `source` can change. */
    async holding(fields, settings) {
      const source = stage.folder(fields, `source-${++count}`);
      return Object.assign(await start({ source: source.reference, ...settings }), { source });
    },
    file: (name, content) => (fs.writeFileSync(stage.path(name), content), stage.path(name)),
  };
}

export async function fleetScene({ rules = [LIST_PODS, mayRead('secrets', 'web-tls')] } = {}) {
  const place = await kubeScene({ rules });
  const { stage, namespace, proxy } = place;
  const fleet = (...args) => stage.once('fleet', { args: ['-l', 'app=web', ...args] });
  const report = async (...args) => JSON.parse((await fleet('--json', ...args)).stdout);
  return {
    ...place,
    ...podsIn(namespace),
    ...sidecarsOn(stage),
    route: routeToPods(proxy),
    fleet,
    report,
    reasons: async (...args) => byPod(await report(...args), 'reason'),
    codes: async (...args) => byPod(await report(...args), 'reasonCode'),
  };
}

/** Takes a podScene, and gives what `certferry inject` makes of a manifest. It throws if that is refused. */
export async function injectedManifest({ stage, cluster, file }, manifest, settings) {
  const image = ['--image', required('TEST_IMAGE'), '--image-pull-policy', 'IfNotPresent'];
  const args = [...image, '-n', cluster.name, '-f', file('manifest.json', JSON.stringify(manifest))];
  const { code, stdout, stderr } = await stage.once('inject', { ...settings, args });
  if (code !== 0) throw new Error(stderr);
  return stdout;
}
