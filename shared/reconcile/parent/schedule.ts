// When a wait ends. Pure, so the clock and chance are arguments.

/** On Knative, a wait under this is an event, which keeps an instance up. A longer one lets the function scale to zero. */
export const LONG_WAIT_MS = 60_000;
export const LONGEST_RETRY_MS = 5 * 60_000;

const FIRST_RETRY_MS = 1000;
const SLACK = 0.2;
const LONGEST_SLACK_MS = 60_000;

export interface Moment {
  now: number;
  /** See `Controller.hasExactTimers`. */
  isExact?: boolean;
}

const roundUp = (time: number, step: number): number => Math.ceil(time / step) * step;
const wholeSeconds = (ms: number): number => Math.floor(ms / 1000) * 1000;

/**
 * A long wait is rounded up, by at most a fifth and never a minute, to a boundary that parents with the same wait share.
 * Three coarse steps make one wait plus that fifth, so a parent that has reached a coarse boundary stays on them. One
 * that cannot reach it takes a fine one, which shifts its phase, and is caught within three rounds.
 */
export function dueAfter({ now, isExact }: Moment, waitMs: number): number {
  const earliest = now + waitMs;
  if (isExact || waitMs < LONG_WAIT_MS) return earliest;
  if (waitMs * SLACK > LONGEST_SLACK_MS) return roundUp(earliest, LONGEST_SLACK_MS / 2);
  const coarse = roundUp(earliest, wholeSeconds(waitMs * 2 * SLACK));
  return coarse - earliest <= waitMs * SLACK ? coarse : roundUp(earliest, wholeSeconds(waitMs / 20));
}

/** Whether a due time is still to come, and soon enough for a wait that is asked for now. */
export const isPending = (due: number, now: number, waitMs: number): boolean =>
  now < due && due <= now + waitMs + Math.min(waitMs * SLACK, LONGEST_SLACK_MS) + 1000;

/** Doubles up to a cap. Short waits are jittered apart; long ones are rounded together, so that the function can sleep. */
export function retryWait(attempts: number, chance: number): number {
  const nominal = Math.min(FIRST_RETRY_MS * 2 ** (attempts - 1), LONGEST_RETRY_MS);
  return nominal < LONG_WAIT_MS ? Math.round(nominal * (1 + chance / 2)) : nominal;
}
