// From the creation of a pod to the first line of its application, beside the same pod with a mounted Secret.
// The kubelet looks at its containers once a second. A startup probe costs two of those looks, and an init container one.
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { PROGRAM } from '../../support/build.ts';
import { RESTRICTED, clusterNamespace, required, shellContainer } from '../../support/cluster.ts';
import { NODE } from '../../support/image.ts';
import { annotate } from '../../support/injection.ts';
import { freePort, launch, output, until } from '../../support/processes.ts';
import { atMost, headline, median, newFields, report } from '../rig.ts';

function plainPod() {
  const app = {
    name: 'app',
    ...shellContainer('test -s /tls/tls.key && echo started; exec sleep 1000'),
    imagePullPolicy: 'IfNotPresent',
    securityContext: RESTRICTED,
    volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
  };
  const volumes = [{ name: 'tls', secret: { secretName: 'web-tls' } }];
  const spec = { containers: [app], volumes, terminationGracePeriodSeconds: 0 };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, spec };
}

async function injectedPod(annotations) {
  const pod = plainPod();
  pod.metadata.annotations = annotate({ volume: 'tls', ...annotations });
  const args = [PROGRAM, 'inject', '--image', required('TEST_IMAGE')];
  return parse(await output(NODE, args, { input: JSON.stringify(pod) }));
}

/** The pods and this process must share a clock, as they do with kind. */
export default async function podStart({ quick }) {
  const rounds = quick ? 2 : 12;
  const variants = {
    mounted: plainPod(),
    native: await injectedPod(),
    classic: await injectedPod({ mode: 'classic' }),
  };
  const cluster = await clusterNamespace();
  const port = await freePort();
  // Requests go through this, so that no kubectl starts while a pod does.
  const proxy = launch('kubectl', ['--kubeconfig', cluster.kubeconfig, 'proxy', `--port=${port}`]);
  async function call(path, method, body) {
    const url = `http://127.0.0.1:${port}/api/v1/namespaces/${cluster.name}/pods${path}`;
    const reply = await fetch(url, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    const text = await reply.text();
    if (!reply.ok) throw new Error(text);
    return text;
  }

  async function timeStart(variant, name) {
    const pod = { ...variants[variant], metadata: { ...variants[variant].metadata, name } };
    // The kubelet looks at its containers once a second, so each pod starts at another point of that second.
    await sleep(Math.random() * 1000);
    const createdAt = Date.now();
    await call('', 'POST', pod);
    const line = await until(name, () => call(`/${name}/log?container=app&timestamps=true`), { interval: 500 });
    await call(`/${name}`, 'DELETE');
    await until(`${name} to go`, async () => JSON.parse(await call('')).items.length === 0, { interval: 250 });
    return (Date.parse(line.split(' ')[0]) - createdAt) / 1000;
  }

  try {
    await cluster.putSecret('web-tls', newFields());
    await until('the proxy', () => call(''));
    const times = Object.fromEntries(Object.keys(variants).map((variant) => [variant, []]));
    for (let round = 0; round < rounds; round++) {
      for (const variant of Object.keys(variants)) times[variant].push(await timeStart(variant, `${variant}-${round}`));
    }
    const more = (variant) => median(times[variant]) - median(times.mounted);
    const figure = (variant) => {
      const [middle, least, most] = [
        median(times[variant]),
        Math.min(...times[variant]),
        Math.max(...times[variant]),
      ].map((time) => time.toFixed(2));
      return `${middle} s (${least} to ${most})${variant === 'mounted' ? '' : `, ${more(variant).toFixed(2)} s more`}`;
    };
    report('Pod created to application started, with a mounted Secret, median', figure('mounted'));
    headline('pod start, beyond a mounted Secret', figure('native'), atMost(more('native'), 1, ' s more'));
    headline('  with mode: classic', figure('classic'), atMost(more('classic'), 1, ' s more'));
    const failures = (await cluster.get('events', '--field-selector=reason=Unhealthy')).items;
    const probed = new Set(
      failures.map(({ involvedObject }) => involvedObject.name).filter((name) => name.startsWith('native')),
    );
    report('Native sidecars whose first probe failed', `${probed.size} of ${rounds}`);
  } finally {
    await Promise.all([proxy.stop(), cluster.remove()]);
  }
}
