// Pods made from parts, and what is true of each by construction. Nothing here knows how `fleet` judges.
import fc from 'fast-check';
import { RESTRICTED, nodeContainer, required } from '../../support/cluster.ts';
import { temporaryPaths } from '../../support/nginx.ts';

const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, value]) => ({ weight, arbitrary: fc.constant(value) })));

/** The container that certferry is told to reload. */
const main = weighted(
  [4, { told: 'app', behaviour: 'reloads' }],
  [1, { told: 'app', behaviour: 'refuses' }],
  [3, { told: 'signal', behaviour: 'reloads' }],
  [2, { told: 'signal', behaviour: 'ignores' }],
  [2, { told: 'hook', behaviour: 'reloads' }],
  [1, { told: 'hook', behaviour: 'refuses' }],
  [1, { told: 'nothing', behaviour: 'reads once' }],
);

const neighbour = fc.record({
  behaviour: weighted([1, 'reads once'], [1, 'watches']),
  serves: weighted([3, true], [1, false]),
  declaresPorts: fc.boolean(),
});

const recipe = fc.record({
  main: fc.tuple(main, weighted([2, true], [1, false])).map(([one, declaresPorts]) => ({ ...one, declaresPorts })),
  neighbours: weighted([4, 0], [4, 1], [1, 2]).chain((count) =>
    fc.array(neighbour, { minLength: count, maxLength: count }),
  ),
  secondLeaf: weighted([3, 'none'], [1, 'served'], [1, "a client's"]),
  casApart: fc.boolean(),
  access: fc.constantFrom('watch', 'mount'),
  change: fc.constantFrom('leaf', 'leaf', 'CAs', 'both'),
  asksBy: fc.constantFrom('label', 'uses'),
  separateUsers: fc.boolean(),
});

/** Each container with its ports. `identities` are the leaves that it loads, and the ports on which it serves them. */
function containersOf({ main: first, neighbours, secondLeaf, separateUsers }) {
  return [{ ...first, serves: true }, ...neighbours].map((container, index) => ({
    ...container,
    name: index === 0 ? 'server' : `neighbour-${index}`,
    isNginx: container.told === 'app',
    user: separateUsers ? 1000 + index : 1000,
    plainPort: 8080 + index,
    identities: [
      { folder: '/tls', port: container.serves ? 8443 + index : undefined },
      ...(index === 0 && secondLeaf !== 'none'
        ? [{ folder: '/second', port: secondLeaf === 'served' ? 9443 : undefined }]
        : []),
    ],
  }));
}

export const generatePods = (seed, count) =>
  fc
    .sample(recipe, { seed, numRuns: count, unbiased: true })
    .map((one, index) => ({ ...one, name: `p${index}`, containers: containersOf(one) }));

export function describePod({ name, containers, secondLeaf, casApart, access, change, asksBy }) {
  const parts = containers.map(({ told, behaviour, serves, declaresPorts }) =>
    [told ?? (serves ? 'server' : 'client'), behaviour, declaresPorts ? '' : 'undeclared'].join(' ').trim(),
  );
  const cas = casApart ? 'CAs apart' : 'CAs with the leaf';
  return `${name} [${parts.join('; ')}] second leaf: ${secondLeaf}, ${cas}, ${access}, change: ${change}, by ${asksBy}`;
}

const isSignalled = ({ main: { told } }) => told === 'app' || told === 'signal';

/** Whether every program takes the change, and shows that in a way that can be traced to its container. */
export function mustPass(pod) {
  const isTraceable = ({ declaresPorts }) => declaresPorts || pod.separateUsers || pod.containers.length === 1;
  return pod.containers.every(
    (container) => ['reloads', 'watches'].includes(container.behaviour) && container.serves && isTraceable(container),
  );
}

function nginxContainer({ identities, plainPort, behaviour }, caFile) {
  const blocks = identities.map(({ folder, port }) =>
    port
      ? `server { listen ${port} ssl; ssl_certificate ${folder}/tls.crt; ssl_certificate_key ${folder}/tls.key;
          ssl_client_certificate ${caFile}; ssl_verify_client on; location / { return 200; } }`
      : `server { listen ${plainPort}; location / { proxy_pass https://127.0.0.1:1;
          proxy_ssl_certificate ${folder}/tls.crt; proxy_ssl_certificate_key ${folder}/tls.key; } }`,
  );
  const config = `daemon off; pid /tmp/pid; events {} http { access_log off; ${temporaryPaths()} ${blocks.join(' ')} }`;
  // Once it has started, a mistake in its configuration makes it refuse every reload.
  const spoil = behaviour === 'refuses' ? '(until [ -s /tmp/pid ]; do sleep 1; done; echo mistake >>/tmp/conf) &' : '';
  const script = `echo '${config}' >/tmp/conf; ${spoil} exec nginx -c /tmp/conf -e stderr`;
  return { image: required('TEST_NGINX_IMAGE'), command: ['/bin/sh', '-c', script] };
}

function containerSpec(container, { casApart }) {
  const { name, isNginx, identities, plainPort, behaviour, declaresPorts } = container;
  const caFile = casApart ? '/roots/ca.crt' : '/tls/ca.crt';
  const plan = { title: name, caFile, identities, plainPort, behaviour };
  const ports = [...identities.flatMap(({ port }) => port ?? []), plainPort];
  const volumes = [...identities.map(({ folder }) => folder.slice(1)), ...(casApart ? ['roots'] : [])];
  return {
    name,
    ...(isNginx
      ? nginxContainer(container, caFile)
      : nodeContainer('fleet-oracle/program.mjs', { PLAN: JSON.stringify(plan) })),
    imagePullPolicy: 'IfNotPresent',
    securityContext: { ...RESTRICTED, runAsUser: container.user },
    ports: declaresPorts ? ports.map((containerPort) => ({ containerPort })) : undefined,
    readinessProbe: { tcpSocket: { port: ports[0] }, periodSeconds: 2 },
    volumeMounts: volumes.map((volume) => ({ name: volume, mountPath: `/${volume}` })),
  };
}

const NOTIFIERS = {
  app: { 'certferry/app': 'nginx' },
  signal: { 'certferry/process': 'server' },
  hook: { 'certferry/reload-url': 'http://127.0.0.1:8080/reload' },
  nothing: {},
};

/** As its author would write it, before injection. Each volume has a Secret named after the pod and the volume. */
export function manifestOf(pod) {
  const { name, secondLeaf, casApart, access } = pod;
  const volumes = ['tls', ...(secondLeaf === 'none' ? [] : ['second']), ...(casApart ? ['roots'] : [])];
  const annotations = { 'certferry/volume': volumes.join(), 'certferry/access': access, ...NOTIFIERS[pod.main.told] };
  if (isSignalled(pod) && pod.separateUsers) annotations['certferry/run-as-user'] = '1000';
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { pod: name }, annotations },
    spec: {
      serviceAccountName: 'oracle',
      terminationGracePeriodSeconds: 0,
      // Containers of one user share their processes only by consent.
      shareProcessNamespace: (isSignalled(pod) && !pod.separateUsers) || undefined,
      containers: pod.containers.map((container) => containerSpec(container, pod)),
      volumes: volumes.map((volume) => ({ name: volume, secret: { secretName: `${name}-${volume}` } })),
    },
  };
}
