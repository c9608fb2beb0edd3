// What passes from one stage to the next.

export type Fields = ReadonlyMap<string, Buffer>;

export interface Replicated {
  /** When the version was stored, by AWS's clock. */
  readonly createdAt: number;
  /** Whether only the replica has given it. */
  readonly fromReplica: boolean;
  /** Whether the source has confirmed that the secret went back to it. */
  readonly isRollback: boolean;
}

/** What a source held when it last answered. */
export type Reading =
  | {
      readonly state: 'present';
      readonly version: string;
      readonly fields: Fields;
      /** Set if the value could have been a JSON object of fields and is not, so that it is one field as a whole. */
      readonly unstructured?: { readonly likelyMistake?: string };
      /** The keys of a JSON object whose value is null. They are not among the fields. */
      readonly nullFields?: readonly string[];
      /** For files on a disk: the mode of each field's file. */
      readonly modes?: ReadonlyMap<string, number>;
      /** Set for a secret with `?failover`, whose two regions may disagree. */
      readonly replicated?: Replicated;
    }
  | { readonly state: 'unusable'; readonly version: string; readonly reason: string }
  /** `advice` follows the reference in a message, where there is more to say than that it does not exist.
   * `hasNoReference` is for a Secret that SELECTOR found, where nobody can add ?optional. */
  | { readonly state: 'absent'; readonly advice?: string; readonly hasNoReference?: true };

export interface OutputFile {
  readonly name: string;
  readonly mode: number;
  readonly bytes: Buffer;
}

/** When each CA that is still trusted for the overlap left its source, by fingerprint. */
export type Retiring = Readonly<Record<string, number>>;

/** One line of `certferry check`. */
export interface Finding {
  readonly result: 'ok' | 'warn' | 'fail';
  readonly check: string;
  readonly detail: string;
}

export const CERT_FILE = 'tls.crt';
export const KEY_FILE = 'tls.key';
export const CA_FILE = 'ca.crt';
/** The files that are written as clean PEM, except in an adopted volume. */
export const PEM_FILES: readonly string[] = [CERT_FILE, KEY_FILE, CA_FILE];

/** Why a name cannot be a file in the volume, if it cannot. */
export function fileNameProblem(name: string): string | undefined {
  if (name === '' || name === '.') return 'it names no file';
  if (name.startsWith('..')) return 'names that start with ".." are reserved';
  if (name.includes('/')) return 'it holds a slash';
  if (/[\p{Cc}\p{Cs}]/u.test(name)) return 'it holds a control character';
  return Buffer.byteLength(name) > 255 ? 'it is longer than 255 bytes' : undefined;
}
