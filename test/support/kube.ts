import { randomBytes } from 'node:crypto';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { replaceFile } from './folders.ts';
import { until } from './processes.ts';

export const uniqueName = (prefix = 't') => `${prefix}${randomBytes(5).toString('hex')}`;

export async function adminCall({ server, ca, token }, method, path, body) {
  const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
  const headers = { authorization: `Bearer ${token}`, 'content-type': type };
  const reply = await new Promise((resolve, reject) => {
    request(`${server}${path}`, { method, ca, headers }, resolve)
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });
  const content = await text(reply);
  if (reply.statusCode >= 300)
    throw Object.assign(new Error(`${method} ${path}: ${content}`), { status: reply.statusCode });
  return content.startsWith('{') ? JSON.parse(content) : content;
}

export const toData = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, Buffer.from(value).toString('base64')]));

export function writeKubeconfig(path, { server, ca, token, namespace, proxyUrl, user = { token } }) {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      {
        name: 'test',
        cluster: { server, 'proxy-url': proxyUrl, 'certificate-authority-data': Buffer.from(ca).toString('base64') },
      },
    ],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
    'current-context': 'test',
  };
  replaceFile(path, JSON.stringify(config));
  return path;
}

/** A new namespace, and ways to change what is in it as the administrator. */
export async function newNamespace(cluster) {
  const name = uniqueName();
  const call = (method, path, body) => adminCall(cluster, method, path, body);
  const core = `/api/v1/namespaces/${name}`;
  await call('POST', '/api/v1/namespaces', { metadata: { name } });

  async function put(resource, object, content) {
    const body = { metadata: { name: object }, ...content };
    const saved = await call('PUT', `${core}/${resource}/${object}`, body).catch((error) => {
      if (error.status !== 404) throw error;
      return call('POST', `${core}/${resource}`, body);
    });
    return saved.metadata.resourceVersion;
  }

  async function grant(account, rules) {
    const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${name}`;
    const metadata = { name: uniqueName('role') };
    await call('POST', `${rbac}/roles`, { metadata, rules: rules.map((rule) => ({ apiGroups: [''], ...rule })) });
    await call('POST', `${rbac}/rolebindings`, {
      metadata,
      roleRef: { kind: 'Role', name: metadata.name, apiGroup: 'rbac.authorization.k8s.io' },
      subjects: [{ kind: 'ServiceAccount', name: account, namespace: name }],
    });
    const [{ apiGroups = [''], resources, resourceNames = [], verbs }] = rules;
    const [resource, subresource] = resources[0].split('/');
    const resourceAttributes = {
      namespace: name,
      group: apiGroups[0],
      resource,
      subresource,
      name: resourceNames[0],
      verb: verbs[0],
    };
    const spec = { user: `system:serviceaccount:${name}:${account}`, resourceAttributes };
    await until(
      'the role',
      async () => (await call('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed,
    );
  }

  return {
    name,
    call,
    core,
    grant,
    putSecret: (object, fields) => put('secrets', object, { data: toData(fields) }),
    putConfigMap: (object, data, binaryData = {}) =>
      put('configmaps', object, { data, binaryData: toData(binaryData) }),
    deleteSecret: (object) => call('DELETE', `${core}/secrets/${object}`),
    annotate: async (object) =>
      (await call('PATCH', `${core}/secrets/${object}`, { metadata: { annotations: { note: uniqueName() } } })).metadata
        .resourceVersion,
    /** The credentials of a new service account that has only these rights. */
    async account(rules, account = 'web') {
      await call('POST', `${core}/serviceaccounts`, { metadata: { name: account } });
      if (rules.length > 0) await grant(account, rules);
      const { status } = await call('POST', `${core}/serviceaccounts/${account}/token`, { spec: {} });
      return { ...cluster, namespace: name, token: status.token };
    },
  };
}

export const mayRead = (resource, ...names) => ({
  resources: [resource],
  resourceNames: names,
  verbs: ['get', 'list', 'watch'],
});
