// The leaves and CAs that a bundle has held. With it, a listener that keeps an earlier one is told from a listener that
// has nothing to do with the bundle. It is kept in the volume, so that it outlasts the sidecar, and holds nothing secret.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { isBug } from '../../lib/errors.ts';
import { keyTypeOf, serverNamesFor } from '../../lib/net/tls-probe.ts';
import type { KeyType } from '../../lib/net/tls-question.ts';
import { subjectBytes } from '../../pki/extensions.ts';
import { dnsNamesOf } from '../../pki/names.ts';
import type { Leaf, SetContents } from '../bundle/plan-types.ts';
import type { Disk } from '../volume/disk.ts';
import { STATE_FOLDER } from '../volume/layout.ts';

const FORMAT = 1;
const MOST_LEAVES = 32;
const MOST_CA_VERSIONS = 16;

export interface KnownLeaf {
  readonly fingerprint: string;
  readonly files: readonly string[];
  readonly serverNames: readonly string[];
  readonly keyType?: KeyType;
  /** When it first entered the volume. A server that presents it has read its files since. */
  readonly firstWrittenAt: number;
}

/** What one file of CAs held for a while. */
export interface CaVersion {
  readonly file: string;
  readonly digest: string;
  /** The `nameId` of each CA. */
  readonly names: readonly string[];
}

/** Both lists have the oldest first. */
interface Stored {
  readonly format: typeof FORMAT;
  readonly leaves: readonly KnownLeaf[];
  readonly cas: readonly CaVersion[];
}

const EMPTY: Stored = { format: FORMAT, leaves: [], cas: [] };

const shortDigest = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('base64url').slice(0, 16);

/** Stands for a subject, given as the content of its DER sequence. */
export const nameId = shortDigest;

/**
 * A revocation list beside the CAs counts as part of them. A leaf beside them does not. Nor does their order, since
 * undoing a rotation gives the same roots in another.
 */
function digestOfCas(contents: SetContents, file: string): string {
  const holdsLeaf = contents.leaves().some(({ files }) => files.includes(file));
  const parts = holdsLeaf
    ? contents.casIn(file).map(({ fingerprint256 }) => fingerprint256)
    : (contents.read(file)?.toString('latin1') ?? '').split('-----BEGIN').map((block) => block.trim());
  return shortDigest(Buffer.from(parts.sort().join(), 'latin1'));
}

export function caVersionOf(contents: SetContents, file: string): CaVersion {
  const names = contents.casIn(file).map((ca) => nameId(subjectBytes(ca) ?? Buffer.alloc(0)));
  return { file, digest: digestOfCas(contents, file), names: [...new Set(names)] };
}

const areTexts = (values: readonly unknown[]): boolean => values.every((value) => typeof value === 'string');

function load(disk: Disk, path: string): Stored {
  try {
    const stored = JSON.parse(disk.read(path).toString()) as Stored;
    const isSound =
      stored.format === FORMAT &&
      stored.leaves.every(
        ({ fingerprint, files, serverNames, firstWrittenAt }) =>
          areTexts([fingerprint]) && areTexts(files) && areTexts(serverNames) && Number.isFinite(firstWrittenAt),
      ) &&
      stored.cas.every(({ file, digest, names }) => areTexts([file, digest]) && areTexts(names));
    return isSound ? stored : EMPTY;
  } catch {
    // Without it, a listener that keeps an earlier leaf gives no evidence either way.
    return EMPTY;
  }
}

export class History {
  readonly #disk: Disk;
  readonly #path: string;
  readonly #isSaved: boolean;
  #stored: Stored;

  constructor(disk: Disk, dir: string, isSaved: boolean) {
    this.#disk = disk;
    this.#path = join(dir, STATE_FOLDER, 'history.json');
    this.#isSaved = isSaved;
    this.#stored = load(disk, this.#path);
  }

  get leaves(): readonly KnownLeaf[] {
    return this.#stored.leaves;
  }

  /** The last one is the file as it is now. */
  versionsOf(file: string): CaVersion[] {
    return this.#stored.cas.filter((version) => version.file === file);
  }

  /** Adds what is new in the present files. `changedAt` gives the time at which a file last changed. */
  record(contents: SetContents, changedAt: (file: string) => number): void {
    const isKnown = ({ certificate }: Leaf): boolean =>
      this.leaves.some(({ fingerprint }) => fingerprint === certificate.fingerprint256);
    const present = contents.leaves();
    const leaves = present
      .filter((leaf) => !isKnown(leaf))
      .map(({ certificate, files, certFile }) => ({
        fingerprint: certificate.fingerprint256,
        files,
        serverNames: serverNamesFor(dnsNamesOf(certificate)),
        keyType: keyTypeOf(certificate),
        firstWrittenAt: certFile === undefined ? Math.min(...files.map(changedAt)) : changedAt(certFile),
      }));
    const hasChanged = (file: string): boolean => digestOfCas(contents, file) !== this.versionsOf(file).at(-1)?.digest;
    const cas = contents.caFiles.filter(hasChanged).map((file) => caVersionOf(contents, file));
    if (leaves.length + cas.length === 0) return;
    this.#save({
      format: FORMAT,
      leaves: withoutOldest([...this.leaves, ...leaves], MOST_LEAVES + present.length),
      cas: withoutOldest([...this.#stored.cas, ...cas], MOST_CA_VERSIONS + contents.caFiles.length),
    });
  }

  /** A leaf that a listener still presents is never forgotten, however many follow it. */
  keep(leaf: KnownLeaf): void {
    if (this.leaves.length < MOST_LEAVES || this.leaves.indexOf(leaf) > MOST_LEAVES / 2) return;
    this.#save({ ...this.#stored, leaves: [...this.leaves.filter((other) => other !== leaf), leaf] });
  }

  #save(stored: Stored): void {
    this.#stored = stored;
    if (!this.#isSaved) return;
    const staged = `${this.#path}.tmp`;
    try {
      this.#disk.remove(staged);
      this.#disk.write(staged, Buffer.from(JSON.stringify(stored)), 0o600);
      this.#disk.rename(staged, this.#path);
    } catch (error) {
      // It holds in memory, and the Written condition reports a volume that cannot be written.
      if (isBug(error)) throw error;
    }
  }
}

/** The very first entry stays, since a program that never reloads has that one. */
function withoutOldest<T>(entries: readonly T[], most: number): T[] {
  return entries.toSpliced(1, Math.max(0, entries.length - most));
}
