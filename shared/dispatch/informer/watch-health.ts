import { hasCode, MissingKindError } from '../../kube/errors.ts';
import { explainError, type Instance } from '../instance.ts';
import type { WatchSpec } from './watch-specs.ts';

/** How one watch is faring. It logs each trouble once. */
export class WatchHealth {
  readonly spec: WatchSpec;
  /** Why it has not synced, or is refused. An API server that is away for a while does not count. */
  problem: string | undefined;
  isForbidden = false;
  /** Its kind is not served. That is no problem, since only the parents that want such a kind fail for it. */
  isUninstalled = false;
  readonly #instance: Pick<Instance, 'controller' | 'log'>;
  #logged = '';

  constructor(spec: WatchSpec, instance: Pick<Instance, 'controller' | 'log'>) {
    this.spec = spec;
    this.problem = `The watch of ${spec.type.kind} has not synced.`;
    this.#instance = instance;
  }

  onSynced(): void {
    if (this.#logged) this.#instance.log({ level: 'info', message: `Watching ${this.spec.type.kind}.` });
    this.#logged = '';
    this.problem = undefined;
    this.isForbidden = false;
    this.isUninstalled = false;
  }

  onError(error: unknown): void {
    // An old resourceVersion is routine, and is mended by a new list.
    if (hasCode(error, 410)) return;
    const message = explainError(this.#instance.controller, error);
    const isMissing = error instanceof MissingKindError;
    this.isForbidden = hasCode(error, 403);
    this.isUninstalled = isMissing && this.spec.role !== 'parents';
    if (message !== this.#logged) this.#instance.log({ level: this.isForbidden ? 'error' : 'warn', message });
    this.#logged = message;
    if (this.isUninstalled) this.problem = undefined;
    else if (this.problem || isMissing || this.isForbidden) this.problem = message;
  }
}

/** A namespace that is deleted takes its Roles along. That does not count while there are others to serve. */
export function firstProblem(watches: readonly WatchHealth[]): string | undefined {
  const closed = new Set(watches.flatMap(({ spec, isForbidden }) => (isForbidden && spec.namespace) || []));
  const hasOthers = watches.some(({ spec: { namespace } }) => namespace && !closed.has(namespace));
  return watches.find(({ spec, problem, isForbidden }) => problem && !(hasOthers && isForbidden && spec.namespace))
    ?.problem;
}
