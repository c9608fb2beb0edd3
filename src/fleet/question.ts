// From the flags of `fleet` to what it asks of each pod.
import type { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { wrongAt } from '../config/given.ts';
import { KUBERNETES_NAME, parseReference } from '../config/reference.ts';
import { Fault, explain } from '../core/errors.ts';
import { Budget, enforce } from '../core/limits.ts';
import { decodeMaterial } from '../pki/decode.ts';
import { distrusts, issuedBy, serves, settled, sourceVersion, trusts, type Condition } from './conditions.ts';
import type { Question } from './survey.ts';

export interface FleetFlags {
  readonly selector: string;
  readonly namespace?: string;
  readonly context?: string;
  readonly bundle?: string;
  readonly json?: boolean;
  readonly refresh?: boolean;
  readonly wait?: boolean;
  readonly timeout: string;
  readonly serves?: readonly string[];
  readonly issuedBy?: readonly string[];
  readonly trusts?: readonly string[];
  readonly distrusts?: readonly string[];
  readonly sourceVersion?: readonly string[];
}

async function certificatesIn(flag: string, file: string): Promise<X509Certificate[]> {
  try {
    enforce('valueBytes', statSync(file).size);
    const { certificates } = await decodeMaterial(readFileSync(file), [], new Budget());
    if (certificates.length === 0) throw new Fault('settings', 'it holds no certificate');
    return certificates;
  } catch (error) {
    throw wrongAt(flag, `cannot use ${file}: ${explain(error)}`);
  }
}

function versionCondition(text: string, namespace: string): Condition {
  // A reference's own options hold "=" too, and a version never does.
  const split = text.lastIndexOf('=');
  const version = text.slice(split + 1).trim();
  try {
    if (split < 0 || !version) throw new Fault('settings', 'write REFERENCE=VERSION');
    return sourceVersion(parseReference(text.slice(0, split).trim()).origin, version, namespace);
  } catch (error) {
    throw wrongAt('--source-version', error);
  }
}

export async function questionFrom(
  flags: FleetFlags,
  namespace: string,
): Promise<Question & { readonly isSpecific: boolean }> {
  if (!KUBERNETES_NAME.test(namespace)) throw wrongAt('--namespace', 'write the name of a namespace');
  if (!flags.selector.trim()) throw wrongAt('--selector', 'it is empty; write one such as app=web');
  const conditions = (flags.sourceVersion ?? []).map((text) => versionCondition(text, namespace));
  const byFile = [
    ['--serves', flags.serves, serves],
    ['--issued-by', flags.issuedBy, issuedBy],
    ['--trusts', flags.trusts, trusts],
    ['--distrusts', flags.distrusts, distrusts],
  ] as const;
  for (const [flag, files, condition] of byFile) {
    if (files) conditions.push(condition((await Promise.all(files.map((file) => certificatesIn(flag, file)))).flat()));
  }
  const isSpecific = conditions.length > 0;
  const { selector, bundle, refresh = false } = flags;
  return { namespace, selector, bundle, refresh, conditions: isSpecific ? conditions : [settled], isSpecific };
}
