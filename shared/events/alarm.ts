// Long waits share one PingSource, whose schedule is the earliest due time. The schedule is its only state.
import { ALARM_NEW, ALARM_OFF, ALARM_TEST, alarmSourceOf, fieldManagerOf } from '../definition/names.ts';
import { hasCode, unlessKindIsMissing } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import type { Controller } from '../reconcile/context/controller.ts';

// Knative needs a moment to pick up a schedule, and a cron never catches up on a time that it missed.
const LEAD_MS = 5000;
// A ping may be on its way for this long after its time, and is not to be cancelled by a later one.
const GRACE_MS = 30_000;
const ATTEMPTS = 5;
// A schedule names no year, so 29 February could mean one that is years off. An early ring only sets the alarm again.
const FURTHEST_MS = 180 * 86_400_000;

/** Such an alarm rings until it is heard, and the function then sets it from all its parents. */
const isRepeating = (schedule: unknown): boolean => schedule === ALARM_NEW || schedule === ALARM_TEST;

export function toSchedule(time: number): string {
  const at = new Date(time);
  return `${at.getUTCSeconds()} ${at.getUTCMinutes()} ${at.getUTCHours()} ${at.getUTCDate()} ${at.getUTCMonth() + 1} *`;
}

/** When a schedule of ours fires next, from `since`. It names no year, so one that has passed is a year away. */
export function firingTime(schedule: unknown, since: number): number {
  const fields = /^(\d+) (\d+) (\d+) (\d+) (\d+) \*$/.exec(String(schedule));
  if (!fields) return Infinity;
  const [second, minute, hour, day, month = 1] = fields.slice(1).map(Number);
  const year = new Date(since).getUTCFullYear();
  const times = [year, year + 1].map((candidate) => Date.UTC(candidate, month - 1, day, hour, minute, second));
  return times.find((time) => time >= since) ?? Infinity;
}

export class Alarm {
  readonly #controller: Controller;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(controller: Controller) {
    this.#controller = controller;
  }

  /** Makes it ring no later than `due`. It is never set later, so no race loses a wait. False if it is not installed. */
  ringBy(due: number): Promise<boolean> {
    return this.#edit((schedule, now) => {
      const time = Math.ceil(Math.min(Math.max(due, now + LEAD_MS), now + FURTHEST_MS) / 1000) * 1000;
      return isRepeating(schedule) || firingTime(schedule, now - GRACE_MS) <= time ? schedule : toSchedule(time);
    });
  }

  /** Call it when it has rung, and before listing the parents: a wait that is stored after that sets it anew. */
  async acknowledge(): Promise<{ isFirstRing: boolean }> {
    let isFirstRing = false;
    await this.#edit((schedule, now) => {
      isFirstRing = schedule === ALARM_NEW;
      return isRepeating(schedule) || firingTime(schedule, now - GRACE_MS) < now + LEAD_MS / 2 ? ALARM_OFF : schedule;
    });
    return { isFirstRing };
  }

  /** One at a time, so that a burst of parents makes one write and no conflicts. */
  #edit(choose: (schedule: unknown, now: number) => unknown): Promise<boolean> {
    const editing = this.#latest.then(() => this.#attempt(choose, ATTEMPTS));
    this.#latest = editing.catch(() => {});
    return editing;
  }

  async #attempt(choose: (schedule: unknown, now: number) => unknown, attempts: number): Promise<boolean> {
    const { client, fn, namespace } = this.#controller;
    const ref = { apiVersion: 'sources.knative.dev/v1', kind: 'PingSource', namespace, name: alarmSourceOf(fn.name) };
    const source = await client.get(ref).catch(unlessKindIsMissing);
    if (!source) return false;
    const schedule = valueAt(source, ['spec', 'schedule']);
    const value = choose(schedule, this.#controller.now());
    if (value === schedule) return true;
    try {
      await client.patchUnchanged(source, [{ op: 'add', path: '/spec/schedule', value }], {
        manager: fieldManagerOf(fn.name),
      });
      return true;
    } catch (error) {
      if (!hasCode(error, 409) || attempts === 1) throw error;
      return this.#attempt(choose, attempts - 1);
    }
  }
}
