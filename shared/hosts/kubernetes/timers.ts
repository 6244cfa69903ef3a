import type { Clock } from '../../dispatch/instance.ts';

// Longer than this, setTimeout fires at once.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** At most one timer for each key. */
export class Timers {
  readonly #clock: Clock;
  readonly #fire: (key: string) => unknown;
  readonly #pending = new Map<string, { due: number; timeout: NodeJS.Timeout }>();
  readonly #stopListening?: () => void;
  #isStopped = false;

  constructor(clock: Clock, fire: (key: string) => unknown) {
    this.#clock = clock;
    this.#fire = fire;
    this.#stopListening = clock.onJump?.(() => {
      for (const [key, { due }] of [...this.#pending]) for (const time of [Infinity, due]) this.set(key, time);
    });
  }

  /** The keys whose timers ring by then. */
  dueBy(time: number): string[] {
    return [...this.#pending].flatMap(([key, { due }]) => (due <= time ? key : []));
  }

  /** Replaces the key's timer. Infinity leaves none. */
  set(key: string, due: number): void {
    const standing = this.#pending.get(key);
    if (standing?.due === due) return;
    clearTimeout(standing?.timeout);
    this.#pending.delete(key);
    if (due === Infinity || this.#isStopped) return;
    const ring = (): void => {
      this.#pending.delete(key);
      if (this.#clock.now() < due) this.set(key, due);
      else this.#fire(key);
    };
    const waitMs = Math.min(Math.max(0, due - this.#clock.now()), LONGEST_TIMEOUT_MS);
    this.#pending.set(key, { due, timeout: setTimeout(ring, waitMs) });
  }

  /** Never puts off a timer that is set already. */
  ringBy(key: string, due: number): void {
    if (due < (this.#pending.get(key)?.due ?? Infinity)) this.set(key, due);
  }

  stop(): void {
    this.#isStopped = true;
    this.#stopListening?.();
    for (const { timeout } of this.#pending.values()) clearTimeout(timeout);
    this.#pending.clear();
  }
}
