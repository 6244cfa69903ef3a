// What the object in an event lets a reconcile do with fewer round trips. A false hint can cause no write.
import { liveDigest } from '../apply/digest.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import type { LiveObject, ObjectRef } from '../kube/objects.ts';
import { inReach, LIST_FROM } from './observe/observe.ts';
import type { Reader } from './observe/reader.ts';
import type { ParentName } from './parent/identity.ts';
import { parentKindOf } from './parent/parent-kind.ts';
import { parseLedger } from './parent/parse-ledger.ts';

export interface Hints {
  /** The children of a parent that has just been edited. */
  inventory?: readonly ObjectRef[];
  /** The digests of children that have just been created, if that is all the news. */
  creations?: readonly string[];
  /** A parent that has just been created. Only the function's own watch may give this one, since it is trusted. */
  newParent?: LiveObject;
}

export function hintsIn(operation: string, object: JsonObject): Hints {
  // Had anyone written to it since, if only to its status, it would have a second manager.
  if (operation === 'add' && recordsAt(object, ['metadata', 'managedFields']).length === 1)
    return { creations: [liveDigest(object as LiveObject)] };
  const { revision, children = [] } = parseLedger(valueAt(object, ['status', 'stillpoint'])) ?? {};
  const isEdit = operation === 'update' && revision !== String(valueAt(object, ['metadata', 'generation']));
  return isEdit && children.length < LIST_FROM ? { inventory: children } : {};
}

export const mergeHints = (earlier: Hints = {}, later: Hints = {}): Hints => ({
  inventory: later.inventory ?? earlier.inventory,
  creations: earlier.creations && later.creations && [...new Set([...earlier.creations, ...later.creations])],
});

/** Children that are read before their parent need no second read of it as a fence. Returns those that it read. */
export async function readAhead(
  fn: FunctionDefinition,
  reader: Reader,
  parent: ParentName,
  { inventory = [] }: Hints,
): Promise<ObjectRef[]> {
  const refs = inventory.flatMap((ref) => inReach(fn, parent, ref));
  await Promise.allSettled(refs.map((ref) => reader.get(ref)));
  return refs;
}

/** Whether the news is only of children that another instance has created, and has put on record since. */
export function isOnRecord(fn: FunctionDefinition, parent: LiveObject, { creations }: Hints): boolean {
  if (!creations || parent.metadata.deletionTimestamp) return false;
  const store = parentKindOf(fn);
  const { revision, children = [] } = store.ledgerOf(parent) ?? {};
  const recorded = new Set(children.map(({ receipt }) => receipt?.split('.')[1]));
  return revision === store.revisionOf(parent) && creations.every((created) => recorded.has(created));
}
