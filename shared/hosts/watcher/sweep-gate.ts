// Decides whether a scheduled sweep is worth waking the function for.
import { randomUUID } from 'node:crypto';
import type { RestMessage } from '../../events/messages.ts';

/**
 * A sweep may be left out only on the word of an earlier one that found nothing, and that was asked for after the last
 * change. So whichever event is lost, that word or the sweep itself, the next sweep takes place.
 */
export class SweepGate {
  /** Names the time since the last change. Nobody can guess it, so a forged reply puts off no sweep. */
  #epoch?: string;
  #restsUntil = 0;
  #release?: string;

  /** Something has been sent, or may have been missed. */
  onChange(): void {
    this.#epoch = undefined;
    this.#restsUntil = 0;
  }

  /** @param release Stands for the code that a sweep would run now. Another may want other children. */
  onRelease(release: string): void {
    if (release !== this.#release) this.onChange();
    this.#release = release;
  }

  onRest({ epoch, until }: RestMessage): void {
    if (epoch === this.#epoch) this.#restsUntil = until;
  }

  /** The epoch with which to ask for a sweep, or undefined if none is needed. */
  epochToSweep(now: number): string | undefined {
    if (now < this.#restsUntil) return undefined;
    this.#epoch ??= randomUUID();
    return this.#epoch;
  }
}
