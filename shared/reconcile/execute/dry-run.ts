// Asks the API server what applying each child would do. It writes nothing.
import { withoutAllocations } from '../../apply/allocations.ts';
import { type Change, type Intent, planChange } from '../../apply/change.ts';
import type { Difference } from '../../apply/diff.ts';
import { type Hold, planHolding } from '../../apply/hold.ts';
import { mayWaitFor } from '../../apply/order.ts';
import { isDenial } from '../../apply/refusal.ts';
import { CHILD_LABEL } from '../../definition/names.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import type { ObjectRef } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { withChildId } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { managerFor } from '../parent/identity.ts';
import type { Plan } from '../plan/plan.ts';
import type { PlannedChild } from '../plan/planned-child.ts';
import { type Predecessor, predecessorFinder, withReplacesHint } from './handover.ts';
import { despiteStatusWrites } from './journal.ts';
import { replacingPod } from './replace-pod.ts';

export interface DryRun {
  ref: ObjectRef;
  child: PlannedChild;
  intent: Intent;
  /** Left out if it cannot be written now. With neither `waitsFor` nor `handover`, it is refused with `error`. */
  change?: Change;
  /** What `hold` keeps out of that change. */
  held?: Difference[];
  error?: unknown;
  /** Children that are yet to be written, and for want of which it may have failed. */
  waitsFor?: PlannedChild[];
  /** Nothing else stands in its way. `preview` is a dry run without what they hold, unless admission denied that. */
  handover?: { from: Predecessor[]; preview?: Change };
}

export async function intentOf({ fn, parent, reader }: Observed, child: PlannedChild): Promise<Intent> {
  const { ref, object, options } = child.desired;
  // Its version may come with a CRD in this very change.
  const live = child.observed && (await reader.get(ref).catch(unlessKindIsMissing));
  // An object from before the label gets it with its next change, since some controllers pass labels on to pods.
  const hasId = !options.patch && (!live || live.metadata.labels?.[CHILD_LABEL]);
  return {
    desired: hasId ? withChildId(object) : object,
    live,
    manager: managerFor(fn, parent, options.patch),
    recreate: options.recreate,
    partial: options.patch,
    ownsLists: live?.metadata.uid === parent.metadata.uid,
    ourConditions: child.entry?.conditions,
    isSameDesire: child.isSameDesire,
  };
}

export const isRefused = ({ change, waitsFor, handover }: DryRun): boolean => !change && !waitsFor && !handover;

/** @param known Dry runs of the plan's other children. */
export async function dryRunAll(
  client: ObjectClient,
  plan: Plan,
  batch: readonly PlannedChild[],
  known: readonly DryRun[] = [],
): Promise<DryRun[]> {
  const first = await inParallel(batch, async (child): Promise<DryRun> => {
    const intent = await intentOf(plan.observed, child);
    return { ref: child.desired.ref, child, intent, ...(await attempt(client, intent, child.desired.hold)) };
  });
  const idle = new Set([...known, ...first].flatMap(({ child, change }) => (change?.action === 'none' ? child : [])));
  const isPending = (child: PlannedChild): boolean => !child.isSettled && !idle.has(child);
  const pending = [...plan.children.values()].filter(isPending);
  // A node port that is merely left out makes no difference to a dry run.
  const isChanging = (child: PlannedChild): boolean => isPending(child) || child.isSameDesire === false;
  const predecessorsOf = predecessorFinder(plan, isChanging);

  return inParallel(first, async (plain) => {
    const { ref, child, intent } = plain;
    const from = idle.has(child) ? [] : await predecessorsOf(child, intent);
    const dryRun = from.length > 0 ? await tryWithout(client, plain, from) : plain;
    if (!isRefused(dryRun)) return dryRun;
    // A dry run is judged against what is stored: a custom resource against the old CRD, a binding against the old role.
    const waitsFor = pending.filter(
      (other) => other !== child && mayWaitFor(intent.desired, dryRun.error, other.desired.object),
    );
    return waitsFor.length > 0
      ? { ...dryRun, waitsFor }
      : { ...dryRun, error: withReplacesHint(plan, ref, dryRun.error) };
  });
}

const attempt = (
  client: ObjectClient,
  intent: Intent,
  hold?: Hold,
): Promise<Pick<DryRun, 'change' | 'held' | 'error'>> =>
  despiteStatusWrites(client, intent.live, async (live) => {
    const current = { ...intent, live };
    if (hold) return planHolding(client, current, hold);
    return { change: await replacingPod(client, current, await planChange(client, current)) };
  }).catch((error: unknown) => ({ error }));

/** Ports are allocated before a Service is validated, so a refusal for one hides whatever else is wrong. */
async function tryWithout(client: ObjectClient, dryRun: DryRun, from: Predecessor[]): Promise<DryRun> {
  const { ref, child, intent } = dryRun;
  const freed = from.flatMap(({ frees }) => frees);
  const { change, error } =
    freed.length > 0
      ? await attempt(client, { ...intent, desired: withoutAllocations(intent.desired, freed) }, child.desired.hold)
      : dryRun;
  const isExpected = isDenial(error) && from.some(({ isReplaced }) => isReplaced);
  return { ref, child, intent, ...(change || isExpected ? { handover: { from, preview: change } } : { error }) };
}
