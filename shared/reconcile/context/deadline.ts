import { setMaxListeners } from 'node:events';
import { OutOfTime } from './interruptions.ts';

// Enough to repair children, and little enough for a pod's time to stop.
const LONGEST_GRACE_MS = 10_000;

/** The time that one request has. */
export class Deadline {
  readonly #timeoutMs: number;
  #controller = new AbortController();
  #timer: NodeJS.Timeout;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
    this.#timer = this.#abortIn(timeoutMs);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** If the time is up, gives a little more under a new signal. What has the old one stays aborted. */
  grantGrace(): void {
    if (!this.signal.aborted) return;
    this.#controller = new AbortController();
    this.#timer = this.#abortIn(Math.min(this.#timeoutMs, LONGEST_GRACE_MS));
  }

  clear(): void {
    clearTimeout(this.#timer);
  }

  #abortIn(ms: number): NodeJS.Timeout {
    const controller = this.#controller;
    setMaxListeners(0, controller.signal);
    const message = `The reconcile did not finish within ${this.#timeoutMs / 1000} s. Find what hangs, or raise settings.timeout.`;
    return setTimeout(() => controller.abort(new OutOfTime(message)), ms);
  }
}

export async function withDeadline<Value>(ms: number, work: (deadline: Deadline) => Promise<Value>): Promise<Value> {
  const deadline = new Deadline(ms);
  return work(deadline).finally(() => deadline.clear());
}
