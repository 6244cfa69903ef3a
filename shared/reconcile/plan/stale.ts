// What becomes of objects that are not desired. One is deleted only if it is known to be ours, and to be unwanted.
import { describe, kindKey, type ObjectRef, objectKey } from '../../kube/objects.ts';
import { type ObservedChild, RETAINED } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { ownershipOf } from '../observe/ownership.ts';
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
    const ownership = ownershipOf(observed, child, entry);
    const isOurs = ownership === 'child' || ownership === 'distant';
    const action = entry?.patch === 'released' ? 'released' : isOurs && fateOf(child, ownership === 'distant');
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
  return removals.filter(({ ref }) => !wanted.has(objectKey(ref)) && !desired.rollout?.inUse?.has(objectKey(ref)));
}

/** For a parent that is being deleted, or is no longer selected. */
export function removalsOnLeaving(observed: Observed, isOrphaning = false): Removal[] {
  const { deletionTimestamp, uid } = observed.parent.metadata;
  if (!deletionTimestamp) return removalsOf(observed, ({ keep }) => keep !== RETAINED && 'pruned');
  if (isOrphaning) {
    const removals = removalsOf(observed, ({ keep, parentName }) => keep !== RETAINED && !!parentName && 'orphaned');
    return removals.filter(({ action }) => action === 'orphaned');
  }
  // The garbage collector takes those with an owner reference, but all at once. Where order matters, those outside it
  // are ours too: the collector waits for our finalizer, and a claim that has its turn waits for their pods.
  const isOrdered = [...observed.inventory.values()].some(({ rank }) => rank);
  const isOursToPrune = ({ keep, parentName, controller }: ObservedChild): boolean =>
    parentName ? keep !== RETAINED : controller?.uid === uid && isOrdered;
  return removalsOf(observed, (child) => isOursToPrune(child) && 'pruned');
}

const rankOf = ({ inventory }: Observed, key: string): number => inventory.get(key)?.rank ?? 0;

/** Whether a child that came `after` another has been deleted, and has yet to go. */
export const isLingering = (observed: Observed, key: string): boolean =>
  !!observed.children.get(key)?.terminating && rankOf(observed, key) > 1;

/** Children go in the reverse of their `after` order, so that a finalizer still finds what its object came after. */
export function inDeletionOrder(observed: Observed, removals: Removal[]): { now: Removal[]; later: Removal[] } {
  const rankToPrune = ({ action, ref }: Removal): number =>
    action === 'pruned' ? rankOf(observed, objectKey(ref)) : 0;
  const lingering = [...observed.inventory.keys()].filter((key) => isLingering(observed, key));
  const highest = Math.max(...removals.map(rankToPrune), ...lingering.map((key) => rankOf(observed, key)));
  const waits = (removal: Removal): boolean => rankToPrune(removal) > 0 && rankToPrune(removal) < highest;
  return { now: removals.filter((removal) => !waits(removal)), later: removals.filter(waits) };
}

export function describeLingering(observed: Observed): string | undefined {
  const [, entry] = [...observed.inventory].find(([key]) => isLingering(observed, key)) ?? [];
  return entry && `${describe(entry)} is being deleted, and what it came after stays until it has gone.`;
}

/**
 * Whether an object whose parent does not exist was left behind by it. A restore brings children first, so it must be
 * the very object that the function applied. Generated values stay in any case, as no finalizer has let them go.
 */
export const isAbandoned = ({ origin, keep, terminating, controller, parentName }: ObservedChild): boolean =>
  origin === 'applied' && !keep && !terminating && !!(controller || parentName);
