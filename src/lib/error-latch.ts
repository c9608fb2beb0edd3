/** A lasting problem: logged when it starts or changes, not each time that it is met. */
export class ErrorLatch {
  readonly #say: (message: string) => void;
  #message?: string;

  constructor(say: (message: string) => void) {
    this.#say = say;
  }

  get message(): string | undefined {
    return this.#message;
  }

  raise(message: string): void {
    if (message !== this.#message) this.#say(message);
    this.#message = message;
  }

  /** True if there was a problem. */
  clear(): boolean {
    const had = this.#message !== undefined;
    this.#message = undefined;
    return had;
  }
}
