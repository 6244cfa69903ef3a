// Longer than this, setTimeout fires at once.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** At most one timer for each key. */
export class Timers {
  readonly #now: () => number;
  readonly #pending = new Map<string, { due: number; timeout: NodeJS.Timeout }>();

  constructor(now: () => number) {
    this.#now = now;
  }

  /** Replaces the key's timer. Infinity leaves none. */
  set(key: string, due: number, fire: (key: string) => void): void {
    const standing = this.#pending.get(key);
    if (standing?.due === due) return;
    clearTimeout(standing?.timeout);
    this.#pending.delete(key);
    if (due === Infinity) return;
    const ring = (): void => {
      this.#pending.delete(key);
      if (this.#now() < due) this.set(key, due, fire);
      else fire(key);
    };
    this.#pending.set(key, {
      due,
      timeout: setTimeout(ring, Math.min(Math.max(0, due - this.#now()), LONGEST_TIMEOUT_MS)),
    });
  }

  /** Sets it only if the key has none. */
  add(key: string, due: number, fire: (key: string) => void): void {
    if (!this.#pending.has(key)) this.set(key, due, fire);
  }

  clear(): void {
    for (const { timeout } of this.#pending.values()) clearTimeout(timeout);
    this.#pending.clear();
  }
}
