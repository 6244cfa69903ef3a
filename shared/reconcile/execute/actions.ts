// Each thing that can be done to one child.
import { allocationsOf, nodePortsOf, vacateNodePort } from '../../apply/allocations.ts';
import { applyChange } from '../../apply/apply.ts';
import type { Change } from '../../apply/change.ts';
import { receiptFor } from '../../apply/digest.ts';
import { rivalManager } from '../../apply/managed-fields.ts';
import { conditionsIn } from '../../apply/merge-status.ts';
import { applyStatus, type StatusIntent } from '../../apply/shared-status.ts';
import { isRejection, updateOnly } from '../../apply/write.ts';
import { PARENT_ANNOTATION } from '../../definition/names.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { formatPath, toPointer, valueAt } from '../../kube/json.ts';
import { controllerOf, describe, type LiveObject, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Step } from '../observe/change-set.ts';
import { observeChild, withChildId } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { managerFor } from '../parent/identity.ts';
import type { Plan } from '../plan/plan.ts';
import { entryFor, type PlannedChild } from '../plan/planned-child.ts';
import type { Removal } from '../plan/stale.ts';
import { type DesiredChild, observeOptionsFor } from '../render/desired.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';
import type { Predecessor } from './handover.ts';
import { despiteStatusWrites } from './journal.ts';
import { ensureWitness } from './witness.ts';

export async function applyChild(
  client: ObjectClient,
  child: PlannedChild,
  change: Change,
  isHeld = false,
): Promise<Step> {
  const { ref, object, options } = child.desired;
  const desired = options.patch ? change.desired : withChildId(change.desired);
  const live = await despiteStatusWrites(client, change.live, (read) =>
    applyChange(client, { ...change, desired, live: read } as Change),
  );
  const observed = observeChild(live, observeOptionsFor(child.desired));
  const types = options.patch ? conditionsIn(object.status).map(({ type }) => type) : [];
  const conditions = types.length > 0 ? types : undefined;
  const stored = { receipt: receiptFor(object, observed), conditions, held: isHeld || undefined };
  const step = { ref, live, child: observed, entry: entryFor(child.desired, observed.readiness, stored) };
  if (change.action === 'none') return step;
  if (change.action === 'create') return { action: 'created', ...step };
  if (change.action === 'update' && !options.patch && !child.observed?.functionName)
    return { ...step, action: 'adopted' };
  const paths = change.differences.map(({ path }) => path);
  const conflictingManager = paths.map((path) => rivalManager(change.live, path, change.manager)).find(Boolean);
  return { action: `${change.action}d`, fields: paths.map(formatPath), conflictingManager, ...step };
}

/** See `needsOwnerMended`. Where an apply follows, it adds the reference, so that a later one can remove it again. */
export async function mendOwner(client: ObjectClient, observed: Observed, child: DesiredChild): Promise<Step> {
  const { ref, object, options } = child;
  const live = await despiteStatusWrites(client, (await observed.reader.get(ref)) as LiveObject, (read) => {
    const others = read.metadata.ownerReferences?.filter(({ controller }) => !controller) ?? [];
    const value = options.runOnce ? [...others, controllerOf(object)] : others;
    const manager = managerFor(observed.fn, observed.parent);
    return client.patchUnchanged(read, [{ op: 'add', path: '/metadata/ownerReferences', value }], { manager });
  });
  return { ref, live, child: observeChild(live, observeOptionsFor(child)), action: 'adopted' };
}

export async function remove(client: ObjectClient, { fn, parent, reader }: Observed, removal: Removal): Promise<Step> {
  await despiteStatusWrites(client, (await reader.get(removal.ref)) as LiveObject, async (live): Promise<unknown> => {
    switch (removal.action) {
      case 'pruned':
        return client.delete(live);
      case 'orphaned': {
        // The annotation stands in for an owner reference.
        const path = toPointer(['metadata', 'annotations', PARENT_ANNOTATION]);
        return client.patchUnchanged(live, [{ op: 'remove', path }], { manager: managerFor(fn, parent) });
      }
      case 'released':
        return release(client, live, {
          wanted: {},
          manager: managerFor(fn, parent, true),
          ownsLists: live.metadata.uid === parent.metadata.uid && !removal.entry?.merged,
          ourConditions: removal.entry?.conditions,
        });
    }
  });
  // A finalizer may keep it, and what it came after must then wait.
  const lingering = removal.action === 'pruned' && (removal.entry?.rank ?? 0) > 1 && (await client.get(removal.ref));
  return { ...removal, child: lingering ? observeChild(lingering) : undefined };
}

/** A child that garbage collection cannot reach needs our finalizer on the parent first, and a witness beside that. */
export async function secureCleanUp(
  parentWriter: Pick<ParentWriter, 'setFinalizer'>,
  client: ObjectClient,
  observed: Observed,
  children: readonly DesiredChild[],
): Promise<void> {
  const isBeyondReach = ({ object, options }: DesiredChild): boolean =>
    !options.patch && !options.retain && !controllerOf(object);
  if (!children.some(isBeyondReach)) return;
  await parentWriter.setFinalizer(true);
  await ensureWitness(client, observed);
}

/** Prunes a predecessor, or moves it from the node ports that it frees. */
export async function makeWay(client: ObjectClient, plan: Plan, predecessor: Predecessor): Promise<Step> {
  const { observed, children } = plan;
  const { ref, removal, child, frees } = predecessor;
  if (removal) {
    await remove(client, observed, removal);
    // A finalizer may keep it, and with it all that it holds.
    const lingering = await client.get(ref);
    return { ...removal, child: lingering && observeChild(lingering) };
  }
  const avoided = [...children.values()].flatMap(({ desired }) => allocationsOf(desired.object));
  const options = { avoided, manager: managerFor(observed.fn, observed.parent) };
  let live = (await observed.reader.get(ref)) as LiveObject;
  for (const port of frees) {
    live = await despiteStatusWrites(client, live, (read) => vacateNodePort(client, read, Number(port), options));
    if (nodePortsOf(live).includes(port)) throw new PermanentError(`${describe(ref)} does not give up port ${port}.`);
  }
  const moved = observeChild(live, child && observeOptionsFor(child.desired));
  return { ref, live, child: moved, action: 'updated', fields: ['spec.ports'] };
}

/** An apply with no fields gives up all of ours. Those that the object cannot do without stay. */
async function release(client: ObjectClient, live: LiveObject, intent: StatusIntent): Promise<void> {
  const { manager } = intent;
  const { apiVersion, kind, ...metadata } = refOf(live);
  const unlessRejected = (error: unknown): undefined => {
    if (!isRejection(error)) throw error;
  };
  const released = await updateOnly(client, { apiVersion, kind, metadata }, live, { manager }).catch(unlessRejected);
  await applyStatus(client, released ?? live, intent).catch(unlessRejected);
}

/** Gives finished run-once Jobs their TTL. Call it only once their completion is stored. */
export async function startTtls(
  client: ObjectClient,
  { fn, parent, reader }: Observed,
  jobs: readonly DesiredChild[],
): Promise<void> {
  await inParallel(jobs, async ({ ref, ttl }) => {
    const live = await reader.get(ref);
    if (!live || valueAt(live, ['spec', 'ttlSecondsAfterFinished']) !== undefined) return;
    const operation = { op: 'add', path: '/spec/ttlSecondsAfterFinished', value: ttl } as const;
    await client.patchUnchanged(live, [operation], { manager: managerFor(fn, parent) });
  });
}
