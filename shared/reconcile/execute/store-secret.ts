import { planChange } from '../../apply/change.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { describe } from '../../kube/objects.ts';
import { describeLoop, isBraked, LOOPING } from '../brake/brake.ts';
import type { Step } from '../observe/change-set.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import { planChild } from '../plan/planned-child.ts';
import type { OnceResult } from '../render/once.ts';
import { type Access, childWriterFor } from '../writer/access.ts';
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

  const writer = childWriterFor(access);
  await secureCleanUp(access.parentWriter, writer, observed, [secret]);
  const intent = await intentOf(observed, planned);
  const step = await applyChild(
    writer,
    planned,
    intent.live ? await planChange(writer, intent) : { ...intent, action: 'create' },
  );
  return isRegenerated ? { ...step, action: 'regenerated' } : step;
}
