/** Whether a name fits a pattern with * and ?. A regular expression could take exponential time on several stars. */
export function matches(pattern: string, name: string): boolean {
  const [wanted, given] = [[...pattern], [...name]];
  let [at, star, resume] = [0, -1, 0];
  for (let index = 0; index < given.length;) {
    if (wanted[at] === '*') {
      star = ++at;
      resume = index;
    } else if (wanted[at] === '?' || wanted[at] === given[index]) {
      at++;
      index++;
    } else if (star >= 0) {
      // The last star takes one character more.
      at = star;
      index = ++resume;
    } else return false;
  }
  return wanted.slice(at).every((character) => character === '*');
}
