import { type Rewrites, timeOf, toStoredTime } from './ledger.ts';
import { dueAfter, isPending, type Moment } from './schedule.ts';

export const LOOPING = 'Looping';
/** Stands for every field, when objects are created again and again. */
export const WHOLE_OBJECT = '.';

const LOOP_AFTER_REWRITES = 8;
// Longer than a sweep's period, since a sweep that rolls pods every time is a loop too.
const FORGOTTEN_AFTER_MS = 30 * 60_000;
const FIRST_BACKOFF_MS = 5000;
const LONGEST_BACKOFF_MS = 15 * 60_000;
const MAX_FIELDS = 5;

interface Rewrite extends Pick<Rewrites, 'fields' | 'inputs' | 'rival'> {
  /** Something happened that explains it, as in a stepwise rollout. */
  isProgress: boolean;
}

/** Counts one more rewrite for an unchanged parent. */
export function countRewrite(previous: Rewrites | undefined, rewrite: Rewrite, moment: Moment): Rewrites {
  const { fields, inputs, rival, isProgress } = rewrite;
  const again = fields.filter((field) => previous?.fields.includes(field));
  const continues =
    previous && again.length > 0 && !isProgress && moment.now - timeOf(previous.at) < FORGOTTEN_AFTER_MS;
  const count = continues ? previous.count + 1 : 1;
  const at = toStoredTime(moment.now);
  const rewrites = { fields: (continues ? again : fields).slice(0, MAX_FIELDS), count, at, inputs, rival };
  if (count < LOOP_AFTER_REWRITES) return rewrites;
  const backoff = Math.min(FIRST_BACKOFF_MS * 2 ** (count - LOOP_AFTER_REWRITES), LONGEST_BACKOFF_MS);
  return { ...rewrites, until: toStoredTime(dueAfter(moment, backoff)) };
}

export const isBackingOff = (rewrites: Rewrites | undefined, now: number): boolean =>
  isPending(timeOf(rewrites?.until), now, LONGEST_BACKOFF_MS);

/** A loop whose backoff has passed without another rewrite is over. */
export const unlessOver = (rewrites: Rewrites | undefined, now: number): Rewrites | undefined =>
  rewrites?.until && !isBackingOff(rewrites, now) ? undefined : rewrites;

const SLOWED = 'Stillpoint has slowed down.';

export const CHURN_MESSAGE =
  `Children are created and pruned again and again. ${SLOWED} Either their names change each time, as with a ` +
  'timestamp, or two versions of the function are running';

export function describeLoop(subject: string, { fields, rival }: Rewrites): string {
  if (fields[0] === WHOLE_OBJECT) return `${subject} is deleted again and again. ${SLOWED} Stop what deletes it.`;
  const advice = rival
    ? `It is also set by "${rival}": stop that, or leave the field out of the function's result.`
    : 'The function returns another value each time, such as a timestamp: make it depend only on what it reads.';
  return `${subject}: ${fields.join(', ')} is rewritten again and again. ${SLOWED} ${advice}`;
}
