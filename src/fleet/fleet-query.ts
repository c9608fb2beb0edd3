// From the flags of `fleet` to where it looks and what it asks of each pod.
import type { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { wrongAt } from '../config/given.ts';
import { duration } from '../config/kinds.ts';
import { KUBERNETES_NAME, isKubernetes, parseReference } from '../config/parse-reference.ts';
import type { Origin } from '../config/spec.ts';
import { Fault, explain, quote, wrongSetting } from '../lib/errors.ts';
import { Budget, enforce } from '../lib/limits.ts';
import { decodeMaterial } from '../pki/decode.ts';
import { distrusts, issuedBy, serves, trusts } from './judge/certificate-questions.ts';
import type { UsedOrigin } from './judge/pod-uses.ts';
import type { Criteria } from './judge/pod-verdict.ts';
import { sourceVersion, uses } from './judge/source-questions.ts';

export interface FleetFlags {
  readonly selector?: string;
  readonly allNamespaces?: boolean;
  readonly namespace?: readonly string[];
  readonly context?: readonly string[];
  readonly bundle?: string;
  readonly uses?: readonly string[];
  readonly strict?: boolean;
  readonly allowUnverified?: boolean;
  readonly force?: boolean;
  readonly json?: boolean;
  readonly full?: boolean;
  readonly certificates?: boolean;
  readonly expiring?: string;
  readonly refresh?: boolean;
  readonly wait?: boolean;
  readonly timeout: string;
  readonly serves?: readonly string[];
  readonly issuedBy?: readonly string[];
  readonly trusts?: readonly string[];
  readonly distrusts?: readonly string[];
  readonly sourceVersion?: readonly string[];
}

export interface FleetQuery extends Criteria {
  /** None means the kubeconfig's current one. */
  readonly contexts: readonly string[];
  /** None means each context's own. */
  readonly namespaces: readonly string[] | 'all';
  readonly selector?: string;
  /** What `--uses` names. */
  readonly used: readonly UsedOrigin[];
  readonly force: boolean;
  readonly refresh: boolean;
  /** No pod is refreshed, even where the answer needs it. */
  readonly isReadOnly?: boolean;
  readonly wait: boolean;
  /** A pod that is behind sets the exit code. */
  readonly isGate: boolean;
  readonly timeout: number;
  readonly expiring?: number;
  /** Whether the report needs each bundle's whole status, which is large. */
  readonly keepsBundles: boolean;
}

export type Scope = Pick<FleetQuery, 'contexts' | 'namespaces'>;

export const spansNamespaces = ({ namespaces }: Scope): boolean => namespaces === 'all' || namespaces.length > 1;

export function scopeFrom(flags: Pick<FleetFlags, 'namespace' | 'allNamespaces' | 'context'>): Scope {
  const namespaces = (flags.namespace ?? []).flatMap((text) => text.split(',')).map((name) => name.trim());
  const wrong = namespaces.find((name) => !KUBERNETES_NAME.test(name));
  if (wrong !== undefined)
    throw wrongAt('--namespace', `${quote(wrong)} is not the name of a namespace. For all of them, use -A`);
  // An unset shell variable must not quietly stand for the current cluster.
  const contexts = (flags.context ?? []).map((name) => name.trim());
  if (contexts.includes('')) throw wrongAt('--context', 'it is empty; name a context of the kubeconfig');
  return { contexts: [...new Set(contexts)], namespaces: flags.allNamespaces ? 'all' : [...new Set(namespaces)] };
}

export function parseDuration(flag: string, text: string): number {
  try {
    return duration().parse(text.trim() || '?');
  } catch (error) {
    throw wrongAt(flag, error);
  }
}

export async function certificatesIn(flag: string, file: string): Promise<X509Certificate[]> {
  try {
    enforce('valueBytes', statSync(file).size);
    const { certificates } = await decodeMaterial(readFileSync(file), [], new Budget());
    if (certificates.length === 0) throw new Fault('settings', 'it holds no certificate');
    return certificates;
  } catch (error) {
    throw wrongAt(flag, `cannot use ${file}: ${explain(error)}`);
  }
}

function parseVersion(text: string, scope: Scope): { origin: Origin; version: string } {
  // A reference's own options hold "=" too, and a version never does.
  const split = text.lastIndexOf('=');
  const version = text.slice(split + 1).trim();
  try {
    if (split < 0 || !version) throw wrongSetting('write REFERENCE=VERSION');
    const { origin } = parseReference(text.slice(0, split).trim());
    // The version of one object says nothing about its namesakes.
    if (isKubernetes(origin) && scope.contexts.length > 1)
      throw wrongSetting('a resourceVersion belongs to one cluster. Run fleet once for each --context');
    if (isKubernetes(origin) && !origin.namespace && spansNamespaces(scope))
      throw wrongSetting(`with several namespaces, write ${origin.kind}://NAMESPACE/${origin.name}`);
    return { origin, version };
  } catch (error) {
    throw wrongAt('--source-version', error);
  }
}

function parseUsed(text: string, { namespaces }: Scope): UsedOrigin {
  try {
    if (KUBERNETES_NAME.test(text.trim())) throw wrongSetting('write secret://NAME or configmap://NAME');
    const { origin } = parseReference(text.trim());
    if (origin.kind === 'file') throw wrongSetting('name a Secret, a ConfigMap or an AWS value, and not a file');
    if (origin.kind === 'aws') return { kind: 'aws', service: origin.service, id: origin.id, stage: origin.stage };
    const { kind, namespace, name } = origin;
    return { kind, namespace, name, namespaces: namespaces.length === 0 ? 'context' : namespaces };
  } catch (error) {
    throw wrongAt('--uses', error);
  }
}

export async function queryFrom(flags: FleetFlags): Promise<FleetQuery> {
  const given = scopeFrom(flags);
  const used = (flags.uses ?? []).map((text) => parseUsed(text, given));
  // A sidecar in any namespace may read it.
  const scope: Scope = used.length > 0 && given.namespaces.length === 0 ? { ...given, namespaces: 'all' } : given;
  if (flags.selector?.trim() === '') throw wrongAt('--selector', 'it is empty; write one such as app=web');
  const versions = (flags.sourceVersion ?? []).map((text) => parseVersion(text, given));
  const questions = [...used.map(uses), ...versions.map(({ origin, version }) => sourceVersion(origin, version))];
  const byFile = [
    ['--serves', flags.serves, serves],
    ['--issued-by', flags.issuedBy, issuedBy],
    ['--trusts', flags.trusts, trusts],
    ['--distrusts', flags.distrusts, distrusts],
  ] as const;
  for (const [flag, files, questionFor] of byFile) {
    if (files) questions.push(questionFor((await Promise.all(files.map((file) => certificatesIn(flag, file)))).flat()));
  }
  return {
    ...scope,
    selector: flags.selector,
    bundle: flags.bundle?.trim(),
    questions,
    used,
    strict: flags.strict ?? false,
    listsCertificates: flags.certificates ?? flags.expiring !== undefined,
    force: flags.force ?? false,
    refresh: flags.refresh === true || flags.wait === true,
    isGate: flags.wait === true || flags.strict === true || questions.length > 0,
    allowUnverified: flags.allowUnverified ?? false,
    wait: flags.wait ?? false,
    timeout: parseDuration('--timeout', flags.timeout),
    expiring: flags.expiring === undefined ? undefined : parseDuration('--expiring', flags.expiring),
    keepsBundles: flags.json ?? false,
  };
}
