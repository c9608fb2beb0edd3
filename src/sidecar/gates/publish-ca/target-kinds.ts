// The kinds of target: where each is in the API, and where it keeps its caBundle.
import type { CaTarget } from '../../../config/spec.ts';
import { objectApi, type ObjectApi } from '../../../kube/object.ts';
import { explainRequest, hasStatus } from '../../../kube/request.ts';
import type { KubeObject, Target } from '../../../kube/watch.ts';
import { Fault, quote } from '../../../lib/errors.ts';
import type { Environment } from '../../../lib/runtime.ts';

interface ClientConfig {
  readonly caBundle?: unknown;
  readonly service?: object;
}

interface Webhook {
  readonly name: string;
  readonly clientConfig?: ClientConfig;
}

/** The parts of all five kinds that matter here. */
export interface TargetObject extends KubeObject {
  readonly metadata: KubeObject['metadata'] & { readonly annotations?: Readonly<Record<string, string>> };
  readonly webhooks?: readonly Webhook[];
  readonly spec?: ClientConfig & {
    readonly conversion?: { readonly webhook?: { readonly clientConfig?: ClientConfig } };
    readonly insecureSkipTLSVerify?: boolean;
  };
}

export interface CaField {
  /** As an error names it. */
  readonly label: string;
  readonly value: unknown;
}

interface TargetKind {
  readonly group: string;
  readonly version: string;
  readonly resource: string;
  /** Each caBundle of the object, whether set or not. Throws if the object cannot have one. */
  fields(object: TargetObject): CaField[];
  /** The merge patch that gives those fields these values. */
  patch(values: readonly string[], object: TargetObject): object;
}

export const invalid = (problem: string): Fault => new Fault('refused', problem, 'CaTargetInvalid');

const only = (config: ClientConfig | undefined): CaField[] => [{ label: 'its caBundle', value: config?.caBundle }];

/**
 * Beside webhooks in the cluster, one with a `url` and no caBundle is somebody else's server. It is verified by the
 * system's roots, which any caBundle would replace.
 */
function ownWebhooks(webhooks: readonly Webhook[]): readonly Webhook[] {
  if (!webhooks.some(({ clientConfig }) => clientConfig?.service)) return webhooks;
  return webhooks.filter(({ clientConfig }) => clientConfig?.service ?? clientConfig?.caBundle);
}

const webhookConfiguration = (resource: string): TargetKind => ({
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  resource,
  fields: ({ webhooks = [] }) =>
    ownWebhooks(webhooks).map(({ name, clientConfig }) => ({
      label: `the caBundle of its webhook ${quote(name)}`,
      value: clientConfig?.caBundle,
    })),
  // A merge patch replaces a list whole. The resourceVersion makes sure that this is still the list.
  patch(values, { webhooks = [] }) {
    const caBundles = new Map(ownWebhooks(webhooks).map((webhook, index) => [webhook, values[index]]));
    return {
      webhooks: webhooks.map((webhook) => ({
        ...webhook,
        clientConfig: { ...webhook.clientConfig, caBundle: caBundles.get(webhook) },
      })),
    };
  },
});

export const KINDS: Readonly<Record<CaTarget['kind'], TargetKind>> = {
  validatingwebhookconfiguration: webhookConfiguration('validatingwebhookconfigurations'),
  mutatingwebhookconfiguration: webhookConfiguration('mutatingwebhookconfigurations'),
  crd: {
    group: 'apiextensions.k8s.io',
    version: 'v1',
    resource: 'customresourcedefinitions',
    fields({ spec }) {
      const config = spec?.conversion?.webhook?.clientConfig;
      if (!config) throw invalid('it has no conversion webhook. Set spec.conversion, or take it out of PUBLISH_CA');
      return only(config);
    },
    patch: ([caBundle]) => ({ spec: { conversion: { webhook: { clientConfig: { caBundle } } } } }),
  },
  apiservice: {
    group: 'apiregistration.k8s.io',
    version: 'v1',
    resource: 'apiservices',
    fields({ spec }) {
      if (!spec?.service)
        throw invalid('it has no spec.service, so the API server answers for it itself. Take it out of PUBLISH_CA');
      if (spec.insecureSkipTLSVerify)
        throw invalid('it sets insecureSkipTLSVerify, which rules out a caBundle. Remove that field');
      return only(spec);
    },
    patch: ([caBundle]) => ({ spec: { caBundle } }),
  },
  provider: {
    group: 'externaldata.gatekeeper.sh',
    version: 'v1beta1',
    resource: 'providers',
    fields: ({ spec }) => only(spec),
    patch: ([caBundle]) => ({ spec: { caBundle } }),
  },
};

export const labelOf = ({ kind, name }: CaTarget): string => `${kind}/${name}`;

export function addressOf({ kind, name }: CaTarget): Target {
  const { group, version, resource } = KINDS[kind];
  return { group, version, resource, name };
}

export function targetApi(target: CaTarget, environment: Environment): ObjectApi {
  const api = objectApi(environment, () => addressOf(target));
  return {
    ...api,
    list: (signal) =>
      api.list(signal).catch((error: unknown) => {
        // The cluster does not have the kind, as before Gatekeeper is installed.
        if (hasStatus(error, 404)) return {};
        throw error;
      }),
  };
}

export function requestFailure(target: CaTarget, verb: 'list' | 'watch' | 'patch', error: unknown): Fault {
  const isPatch = verb === 'patch';
  const grant = `Grant get, list, watch and patch on ${KINDS[target.kind].resource} of that name in a ClusterRole`;
  const fix = isPatch ? `${grant}, and check that no admission policy refuses the patch` : grant;
  const message = `cannot ${isPatch ? 'patch' : 'read'} ${labelOf(target)}: ${explainRequest(error, verb, fix)}`;
  if (hasStatus(error, 403)) return new Fault('failed', message, 'CaTargetForbidden');
  return new Fault('failed', message, isPatch ? 'CaPatchFailed' : 'CaTargetUnreadable');
}
