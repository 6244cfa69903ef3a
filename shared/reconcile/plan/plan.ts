// What to apply now, what waits, and what to prune. It is pure, and is asked again as work gets done.
import { usedByPods } from '../../apply/pod-uses.ts';
import { type ObjectRef, objectKey, qualifiedName } from '../../kube/objects.ts';
import { isBraked } from '../brake/brake.ts';
import { ADOPTION_REFUSED, adoptionRefusal } from '../observe/adoption.ts';
import { type ObservedChild, RETAINED } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { isVisible, ownershipOf } from '../observe/ownership.ts';
import { hasFinalizer, nameOf } from '../parent/identity.ts';
import { CHILDREN, type ChildEntry } from '../parent/ledger.ts';
import { type Desired, isAmong } from '../render/desired.ts';
import {
  contentDigest,
  failsAlone,
  needsOwnerMended,
  obstacleOf,
  type PlannedChild,
  planChild,
} from './planned-child.ts';
import { isLingering, type Removal, staleObjects, withCompletion } from './stale.ts';

export interface Plan {
  observed: Observed;
  desired: Desired;
  now: number;
  children: ReadonlyMap<string, PlannedChild>;
  /** Set if the parent is to get our finalizer, or has one that it does not need. */
  finalizer?: 'add' | 'remove';
  mendOwners: PlannedChild[];
  /** The children to ask the API server about next. */
  apply: PlannedChild[];
  /** Those that have gone, and are to be made again whichever other change is refused. */
  missing: PlannedChild[];
  stale: Removal[];
  /** Those of them that can go, each in its turn. */
  prune: Removal[];
  /** Those of them that may go ahead of their turn, to make way for a child. */
  replaceable: Removal[];
  /**
   * A stale object stays until every child of its group is as desired, since one that waits may be running on it.
   * One without a group waits for all of them, since any may hold its successor.
   */
  mayPrune(entry?: ChildEntry): boolean;
}

export function plan(observed: Observed, desired: Desired, now: number): Plan {
  const { brake } = observed;
  const all = desired.children.map((child) => planChild(observed, child));
  const children = new Map(all.map((child) => [child.desired.key, child]));
  const isChurning = isBraked(brake, CHILDREN, now);
  const { isComplete, isRepairOnly, invalid = [] } = desired;
  const failedGroups = new Set<string | undefined>(invalid.map(({ group }) => group));
  const isAllowed = (child: PlannedChild): boolean =>
    !isBraked(brake, child.desired.key, now) && (!isRepairOnly || isRepair(child));
  const mayGo = (child: PlannedChild): boolean =>
    isAllowed(child) &&
    !failedGroups.has(child.desired.options.group) &&
    !(isChurning && !child.entry && !child.observed) &&
    !obstacleOf(child, children);
  const isMissing = ({ desired: { options, after }, entry, observed: live }: PlannedChild): boolean =>
    !!entry && !live && !options.patch && after.every((key) => children.get(key)?.readiness.state === 'ready');
  const unsettled = all.filter(({ isSettled }) => !isSettled);
  const busyGroups = new Set(
    unsettled.filter((child) => !failsAlone(child)).map((child) => child.desired.options.group),
  );
  const isUndecided = (entry?: ChildEntry): boolean =>
    entry?.group === undefined ? invalid.length > 0 : failedGroups.has(entry.group) || isAmong(invalid, entry);
  const isBusy = (entry?: ChildEntry): boolean =>
    entry?.group === undefined ? busyGroups.size > 0 : busyGroups.has(entry.group);
  const isPruning = isComplete && !isRepairOnly && !isChurning;
  const inUse = new Set(all.flatMap(usedOnlyWhileHeld));
  const isInUse = (ref?: ObjectRef): boolean => !!ref && inUse.has(objectKey(ref));
  const mayPrune = (entry?: ChildEntry): boolean =>
    isPruning && !isBusy(entry) && !isUndecided(entry) && !isInUse(entry);
  const stale = staleObjects(observed, desired, children).filter(
    ({ ref, entry }) => !isUndecided(entry) && !isInUse(ref),
  );
  return {
    observed,
    desired,
    now,
    children,
    finalizer: finalizerChange(observed, all, mayPrune() && stale.length === 0),
    mendOwners: all.filter(needsOwnerMended),
    apply: unsettled.filter(mayGo),
    missing: unsettled.filter((child) => isMissing(child) && isAllowed(child) && !child.refusal),
    stale,
    prune: stale.filter(({ entry }) => mayPrune(entry)),
    replaceable: stale.filter(({ action }) => isPruning && action === 'pruned'),
    mayPrune,
  };
}

/** What the function has left out because the new pods do without it, though the held ones cannot. */
function usedOnlyWhileHeld({ desired, observed }: PlannedChild): string[] {
  if (!desired.hold) return [];
  const stillUsed = usedByPods(desired.object);
  return observed?.uses?.filter((key) => !stillUsed?.includes(key)) ?? [];
}

/** Whether writing it would only put back what was there. */
export const isRepair = ({ desired, entry, observed, isSameDesire }: PlannedChild): boolean =>
  observed ? !!isSameDesire : !!entry && entry.content === contentDigest(desired);

/** @param isTidy No other child is left that the parent would have to clean up after. */
function finalizerChange(observed: Observed, all: PlannedChild[], isTidy: boolean): Plan['finalizer'] {
  const { fn, parent, children, forbidden } = observed;
  // A patch has nothing to release until its object exists.
  const isNeeded = all.some(
    ({ desired, observed: live }) => desired.needsFinalizer && (live || !desired.options.patch),
  );
  if (!hasFinalizer(fn, parent)) return isNeeded ? 'add' : undefined;
  const isLeftToUs = (child?: ObservedChild): boolean =>
    !!child && (child.terminating || (!!child.parentName && child.keep !== RETAINED));
  return isNeeded || fn.finalize || !isTidy || forbidden.size > 0 || [...children.values()].some(isLeftToUs)
    ? undefined
    : 'remove';
}

/** Why each child is refused. Those that need consent to their adoption share one error, so that one command gives it. */
export function refusalsOf({ observed, children }: Plan): { ref: ObjectRef; error: Error }[] {
  const all = [...children.values()];
  const needsConsent = ({ refusal }: PlannedChild): boolean => refusal?.reason === ADOPTION_REFUSED;
  const [first, ...others] = all.filter(needsConsent).flatMap((child) => child.observed ?? []);
  const shared = first && adoptionRefusal(nameOf(observed.parent), [first, ...others]);
  return all.flatMap((child) => {
    const error = needsConsent(child) ? shared : child.refusal;
    return error ? { ref: child.desired.ref, error } : [];
  });
}

/** The children that are not desired, and that the function can see. */
export const undesiredChildren = ({ observed, children }: Plan): ObservedChild[] =>
  [...observed.children].flatMap(([key, child]) =>
    child && !children.has(key) && isVisible(observed, child, observed.inventory.get(key)) ? child : [],
  );

// About 25 KB of status.
const MAX_FINISHED = 500;

/** The inventory to store, and the run-once Jobs that have left it. */
export function inventoryOf(current: Plan): { children: ChildEntry[]; finished: string[] } {
  const { observed, children, stale, mayPrune } = current;
  const pending = new Set(stale.map(({ ref }) => objectKey(ref)));
  const usedByEffect = new Set(
    observed.ledger.effect?.reads?.map(({ name = '', ...read }) => objectKey({ ...read, name })),
  );
  const stays = (entry: ChildEntry): boolean =>
    !mayPrune(entry) ||
    pending.has(objectKey(entry)) ||
    !!current.desired.rollout?.inUse?.has(objectKey(entry)) ||
    observed.forbidden.has(objectKey(entry)) ||
    isLingering(observed, objectKey(entry)) ||
    (!!entry.generated && usedByEffect.has(objectKey(entry)));
  const undesired = [...observed.inventory]
    .filter(([key]) => !children.has(key))
    .map(([key, entry]) => withCompletion(entry, observed.children.get(key)));
  const discovered = undesiredChildren(current)
    .filter((child) => !observed.inventory.has(objectKey(child.ref)) && !child.terminating && !child.keep)
    .filter((child) => ownershipOf(observed, child) === 'child')
    .map(({ ref }) => ref);
  const entries = [
    ...[...children.values()].flatMap(({ entry }) => entry ?? []),
    ...undesired.filter(stays),
    ...discovered,
  ];
  const left = undesired.filter((entry) => entry.finished && !stays(entry)).map(qualifiedName);
  return {
    children: entries.sort((a, b) => (objectKey(a) < objectKey(b) ? -1 : 1)),
    finished: [...new Set([...(observed.ledger.finished ?? []), ...left])].slice(-MAX_FINISHED),
  };
}
