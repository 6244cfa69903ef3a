// What to apply now, what waits, and what to prune. It is pure, and is asked again as work gets done.
import { objectKey, qualifiedName } from '../../kube/objects.ts';
import { isBraked } from '../brake/brake.ts';
import type { ObservedChild } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { isVisible, ownershipOf } from '../observe/ownership.ts';
import { hasFinalizer } from '../parent/identity.ts';
import { CHILDREN, type ChildEntry } from '../parent/ledger.ts';
import { type Desired, isAmong } from '../render/desired.ts';
import { needsOwnerMended, obstacleOf, type PlannedChild, planChild } from './planned-child.ts';
import { isLingering, type Removal, staleObjects, withCompletion } from './stale.ts';

export interface Plan {
  observed: Observed;
  desired: Desired;
  now: number;
  children: ReadonlyMap<string, PlannedChild>;
  needsFinalizer: boolean;
  mendOwners: PlannedChild[];
  /** The children to ask the API server about next. */
  apply: PlannedChild[];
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
  const { fn, parent, brake } = observed;
  const all = desired.children.map((child) => planChild(observed, child));
  const children = new Map(all.map((child) => [child.desired.key, child]));
  const isChurning = isBraked(brake, CHILDREN, now);
  const { isComplete, isRepairOnly, invalid = [] } = desired;
  const failedGroups = new Set<string | undefined>(invalid.map(({ group }) => group));
  const isRepair = ({ entry, observed: live, isSameDesire }: PlannedChild): boolean =>
    live ? !!isSameDesire : !!entry;
  const mayGo = (child: PlannedChild): boolean =>
    !failedGroups.has(child.desired.options.group) &&
    !isBraked(brake, child.desired.key, now) &&
    !(isChurning && !child.entry && !child.observed) &&
    (!isRepairOnly || isRepair(child)) &&
    !obstacleOf(child, children);
  const unsettled = all.filter(({ isSettled }) => !isSettled);
  const busyGroups = new Set(unsettled.map((child) => child.desired.options.group));
  const isUndecided = (entry?: ChildEntry): boolean =>
    entry?.group === undefined ? invalid.length > 0 : failedGroups.has(entry.group) || isAmong(invalid, entry);
  const isBusy = (entry?: ChildEntry): boolean =>
    entry?.group === undefined ? busyGroups.size > 0 : busyGroups.has(entry.group);
  const isPruning = isComplete && !isRepairOnly && !isChurning;
  const mayPrune = (entry?: ChildEntry): boolean => isPruning && !isBusy(entry) && !isUndecided(entry);
  const stale = staleObjects(observed, desired, children).filter(({ entry }) => !isUndecided(entry));
  return {
    observed,
    desired,
    now,
    children,
    needsFinalizer: desired.children.some(({ needsFinalizer }) => needsFinalizer) && !hasFinalizer(fn, parent),
    mendOwners: all.filter(needsOwnerMended),
    apply: unsettled.filter(mayGo),
    stale,
    prune: stale.filter(({ entry }) => mayPrune(entry)),
    replaceable: stale.filter(({ action }) => isPruning && action === 'pruned'),
    mayPrune,
  };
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
