// The AdmissionReview of admission.k8s.io/v1, as far as the webhook needs it.
import * as v from 'valibot';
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

export type Decision =
  | { readonly result: 'unchanged' | 'valid'; readonly warnings?: readonly string[] }
  | { readonly result: 'injected'; readonly patch: readonly PatchOperation[]; readonly warnings: readonly string[] }
  /** `denied` is the author's mistake, and `failed` is certferry's. */
  | { readonly result: 'denied' | 'failed'; readonly message: string };

export const asObject = (value: unknown): JsonObject | undefined => (isObject(value) ? value : undefined);

const text = v.pipe(v.string(), v.nonEmpty());
/** It is passed on as it came. Injection checks the parts that it reads. */
const anyObject = v.custom<JsonObject>(isObject);
const optionalText = v.fallback(v.string(), '');

const REVIEW = v.object({
  apiVersion: v.literal(ENVELOPE.apiVersion),
  kind: v.literal(ENVELOPE.kind),
  request: v.optional(v.unknown(), {}),
});
const REQUEST = v.object({
  uid: text,
  operation: text,
  kind: v.object({ kind: text }),
  namespace: optionalText,
  dryRun: v.fallback(v.boolean(), false),
  object: v.nullish(anyObject),
  oldObject: v.nullish(anyObject),
});
const NAMES = v.fallback(v.object({ name: optionalText, generateName: optionalText }), { name: '', generateName: '' });

function parseJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw new Fault('refused', 'the body is not JSON');
  }
}

export function parseReview(body: Buffer): AdmissionRequest {
  const review = v.safeParse(REVIEW, parseJson(body));
  if (!review.success) throw new Fault('refused', `the body is not an AdmissionReview of ${ENVELOPE.apiVersion}`);
  const request = v.safeParse(REQUEST, review.output.request);
  if (!request.success)
    throw new Fault('refused', `the review has no request.${v.getDotPath(request.issues[0]) ?? 'uid'}`);
  const { kind, object, oldObject, ...rest } = request.output;
  if (!object && ['CREATE', 'UPDATE'].includes(rest.operation))
    throw new Fault('refused', 'the review has no request.object');
  const { name, generateName } = v.parse(NAMES, object?.metadata);
  return {
    ...rest,
    kind: kind.kind,
    name: name || generateName,
    object: object ?? undefined,
    oldObject: oldObject ?? undefined,
  };
}

function responseFor(decision: Decision): object {
  if ('message' in decision)
    return { allowed: false, status: { code: decision.result === 'denied' ? 400 : 500, message: decision.message } };
  return {
    allowed: true,
    // A warning travels in an HTTP header, and the API server drops one that holds a control character.
    warnings: decision.warnings?.map((warning) => `certferry: ${warning.replace(/\p{Cc}+/gu, ' ')}`),
    ...('patch' in decision && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(decision.patch)).toString('base64'),
    }),
  };
}

export const renderReview = ({ uid }: AdmissionRequest, decision: Decision): string =>
  JSON.stringify({ ...ENVELOPE, response: { uid, ...responseFor(decision) } });
