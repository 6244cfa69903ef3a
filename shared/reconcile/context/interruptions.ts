// What can end a reconcile without saying anything about its parent.
import { setMaxListeners } from 'node:events';
import { hasCode, KubeError } from '../../kube/errors.ts';

/** Something changed under a pass, so it starts again from a fresh read. */
export class Conflict extends Error {
  override name = 'Conflict';
}

/** The work is another instance's. */
export class Unavailable extends Error {
  override name = 'Unavailable';
}

/** Why a reconcile's signal is aborted. It has the name that `AbortSignal.timeout` would give it. */
export class OutOfTime extends Error {
  override name = 'TimeoutError';
}

export const isConflict = (error: unknown): boolean => error instanceof Conflict || hasCode(error, 409);

/** After a read that failed we know nothing new, so nothing is written. A missing right is news. */
export const isInterruption = (error: unknown): boolean =>
  isConflict(error) ||
  error instanceof Unavailable ||
  (error instanceof KubeError && error.method === 'GET' && error.transient && error.code !== 403);

export async function withDeadline<Value>(ms: number, work: (signal: AbortSignal) => Promise<Value>): Promise<Value> {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const message = `The reconcile did not finish within ${ms / 1000} s. Find what hangs, or raise settings.timeout.`;
  const timer = setTimeout(() => controller.abort(new OutOfTime(message)), ms);
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
  }
}
