// What happens when a parent is deleted, or stops matching the function's selector.
import { redact } from '../../apply/secrets.ts';
import type { FinalizeResult, Tools } from '../../definition/definition.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import { isInterruption } from '../context/interruptions.ts';
import { executeRemovals } from '../execute/execute.ts';
import { isOrphaning } from '../execute/witness.ts';
import { after, type Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { hasFinalizer } from '../parent/identity.ts';
import { describeLingering, removalsOnLeaving } from '../plan/stale.ts';
import { callAuthor, type Hook } from '../render/call.ts';
import { toWait } from '../render/hook-result.ts';
import { type HookOptions, Lookups } from '../render/lookups.ts';
import { conditionFor, type ParentCondition } from '../status/conditions.ts';
import { type Report, reportWithout } from '../status/report.ts';
import { type Access, childWriterFor } from '../writer/access.ts';
import { admitted } from './admit-without-webhook.ts';
import { noteIssued } from './effect-secrets.ts';
import { underLease } from './lease.ts';
import { withTools } from './tools.ts';

const finalizing = (message: string): ParentCondition => ({ kind: 'waiting', reason: 'Finalizing', message });

/**
 * Calls `finalize`, removes the children that garbage collection would not or not in order, and lets the parent go.
 * Returns a report only while it cannot go yet.
 * @param steps What it does is added to these.
 */
export async function letGo(
  access: Access,
  read: Observed,
  options: HookOptions,
  steps: Step[],
): Promise<Report | undefined> {
  const { fn, parent, ledger } = read;
  const { parentWriter } = access;
  const isDeleted = !!parent.metadata.deletionTimestamp;
  const mustFinalize = !!fn.finalize && hasFinalizer(fn, parent) && !ledger.finalized;
  // `finalize` must see the last edit, such as of a deletion policy, unless `admit` refuses that.
  const accepted = mustFinalize ? await admitted(parentWriter, read).catch(unlessRefused(read)) : read;
  // Should the parent be selected again, the effect must put back what `finalize` has taken away.
  const observed = isDeleted ? accepted : { ...accepted, ledger: { ...accepted.ledger, effect: undefined } };
  const lookups = new Lookups(observed, { ...options, isLeaving: true });
  const leavesChildren = await isOrphaning(observed);
  const removals = removalsOnLeaving(observed, leavesChildren);

  const removeChildren = async (): Promise<Observed> => {
    const changes = await executeRemovals(childWriterFor(access), observed, removals);
    steps.push(...changes.steps);
    if (changes.failure) throw changes.failure.error;
    return after(observed, changes.steps);
  };
  const finish = async (): Promise<Report | undefined> => {
    const current = leavesChildren ? undefined : await removeChildren();
    const lingering = current && describeLingering(current);
    if (current && lingering) return reportWithout(current, finalizing(lingering));
    if (!isDeleted) await parentWriter.save(() => ({ ledger: {}, status: {} }));
    await parentWriter.setFinalizer(false);
    return undefined;
  };
  try {
    // First, since someone may remove our finalizer while `finalize` waits, and the children would pass for abandoned.
    if (leavesChildren) await removeChildren();
    if (!mustFinalize) return await finish();
    if (ledger.effect !== observed.ledger.effect) await parentWriter.amend({ effect: undefined });
    await noteIssued(lookups, ledger.effect?.secrets);
    return await underLease(access, lookups, async () => {
      const waiting = await withTools(parentWriter.controller, lookups, (tools) => callFinalize(lookups, tools));
      if (waiting) return waiting;
      // It may need the children that go next, and so must not be called again.
      if (removals.length > 0 && !leavesChildren) await parentWriter.amend({ finalized: true });
      return finish();
    });
  } catch (error) {
    if (isInterruption(error)) throw error;
    return { ...reportWithout(observed, conditionFor(error, lookups.objects)), error };
  }
}

const unlessRefused =
  (observed: Observed) =>
  (error: unknown): Observed => {
    if (!isPermanent(error)) throw error;
    return observed;
  };

/** Returns something only while `finalize` asks to be called again. */
async function callFinalize(lookups: Lookups, tools: Tools): Promise<Report | undefined> {
  const { observed } = lookups;
  const hook: Hook<FinalizeResult> = {
    name: 'finalize',
    run: (context) => observed.fn.finalize?.({ ...context, ...tools }),
    keys: ['requeueAfter', 'message'],
  };
  const { requeueAfter, message = 'The function is cleaning up.' } = await callAuthor(lookups, hook);
  if (requeueAfter === undefined) return undefined;
  const condition = finalizing(redact(String(message), lookups.objects));
  return reportWithout(observed, condition, toWait(requeueAfter));
}
