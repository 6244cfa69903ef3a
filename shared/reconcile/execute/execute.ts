// Dry runs and writes. It never throws: a failure comes back with what was done before it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../../apply/change.ts';
import { inWaves, waveOf } from '../../apply/order.ts';
import { prepare } from '../../apply/repair.ts';
import { type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { isInterruption } from '../context/interruptions.ts';
import { after, type ChangeSet, type Failure, type Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { type Plan, plan, refusalsOf } from '../plan/plan.ts';
import { entryFor, failsAlone, type PlannedChild } from '../plan/planned-child.ts';
import { inDeletionOrder, type Removal } from '../plan/stale.ts';
import type { ChildWriter } from '../writer/child-writer.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';
import { applyChild, makeWay, mendOwner, remove, secureCleanUp } from './actions.ts';
import { applyIfAlone } from './alone.ts';
import { type DryRun, dryRunAll, intentOf, isRefused } from './dry-run.ts';
import { ALONE, despiteStatusWrites, Journal } from './journal.ts';
import { describeWait, nextMove, type Passed } from './next-move.ts';

/** One execution of a plan. */
interface Execution {
  writer: ChildWriter;
  parentWriter: ParentRecords;
  journal: Journal;
}

/** What must be on the parent before a child is written. */
type ParentRecords = Pick<ParentWriter, 'setFinalizer' | 'amend'>;

// The API server takes a moment to go by a new CRD or role, as a quota or a webhook does to miss what was pruned.
const PROPAGATION_WAITS_MS = [50, 200, 750, 2000];

export async function execute(writer: ChildWriter, parentWriter: ParentRecords, first: Plan): Promise<ChangeSet> {
  const changes = await executeInOrder(writer, parentWriter, first);
  const { steps, failure, failedGroups = [] } = changes;
  const failures = [...(failure ? [failure] : []), ...failedGroups, ...(first.desired.invalid ?? [])];
  if (failures.length === 0 || isInterruption(failure?.error)) return changes;
  const current = plan(after(first.observed, steps), first.desired, first.now);
  return { ...changes, steps: [...steps, ...(await recreateMissing(writer, current, failures))] };
}

/** A refusal leaves children as they were, and one that has gone since was there. The first refusal is the one reported. */
async function recreateMissing(
  writer: ChildWriter,
  { observed, missing }: Plan,
  failures: Failure[],
): Promise<readonly Step[]> {
  const refused = new Set(failures.flatMap(({ ref }) => (ref ? objectKey(ref) : [])));
  const isInRefusedNamespace = ({ namespace: name = '' }: ObjectRef): boolean =>
    refused.has(objectKey({ apiVersion: 'v1', kind: 'Namespace', name }));
  const going = missing.flatMap((child) =>
    refused.has(child.desired.key) || isInRefusedNamespace(child.desired.ref) ? [] : { ref: child.desired.ref, child },
  );
  const { steps } = await Journal.of(
    async (journal) => {
      for (const wave of inWaves(going, ({ ref }) => ref))
        await journal.each(wave, async ({ child }) =>
          applyChild(writer, child, { ...(await intentOf(observed, child)), action: 'create' }),
        );
    },
    () => ALONE,
  );
  return steps;
}

function executeInOrder(writer: ChildWriter, parentWriter: ParentRecords, first: Plan): Promise<ChangeSet> {
  const { observed, desired, now } = first;
  const groupOf = (ref: ObjectRef): string | undefined => {
    const child = first.children.get(objectKey(ref));
    return child && failsAlone(child)
      ? ALONE
      : (child?.desired.options ?? observed.inventory.get(objectKey(ref)))?.group;
  };
  return Journal.of(async (journal) => {
    const execution = { writer, parentWriter, journal };
    const replan = (): Plan => (journal.steps.length > 0 ? plan(after(observed, journal.steps), desired, now) : first);
    for (const { ref, error } of refusalsOf(first)) journal.fail(ref, error);
    if (first.finalizer === 'add') await parentWriter.setFinalizer(true);
    // Also for those that wait, since their turn may come in this very pass.
    const unsettled = [...first.children.values()].flatMap((child) => (child.isSettled ? [] : child.desired));
    await secureCleanUp(parentWriter, writer, observed, unsettled);
    const unowned = first.mendOwners.map((child) => child.desired);
    await journal.each(unowned, (child) => mendOwner(writer, observed, child));
    await applyIfAlone(writer, replan(), journal);

    let current = replan();
    for (let deferred: ReadonlySet<string> | undefined = new Set<string>(); deferred; current = replan()) {
      const batch = current.apply.filter((child) => !journal.isBlocked(child.desired.ref));
      if (batch.length === 0) break;
      deferred = await applyBatch(execution, current, batch, deferred);
    }
    await removeAll(writer, journal, current.observed, current.prune);
    const isTidied = current.prune.length > 0;
    if ((isTidied ? replan() : current).finalizer === 'remove') await parentWriter.setFinalizer(false);

    // The function chose them by a state that our writes have just ended. Their events bring it back to choose again.
    const isUnchanged = !journal.steps.some(({ action }) => action) && !desired.isRepairOnly;
    const asked = isUnchanged && current.apply.every(failsAlone) ? (desired.deletions ?? []) : [];
    // It may have chosen them by their status, so here any change is a conflict.
    await journal.each(
      asked.map((live) => ({ live, ref: refOf(live) })),
      ({ live, ref }) => writer.delete(live).then(() => ({ ref, action: 'deleted' })),
    );
  }, groupOf);
}

export const executeRemovals = (writer: ChildWriter, observed: Observed, removals: Removal[]): Promise<ChangeSet> =>
  Journal.of((journal) => removeAll(writer, journal, observed, removals));

/** Rank by rank, until one is left that takes its time to go. */
async function removeAll(writer: ChildWriter, journal: Journal, before: Observed, removals: Removal[]): Promise<void> {
  const done = journal.steps.length;
  for (let left = removals; left.length > 0; ) {
    const { now, later } = inDeletionOrder(after(before, journal.steps.slice(done)), left);
    const going = now.filter(({ ref }) => !journal.isBlocked(ref));
    if (going.length === 0) return;
    await journal.each(going, (removal) => remove(writer, before, removal));
    left = later;
  }
}

/**
 * Every change is dry-run before any is written. Returns the keys of the children that had to wait for others, or
 * undefined if nothing more can be done for now.
 * @param deferred Those keys from the batch before.
 */
async function applyBatch(
  execution: Execution,
  current: Plan,
  batch: PlannedChild[],
  deferred: ReadonlySet<string>,
): Promise<Set<string> | undefined> {
  const { writer, journal } = execution;
  const dryRuns = await tryBatch(writer, current, batch, deferred);
  for (const dryRun of dryRuns) if (isRefused(dryRun)) journal.fail(dryRun.ref, dryRun.error);
  for (const { ref, error, waitsFor } of dryRuns.toSorted((a, b) => waveOf(a.ref) - waveOf(b.ref))) {
    if (!waitsFor?.every(({ desired }) => journal.isBlocked(desired.ref))) continue;
    // All that it waits for has met a conflict, or has failed.
    journal.stopAtConflict();
    journal.fail(ref, error);
  }
  const open = dryRuns.filter(({ ref }) => !journal.isBlocked(ref));
  const { going, makingWay } = nextMove(open, (ref) => journal.isBlocked(ref));
  const waiting = open.filter(({ change }) => !change);
  if (going.length + makingWay.length === 0) {
    journal.waits.push(...waiting.map(describeWait));
    return undefined;
  }
  await journal.each(makingWay, (predecessor) => makeWay(writer, current, predecessor));
  await recordPatches(execution, current.observed, going);
  await applyAll(execution, going);
  return new Set(waiting.map(({ child }) => child.desired.key));
}

async function applyAll({ writer, journal }: Execution, going: Passed[]): Promise<void> {
  // A repair can still end in a refusal, so all of them come before the first apply.
  const prepared: Passed[] = [];
  for (const { ref, child, change, held } of going) {
    const ready = await prepareChange(writer, change).catch((error: unknown) => journal.fail(ref, error));
    if (ready) prepared.push({ ref, child, held, change: ready });
  }
  for (const wave of inWaves(prepared, ({ ref }) => ref)) {
    await journal.each(wave, ({ child, change, held }) => applyChild(writer, child, change, !!held));
    // What turns out to exist may be someone else's, as a Namespace may, and then nothing must be put into it.
    if (wave.some(({ ref, change }) => change.action === 'create' && journal.hasConflict(ref)))
      journal.stopAtConflict();
  }
}

async function tryBatch(
  writer: ChildWriter,
  current: Plan,
  batch: PlannedChild[],
  deferred: ReadonlySet<string>,
): Promise<DryRun[]> {
  const { observed, stale } = current;
  const isBlind =
    observed.isNew &&
    stale.length === 0 &&
    deferred.size === 0 &&
    batch.every(({ observed: live, desired }) => !live && desired.ref.kind !== 'CustomResourceDefinition');
  if (isBlind) {
    return inParallel(batch, async (child) => {
      const intent = await intentOf(observed, child);
      return { ref: child.desired.ref, child, intent, change: { action: 'create', ...intent } };
    });
  }
  let dryRuns = await dryRunAll(writer, current, batch);
  const isEarly = (dryRun: DryRun): boolean => isRefused(dryRun) && deferred.has(dryRun.child.desired.key);
  for (const wait of PROPAGATION_WAITS_MS) {
    const early = dryRuns.filter(isEarly).map(({ child }) => child);
    if (early.length === 0) break;
    await sleep(wait);
    const known = dryRuns.filter((dryRun) => !isEarly(dryRun));
    dryRuns = [...known, ...(await dryRunAll(writer, current, early, known))];
  }
  return dryRuns;
}

async function prepareChange(writer: ChildWriter, change: Change): Promise<Change> {
  if (change.action !== 'update') return change;
  return despiteStatusWrites(writer, change.live, (live) => prepare(writer, { ...change, live }));
}

/** A patched object bears no mark of ours, so only the inventory can lead back to it. */
async function recordPatches({ parentWriter, journal }: Execution, observed: Observed, going: Passed[]): Promise<void> {
  const steps = going.flatMap(({ child: { desired, entry, observed: child, readiness } }) =>
    desired.options.patch && desired.needsFinalizer && !entry
      ? [{ ref: desired.ref, entry: entryFor(desired, readiness), child }]
      : [],
  );
  if (steps.length === 0) return;
  await parentWriter.amend({ children: [...after(observed, steps).inventory.values()] });
  journal.steps.push(...steps);
}
