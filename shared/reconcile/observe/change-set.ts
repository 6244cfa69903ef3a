import { type LiveObject, type ObjectRef, objectKey } from '../../kube/objects.ts';
import type { Action, ChildEntry } from '../parent/ledger.ts';
import type { ObservedChild } from './child.ts';
import type { Observed } from './observe.ts';

/** What became of one object. */
export interface Step {
  ref: ObjectRef;
  /** Left out, the object was found to be as desired. */
  action?: Action['action'];
  fields?: string[];
  /** The other manager of those fields. */
  conflictingManager?: string;
  entry?: ChildEntry;
  /** As it is now. Both are left out for an object that is a child no more. */
  live?: LiveObject;
  child?: ObservedChild;
}

export interface Failure {
  error: unknown;
  ref?: ObjectRef;
  group?: string;
}

/** What was done, and what stopped the rest. */
export interface ChangeSet {
  steps: readonly Step[];
  failure?: Failure;
  /** Each stopped only its own group. */
  failedGroups?: readonly Failure[];
  /** Why children were put off, where only a dry run could tell. */
  waits?: readonly string[];
}

const SHOWN_FIELDS = 5;

export const actionsOf = (steps: readonly Step[]): Action[] =>
  steps.flatMap(({ action, ref: { kind, namespace, name }, fields }) =>
    action ? [{ action, kind, namespace, name, fields: fields?.slice(0, SHOWN_FIELDS) }] : [],
  );

/** What would be observed now. */
export function after(observed: Observed, steps: readonly Step[]): Observed {
  if (steps.length === 0) return observed;
  const [inventory, children] = [new Map(observed.inventory), new Map(observed.children)];
  for (const { ref, action, entry, child } of steps) {
    if (action !== 'deleted') children.set(objectKey(ref), child);
    if (entry) inventory.set(objectKey(ref), entry);
  }
  return { ...observed, inventory, children };
}
