// Our fields and conditions in the status of someone else's object.
import { PermanentError } from '../definition/permanent-error.ts';
import type { ObjectClient, PatchOperation } from '../kube/client.ts';
import { hasCode, KubeError } from '../kube/errors.ts';
import { isRecord, type JsonObject, sameJson, toPointer, valueAt } from '../kube/json.ts';
import { describe, type LiveObject, refOf } from '../kube/objects.ts';
import { type Difference, differences } from './diff.ts';
import { mergeStatus } from './merge-status.ts';
import { invalidObject } from './refusal.ts';
import { statusOwners } from './status-owners.ts';
import { isRejection } from './write.ts';

export interface StatusIntent {
  /** Empty, it gives up all that is ours. */
  wanted: JsonObject;
  manager: string;
  /** The status that the function may have made `wanted` from. */
  read?: unknown;
  /** The lists that we wrote hold nobody else's entries. */
  ownsLists?: boolean;
  /** The types of the conditions that we set last. */
  ourConditions?: string[];
}

/** Only the fields that change, so that others' values are not sent back through JavaScript's numbers. */
function patchFor(live: LiveObject, intent: StatusIntent): PatchOperation[] {
  const { wanted, manager, ownsLists, ourConditions } = intent;
  const stored = isRecord(live.status) ? live.status : {};
  const owners = statusOwners(live, manager);
  // Whoever wrote a list without keys last owns all of it, others' entries included, so such a list is never removed.
  const isUnkeyed = ([key, value]: [string, unknown]): boolean =>
    key !== 'conditions' && Array.isArray(value) && sameJson(owners.ours[`f:${key}`], {});
  const kept = ownsLists ? {} : Object.fromEntries(Object.entries(stored).filter(isUnkeyed));
  const merged = mergeStatus(stored, { ...kept, ...wanted }, { ...owners, ourConditions }, Date.now());
  const changed = Object.keys({ ...stored, ...merged }).filter((key) => !sameJson(stored[key], merged[key]));
  if (changed.length > 0 && !isRecord(live.status)) return [{ op: 'add', path: '/status', value: merged }];
  return changed.map((key) => ({
    op: merged[key] === undefined ? 'remove' : 'add',
    path: toPointer(['status', key]),
    value: merged[key],
  }));
}

/** The server may add defaults and drop zeros, so where the merge differs, a dry run decides. */
export async function planStatus(client: ObjectClient, live: LiveObject, intent: StatusIntent): Promise<Difference[]> {
  const patch = patchFor(live, intent);
  if (patch.length === 0) return [];
  const options = { manager: intent.manager, subresource: 'status', strict: true, dryRun: true };
  // Laid over the status as it was read, so that a write by someone else meanwhile makes no difference.
  const reset: PatchOperation = { op: 'add', path: '/status', value: live.status ?? {} };
  const preview = await client.patch(refOf(live), [reset, ...patch], options).catch(async (error: unknown) => {
    if (!hasCode(error, 404)) throw isRejection(error) ? invalidObject(live, error) : error;
    if (!(await client.get(refOf(live)))) throw new KubeError('PATCH', 409, error.message);
    throw new PermanentError(`${describe(refOf(live))} has no status subresource. Leave its status out.`, {
      reason: 'Invalid',
    });
  });
  return differences(live.status ?? {}, preview.status ?? {}, ['status']);
}

export async function applyStatus(client: ObjectClient, live: LiveObject, intent: StatusIntent): Promise<LiveObject> {
  // A list that controllers share, such as a route's `parents`, is written whole, from what the function saw of it.
  const hasMoved = (key: string): boolean =>
    key !== 'conditions' && !sameJson(valueAt(intent.read, [key]), valueAt(live.status, [key]));
  if (Object.keys(intent.wanted).some(hasMoved))
    throw new KubeError('PATCH', 409, `The status of ${describe(refOf(live))} has changed.`);
  const patch = patchFor(live, intent);
  return patch.length === 0
    ? live
    : client.patchUnchanged(live, patch, { manager: intent.manager, subresource: 'status' });
}
