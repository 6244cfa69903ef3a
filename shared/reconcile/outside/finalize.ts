// What happens when a parent is deleted, or stops matching the function's selector.
import { redact } from '../../apply/secrets.ts';
import type { FinalizeResult, Voice } from '../../definition/definition.ts';
import { isInterruption } from '../context/interruptions.ts';
import { type Access, executeRemovals } from '../execute/execute.ts';
import type { Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { hasFinalizer } from '../parent/identity.ts';
import { removalsOnLeaving } from '../plan/stale.ts';
import { callAuthor, type Hook } from '../render/call.ts';
import { Lookups } from '../render/lookups.ts';
import { toWait } from '../render/result.ts';
import { conditionFor } from '../status/conditions.ts';
import { type Result, resultWithout } from '../status/result.ts';
import { underLease } from './lease.ts';
import { withVoice } from './voice.ts';

export interface Finalization {
  steps: readonly Step[];
  /** Left out once the parent has been let go. */
  result?: Result;
  error?: unknown;
  /** Something was stored that the next pass must start from. */
  again?: boolean;
}

export async function finalize(
  access: Access,
  observed: Observed,
  signal: AbortSignal,
  isOrphaning?: boolean,
): Promise<Finalization> {
  const { fn, parent } = observed;
  const { writer } = access;
  const lookups = new Lookups(observed, { signal, now: writer.controller.now() });
  const failed = (error: unknown, steps: readonly Step[] = []): Finalization => ({
    steps,
    error,
    result: isInterruption(error) ? undefined : resultWithout(observed, conditionFor(error, lookups.objects)),
  });
  const removals = removalsOnLeaving(observed, isOrphaning);
  const letGo = async (): Promise<Finalization> => {
    const { steps, failure } = await executeRemovals(access, observed, removals);
    if (failure) return failed(failure.error, steps);
    try {
      if (!parent.metadata.deletionTimestamp) await writer.save(() => ({ ledger: {}, status: {} }));
      await writer.setFinalizer(false);
      return { steps };
    } catch (error) {
      return failed(error, steps);
    }
  };
  if (!fn.finalize || !hasFinalizer(fn, parent)) return letGo();
  // `finalize` may wait for longer than the signs of an orphaning delete last.
  if (removals.some(({ action }) => action === 'orphaned')) {
    const { steps, failure } = await executeRemovals(access, observed, removals);
    return failure ? failed(failure.error, steps) : { steps, again: true };
  }
  // Should the parent be selected again, the effect must put back what `finalize` has taken away.
  if (!parent.metadata.deletionTimestamp && observed.ledger.effect) {
    await writer.amend({ effect: undefined });
    return { steps: [], again: true };
  }
  return underLease(
    writer,
    signal,
    async () => (await withVoice(writer.controller, lookups, (voice) => callFinalize(lookups, voice))) ?? letGo(),
  ).catch(failed);
}

/** Returns something only while `finalize` asks to be called again. */
async function callFinalize(lookups: Lookups, voice: Voice): Promise<Finalization | undefined> {
  const { observed } = lookups;
  const hook: Hook<FinalizeResult> = {
    name: 'finalize',
    run: (context) => observed.fn.finalize?.({ ...context, ...voice }),
    keys: ['requeueAfter', 'message'],
    lenient: true,
  };
  const { requeueAfter, message = 'The function is cleaning up.' } = await callAuthor(lookups, hook);
  if (requeueAfter === undefined) return undefined;
  const condition = {
    kind: 'waiting',
    reason: 'Finalizing',
    message: redact(String(message), lookups.objects),
  } as const;
  return { steps: [], result: resultWithout(observed, condition, toWait(requeueAfter)) };
}
