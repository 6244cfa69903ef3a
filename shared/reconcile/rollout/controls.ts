// What the owner of a parent has said, in its annotations, about when it may take a new release. Pure.
import { ROLLOUT_ANNOTATION, WINDOW_ANNOTATION } from '../../definition/names.ts';
import type { KubeObject } from '../../kube/objects.ts';

export type Control =
  | { says: 'now' | 'nothing' }
  | { says: 'wait'; reason: 'Held' | 'OutsideWindow' | 'InvalidAnnotation'; message: string; until?: number };

const DAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

export function controlOf({ metadata: { annotations = {} } }: KubeObject, now: number): Control {
  const [word, window] = [annotations[ROLLOUT_ANNOTATION]?.trim().toLowerCase(), annotations[WINDOW_ANNOTATION]];
  const invalid = (message: string): Control => ({ says: 'wait', reason: 'InvalidAnnotation', message });
  if (word !== undefined && word !== 'hold' && word !== 'now')
    return invalid(`${ROLLOUT_ANNOTATION} must be hold or now.`);
  const opens = window === undefined ? now : nextOpening(window, now);
  if (opens === undefined)
    return invalid(`${WINDOW_ANNOTATION} must be days and hours in UTC, such as "Sat 02:00-06:00".`);
  if (word === 'now') return { says: 'now' };
  if (word === 'hold')
    return {
      says: 'wait',
      reason: 'Held',
      message: `It waits until the annotation ${ROLLOUT_ANNOTATION}=hold is removed.`,
    };
  if (opens <= now) return { says: 'nothing' };
  const message = `It waits for its window, which opens at ${new Date(opens).toISOString().replace('.000', '')}.`;
  return { says: 'wait', reason: 'OutsideWindow', message, until: opens };
}

/** Now, if the window is open. Undefined if it is malformed. One that passes midnight belongs to the day on which it opens. */
export function nextOpening(window: string, now: number): number | undefined {
  const [, dayList = '', ...times] =
    /^(\D*)(\d\d?):([0-5]\d)\s*[-–]\s*(\d\d?):([0-5]\d)\s*(?:UTC)?$/i.exec(window.trim()) ?? [];
  const [from, to] = [0, 2].map((at) => (Number(times[at]) * 60 + Number(times[at + 1])) * MINUTE_MS) as [
    number,
    number,
  ];
  const days = daysIn(dayList.trim());
  if (!days || !(from < DAY_MS && to <= DAY_MS) || from === to) return undefined;
  const length = to > from ? to - from : to + DAY_MS - from;
  for (let midnight = now - (now % DAY_MS) - DAY_MS; ; midnight += DAY_MS) {
    if (days.has(new Date(midnight).getUTCDay()) && now < midnight + from + length)
      return Math.max(now, midnight + from);
  }
}

/** `Sat`, `Sat,Sun` or `Mon-Fri`. None means every day. */
function daysIn(list: string): Set<number> | undefined {
  const dayOf = (word: string): number =>
    DAYS.findIndex((day) => word.length >= 3 && day.startsWith(word.toLowerCase()));
  const days = new Set<number>();
  for (const range of (list || 'Sun-Sat').split(',')) {
    const [first = -1, last = first, ...rest] = range.split(/[-–]/).map((word) => dayOf(word.trim()));
    if (first < 0 || last < 0 || rest.length > 0) return undefined;
    for (let step = 0; step <= (last - first + 7) % 7; step++) days.add((first + step) % 7);
  }
  return days;
}
