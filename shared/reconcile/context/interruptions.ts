// What can end a reconcile without saying anything about its parent.
import { hasCode, KubeError } from '../../kube/errors.ts';

/** What a pass relied on has changed, or may have, so it starts again with reads from the API server. */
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
