// `mount` access: the kubelet mounts each Secret and ConfigMap into the sidecar, and references to them become file://.
import type { V1VolumeProjection } from '@kubernetes/client-node';
import { REFRESH_ANNOTATION, REFRESH_MARK } from '../api/refresh-mark.ts';
import { wrongAt } from '../config/given.ts';
import type { Input } from '../config/kinds.ts';
import { isKubernetes, parseReference } from '../config/parse-reference.ts';
import { SETTINGS } from '../config/settings.ts';
import type { KubernetesOrigin } from '../config/spec.ts';
import { annotationOf, type Settings } from './annotations.ts';
import { bundleTree, isSet, type Inputs } from './bundle-settings.ts';
import { mapValues } from './pod-spec.ts';
import type { Volume } from './pod-types.ts';

export const SOURCES_FOLDER = '/var/run/certferry-sources';

/** What the sidecar finds at `path`: a projection that is made for it, or one of the pod's volumes. */
export type MountedSource =
  | { readonly path: string; readonly sources: readonly V1VolumeProjection[] }
  | { readonly path: string; readonly volume: string };

export const mountedPathOf = ({ kind, name }: KubernetesOrigin): string => `${SOURCES_FOLDER}/${kind}/${name}`;

/** A line's reference comes first, or after its NAME=. */
const REFERENCE_IN_LINE = /^([^#=:\r\n]*=)?[^\S\r\n]*((?:secret|configmap):\/\/\S+)/gim;

/** Told from the table of settings, so that a new setting that takes references needs no code here. */
export const takesReferences = (key: string): boolean =>
  /^(references?|location)$/.test(SETTINGS[key]?.kind.hint ?? '');

/**
 * Takes settings that have passed the parser. A pod cannot mount from another namespace: such a reference is an error
 * if the pod asked for `mount` itself, and otherwise stays as it is.
 */
export function withMountedSources(
  settings: Settings,
  { namespace, asked }: { namespace?: string; asked: boolean },
): { settings: Settings; sources: MountedSource[] } {
  const sources = new Map<string, KubernetesOrigin & { optional: boolean }>();

  function rewrite(text: string): string {
    if (!/^(secret|configmap):\/\//i.test(text)) return text;
    const { origin, label, optional } = parseReference(text);
    if (!isKubernetes(origin)) return text;
    if ((origin.namespace ?? namespace) !== namespace) {
      if (!asked) return text;
      const fix = "Use watch or, if that is the pod's own namespace, leave it out of the reference";
      throw wrongAt(annotationOf('access'), `the kubelet cannot mount ${label} from another namespace. ${fix}`);
    }
    const path = mountedPathOf(origin);
    sources.set(path, { ...origin, optional: optional && (sources.get(path)?.optional ?? true) });
    return text.replace(/^[^?#]*/, `file://${path}`);
  }

  function rewriteInput(input: Input, key: string): Input {
    if (SETTINGS[key]?.kind.hint === 'lines')
      return [input]
        .flat()
        .join('\n')
        .replace(REFERENCE_IN_LINE, (_, name: string = '', text: string) => name + rewrite(text));
    if (!takesReferences(key)) return input;
    if (typeof input !== 'string') return input.map((item) => rewrite(item.trim()));
    return SETTINGS[key]?.kind.shape === 'list' ? input.replace(/[^\s,]+/g, rewrite) : rewrite(input.trim());
  }

  const rewriteAll = (values: Inputs): Inputs => mapValues(values, rewriteInput);
  const result = rewriteAll(settings) as Record<string, string>;
  if (isSet(settings.bundles)) result.bundles = JSON.stringify(mapValues(bundleTree(settings), rewriteAll));
  const mounted = [...sources].map(([path, { kind, name, optional }]) => {
    const object = { name, ...(optional && { optional }) };
    return { path, sources: [kind === 'secret' ? { secret: object } : { configMap: object }] };
  });
  return { settings: result, sources: mounted };
}

/**
 * The files belong to root, and the sidecar may be any user. No other container mounts them.
 * The annotation arrives in the same swap as the values, which shows that a refresh has reached them.
 */
export function sourceVolume(sources: readonly V1VolumeProjection[]): Omit<Volume, 'name'> {
  const mark = { path: REFRESH_MARK, fieldRef: { fieldPath: `metadata.annotations['${REFRESH_ANNOTATION}']` } };
  return { projected: { defaultMode: 0o444, sources: [...sources, { downwardAPI: { items: [mark] } }] } };
}
