import { codeOf, explain } from '../errors.ts';

const UNREACHABLE = /^(ECONNREFUSED|ECONNRESET|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN|EPIPE)$/;

/** Explains a failed request to a source, with the usual causes when nothing answered. */
export function explainNetwork(error: unknown): string {
  const text = explain(error);
  return UNREACHABLE.test(codeOf(error) ?? '') || text.startsWith('no answer')
    ? `the server is unreachable (${text}). Check network policies; in a service mesh, the proxy must start first`
    : text;
}
