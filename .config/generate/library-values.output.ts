import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { APPLICATIONS, type Application } from '../../src/apps/known-servers.ts';
import { KUBERNETES_NAME } from '../../src/config/parse-reference.ts';
import { BUNDLE_SETTINGS, PROCESS_SETTINGS, takesReferences } from '../../src/config/settings.ts';
import { WORKLOAD_KINDS } from '../../src/config/workload.ts';
import { CA_TARGETS } from '../../src/inject/rules.ts';
import { DRAFT, bundles, count, flag, object, properties, text, texts } from './schema.ts';

/** Helm hands on a null that is meant to unset a value. */
const orNull = (schema: object): object => ({ ...schema, type: [(schema as { type: unknown }).type, 'null'].flat() });

function valuesSchema(): object {
  const settings = properties({ ...PROCESS_SETTINGS, ...BUNDLE_SETTINGS });
  // The chart sets it from `port`.
  delete settings.listen;
  // The chart has `bundles` beside `settings`.
  delete settings.bundles;
  // A role that a template left empty must not come to mean the pod's own identity.
  for (const [key, schema] of Object.entries(settings)) if (key !== 'roleArn') settings[key] = orNull(schema);
  return {
    ...DRAFT,
    ...object({
      global: { type: 'object' },
      mode: { enum: ['native', 'init', 'classic'] },
      name: text,
      image: object({ repository: text, tag: text, pullPolicy: { enum: ['Always', 'IfNotPresent', 'Never'] } }),
      settings: object(settings),
      bundles: bundles({}),
      pods: { type: 'array', items: { type: 'string', pattern: KUBERNETES_NAME.source } },
      shareProcessNamespace: flag,
      runAsUser: { anyOf: [orNull(count), { const: 'platform' }] },
      runAsGroup: orNull(count),
      fsGroup: orNull(count),
      port: { type: 'integer', minimum: 1, maximum: 65535 },
      serviceAccount: object({ create: flag, name: text, irsaRoleArn: text, annotations: texts }),
      rbac: object({
        create: flag,
        rollout: flag,
        publishCa: flag,
        discovery: flag,
        missingNamespaces: { enum: ['fail', 'skip', 'ignore'] },
      }),
      startupSeconds: count,
      resources: { type: 'object' },
      volumeSizeLimit: text,
      env: { type: 'array' },
      volumeMounts: { type: 'array' },
      podMonitor: object({ enabled: flag, labels: texts }),
      alerts: object({ enabled: flag, labels: texts, staleSeconds: count }),
      dashboard: object({ enabled: flag, labels: { type: 'object', additionalProperties: orNull(text) } }),
    }),
  };
}

/** A server with both a client and a signal is signalled only if the settings name its process, as in injection. */
const reloadOf = (row: Application): string => (row.client ? 'client' : row.signal ? 'signal' : 'none');

/** What the chart's templates must know to derive the pod and its RBAC from the settings. */
const tables = {
  referenceSettings: Object.fromEntries(
    Object.entries(BUNDLE_SETTINGS)
      .filter(([key]) => takesReferences(key))
      .map(([key, { kind }]) => [key, kind.shape]),
  ),
  caTargets: CA_TARGETS,
  workloads: WORKLOAD_KINDS,
  applicationReloads: Object.fromEntries(Object.entries(APPLICATIONS).map(([name, row]) => [name, reloadOf(row)])),
  // A template cannot read values.yaml, and so cannot tell a default from a choice.
  defaultResources: (parse(readFileSync('charts/certferry/values.yaml', 'utf8')) as { resources: object }).resources,
};

export default {
  'charts/certferry/values.schema.json': JSON.stringify(valuesSchema()),
  'charts/certferry/tables.json': JSON.stringify(tables),
};
