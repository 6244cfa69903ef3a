import { planChange } from '../../apply/change.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { describe } from '../../kube/objects.ts';
import { describeLoop, isBraked, LOOPING } from '../brake/brake.ts';
import type { Step } from '../observe/change-set.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import { type PlannedChild, planChild } from '../plan/planned-child.ts';
import type { OnceResult } from '../render/once.ts';
import { type Access, childWriterFor } from '../writer/access.ts';
import type { ChildWriter } from '../writer/child-writer.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';
import { applyChild, secureCleanUp } from './actions.ts';
import { intentOf } from './dry-run.ts';

/** The one write of a `once`. It is guarded, so that of two instances one stores its values and the other starts again. */
export async function storeSecret(
  access: Access,
  before: Observed,
  { secret, isRegenerated }: OnceResult,
): Promise<Step> {
  const { ref, key } = secret;
  const observed = await withChildren(before, [ref]);
  const planned = planChild(observed, secret);
  if (planned.isSettled) return { ref, entry: planned.entry, child: planned.observed };
  if (planned.observed?.terminating) throw new Error(`${describe(ref)} is being deleted, so it cannot be stored yet.`);
  if (isRegenerated && isBraked(observed.brake, key, access.parentWriter.controller.now()))
    throw new PermanentError(describeLoop(observed.brake, key, describe(ref)), { reason: LOOPING });

  const step = await writeSecret(access.parentWriter, childWriterFor(access), observed, planned);
  return isRegenerated ? { ...step, action: 'regenerated' } : step;
}

/** Writes one Secret ahead of the plan, for `once` or for an effect. */
export async function writeSecret(
  parentWriter: ParentWriter,
  writer: ChildWriter,
  observed: Observed,
  planned: PlannedChild,
): Promise<Step> {
  await secureCleanUp(parentWriter, writer, observed, [planned.desired]);
  const intent = await intentOf(observed, planned);
  return applyChild(writer, planned, intent.live ? await planChange(writer, intent) : { ...intent, action: 'create' });
}
