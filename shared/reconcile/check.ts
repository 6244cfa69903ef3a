// Decides, without a write or a dry run, whether reconciling a parent would do anything.
import type { LiveObject } from '../kube/objects.ts';
import type { Controller } from './context/controller.ts';
import { isInterruption } from './context/interruptions.ts';
import { evaluate } from './evaluate.ts';
import type { ObservedChild } from './observe/child.ts';
import { observe } from './observe/observe.ts';
import type { Reader } from './observe/reader.ts';
import { isEffectDue, storedFailure } from './outside/effect.ts';
import { hasFinalizer, isPaused } from './parent/identity.ts';
import { dueOf, PAUSED } from './parent/ledger.ts';
import { isLeaving, isStored, parentKindOf } from './parent/parent-kind.ts';
import { removalsOnLeaving } from './plan/stale.ts';
import { nextStatus } from './status/next-status.ts';
import { resultOf, resultWithout } from './status/result.ts';

export type Need = 'new' | 'changed' | 'drifted' | 'orphaned' | 'terminating' | 'due' | 'unrecorded';

/** @param listed The objects with the parent's labels. */
export async function check(
  { fn, now, build }: Controller,
  reader: Reader,
  parent: LiveObject,
  listed: readonly ObservedChild[],
  signal: AbortSignal,
): Promise<Need | undefined> {
  const store = parentKindOf(fn);
  const ledger = store.ledgerOf(parent);
  if (parent.metadata.deletionTimestamp) return hasFinalizer(fn, parent) ? 'terminating' : undefined;
  if (isPaused(parent)) return ledger?.outcome === PAUSED || isLeaving(fn, parent) ? undefined : 'changed';
  if (isLeaving(fn, parent)) {
    if (ledger || hasFinalizer(fn, parent)) return 'terminating';
    const hasRemains = listed.length > 0 && removalsOnLeaving(await observe(fn, reader, parent, { listed })).length > 0;
    return hasRemains ? 'terminating' : undefined;
  }
  // Without receipts, only a dry run can tell.
  if (!store.keepsInventory) return 'unrecorded';
  if (!ledger) return 'new';
  if (dueOf(ledger) <= now()) return 'due';
  if (ledger.revision !== store.revisionOf(parent) || (fn.finalize && !hasFinalizer(fn, parent))) return 'changed';

  const observed = await observe(fn, reader, parent, { listed });
  if (await isEffectDue(observed, now())) return 'changed';
  const unsynced = storedFailure(observed);
  const evaluation = await evaluate(observed, { signal, build, now: now() }, unsynced);
  const { rendered, plan } = evaluation ?? {};
  if (isInterruption(rendered?.error) || plan?.needsFinalizer) return 'changed';
  if (plan && plan.apply.length + plan.mendOwners.length + (plan.desired.deletions?.length ?? 0) > 0) return 'drifted';
  if (plan?.prune.length) return 'orphaned';

  const moment = { now: now() };
  const own = evaluation && resultOf({ ...evaluation, changes: { steps: [] } }, moment);
  const result = own ? { ...own, unsynced: unsynced ?? own.unsynced } : unsynced && resultWithout(observed, unsynced);
  return result && isStored(fn, parent, nextStatus(parent, result, moment)) ? undefined : 'changed';
}
