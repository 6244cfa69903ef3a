// The fourth step: dry runs and writes. It never throws: a failure comes back with what was done before it.
import { setTimeout as sleep } from 'node:timers/promises';
import { inWaves, waveOf } from '../../apply/order.ts';
import type { Change } from '../../apply/plan.ts';
import { prepare } from '../../apply/repair.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type LiveObject, type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { after, type ChangeSet } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import type { ClusterReader } from '../observe/reader.ts';
import type { ParentWriter } from '../parent/writer.ts';
import { entryFor, type PlannedChild } from '../plan/children.ts';
import { type Plan, plan, touchesUnrecorded } from '../plan/plan.ts';
import type { Removal } from '../plan/stale.ts';
import { applyIfAlone } from './alone.ts';
import { dryRun, intentOf, isRefused, type Trial } from './dry-run.ts';
import { despiteStatusWrites, Journal } from './journal.ts';
import { describeWait, nextMove, type Passed } from './next-move.ts';
import { applyChild, makeWay, mendOwner, remove } from './writes.ts';

/** What one pass reads and writes through. */
export interface Access {
  /** Stops at the reconcile's deadline. The writer's own client does not, so that a timeout can still be recorded. */
  client: KubeClient;
  reader: ClusterReader;
  writer: ParentWriter;
}

// The API server takes a moment to go by a new CRD or role, as a quota or a webhook does to miss what was pruned.
const PROPAGATION_WAITS_MS = [50, 200, 750, 2000];

export function execute(access: Access, first: Plan): Promise<ChangeSet> {
  const { observed, desired, now } = first;
  const groupOf = (ref: ObjectRef): string | undefined =>
    (first.children.get(objectKey(ref))?.desired.options ?? observed.inventory.get(objectKey(ref)))?.group;
  return Journal.of(async (journal) => {
    const replan = (): Plan => (journal.steps.length > 0 ? plan(after(observed, journal.steps), desired, now) : first);
    for (const { desired: child, refusal } of first.children.values()) if (refusal) journal.fail(child.ref, refusal);
    if (touchesUnrecorded(first)) await access.writer.assertInstalled();
    if (first.needsFinalizer) await access.writer.setFinalizer(true);
    await mendOwners(access, first, journal);
    await applyIfAlone(access.client, access.writer, replan(), journal);

    let current = replan();
    for (let deferred: ReadonlySet<string> | undefined = new Set<string>(); deferred; current = replan()) {
      const batch = current.apply.filter((child) => !journal.isBlocked(child.desired.ref));
      if (batch.length === 0) break;
      deferred = await applyBatch(access, current, batch, deferred, journal);
    }
    await removeAll(access, current.observed, current.prune, journal);
    // The function chose them by a state that our writes have just ended. Their events bring it back to choose again.
    const isUnchanged = !journal.steps.some(({ action }) => action) && !desired.isRepairOnly;
    if (isUnchanged && current.apply.length === 0) await deleteAsked(access, desired.deletions ?? [], journal);
  }, groupOf);
}

export const executeRemovals = (access: Access, observed: Observed, removals: Removal[]): Promise<ChangeSet> =>
  Journal.of((journal) => removeAll(access, observed, removals, journal));

/** The objects have been read by now, so an older spec or release finds out here that it must not write. */
async function fence({ writer }: Access): Promise<void> {
  await writer.confirm();
  await writer.claim();
}

async function mendOwners(access: Access, { observed, mendOwners: children }: Plan, journal: Journal): Promise<void> {
  if (children.length === 0) return;
  await fence(access);
  await journal.each(
    children.map(({ desired }) => desired),
    async (child) => {
      const step = await mendOwner(access.client, observed, child);
      access.reader.remember(step.live as LiveObject);
      return step;
    },
  );
}

/**
 * Every change is dry-run before any is written. Returns the keys of the children that had to wait for others, or
 * undefined if nothing more can be done for now.
 * @param deferred Those keys from the batch before.
 */
async function applyBatch(
  access: Access,
  current: Plan,
  batch: PlannedChild[],
  deferred: ReadonlySet<string>,
  journal: Journal,
): Promise<Set<string> | undefined> {
  const trials = await tryBatch(access, current, batch, deferred);
  for (const trial of trials) if (isRefused(trial)) journal.fail(trial.ref, trial.error);
  for (const { ref, error, waitsFor } of trials.toSorted((a, b) => waveOf(a.ref) - waveOf(b.ref))) {
    if (!waitsFor?.every(({ desired }) => journal.isBlocked(desired.ref))) continue;
    // All that it waits for has met a conflict, or has failed.
    journal.stopAtConflict();
    journal.fail(ref, error);
  }
  const open = trials.filter(({ ref }) => !journal.isBlocked(ref));
  const { going, makingWay } = nextMove(open, (ref) => journal.isBlocked(ref));
  const waiting = open.filter(({ change }) => !change);
  if (going.length + makingWay.length === 0) {
    journal.waits.push(...waiting.map(describeWait));
    return undefined;
  }
  if (makingWay.length > 0) await fence(access);
  await journal.each(makingWay, async (predecessor) => {
    const step = await makeWay(access.client, current, predecessor);
    if (step.live) access.reader.remember(step.live);
    return step;
  });
  await applyAll(access, current.observed, going, journal);
  return new Set(waiting.map(({ child }) => child.desired.key));
}

async function applyAll(access: Access, observed: Observed, going: Passed[], journal: Journal): Promise<void> {
  const { client, writer } = access;
  if (going.some(({ change }) => change.action !== 'none')) await writer.claim();
  await recordPatches(access, observed, going, journal);
  // A repair can still end in a refusal, so all of them come before the first apply.
  const prepared: Passed[] = [];
  for (const { ref, child, change } of going) {
    const ready = await prepareChange(client, change).catch((error: unknown) => journal.fail(ref, error));
    if (ready) prepared.push({ ref, child, change: ready });
  }
  for (const wave of inWaves(prepared, ({ ref }) => ref)) {
    await journal.each(wave, ({ child, change }) => applyChild(client, child, change));
    // What turns out to exist may be someone else's, as a Namespace may, and then nothing must be put into it.
    if (wave.some(({ ref, change }) => change.action === 'create' && journal.hasConflict(ref)))
      journal.stopAtConflict();
  }
}

async function tryBatch(
  { client, writer }: Access,
  current: Plan,
  batch: PlannedChild[],
  deferred: ReadonlySet<string>,
): Promise<Trial[]> {
  const { observed, stale } = current;
  const isBlind =
    observed.isNew &&
    stale.length === 0 &&
    deferred.size === 0 &&
    batch.every(({ observed: live, desired }) => !live && desired.ref.kind !== 'CustomResourceDefinition');
  if (isBlind) {
    return inParallel(batch, async (child) => {
      const intent = await intentOf(observed, child);
      return { ref: child.desired.ref, child, intent, change: { ...intent, action: 'create' } };
    });
  }
  // Every child has been read by now, so the parent can be confirmed while the dry runs are under way.
  let [trials] = await Promise.all([
    dryRun(client, current, batch),
    writer.confirm(batch.map(({ desired }) => desired.ref)),
  ]);
  const isEarly = (trial: Trial): boolean => isRefused(trial) && deferred.has(trial.child.desired.key);
  for (const wait of PROPAGATION_WAITS_MS) {
    const early = trials.filter(isEarly).map(({ child }) => child);
    if (early.length === 0) break;
    await sleep(wait);
    const known = trials.filter((trial) => !isEarly(trial));
    trials = [...known, ...(await dryRun(client, current, early, known))];
  }
  return trials;
}

async function prepareChange(client: KubeClient, change: Change): Promise<Change> {
  if (change.action !== 'update') return change;
  return despiteStatusWrites(client, change.live, (live) => prepare(client, { ...change, live }));
}

/** A patched object bears no mark of ours, so only the inventory can lead back to it. */
async function recordPatches(
  { writer }: Access,
  observed: Observed,
  going: { child: PlannedChild }[],
  journal: Journal,
): Promise<void> {
  const steps = going.flatMap(({ child: { desired, entry, observed: child, readiness } }) =>
    desired.options.patch && desired.needsFinalizer && !entry
      ? [{ ref: desired.ref, entry: entryFor(desired, readiness), child }]
      : [],
  );
  if (steps.length === 0) return;
  await writer.amend({ children: [...after(observed, steps).inventory.values()] });
  journal.steps.push(...steps);
}

async function removeAll(access: Access, observed: Observed, removals: Removal[], journal: Journal): Promise<void> {
  if (removals.length > 0) await fence(access);
  await journal.each(removals, (removal) => remove(access.client, observed, removal));
}

/** The function may have chosen them by their status, so here any change is a conflict. */
async function deleteAsked(access: Access, deletions: LiveObject[], journal: Journal): Promise<void> {
  if (deletions.length > 0) await fence(access);
  await journal.each(
    deletions.map((live) => ({ live, ref: refOf(live) })),
    async ({ live, ref }) => {
      await access.client.delete(live);
      return { ref, action: 'deleted' };
    },
  );
}
