import { OWN_ANNOTATIONS } from '../../src/api/annotations.ts';
import { DRAFT, count, flag, object, text, texts } from './schema.ts';

const between = (minimum: number, maximum: number): object => ({ type: 'integer', minimum, maximum });
const objects = { type: 'array', items: { type: 'object' } };

const values = {
  namespaces: { type: 'array', items: { type: 'string', pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$' } },
  refreshMounts: flag,
  tls: object({ secretName: { type: 'string', pattern: '^([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?)?$' } }),
  replicas: count,
  // The pod is not root.
  port: between(1024, 65535),
  healthPort: between(1024, 65535),
  hostNetwork: flag,
  allowResources: flag,
  timeoutSeconds: between(1, 30),
  shutdownDelaySeconds: between(0, 3600),
  logLevel: { enum: ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] },
  resources: { type: 'object' },
  imagePullSecrets: objects,
  nodeSelector: texts,
  tolerations: objects,
  priorityClassName: text,
  certferry: { type: 'object', description: "Checked by the library chart's own schema." },
};

export default {
  'charts/injector/values.schema.json': JSON.stringify({
    ...DRAFT,
    ...object({ global: { type: 'object' }, ...values }),
    required: ['tls', 'replicas', 'port', 'timeoutSeconds', 'shutdownDelaySeconds', 'logLevel', 'certferry'],
  }),
  // For the matchConditions: these do not ask for injection.
  'charts/injector/own-annotations.json': JSON.stringify([...OWN_ANNOTATIONS]),
};
