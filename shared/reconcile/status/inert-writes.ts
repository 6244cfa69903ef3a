// Which of a pass's own writes would, coming back as events, tell the function nothing new.
import { sameJson } from '../../kube/json.ts';
import type { LiveObject } from '../../kube/objects.ts';
import type { Step } from '../observe/change-set.ts';
import type { Read } from '../parent/ledger.ts';
import type { Rendered } from '../render/render.ts';

export interface InertWrites {
  children: LiveObject[];
  /** The same holds for the write of the status. */
  isStatusInert: boolean;
}

/** @param reads As they are about to be stored. */
export function inertWrites(
  { observed, lookups, desired }: Rendered,
  steps: readonly Step[],
  reads?: Read[],
): InertWrites | undefined {
  if (!desired || desired.deletions?.length) return undefined;
  // With no ledger to conflict on, only the echo shows that another instance wrote from a newer lookup.
  const mayBeStale = !observed.hasInventory && !observed.isNew && (lookups.reads.length > 0 || lookups.sawStatus);
  const isInert = ({ action, live }: Step): boolean =>
    !!live && action !== 'regenerated' && !mayBeStale && !lookups.mayDependOn(live);
  // These writes must bring one more look. A creation's own event may not, and an object that changed before its read
  // was on record woke nobody.
  const isLookOwed =
    steps.some((step) => (step.action === 'created' || step.action === 'regenerated') && !isInert(step)) ||
    !sameJson(reads, observed.ledger.reads ?? []);
  return {
    children: steps.flatMap((step) => (step.action && step.live && isInert(step) ? step.live : [])),
    isStatusInert: !lookups.sawStatus && !isLookOwed,
  };
}
