export interface ReasonEntry {
  /** What the reason means, as a sentence. A condition's message adds the particulars. */
  readonly means: string;
  /** What to do about it. A reason that reports success has none. */
  readonly fix?: string;
  /** A healthy pod passes through it, so it is worth an Event only if it lasts. */
  readonly transient?: true;
}

export type ReasonTable = Readonly<Record<string, ReasonEntry>>;
