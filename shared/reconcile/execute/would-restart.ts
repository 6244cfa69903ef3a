import { receiptFor } from '../../apply/digest.ts';
import { restarts, seemsToRestart } from '../../apply/hold.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { Unavailable } from '../context/interruptions.ts';
import type { Observed } from '../observe/observe.ts';
import { contentDigest, type PlannedChild } from '../plan/planned-child.ts';
import { mayRestart } from '../render/desired.ts';
import { intentOf } from './dry-run.ts';
import { despiteStatusWrites } from './journal.ts';

/**
 * The receipt answers if it can, so that a settled parent costs no dry run.
 * @param client For dry runs. Left out where none may be made.
 */
export async function wouldRestart(
  client: ObjectClient | undefined,
  observed: Observed,
  child: PlannedChild,
): Promise<boolean> {
  const { desired, observed: live, refusal } = child;
  if (!live || refusal || !mayRestart(desired)) return false;
  // A Pod says that it is ready for some time after its deletion. Its turn lasts until it has gone.
  if (live.terminating) return true;
  const stored = observed.inventory.get(desired.key);
  const isSameContent =
    stored?.receipt === receiptFor(desired.object, live) || stored?.content === contentDigest(desired);
  if (stored?.receipt?.endsWith(`.${live.digest}`) && isSameContent) return !!stored.held;
  const intent = await intentOf(observed, child);
  if (client)
    return despiteStatusWrites(client, intent.live, (current) => restarts(client, { ...intent, live: current }));
  if (observed.reader.isPartial) return !!intent.live && seemsToRestart(intent.desired, intent.live);
  throw new Unavailable('Only a dry run can tell whether a child would restart.');
}
