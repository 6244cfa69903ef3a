// The autoscaler counts a held timer as load. So an instance holds a few, which keep it up, and keeps the rest in
// memory. The alarm stands behind those, in case the instance dies.
import type { Instance } from '../../dispatch/instance.ts';
import type { Timer } from '../../dispatch/parents.ts';
import { qualifiedName } from '../../kube/objects.ts';
import type { KnativeConfig, Requeue } from './requeue.ts';

const MOST_HELD = 4;
const MOST_KEPT = 20_000;
// Timers do not arrive quite in the order of their times.
const ORDER_SLACK_MS = 10_000;

export class Crowd {
  readonly #instance: Instance;
  readonly #requeue: Requeue;
  readonly #mayKeep: boolean;
  readonly #kept = new Map<string, Promise<unknown>>();
  #held = 0;
  /** While this timer is pending the alarm is set, and each ring sets it again for those that are left. */
  #backing?: { due: number; isSet: Promise<boolean> };

  constructor(instance: Instance, { sink, retryAfter }: KnativeConfig, requeue: Requeue) {
    this.#instance = instance;
    this.#requeue = requeue;
    this.#mayKeep = !!sink && !retryAfter;
  }

  get isCrowded(): boolean {
    return this.#mayKeep && this.#held >= MOST_HELD && this.#kept.size < MOST_KEPT;
  }

  async hold<Result>(waiting: Promise<Result>): Promise<Result> {
    this.#held++;
    return waiting.finally(() => this.#held--);
  }

  /** Whether `waitAndRun` has been started, so that the timer's event can be answered now. */
  async keep(timer: Timer, waitAndRun: () => Promise<unknown>): Promise<boolean> {
    const { clock, draining } = this.#instance;
    if (timer.due <= clock.now() || !(await this.#backUp(timer))) return false;
    const key = `${qualifiedName(timer)} ${timer.due}`;
    // Any other failure leaves the parent overdue, which the alarm finds.
    const handBack = (): unknown =>
      draining.aborted && this.#requeue.post({ about: 'timer', timers: [timer] }, undefined);
    if (!this.#kept.has(key))
      this.#kept.set(
        key,
        waitAndRun()
          .catch(handBack)
          .finally(() => this.#kept.delete(key)),
      );
    return true;
  }

  async idle(): Promise<void> {
    await Promise.all(this.#kept.values());
  }

  async #backUp(timer: Timer): Promise<boolean> {
    const { due = 0 } = this.#backing ?? {};
    if (!this.#backing || due <= this.#instance.clock.now() || due > timer.due + ORDER_SLACK_MS)
      this.#backing = { due: timer.due, isSet: this.#requeue.backUp([timer]) };
    return this.#backing.isSet;
  }
}
