import { describe } from '../../kube/objects.ts';
import { after, type ChangeSet, type Step } from '../observe/change-set.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import { planChild } from '../plan/children.ts';
import { plan } from '../plan/plan.ts';
import type { OnceResult } from '../render/once.ts';
import { type Access, execute } from './execute.ts';

/** Writes the Secret of a `once` ahead, while the function is still running. */
export async function storeSecret(access: Access, before: Observed, result: OnceResult): Promise<ChangeSet> {
  const { secret, isRegenerated } = result;
  const observed = await withChildren(before, [secret.ref]);
  const alone = { children: [secret], isComplete: false };
  const { steps, failure } = await execute(access, plan(observed, alone, access.writer.controller.now()));
  for (const { live } of steps) if (live) access.reader.remember(live);
  const done = steps.map((step): Step => (isRegenerated && step.entry ? { ...step, action: 'regenerated' } : step));
  if (failure) return { steps: done, failure };
  const { isSettled, entry, observed: child } = planChild(after(observed, steps), secret);
  if (isSettled) return { steps: [...done, { ref: secret.ref, entry, child }] };
  const why = child?.terminating ? 'is being deleted' : 'is rewritten again and again';
  return { steps: done, failure: { error: new Error(`${describe(secret.ref)} ${why}, so it cannot be stored yet.`) } };
}
