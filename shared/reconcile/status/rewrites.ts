// Tells a stepwise rollout from a hot loop, among the writes to children.
import { digest } from '../../apply/digest.ts';
import { sameJson } from '../../kube/json.ts';
import { objectKey } from '../../kube/objects.ts';
import { type Rewrite, WHOLE_OBJECT } from '../brake/brake.ts';
import type { Step } from '../observe/change-set.ts';
import { CHILDREN, timeOf } from '../parent/ledger.ts';
import type { Plan } from '../plan/plan.ts';
import type { PlannedChild } from '../plan/planned-child.ts';
import type { Desired, DesiredChild } from '../render/desired.ts';

interface Circumstances {
  now: number;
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

/** Whether children go, and others come in their place. */
function churns({ observed }: Plan, steps: readonly Step[]): boolean {
  const { brake, inventory, hasInventory, isSameRevision } = observed;
  const wasListed = ({ ref }: Step): boolean => inventory.has(objectKey(ref));
  const counts = (step: Step): boolean =>
    step.action === 'pruned'
      ? wasListed(step) || !hasInventory
      : step.action === 'created' && !wasListed(step) && !!brake[CHILDREN]?.until;
  return isSameRevision && steps.some(counts);
}

/** A function that stamps the time and also watches its child would otherwise always seem to make progress. */
export function needsSecondRender(before: Plan, steps: readonly Step[]): boolean {
  const { brake, hasInventory } = before.observed;
  const isSuspect = (subject: string): boolean => !hasInventory || subject in brake;
  if (churns(before, steps) && isSuspect(CHILDREN)) return true;
  return steps.some((step) => {
    const child = rewritten(before, step);
    return child && !child.isSameDesire && isSuspect(child.desired.key);
  });
}

export function rewritesIn(
  before: Plan,
  steps: readonly Step[],
  { now, inputs: lookedAt, second }: Circumstances,
): Rewrite[] {
  const { brake, ledger, isSameRevision } = before.observed;
  const byKey = (desired?: Desired): Map<string, DesiredChild> =>
    new Map(desired?.children.map((one) => [one.key, one]));
  const [first, again] = [byKey(second && before.desired), byKey(second)];
  /** @param wantsOther The function asks for something else than it did, and nobody has merely undone its write. */
  const rewrite = (subject: string, fields: string[], wantsOther: boolean, varies: boolean): Rewrite => {
    // A child that waited for others is written some passes after what explains it.
    const awaited = before.children.get(subject)?.desired.after.map((key) => before.children.get(key)?.entry?.receipt);
    const inputs = awaited?.length ? digest([lookedAt, awaited]) : lookedAt;
    const isExplained = timeOf(ledger.due) <= now || (inputs !== brake[subject]?.inputs && !varies);
    return { subject, fields, inputs, varies: varies || undefined, isProgress: wantsOther && isExplained };
  };
  const ofChildren = steps.flatMap((step): Rewrite | [] => {
    const key = objectKey(step.ref);
    if (step.action === 'regenerated' && isSameRevision) return rewrite(key, [WHOLE_OBJECT], false, false);
    const child = rewritten(before, step);
    if (!child) return [];
    const [one, other] = [first.get(key), again.get(key)];
    const varies = !sameJson([one?.object, one?.mounts], [other?.object, other?.mounts]);
    const wantsOther = !!child.observed && !child.isSameDesire;
    return { ...rewrite(key, step.fields ?? [WHOLE_OBJECT], wantsOther, varies), rival: step.conflictingManager };
  });
  if (!churns(before, steps)) return ofChildren;
  return [...ofChildren, rewrite(CHILDREN, [WHOLE_OBJECT], true, !sameJson([...first.keys()], [...again.keys()]))];
}
