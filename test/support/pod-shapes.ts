// The ways in which charts mount their certificates, as small pods. Each mounts under /m, and adopts every volume that it can.
import { createPrivateKey } from 'node:crypto';
import { issue, newCa, tlsFields } from './certs.ts';
import { annotate } from './injection.ts';

const ca = newCa();
const leaf = issue({ issuer: ca });
const sec1 = createPrivateKey(leaf.key).export({ type: 'sec1', format: 'pem' });

export const WORLD = {
  secrets: {
    pair: tlsFields(leaf),
    full: { ...tlsFields(leaf, ca), password: 'not a real one' },
    other: tlsFields(issue({ issuer: ca })),
    sec1: { 'tls.crt': leaf.cert, 'tls.key': sec1 },
    empty: {},
    placeholder: { 'tls.crt': '', 'tls.key': '' },
  },
  configMaps: { roots: { 'ca.crt': newCa('roots').cert }, settings: { 'app.conf': 'listen 8443' } },
  csi: tlsFields(leaf),
};

/** From the world's CA, since a leaf that no longer leads to the pod's CAs is held. */
export const renewedPair = () => tlsFields(issue({ issuer: ca }));

export const item = (key, path = key, mode) => ({ key, path, ...(mode && { mode }) });
export const secret = (secretName, more) => ({ secret: { secretName, ...more } });
export const projected = (sources, more) => ({ projected: { sources, ...more } });

/** `mounts` is a list of volumes, each mounted at /m/NAME, or of whole mounts. */
export const reader = (name, securityContext, mounts, more) => ({
  name,
  image: 'app',
  securityContext,
  volumeMounts: mounts.map((mount) => (mount.name ? mount : { name: mount, mountPath: `/m/${mount}`, readOnly: true })),
  ...more,
});

export function shape(volumes, { annotations, containers, ...spec } = {}) {
  const names = Object.keys(volumes);
  const adopted = names.filter((name) => !volumes[name].emptyDir);
  return {
    metadata: { annotations: annotate({ volume: adopted.join(), ...annotations }) },
    spec: {
      containers: containers ?? [reader('app', { runAsUser: 1000 }, names)],
      volumes: names.map((name) => ({ name, ...volumes[name] })),
      ...spec,
    },
  };
}

const NAMESPACE = { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } };

export const SHAPES = {
  'secrets that are not whole': shape({
    absent: secret('absent', { optional: true }),
    empty: secret('empty'),
    placeholder: secret('placeholder'),
    key: secret('full', { items: [item('tls.key')] }),
    leaf: secret('full', { items: [item('tls.crt'), item('ca.crt')] }),
    part: secret('pair', { optional: true, items: ['tls.crt', 'tls.key', 'ca.crt'].map((key) => item(key)) }),
  }),
  'projected volumes and ConfigMaps': shape({
    renamed: projected([
      { secret: { name: 'full', items: [item('tls.crt', 'cert.pem'), item('tls.key', 'key.pem')] } },
    ]),
    beside: projected([{ secret: { name: 'pair' } }, { configMap: { name: 'roots' } }]),
    over: projected([{ secret: { name: 'full' } }, { configMap: { name: 'roots' } }]),
    two: projected(
      ['pair', 'other'].map((name) => ({
        secret: { name, items: [item('tls.crt', `${name}.crt`), item('tls.key', `${name}.key`)] },
      })),
    ),
    about: projected([{ secret: { name: 'pair' } }, NAMESPACE]),
    twice: secret('full', { items: [item('ca.crt', 'live/ca.crt'), item('ca.crt', 'live/root ca.pem')] }),
    config: { configMap: { name: 'settings' } },
  }),
  'nested mounts and single files': shape(
    { outer: secret('pair'), inner: secret('other'), scratch: { emptyDir: {} }, file: secret('full') },
    {
      annotations: { process: 'sleep', signal: 'SIGTERM', splay: '1s', dir: '/etc/tls' },
      containers: [
        reader('app', { runAsUser: 1000 }, [
          { name: 'outer', mountPath: '/m/outer/' },
          { name: 'inner', mountPath: '/m/outer/a/b' },
          { name: 'scratch', mountPath: '/m/outer/tmp' },
          { name: 'file', mountPath: '/m/outer/tmp/key.pem', subPath: 'tls.key' },
        ]),
      ],
    },
  ),
  'several users with an fsGroup': shape(
    { shared: secret('pair', { defaultMode: 0o400 }), own: secret('sec1', { defaultMode: 0o600 }) },
    {
      annotations: { access: 'mount' },
      securityContext: { fsGroup: 3000, runAsNonRoot: true },
      initContainers: [reader('first', { runAsUser: 3 }, ['shared'])],
      containers: [
        reader('app', { runAsUser: 1000 }, ['shared', 'own']),
        reader('other', { runAsUser: 2000 }, ['shared']),
      ],
    },
  ),
  'root beside other users, with no fsGroup': shape(
    {
      owner: secret('pair', { defaultMode: 0o400 }),
      modes: secret('pair', { items: [item('tls.crt', 'tls.crt', 0o444), item('tls.key', 'tls.key', 0o400)] }),
      group: secret('pair', { defaultMode: 0o440 }),
    },
    {
      containers: [
        reader('app', { capabilities: { drop: ['ALL'] } }, ['owner', 'modes', 'group']),
        reader('other', { runAsUser: 2000 }, ['owner', 'modes', 'group']),
      ],
    },
  ),
};
