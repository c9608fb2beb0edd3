// Only these parts of node-forge are loaded. Its entry point would bring all of it.
declare module 'node-forge/lib/asn1.js' {
  import type { asn1 } from 'node-forge';
  interface ParseOptions {
    readonly strict: boolean;
    readonly parseAllBytes: boolean;
    readonly decodeBitStrings: boolean;
    readonly maxDepth: number;
  }
  const part: Omit<typeof asn1, 'fromDer'> & { fromDer(bytes: unknown, options: ParseOptions): asn1.Asn1 };
  export default part;
}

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
