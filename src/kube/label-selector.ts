// Label selectors, for what the API server cannot select: the labels in a workload's pod template.

const REQUIREMENT = /(!?)\s*([\w./-]+)\s*(?:(notin|in)\s*\(([^)]*)\)|(==|!=|=|<|>)\s*([\w.-]*))?/g;

function meets(
  [, not, key = '', setOperator, set, operator, operand = '']: string[],
  labels: Map<string, string>,
): boolean {
  const value = labels.get(key);
  const values = set?.split(',').map((one) => one.trim()) ?? [operand];
  const isAmong = value !== undefined && values.includes(value);
  switch (setOperator ?? operator) {
    case undefined:
      return labels.has(key) === !not;
    case '!=':
    case 'notin':
      return !isAmong;
    case '<':
      return Number(value) < Number(operand);
    case '>':
      return Number(value) > Number(operand);
    default:
      return isAmong;
  }
}

/** For a selector that the API server has accepted. */
export function matchesSelector(selector: string, labels: Readonly<Record<string, string>>): boolean {
  const known = new Map(Object.entries(labels));
  return [...selector.matchAll(REQUIREMENT)].every((requirement) => meets(requirement, known));
}
