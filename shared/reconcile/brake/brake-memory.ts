import type { Brake } from '../parent/ledger.ts';

// A parent that loops is among the latest to have been written to.
const CAPACITY = 2000;

export interface Remembered {
  revision: string;
  brake: Brake;
}

/** A copy of the counts of this process's latest writes, for the loops that remove a ledger, or never had one. */
export class BrakeMemory {
  readonly #parents = new Map<string, Remembered>();

  recall(uid: string): Remembered | undefined {
    return this.#parents.get(uid);
  }

  keep(uid: string, latest: Remembered): void {
    this.#parents.delete(uid);
    this.#parents.set(uid, latest);
    const [oldest = ''] = this.#parents.keys();
    if (this.#parents.size > CAPACITY) this.#parents.delete(oldest);
  }
}
