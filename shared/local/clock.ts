import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock } from '../dispatch/instance.ts';

/** Runs with the system's clock, and can be put forward. */
export class AdjustableClock implements Clock {
  #offset = 0;
  readonly #sleepers = new Set<AbortController>();
  readonly #listeners = new Set<() => void>();

  now(): number {
    return Date.now() + this.#offset;
  }

  /** It ends early when the clock is put forward, so that the sleeper can look at the time again. */
  async sleep(ms: number, signal: AbortSignal): Promise<void> {
    const waking = new AbortController();
    this.#sleepers.add(waking);
    await sleep(ms, undefined, { signal: AbortSignal.any([signal, waking.signal]) }).catch(() => {});
    this.#sleepers.delete(waking);
    signal.throwIfAborted();
  }

  onJump(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  forwardTo(time: number): void {
    this.#offset += Math.max(0, time - this.now());
    for (const sleeper of this.#sleepers) sleeper.abort();
    for (const listener of this.#listeners) listener();
  }
}
