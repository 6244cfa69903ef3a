// What becomes of objects that are not desired. One is deleted only if it is known to be ours, and to be unwanted.
import { kindKey, type ObjectRef, objectKey } from '../../kube/objects.ts';
import { type ObservedChild, RETAINED } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { isVisible, tieOf } from '../observe/ownership.ts';
import type { ChildEntry } from '../parent/ledger.ts';
import type { Desired } from '../render/desired.ts';

export interface Removal {
  action: 'pruned' | 'released' | 'orphaned';
  ref: ObjectRef;
  /** What the inventory must know of it once it has gone. */
  entry?: ChildEntry;
}

/** A Job may complete just before it is pruned. */
export const withCompletion = (entry: ChildEntry, child: ObservedChild | undefined): ChildEntry =>
  entry.running && child?.readiness.state === 'ready' ? { ...entry, running: undefined, finished: true } : entry;

function removalsOf(
  observed: Observed,
  fateOf: (child: ObservedChild, isDistant: boolean) => Removal['action'] | false,
): Removal[] {
  return [...observed.children].flatMap(([key, child]): Removal[] => {
    if (!child || child.terminating) return [];
    const entry = observed.inventory.get(key);
    const tie = tieOf(observed, child, entry);
    const isOurs = tie === 'child' || tie === 'distant';
    const action = entry?.patch === 'released' ? 'released' : isOurs && fateOf(child, tie === 'distant');
    return action ? [{ action, ref: child.ref, entry: entry && withCompletion(entry, child) }] : [];
  });
}

export function staleObjects(observed: Observed, desired: Desired, wanted: ReadonlyMap<string, unknown>): Removal[] {
  if (!desired.isComplete) return [];
  // A function that was not shown a child may have left it out for that very reason.
  const wasPassedOver = ({ ref }: ObservedChild): boolean => !!desired.liveKinds?.has(kindKey(ref));
  const removals = removalsOf(
    observed,
    (child, isDistant) => !child.keep && !(isDistant && wasPassedOver(child)) && 'pruned',
  );
  return removals.filter(({ ref }) => !wanted.has(objectKey(ref)));
}

/**
 * For a parent that is being deleted, or is no longer selected.
 * @param sawOrphanFinalizer An event showed it. The garbage collector removes it sooner than an instance starts.
 */
export function removalsOnLeaving(observed: Observed, sawOrphanFinalizer = false): Removal[] {
  const { deletionTimestamp, finalizers } = observed.parent.metadata;
  const isOrphaning = sawOrphanFinalizer || finalizers?.includes('orphan') || hasOrphanedChild(observed);
  if (!deletionTimestamp) return removalsOf(observed, ({ keep }) => keep !== RETAINED && 'pruned');
  // Those with an owner reference are left to the garbage collector.
  const isOursToRemove = ({ keep, parentName }: ObservedChild): boolean => keep !== RETAINED && !!parentName;
  const removals = removalsOf(observed, (child) => isOursToRemove(child) && (isOrphaning ? 'orphaned' : 'pruned'));
  return removals.filter(({ action }) => !isOrphaning || action === 'orphaned');
}

/** We applied it with an owner reference, and the garbage collector has taken that off. */
const hasOrphanedChild = (observed: Observed): boolean =>
  [...observed.children].some(
    ([key, child]) =>
      child?.origin === 'applied' &&
      !child.controller &&
      !child.parentName &&
      isVisible(observed, child, observed.inventory.get(key)),
  );

/**
 * Whether an object whose parent does not exist was left behind by it. A restore brings children first, so it must be
 * the very object that the function applied. Generated values stay in any case, as no finalizer has let them go.
 */
export const isAbandoned = ({ origin, keep, terminating, controller, parentName }: ObservedChild): boolean =>
  origin === 'applied' && !keep && !terminating && !!(controller || parentName);
