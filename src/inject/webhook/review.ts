// The AdmissionReview of admission.k8s.io/v1, as far as the webhook needs it.
import { Fault } from '../../lib/errors.ts';
import { isObject } from '../pod-spec.ts';

const ENVELOPE = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' } as const;

export type JsonObject = Readonly<Record<string, unknown>>;

export interface AdmissionRequest {
  readonly uid: string;
  readonly operation: string;
  readonly kind: string;
  /** A pod that a controller creates may have its namespace only here. */
  readonly namespace: string;
  /** Its name, or the start of a name that is yet to be generated. */
  readonly name: string;
  readonly dryRun: boolean;
  readonly object?: JsonObject;
  readonly oldObject?: JsonObject;
}

export type PatchOperation =
  | { readonly op: 'add'; readonly path: string; readonly value: unknown }
  | { readonly op: 'remove'; readonly path: string };

export type Verdict =
  | { readonly result: 'unchanged' | 'valid'; readonly warnings?: readonly string[] }
  | { readonly result: 'injected'; readonly patch: readonly PatchOperation[]; readonly warnings: readonly string[] }
  /** `denied` is the author's mistake, and `failed` is certferry's. */
  | { readonly result: 'denied' | 'failed'; readonly message: string };

export const asObject = (value: unknown): JsonObject | undefined => (isObject(value) ? value : undefined);

const asText = (value: unknown): string => (typeof value === 'string' ? value : '');

function parseJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw new Fault('refused', 'the body is not JSON');
  }
}

export function parseReview(body: Buffer): AdmissionRequest {
  const review = asObject(parseJson(body));
  if (review?.apiVersion !== ENVELOPE.apiVersion || review.kind !== ENVELOPE.kind)
    throw new Fault('refused', `the body is not an AdmissionReview of ${ENVELOPE.apiVersion}`);
  const request = asObject(review.request) ?? {};
  const required = {
    uid: asText(request.uid),
    operation: asText(request.operation),
    kind: asText(asObject(request.kind)?.kind),
  };
  for (const [field, value] of Object.entries(required))
    if (!value) throw new Fault('refused', `the review has no request.${field}`);
  const object = asObject(request.object);
  if (!object && ['CREATE', 'UPDATE'].includes(required.operation))
    throw new Fault('refused', 'the review has no request.object');
  const metadata = asObject(object?.metadata);
  return {
    ...required,
    namespace: asText(request.namespace),
    name: asText(metadata?.name) || asText(metadata?.generateName),
    dryRun: request.dryRun === true,
    object,
    oldObject: asObject(request.oldObject),
  };
}

function responseFor(verdict: Verdict): object {
  if ('message' in verdict)
    return { allowed: false, status: { code: verdict.result === 'denied' ? 400 : 500, message: verdict.message } };
  return {
    allowed: true,
    // A warning travels in an HTTP header, and the API server drops one that holds a control character.
    warnings: verdict.warnings?.map((warning) => `certferry: ${warning.replace(/\p{Cc}+/gu, ' ')}`),
    ...('patch' in verdict && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(verdict.patch)).toString('base64'),
    }),
  };
}

export const renderReview = ({ uid }: AdmissionRequest, verdict: Verdict): string =>
  JSON.stringify({ ...ENVELOPE, response: { uid, ...responseFor(verdict) } });
