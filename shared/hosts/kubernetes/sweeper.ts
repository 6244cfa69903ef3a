import { sweepIntervalOf } from '../../definition/check-settings.ts';
import { explainError, type Instance } from '../../dispatch/instance.ts';
import type { QueuedRequest } from '../../dispatch/queue/queued-request.ts';
import { WorkQueue } from '../../dispatch/queue/work-queue.ts';
import { sweep } from '../../dispatch/sweep/sweep.ts';
import type { Timer } from '../../dispatch/timer.ts';
import { retryWait } from '../../reconcile/parent/schedule.ts';
import { Timers } from './timers.ts';

export interface SweepHandlers {
  onRequest(request: QueuedRequest): void;
  onTimer(timer: Timer): void;
}

// Watches that break together list again together, and one sweep serves them all.
const SOON_MS = 100;
const KEY = 'sweep';

/** Runs one sweep at a time: at its interval, when asked, and again after a failure. */
export class Sweeper {
  readonly #instance: Instance;
  readonly #handlers: SweepHandlers;
  readonly #queue = new WorkQueue<undefined, void>(1, () => this.#sweep());
  readonly #timer: Timers;
  #failures = 0;

  constructor(instance: Instance, handlers: SweepHandlers) {
    this.#instance = instance;
    this.#handlers = handlers;
    this.#timer = new Timers(instance.clock, () => this.now());
  }

  /** Whether a sweep is under way, or is about to be. */
  get isBusy(): boolean {
    return this.#queue.has(KEY) || this.#timer.dueBy(this.#instance.clock.now() + SOON_MS).length > 0;
  }

  now(): Promise<void> {
    return this.#queue.add(KEY, undefined);
  }

  soon(): void {
    this.#timer.ringBy(KEY, this.#instance.clock.now() + SOON_MS);
  }

  stop(): void {
    this.#timer.stop();
  }

  async #sweep(): Promise<void> {
    const { controller, clock, log } = this.#instance;
    this.#timer.set(KEY, clock.now() + sweepIntervalOf(controller.fn.settings));
    const isComplete = await this.#passOn().catch((error: unknown) =>
      log({ level: 'error', message: explainError(controller, error), cause: 'sweep' }),
    );
    this.#failures = isComplete ? 0 : this.#failures + 1;
    if (!isComplete) this.#timer.ringBy(KEY, clock.now() + retryWait(this.#failures, Math.random()));
  }

  async #passOn(): Promise<boolean> {
    const last: QueuedRequest[][] = [];
    let isComplete = true;
    for await (const { requests, afterwards, timers, error } of sweep(this.#instance)) {
      if (this.#instance.draining.aborted) break;
      for (const request of requests) this.#handlers.onRequest(request);
      for (const timer of timers) this.#handlers.onTimer(timer);
      last.push(afterwards);
      if (error) isComplete = false;
    }
    for (const request of last.flat()) this.#handlers.onRequest(request);
    return isComplete;
  }
}
