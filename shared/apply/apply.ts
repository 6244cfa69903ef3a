import type { ObjectClient } from '../kube/client.ts';
import type { LiveObject } from '../kube/objects.ts';
import type { Change } from './change.ts';
import { lostEmptyObject } from './custom-values.ts';
import { reorderingPatch } from './list-order.ts';
import { makeWay } from './recreate.ts';
import { invalidObject } from './refusal.ts';
import { prepare } from './repair.ts';
import { applyStatus } from './shared-status.ts';
import { createOnly, isRejection, updateOnly } from './write.ts';

/** Carries out a planned change, and returns the object as it now is. If it has moved since, the answer is 409. */
export async function applyChange(client: ObjectClient, change: Change): Promise<LiveObject> {
  if (change.action !== 'update' || !change.status) return applyContent(client, change);
  return applyStatus(client, change.status.isAlone ? change.live : await applyContent(client, change), change.status);
}

async function applyContent(client: ObjectClient, change: Change): Promise<LiveObject> {
  const { desired, manager } = change;
  if (change.action === 'none') return change.live;
  try {
    if (change.action !== 'update') {
      const object = change.action === 'recreate' ? await makeWay(client, desired, change.live) : desired;
      return await createOnly(client, object, { manager });
    }
    const { live } = await prepare(client, change);
    let stored = await updateOnly(client, desired, live, { manager });
    if (lostEmptyObject(desired, live, stored)) stored = await updateOnly(client, desired, stored, { manager });
    const moves = reorderingPatch(desired, stored);
    return moves.length > 0 ? await client.patchUnchanged(stored, moves, { manager }) : stored;
  } catch (error) {
    throw isRejection(error) ? invalidObject(desired, error) : error;
  }
}
