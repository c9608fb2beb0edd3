// The Secrets that match and have no bundle.
import type { Warning } from '../../api/conditions.ts';
import type { Limit } from '../../lib/limits.ts';
import { LONGEST_NAME, namespaceOf, secretOf } from './bundle-names.ts';
import { describeLimit } from './quota.ts';

// The status must stay small, whatever teams create. The log names every one.
const NAMES_SHOWN = 20;
const PROBLEMS_SHOWN = 50;

export type SkipCause = Limit | 'nameTaken' | 'nameTooLong';

function explainSkip(cause: SkipCause): Warning {
  if (cause === 'nameTaken')
    return {
      reason: 'BundleNameTaken',
      message: 'a bundle in the config has the name of its folder. Rename that bundle',
    };
  if (cause === 'nameTooLong')
    return {
      reason: 'BundleNameTooLong',
      message: `NAMESPACE_NAME may have ${LONGEST_NAME} characters. Give the Secret a shorter name`,
    };
  const message = `over ${describeLimit(cause)}. Take the label off Secrets that are not needed`;
  return { reason: 'DiscoveryLimitReached', message };
}

export function describeSkipped(names: readonly string[], cause: SkipCause): Warning {
  const { reason, message } = explainSkip(cause);
  const shown = names.slice(0, NAMES_SHOWN).map(secretOf).join(', ');
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more, which the log names` : '';
  return { reason, message: `no bundle for the Secret${names.length > 1 ? 's' : ''} ${shown}${more}: ${message}` };
}

/** A problem for each namespace and cause, or for each cause if that would be too many. */
export function problemsOf(skipped: readonly (readonly [string, SkipCause])[]): Warning[] {
  const groupBy = (keyOf: (name: string) => string): Warning[] => {
    const groups = new Map<string, { names: string[]; cause: SkipCause }>();
    for (const [name, cause] of skipped) {
      const key = `${keyOf(name)} ${cause}`;
      const group = groups.get(key) ?? { names: [], cause };
      group.names.push(name);
      groups.set(key, group);
    }
    return [...groups.values()].map(({ names, cause }) => describeSkipped(names, cause));
  };
  const problems = groupBy(namespaceOf);
  return problems.length <= PROBLEMS_SHOWN ? problems : groupBy(() => '');
}
