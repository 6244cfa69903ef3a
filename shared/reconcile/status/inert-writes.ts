// Which of a pass's own writes would, coming back as events, tell the function nothing new.
import { canonicalJson } from '../../kube/json.ts';
import { type LiveObject, objectKey, sameKind } from '../../kube/objects.ts';
import type { Step } from '../observe/change-set.ts';
import type { Premise } from '../observe/premises.ts';
import type { Read } from '../parent/ledger.ts';
import type { Rendered } from '../render/render.ts';

/** A write whose event calls for no reconcile, if its premises still hold when that comes. */
export interface Echo {
  written: LiveObject;
  premises?: readonly Premise[];
}

export interface InertWrites {
  children: Echo[];
  /** Left out if the write of the status must bring one more pass. */
  status?: Omit<Echo, 'written'>;
}

/** @param reads As they are about to be stored. */
export function inertWrites(rendered: Rendered, steps: readonly Step[], reads: Read[] = []): InertWrites | undefined {
  const { observed, lookups, desired } = rendered;
  if (!desired || desired.deletions?.length) return undefined;
  // With no ledger to conflict on, only the echo shows that another instance wrote from a newer lookup.
  const mayBeStale = !observed.hasInventory && !observed.isNew && (lookups.reads.length > 0 || lookups.sawStatus);
  const isInert = ({ action, live }: Step): boolean =>
    !!live && action !== 'regenerated' && !mayBeStale && !lookups.mayDependOn(live);
  // A creation's own event may not bring one more look.
  const isLookOwed = steps.some(
    (step) => (step.action === 'created' || step.action === 'regenerated') && !isInert(step),
  );
  const premises = isLookOwed || lookups.sawStatus ? undefined : premisesOf(rendered, reads);
  return {
    children: steps.flatMap((step) => (step.action && step.live && isInert(step) ? { written: step.live } : [])),
    status: premises && { premises },
  };
}

/**
 * An object that changed before its read was on record woke nobody, so each new read is made once more. Undefined if only
 * a pass can do that, as for a list.
 */
function premisesOf({ observed, lookups: { seen } }: Rendered, reads: Read[]): Premise[] | undefined {
  const recorded = new Set(observed.ledger.reads?.map(canonicalJson));
  const premises: Premise[] = [];
  for (const { apiVersion, kind, namespace, name } of reads.filter((read) => !recorded.has(canonicalJson(read)))) {
    const ref = name && { apiVersion, kind, namespace, name };
    // The effect may have seen an older version than `reconcile` did.
    const isEffects = observed.ledger.effect?.reads?.some((read) => sameKind(read, { apiVersion, kind }));
    if (!ref || isEffects || !seen.has(objectKey(ref))) return undefined;
    premises.push({ ref, resourceVersion: seen.get(objectKey(ref))?.metadata.resourceVersion });
  }
  return premises;
}
