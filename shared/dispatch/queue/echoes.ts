const LIFETIME_MS = 60_000;
const CAPACITY = 10_000;

/** The versions that this process wrote. It only saves work: an echo that is not recognised is a silent reconcile. */
export class Echoes {
  readonly #expiries = new Map<string, number>();

  expect(written: string, now: number): void {
    this.#expiries.set(written, now + LIFETIME_MS);
    for (const [version, expiry] of this.#expiries) {
      if (expiry > now && this.#expiries.size <= CAPACITY) break;
      this.#expiries.delete(version);
    }
  }

  /** True once for each write. A second event with that version is a request like any other. */
  take(version: string, now: number): boolean {
    const expiry = this.#expiries.get(version) ?? 0;
    return this.#expiries.delete(version) && expiry > now;
  }
}
