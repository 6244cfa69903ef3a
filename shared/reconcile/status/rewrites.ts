// Tells a stepwise rollout from a hot loop, among the writes to children.
import { sameJson } from '../../kube/json.ts';
import { objectKey } from '../../kube/objects.ts';
import type { Step } from '../observe/change-set.ts';
import { countRewrite, WHOLE_OBJECT } from '../parent/hot-loop.ts';
import { type Rewrites, timeOf } from '../parent/ledger.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { Moment } from '../parent/schedule.ts';
import type { PlannedChild } from '../plan/children.ts';
import { withMountsStamp } from '../plan/mounts-stamp.ts';
import type { Plan } from '../plan/plan.ts';
import type { Desired } from '../render/desired.ts';

export interface Evidence extends Moment {
  /** See `Lookups.inputs`. */
  inputs: string;
  /** What the function returned when it was asked again, if `needsSecondRender`. */
  second?: Desired;
}

/** A first write is no rewrite. Without receipts, only an existing object shows that there was one before. */
function rewritten({ observed, children }: Plan, { ref, action }: Step): PlannedChild | undefined {
  const child = children.get(objectKey(ref));
  const isWrite = action === 'created' || action === 'updated' || action === 'recreated';
  return observed.isSameRevision && isWrite && (child?.entry || child?.observed) ? child : undefined;
}

function churns({ observed }: Plan, steps: readonly Step[]): boolean {
  const { fn, ledger, inventory, isSameRevision } = observed;
  const wasListed = ({ ref }: Step): boolean => inventory.has(objectKey(ref));
  const counts = (step: Step): boolean =>
    step.action === 'pruned'
      ? wasListed(step) || !parentKindOf(fn).keepsInventory
      : step.action === 'created' && !wasListed(step) && !!ledger.churn?.until;
  return isSameRevision && steps.some(counts);
}

/** A function that stamps the time and also watches its child would otherwise always seem to make progress. */
export function needsSecondRender(before: Plan, steps: readonly Step[]): boolean {
  const { fn, ledger } = before.observed;
  const isUnrecorded = !parentKindOf(fn).keepsInventory;
  if (churns(before, steps) && (ledger.churn || isUnrecorded)) return true;
  return steps.some((step) => {
    const child = rewritten(before, step);
    return child && (isUnrecorded || (child.entry?.streak && child.isSameDesire === false));
  });
}

/** @param isRepeatable Whether the function gave the same answer twice. */
function count(
  { observed }: Plan,
  previous: Rewrites | undefined,
  rewrite: { fields: string[]; rival?: string; wantsOther: boolean; isRepeatable: boolean },
  evidence: Evidence,
): Rewrites | undefined {
  const { fields, rival, wantsOther, isRepeatable } = rewrite;
  const { inputs, now } = evidence;
  // With nothing on record, an edit of someone else's kind looks like a rewrite, and is not worth an annotation.
  if (!parentKindOf(observed.fn).keepsInventory && !previous && !rival && isRepeatable) return undefined;
  const isExplained = timeOf(observed.ledger.due) <= now || (inputs !== previous?.inputs && isRepeatable);
  return countRewrite(previous, { fields, inputs, rival, isProgress: wantsOther && isExplained }, evidence);
}

/** The steps, each with its rewrite counted in its entry. */
export function withRewrites(before: Plan, steps: readonly Step[], evidence: Evidence): Step[] {
  const again = new Map(
    evidence.second?.children.map((child) => [child.key, withMountsStamp(before.observed, child).object]),
  );
  return steps.map((step) => {
    const child = rewritten(before, step);
    if (!child || !step.entry) return step;
    const rewrite = {
      fields: step.fields ?? [WHOLE_OBJECT],
      rival: step.conflictingManager,
      wantsOther: !!child.observed && !child.isSameDesire,
      isRepeatable: sameJson(again.get(child.desired.key), child.desired.object),
    };
    return { ...step, entry: { ...step.entry, streak: count(before, child.entry?.streak, rewrite, evidence) } };
  });
}

export function nextChurn(before: Plan, steps: readonly Step[], evidence: Evidence): Rewrites | undefined {
  const previous = before.observed.isSameRevision ? before.observed.ledger.churn : undefined;
  if (!churns(before, steps)) return previous;
  const isRepeatable = sameJson(
    evidence.second?.children.map(({ key }) => key),
    [...before.children.keys()],
  );
  return count(before, previous, { fields: [WHOLE_OBJECT], wantsOther: true, isRepeatable }, evidence);
}
