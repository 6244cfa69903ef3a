// Knative has no delayed delivery, so a timer event that arrives early is held, or sent back with Retry-After.
// The autoscaler counts a held event as load. So an instance holds a few, which keep it up, and keeps further timers
// in memory. The alarm stands behind those, in case the instance dies.
import { type Instance, traced } from '../../dispatch/instance.ts';
import { asParent } from '../../dispatch/routing/route.ts';
import { type Timer, timersOf } from '../../dispatch/timer.ts';
import { qualifiedName } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { parentRef } from '../../reconcile/parent/identity.ts';
import { LONG_WAIT_MS } from '../../reconcile/parent/schedule.ts';
import { ComeBackLater } from '../host.ts';
import type { KnativeConfig, Requeuer } from './requeue.ts';

export interface AwaitedTimers {
  /** Those that are due, and still stand. */
  due: Timer[];
  /** Those that are still to come. */
  carried: Timer[];
}

const MOST_HELD = 4;
const MOST_KEPT = 20_000;
// Timers do not arrive quite in the order of their times.
const ORDER_SLACK_MS = 10_000;
// Allows for the clock of the instance that set the timer.
const LONGEST_HOLD_MS = LONG_WAIT_MS + 5000;

const NONE: AwaitedTimers = { due: [], carried: [] };

export class TimerEvents {
  readonly #instance: Instance;
  readonly #config: KnativeConfig;
  readonly #requeue: Requeuer;
  readonly #kept = new Map<string, Promise<unknown>>();
  #held = 0;
  /** While this timer is pending the alarm is set, and each ring sets it again for those that are left. */
  #backing?: { due: number; isSet: Promise<boolean> };

  constructor(instance: Instance, config: KnativeConfig, requeue: Requeuer) {
    this.#instance = instance;
    this.#config = config;
    this.#requeue = requeue;
  }

  /**
   * Waits for the earliest of an event's timers. Where it keeps the timer in memory instead, it returns none, and calls
   * `runUnattended` when that is due.
   */
  async wait(
    timers: Timer[],
    traceparent: string | undefined,
    runUnattended: (due: Timer[]) => Promise<unknown>,
  ): Promise<AwaitedTimers> {
    const [only, ...further] = timers;
    if (only && further.length === 0 && this.#shouldKeep(only) && (await this.#backUp(only))) {
      this.#keep(only, async () => runUnattended((await this.#sleep(timers, traceparent)).due));
      return NONE;
    }
    this.#held++;
    return this.#sleep(timers, traceparent).finally(() => this.#held--);
  }

  async idle(): Promise<void> {
    await Promise.all(this.#kept.values());
  }

  #shouldKeep({ due }: Timer): boolean {
    const { sink, retryAfter } = this.#config;
    const hasRoom = this.#kept.size < MOST_KEPT;
    return !!sink && !retryAfter && this.#held >= MOST_HELD && hasRoom && due > this.#instance.clock.now();
  }

  #backUp(timer: Timer): Promise<boolean> {
    const { due = 0 } = this.#backing ?? {};
    if (!this.#backing || due <= this.#instance.clock.now() || due > timer.due + ORDER_SLACK_MS)
      this.#backing = { due: timer.due, isSet: this.#requeue.backUp([timer]) };
    return this.#backing.isSet;
  }

  #keep(timer: Timer, waitAndRun: () => Promise<unknown>): void {
    const key = `${qualifiedName(timer)} ${timer.due}`;
    if (this.#kept.has(key)) return;
    // Any other failure leaves the parent overdue, which the alarm finds.
    const handBack = (): unknown =>
      this.#instance.draining.aborted && this.#requeue.post({ about: 'timer', timers: [timer] }, undefined);
    const keeping = waitAndRun().catch(handBack);
    this.#kept.set(
      key,
      keeping.finally(() => this.#kept.delete(key)),
    );
  }

  async #sleep(given: Timer[], traceparent: string | undefined): Promise<AwaitedTimers> {
    const { controller, clock, draining } = this.#instance;
    const named = given.flatMap(({ due, ...name }) => {
      const parent = asParent(controller, name);
      return parent ? { ...parent, due } : [];
    });
    // Holding a dead timer would keep the function from scaling to zero. The answer also tells a new instance the time.
    const checked = named.length === 1 ? await this.#standing(named, traceparent) : named;
    const timers = checked.filter(({ due }) => due < clock.now() + LONGEST_HOLD_MS);
    if (timers.length === 0) return NONE;

    const earliest = timers.reduce((first, { due }) => Math.min(first, due), Infinity);
    // Retry-After has whole seconds, so the last fraction is held in any case.
    const seconds = Math.floor((earliest - clock.now()) / 1000);
    if (this.#config.retryAfter && seconds > 0) throw new ComeBackLater('The timer is not due yet.', seconds);
    while (clock.now() < earliest) await clock.sleep(earliest - clock.now(), draining);
    const now = clock.now();
    const passed = timers.filter(({ due }) => due <= now);
    return { due: await this.#standing(passed, traceparent), carried: timers.filter(({ due }) => due > now) };
  }

  /** Only the time on the parent counts, so stale and doubled timers die here. */
  async #standing(timers: Timer[], traceparent: string | undefined): Promise<Timer[]> {
    const controller = traced(this.#instance.controller, traceparent);
    const standing = await inParallel(timers, async (timer) => {
      const parent = await controller.client.get(parentRef(controller.fn, timer));
      return parent && timersOf(controller, [parent])[0]?.due === timer.due ? [timer] : [];
    });
    return standing.flat();
  }
}
