// Knative has no delayed delivery, so a timer event that arrives early is held, or sent back with Retry-After.
import { type Instance, traced } from '../../dispatch/instance.ts';
import type { Timer } from '../../dispatch/parents.ts';
import { asParent } from '../../dispatch/route.ts';
import { inParallel } from '../../kube/parallel.ts';
import { parentRef } from '../../reconcile/parent/identity.ts';
import { dueOf } from '../../reconcile/parent/ledger.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { LONG_WAIT_MS } from '../../reconcile/parent/schedule.ts';
import { ComeBackLater } from '../host.ts';
import type { KnativeConfig } from './requeue.ts';

// Allows for the clock of the instance that set the timer.
const LONGEST_HOLD_MS = LONG_WAIT_MS + 5000;

/** Waits for the earliest of the timers. Returns those that are then due and still stand, and those still to come. */
export async function awaitTimers(
  instance: Instance,
  config: KnativeConfig,
  given: Timer[],
  traceparent: string | undefined,
): Promise<{ due: Timer[]; carried: Timer[] }> {
  const { clock, draining } = instance;
  const controller = traced(instance.controller, traceparent);
  // Only the time on the parent counts, so stale and doubled timers die here.
  const standing = async (timers: Timer[]): Promise<Timer[]> => {
    const parents = await inParallel(timers, (timer) => controller.client.get(parentRef(controller.fn, timer)));
    return timers.filter(({ due }, index) => parents[index] && dueOf(ledgerOf(controller.fn, parents[index])) === due);
  };
  let timers = given.flatMap(({ due, ...name }) => {
    const parent = asParent(controller, name);
    return parent && due < clock.now() + LONGEST_HOLD_MS ? { ...parent, due } : [];
  });
  // Holding a dead timer would keep the function from scaling to zero.
  if (timers.length === 1 && timers.every(({ due }) => due > clock.now())) timers = await standing(timers);
  if (timers.length === 0) return { due: [], carried: [] };

  const earliest = timers.reduce((first, { due }) => Math.min(first, due), Infinity);
  // Retry-After has whole seconds, so the last fraction is held in any case.
  const seconds = Math.floor((earliest - clock.now()) / 1000);
  if (config.retryAfter && seconds > 0) throw new ComeBackLater('The timer is not due yet.', seconds);
  while (clock.now() < earliest) await clock.sleep(earliest - clock.now(), draining);
  const now = clock.now();
  return {
    due: await standing(timers.filter(({ due }) => due <= now)),
    carried: timers.filter(({ due }) => due > now),
  };
}
