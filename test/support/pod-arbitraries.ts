// Valid pods with annotations, which often use the very names, ports and IDs that injection wants.
import fc from 'fast-check';
import { annotate } from './injection.ts';

const oneOf = fc.constantFrom;
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const ids = oneOf(101, 1000, 65532);

const CONFINED = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

const items = (folder) => ['tls.crt', 'tls.key'].map((key) => ({ key, path: `${folder}web-${key}` }));
const secret = some({
  defaultMode: oneOf(0o400, 0o440, 0o644),
  optional: fc.boolean(),
  items: oneOf(items(''), items('live/')),
});

const container = fc.record({
  ids: some({ runAsUser: ids, runAsGroup: ids }),
  mounts: fc.subarray(['tls', 'db', 'certferry']),
  env: oneOf([], [{ name: 'A', value: '$(B)' }], [{ name: 'AWS_REGION', value: 'eu-west-1' }]),
  native: fc.boolean(),
});

const annotations = fc
  .tuple(
    oneOf(
      { volume: 'tls' },
      { volume: 'tls,db' },
      { volume: 'db', source: 'aws-sm://api', 'mount-path': '/api' },
      { source: 'secret://web-tls', ca: 'configmap://roots?optional' },
      { cert: 'aws-sm://web', 'mount-path': '/etc/web', containers: 'app' },
      { bundles: 'a: { source: "secret://a" }\nb: { ca: "configmap://b" }' },
    ),
    some({
      process: oneOf('app', '$(A)'),
      mode: oneOf('native', 'init', 'classic'),
      access: oneOf('watch', 'mount'),
      'run-as-user': oneOf('101', 'platform'),
      'file-mode': oneOf('0640', '0600'),
      events: oneOf('true'),
    }),
  )
  .map(([sources, more]) => annotate({ ...sources, ...more }));

export const pods = fc
  .record({
    annotations,
    restricted: fc.boolean(),
    initNames: fc.shuffledSubarray(['istio-proxy', 'migrate', 'certferry-init']),
    otherNames: fc.shuffledSubarray(['logs', 'certferry']),
    containers: fc.array(container, { minLength: 6, maxLength: 6 }),
    ports: fc.subarray([{ name: 'certferry', containerPort: 9753 }, { containerPort: 9754 }]),
    secrets: fc.tuple(secret, secret),
    ids: some({ runAsUser: ids, fsGroup: ids, supplementalGroups: fc.subarray([5, 65532]) }),
    rest: some({
      automountServiceAccountToken: fc.boolean(),
      shareProcessNamespace: oneOf(true, true, true, false),
      restartPolicy: oneOf('Always', 'Always', 'Never'),
      resources: oneOf({ limits: { memory: '128Mi' } }),
    }),
  })
  .map(({ annotations, restricted, initNames, otherNames, containers, ports, secrets, ids, rest }) => {
    const build = (name, { ids, mounts, env }) => ({
      name,
      image: name,
      env,
      securityContext: { ...ids, ...(restricted && CONFINED) },
      volumeMounts: mounts.map((volume) => ({ name: volume, mountPath: `/${volume}` })),
    });
    const spec = {
      ...rest,
      serviceAccountName: 'web',
      securityContext: {
        ...ids,
        ...(restricted && { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } }),
      },
      initContainers: initNames.map((name, index) => ({
        ...build(name, containers[index]),
        ...(containers[index].native && { restartPolicy: 'Always' }),
      })),
      containers: [
        { ...build('app', { ...containers[3], mounts: ['tls', 'db'] }), ports },
        ...otherNames.map((name, index) => build(name, containers[4 + index])),
      ],
      volumes: [
        ...['tls', 'db'].map((name, index) => ({ name, secret: { secretName: `web-${name}`, ...secrets[index] } })),
        { name: 'certferry', emptyDir: {} },
      ],
    };
    return {
      restricted,
      pod: { apiVersion: 'v1', kind: 'Pod', metadata: { generateName: 'web-', annotations }, spec },
    };
  });
