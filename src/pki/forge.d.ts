// Only RC2 is taken from node-forge. Its entry point would load all of it.
declare module 'node-forge/lib/rc2.js' {
  import type { rc2 } from 'node-forge';
  const part: typeof rc2;
  export default part;
}

declare module 'node-forge/lib/util.js' {
  import type { util } from 'node-forge';
  const part: typeof util;
  export default part;
}
