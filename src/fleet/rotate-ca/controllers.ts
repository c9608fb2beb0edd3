// Who else writes an object, and would put an edit back.
import { quote } from '../../lib/errors.ts';

export interface ObjectMetadata {
  readonly name: string;
  readonly resourceVersion: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly managedFields?: readonly { readonly manager?: string }[];
  readonly ownerReferences?: readonly { readonly kind: string; readonly name: string; readonly controller?: boolean }[];
}

/** The label or annotation of each controller that need not leave an owner reference. */
const MARKS: Readonly<Record<string, string>> = {
  'argocd.argoproj.io/tracking-id': 'Argo CD',
  'argocd.argoproj.io/instance': 'Argo CD',
  'kustomize.toolkit.fluxcd.io/name': 'Flux',
  'helm.toolkit.fluxcd.io/name': 'Flux',
  'cert-manager.io/certificate-name': 'cert-manager',
  'trust.cert-manager.io/bundle': 'trust-manager',
  'reconcile.external-secrets.io/data-hash': 'External Secrets',
  'reflector.v1.k8s.emberstack.com/reflects': 'Reflector',
  'replicator.v1.mittwald.de/replicated-from-version': 'kubernetes-replicator',
  'config.openshift.io/inject-trusted-cabundle': 'OpenShift',
  'service.beta.openshift.io/inject-cabundle': 'OpenShift',
};

export function controllerOf(metadata: ObjectMetadata): string | undefined {
  const { name, labels, annotations, ownerReferences, managedFields } = metadata;
  const owner = ownerReferences?.find(({ controller }) => controller);
  if (owner) return `the ${owner.kind} ${quote(owner.name)}`;
  if (name === 'kube-root-ca.crt') return 'Kubernetes';
  // Before 3.0, Argo CD leaves only a label that Helm sets too.
  if (managedFields?.some(({ manager }) => manager?.startsWith('argocd'))) return 'Argo CD';
  const marks = { ...labels, ...annotations };
  if (marks['kustomize.toolkit.fluxcd.io/reconcile'] === 'disabled') delete marks['kustomize.toolkit.fluxcd.io/name'];
  return Object.entries(MARKS).find(([mark]) => mark in marks)?.[1];
}
