// Which Secrets, ConfigMaps and AWS values a pod uses, as far as its spec shows.
import type { V1Container, V1Volume } from '@kubernetes/client-node';
import { parseReference } from '../../config/parse-reference.ts';
import type { AwsOrigin, KubernetesOrigin, Origin } from '../../config/reference.ts';

const SECRETS_AS_PARAMETERS = '/aws/reference/secretsmanager/';

/** A Secret or ConfigMap of the pod's own namespace. */
export type LocalObject = Pick<KubernetesOrigin, 'kind' | 'name'>;

/**
 * What `--uses` names. With no namespace, it is the object of that name in the context's namespace, or else in the
 * pod's own and in each of `namespaces`.
 */
export type UsedOrigin =
  AwsOrigin | (KubernetesOrigin & { readonly namespaces?: readonly string[] | 'all' | 'context' });

export const inContext = (origin: UsedOrigin, contextNamespace: string): UsedOrigin =>
  origin.kind !== 'aws' && !origin.namespace && origin.namespaces === 'context'
    ? { ...origin, namespace: contextNamespace }
    : origin;

const named = (kind: LocalObject['kind'], name: string | undefined): LocalObject[] => (name ? [{ kind, name }] : []);

export const objectsInVolume = ({ secret, configMap, projected, csi }: V1Volume): LocalObject[] => [
  ...named('secret', secret?.secretName ?? csi?.nodePublishSecretRef?.name),
  ...named('configmap', configMap?.name),
  ...(projected?.sources ?? []).flatMap((source) => [
    ...named('secret', source.secret?.name),
    ...named('configmap', source.configMap?.name),
  ]),
];

export const objectsInVariables = ({ env = [], envFrom = [] }: V1Container): LocalObject[] => [
  ...env.flatMap(({ valueFrom }) =>
    valueFrom
      ? [...named('secret', valueFrom.secretKeyRef?.name), ...named('configmap', valueFrom.configMapKeyRef?.name)]
      : [],
  ),
  ...envFrom.flatMap(({ secretRef, configMapRef }) => [
    ...named('secret', secretRef?.name),
    ...named('configmap', configMapRef?.name),
  ]),
];

/** A reference's origin, or nothing if it is no reference. */
export function originOf(text: string): Origin | undefined {
  try {
    return parseReference(text).origin;
  } catch {
    return undefined;
  }
}

const resourceOf = (id: string): string | undefined =>
  id.startsWith('arn:') ? id.split(':').slice(5).join(':') : undefined;

/** The stage of a secret, or the `:LABEL` of a parameter. Nothing if the reference gives the newest value. */
export function labelFollowedBy({ service, id, stage }: AwsOrigin): string | undefined {
  if (service === 'aws-ssm') return /:(.*)/.exec(resourceOf(id) ?? id)?.[1];
  return stage === 'AWSCURRENT' ? undefined : stage;
}

/**
 * The names that an AWS value goes by. A secret has the one by which Parameter Store can read it too, and its ARN may
 * or may not end in six random characters.
 */
function awsNames({ service, id }: AwsOrigin): string[] {
  const resource = resourceOf(id);
  if (service === 'aws-ssm')
    return [(resource?.replace(/^parameter/, '') ?? id).replace(/^\/?/, '/').replace(/:.*/, '')];
  if (service !== 'aws-sm') return [id];
  const name = resource?.replace(/^secret:/, '');
  const names = name === undefined ? [id] : [name, name.replace(/-[A-Za-z\d]{6}$/, '')];
  return names.map((one) => `${SECRETS_AS_PARAMETERS}${one}`);
}

/** A name does not say in which region and account it is read, so it stands for its namesakes in all of them. */
function isSameAwsValue(wanted: AwsOrigin, read: AwsOrigin): boolean {
  const label = labelFollowedBy(wanted);
  if (label !== undefined && label !== labelFollowedBy(read)) return false;
  // A list of the parameters under "/" holds no secrets.
  const covers = (path: string, name: string): boolean =>
    path === name || (path.endsWith('/') && name.startsWith(path) && !name.startsWith(SECRETS_AS_PARAMETERS));
  return awsNames(wanted).some((x) => awsNames(read).some((y) => covers(x, y) || covers(y, x)));
}

/** Whether something that a pod of that namespace reads is what was asked about. */
export function isOrigin(wanted: UsedOrigin, read: Origin, podNamespace: string): boolean {
  if (wanted.kind === 'aws') return read.kind === 'aws' && isSameAwsValue(wanted, read);
  if (read.kind !== wanted.kind || read.name !== wanted.name) return false;
  const namespace = read.namespace ?? podNamespace;
  if (wanted.namespace) return namespace === wanted.namespace;
  const { namespaces = [] } = wanted;
  return namespace === podNamespace || typeof namespaces === 'string' || namespaces.includes(namespace);
}

export interface PodSources {
  readonly namespace: string;
  /** What its volumes and variables name, and the settings of certferry's containers. */
  readonly origins: readonly Origin[];
  /** A config file, SELECTOR or a setting from elsewhere may name more. */
  readonly mayReadMore: boolean;
}

/** `maybe` means that only the pod's sidecar can tell. */
export function usesOrigin(
  { namespace, origins, mayReadMore }: PodSources,
  wanted: UsedOrigin,
): 'yes' | 'maybe' | 'no' {
  if (origins.some((origin) => isOrigin(wanted, origin, namespace))) return 'yes';
  return mayReadMore ? 'maybe' : 'no';
}
