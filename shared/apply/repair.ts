import type { ObjectClient } from '../kube/client.ts';
import { KubeError } from '../kube/errors.ts';
import { sameJson } from '../kube/json.ts';
import { type LiveObject, type ManagedFieldsEntry, refOf } from '../kube/objects.ts';
import { type Repair, repairFor, type Update } from './change.ts';
import { differences } from './diff.ts';
import { contentOf } from './digest.ts';
import { planDrops } from './dropped-fields.ts';
import { withClientSideFields, withTakenFields } from './managed-fields.ts';
import { inPresentVersion } from './old-managed-fields.ts';
import { invalidObject } from './refusal.ts';
import { isRejection, updateOnly } from './write.ts';

// Mending one contradiction can bring the next to light.
const MAX_ROUNDS = 4;

/**
 * Carries out an update's repair and dry-runs the update again, so that what comes back needs only an apply.
 * If the update is refused after all, the object is put back as it was.
 */
export async function prepare(client: ObjectClient, update: Update): Promise<Update> {
  const { desired, manager } = update;
  let { live, repair } = update;
  for (let round = 1; repair; round++) {
    live = await carryOut(client, live, manager, repair);
    try {
      const preview = await updateOnly(client, desired, live, { manager, dryRun: true });
      const { takenFields } = await planDrops(client, { ...update, live }, preview);
      repair = takenFields.length > 0 && round < MAX_ROUNDS ? { takenFields } : undefined;
      if (!repair) return { ...update, live, repair, differences: differences(contentOf(live), contentOf(preview)) };
    } catch (error) {
      if (!isRejection(error)) throw error;
      const next = round < MAX_ROUNDS ? repairFor(error.causes, desired, live) : undefined;
      const isNew = next && !sameJson(next, repair);
      repair = next;
      if (isNew) continue;
      // A migration is not undone. It hid this refusal from the plan, so the next one can name it or get around it.
      if (update.repair?.migrate) throw new KubeError(error.method, 409, error.message);
      live = await restore(client, live, update);
      if (!update.repair?.takeOver) throw invalidObject(desired, error);
      // kubectl set something that cannot be removed, such as an immutable field. It stays kubectl's.
      return prepare(client, { ...update, live, repair: { ...update.repair, takeOver: false } });
    }
  }
  return update;
}

async function carryOut(client: ObjectClient, read: LiveObject, manager: string, repair: Repair): Promise<LiveObject> {
  let live = read;
  if (repair.migrate) live = await setManagedFields(client, live, inPresentVersion(live));
  const inherited = repair.takeOver && withClientSideFields(live, manager);
  if (inherited) live = await setManagedFields(client, live, inherited);
  if (repair.takenFields?.length)
    live = await setManagedFields(client, live, withTakenFields(live, manager, repair.takenFields));
  if (repair.emptying?.length) live = await client.patchUnchanged(live, repair.emptying, { manager });
  return live;
}

const setManagedFields = (client: ObjectClient, live: LiveObject, value: ManagedFieldsEntry[]): Promise<LiveObject> =>
  client.patchUnchanged(live, [{ op: 'add', path: '/metadata/managedFields', value }]);

async function restore(client: ObjectClient, live: LiveObject, { live: original }: Update): Promise<LiveObject> {
  const { status: _status, metadata: _metadata, ...content } = original;
  const { resourceVersion } = live.metadata;
  const wasEmptied = !sameJson(contentOf(live), contentOf(original));
  const refilled = wasEmptied ? await client.patch(refOf(live), { ...content, metadata: { resourceVersion } }) : live;
  return setManagedFields(client, refilled, original.metadata.managedFields ?? []);
}
