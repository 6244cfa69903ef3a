// Slows down whatever is rewritten again and again for an unchanged parent. It is pure, and knows subjects only by key.
import { type Brake, CHILDREN, type Rewrites, STATUS, timeOf, toStoredTime } from '../parent/ledger.ts';
import { dueAfter, isPending, type Moment } from '../parent/schedule.ts';

export const LOOPING = 'Looping';
/** Stands for every field, when objects are created again and again. */
export const WHOLE_OBJECT = '.';
/** Stands for the reason why a parent is not Synced. */
export const OUTCOME = 'outcome';

const LOOP_AFTER_REWRITES = 8;
// Longer than a sweep's period, since a sweep that rolls pods every time is a loop too.
const FORGOTTEN_AFTER_MS = 30 * 60_000;
const FIRST_BACKOFF_MS = 5000;
const LONGEST_BACKOFF_MS = 15 * 60_000;
const SHORTEST_QUIET_MS = 60_000;
const MAX_FIELDS = 5;

export interface Rewrite extends Pick<Rewrites, 'fields' | 'inputs' | 'rival' | 'varies'> {
  /** A child's `objectKey`, `CHILDREN` or `STATUS`. */
  subject: string;
  /** Something happened that explains it, as in a stepwise rollout. */
  isProgress: boolean;
}

const backoffFor = (count: number): number =>
  Math.min(FIRST_BACKOFF_MS * 2 ** (count - LOOP_AFTER_REWRITES), LONGEST_BACKOFF_MS);

/** A loop is over once it has let its backoff pass, and as long again. */
function isForgotten({ count, at }: Rewrites, now: number): boolean {
  const backoff = backoffFor(count);
  const lifetime = count < LOOP_AFTER_REWRITES ? FORGOTTEN_AFTER_MS : backoff + Math.max(backoff, SHORTEST_QUIET_MS);
  return now - timeOf(at) >= lifetime;
}

function counted(previous: Rewrites | undefined, rewrite: Rewrite, moment: Moment): Rewrites {
  const { subject: _subject, isProgress, fields, ...evidence } = rewrite;
  const again = fields.filter((field) => previous?.fields.includes(field));
  const continues = previous && again.length > 0 && !isProgress && !isForgotten(previous, moment.now);
  const count = continues ? previous.count + 1 : 1;
  return {
    ...evidence,
    fields: (continues ? again : fields).slice(0, MAX_FIELDS),
    count,
    at: toStoredTime(moment.now),
    until: count < LOOP_AFTER_REWRITES ? undefined : toStoredTime(dueAfter(moment, backoffFor(count))),
  };
}

export const withRewrites = (brake: Brake, rewrites: readonly Rewrite[], moment: Moment): Brake => ({
  ...brake,
  ...Object.fromEntries(rewrites.map((one) => [one.subject, counted(brake[one.subject], one, moment)])),
});

export const isBraked = (brake: Brake, subject: string, now: number): boolean =>
  isPending(timeOf(brake[subject]?.until), now, LONGEST_BACKOFF_MS);

/** Without the waits that have ended. Their counts stay, since two instances may not both have had their turn. */
export const released = (brake: Brake, now: number): Brake =>
  Object.fromEntries(
    Object.entries(brake).map(([subject, rewrites]) => [
      subject,
      isBraked(brake, subject, now) ? rewrites : { ...rewrites, until: undefined },
    ]),
  );

/** For each subject, the later count. Of two that are as late, the first stands. */
export const latestOf = (first: Brake, second: Brake): Brake => ({
  ...second,
  ...Object.fromEntries(
    Object.entries(first).filter(([subject, { at }]) => !second[subject] || timeOf(second[subject].at) <= timeOf(at)),
  ),
});

const SLOWED = 'Stillpoint has slowed down.';

/** @param name Of the object that is rewritten. */
export function describeLoop(brake: Brake, subject: string, name: string): string {
  const { fields = [], rival } = brake[subject] ?? {};
  if (subject === CHILDREN) {
    return (
      `Children are created and pruned again and again. ${SLOWED} Either their names change each time, as with a ` +
      'timestamp, or two versions of the function are running'
    );
  }
  if (subject === STATUS && fields.includes(OUTCOME)) {
    return (
      `${name} fails and recovers again and again, or something removes what Stillpoint stores on it. ${SLOWED} ` +
      'If one instance fails where another succeeds, their logs say why.'
    );
  }
  if (fields[0] === WHOLE_OBJECT) return `${name} is deleted again and again. ${SLOWED} Stop what deletes it.`;
  const advice = rival
    ? `It is also set by "${rival}": stop that, or leave the field out of the function's result.`
    : 'The function returns another value each time, such as a timestamp, or its own write changes what it asks for.';
  return `${name}: ${fields.join(', ')} is rewritten again and again. ${SLOWED} ${advice}`;
}
