import type { Timer } from '../../dispatch/timer.ts';

/** What one reconcile leaves for the answer to its event. */
export interface Conclusion {
  /** A transient error whose retry nobody holds. If it `isRecorded`, a timer or the sweep will find it. */
  error?: { message: string; isRecorded: boolean };
  /** A timer that only a reply can carry. Of the events that merged into a reconcile, the first takes it. */
  timers: Timer[];
}

/** What the work of one event has come to. */
export interface EventResult {
  done: Conclusion[];
  /** Timers that came with the event and are not due yet. */
  carried?: Timer[];
  /** Where a sweep that ran out of time is to go on. */
  after?: string;
  /** For a source that asked, with its `epoch`, how long it may leave sweeps out. See `SweepPage.restsUntil`. */
  rest?: { epoch: string; until: number };
}
