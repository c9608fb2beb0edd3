// Finds the name that a misspelt one was meant to be.

/** How many letters must be added, dropped, changed or swapped with their neighbour. */
export function editDistance(from: string, to: string): number {
  let twoBack: number[] = [];
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const changed = (row[j] ?? 0) + (from[i] === to[j] ? 0 : 1);
      const swapped = from[i] === to[j - 1] && from[i - 1] === to[j] ? (twoBack[j - 1] ?? 0) + 1 : Infinity;
      next.push(Math.min((next[j] ?? 0) + 1, (row[j + 1] ?? 0) + 1, changed, swapped));
    }
    [twoBack, row] = [row, next];
  }
  return row[to.length] ?? 0;
}

const letters = (name: string): string => name.slice(0, 64).toLowerCase().replace(/[-_]/g, '');

/**
 * The known name that a misspelt one most resembles, if any is near: at most one letter in three may be wrong.
 * A name that was only cut short counts as very near.
 */
export function nearest(name: string, known: readonly string[]): string | undefined {
  const typed = letters(name);
  let best = { name: undefined as string | undefined, distance: Math.max(1, Math.floor(typed.length / 3)) + 1 };
  for (const candidate of known) {
    const isCutShort = typed.length > 2 && letters(candidate).startsWith(typed);
    const distance = Math.min(editDistance(typed, letters(candidate)), isCutShort ? 0.5 : Infinity);
    if (distance < best.distance) best = { name: candidate, distance };
  }
  return best.name;
}

/** Such as: did you mean "source"? */
export function suggestion(name: string, known: readonly string[]): string | undefined {
  const meant = nearest(name, known);
  return meant && `did you mean "${meant}"?`;
}
