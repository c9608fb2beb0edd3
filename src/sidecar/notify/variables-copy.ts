// The kubelet fills variables and volumes from one cache. So a volume shows what a container would get from it.
import { createHash } from 'node:crypto';
import { readFileSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { BundleSettings, Reference } from '../../config/spec.ts';
import { WATCHED_FILE, watchedDigest } from '../../config/variables.ts';
import type { Fields } from '../../lib/data.ts';
import { Fault, codeOf, explain } from '../../lib/errors.ts';

/** The defaults of SELECTOR have no folder, and no variables either. */
export type VariablesSpec = BundleSettings & { readonly dir?: string };

interface Copy {
  readonly fields: Fields;
  readonly writtenAt: number;
}

const behind = (): Fault =>
  new Fault(
    'waiting',
    "the kubelet's copy of the watched keys differs from the API server's, so a container may get old values",
    'KubeletBehind',
  );

function readCopy(folder: string): Copy {
  let generation: string;
  try {
    generation = realpathSync(join(folder, '..data'));
  } catch (error) {
    throw new Fault(
      'failed',
      `cannot read the kubelet's copy in ${folder} (${explain(error)}). Mount its source there`,
    );
  }
  try {
    const fields = new Map(readdirSync(generation).map((key) => [key, readFileSync(join(generation, key))]));
    return { fields, writtenAt: statSync(generation).mtimeMs };
  } catch (error) {
    // The kubelet has just replaced that generation.
    throw codeOf(error) === 'ENOENT' ? behind() : error;
  }
}

/**
 * Throws until the kubelet has the values that the bundle was written from, and says whether it got them only after
 * that. Sources that are read from a mount are the kubelet's copy already.
 */
export function kubeletCopyOf({ watchVariables, kubeletCopies, dir = '' }: VariablesSpec): { cameLater: boolean } {
  if (watchVariables.every(({ reference }) => reference.origin.kind === 'file')) return { cameLater: false };
  const copies = new Map<string, Copy>();
  function fieldsOf({ origin, label }: Reference): Fields {
    if (kubeletCopies === undefined || (origin.kind !== 'secret' && origin.kind !== 'configmap'))
      throw new Fault('failed', `there is no kubelet's copy of ${label}. Use the annotation certferry/watch-env`);
    const copy = copies.get(label) ?? readCopy(join(kubeletCopies, origin.kind, origin.name));
    copies.set(label, copy);
    return copy.fields;
  }
  const own = join(dir, WATCHED_FILE);
  if (!watchedDigest(createHash, watchVariables, fieldsOf).equals(readFileSync(own))) throw behind();
  const { mtimeMs } = statSync(own);
  return { cameLater: [...copies.values()].some(({ writtenAt }) => writtenAt > mtimeMs) };
}
