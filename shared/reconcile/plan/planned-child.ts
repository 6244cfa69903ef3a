// What each desired child needs.

import { digest, receiptFor, sameDesire } from '../../apply/digest.ts';
import { givenStorageClasses, READY, type Readiness } from '../../apply/readiness.ts';
import { isSecret } from '../../apply/secrets.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { controllerOf, describe, qualifiedName } from '../../kube/objects.ts';
import type { ObservedChild } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { ownershipOf, refusalToTake } from '../observe/ownership.ts';
import { missingConsent } from '../parent/consent.ts';
import type { ChildEntry } from '../parent/ledger.ts';
import { type DesiredChild, isClaim } from '../render/desired.ts';
import { withMountsStamp } from './mounts-stamp.ts';

/** One desired child, beside what is on record and what is in the cluster. */
export interface PlannedChild {
  desired: DesiredChild;
  /** As it should be stored. A child that waits and has never existed has none. */
  entry: ChildEntry | undefined;
  observed: ObservedChild | undefined;
  /** Whether the function wants what it wanted when this very object got its receipt. Undefined without one. */
  isSameDesire: boolean | undefined;
  /** There is nothing to ask the API server. */
  isSettled: boolean;
  readiness: Readiness;
  refusal: PermanentError | undefined;
}

export function planChild(family: Observed, rendered: DesiredChild): PlannedChild {
  const desired = withMountsStamp(family, rendered);
  const { key, ref, options } = desired;
  const [stored, observed] = [family.inventory.get(key), family.children.get(key)];
  const receipt = observed && receiptFor(desired.object, observed);
  // What was held is on the receipt, and yet has not been applied.
  const isReleased = !!stored?.held && !desired.hold;
  const isSameDesire = receipt && stored?.receipt ? sameDesire(receipt, stored.receipt) && !isReleased : undefined;
  // A receipt is keyed with the uid, so it shows that this very object is ours, though its marks have been stripped.
  const isOnReceipt = isSameDesire && !observed?.controller && !observed?.functionName;
  const mayClash = observed && !observed.terminating && !options.patch && !isOnReceipt;
  const refusal = mayClash ? refusalToTake(family, observed, desired.object) : undefined;
  const isGuarded = isClaim(desired) && options.retain && options.ifLost !== 'regenerate';
  const isBound = !refusal && observed?.readiness.state === 'ready';
  const bound = isGuarded ? (isBound ? observed.uid : stored?.bound) : undefined;
  const loss = bound && !observed ? refusalToReplace(family, desired, bound) : undefined;

  const hasRun = !!options.runOnce && !!(stored?.finished || family.ledger.finished?.includes(qualifiedName(ref)));
  const isStarted = !!options.runOnce && !!observed?.functionName && !refusal;
  const readiness = hasRun ? READY : readinessOf(desired, observed);
  const isSettled =
    hasRun || (!!observed && !observed.terminating && (isStarted || (receipt === stored?.receipt && !isReleased)));
  const isOnRecord = stored || hasRun || isStarted || (observed && !options.patch && ownershipOf(family, observed));
  const tracksContent = isSettled && !isSecret(ref) && (stored?.content || family.fn.effect || desired.isAskedAbout);
  const content = tracksContent ? contentDigest(desired) : stored?.content;
  const entry = isOnRecord
    ? entryFor(desired, readiness, {
        receipt: stored?.receipt,
        held: stored?.held,
        conditions: stored?.conditions,
        content,
        bound,
      })
    : undefined;
  return { desired, entry, observed, isSameDesire, isSettled, readiness, refusal: refusal ?? loss };
}

/** An empty volume in the place of one that held data would pass for healthy, and a restore would then skip the real one. */
function refusalToReplace({ parent }: Observed, { ref }: DesiredChild, uid: string): PermanentError | undefined {
  const command = missingConsent(parent, ref, uid);
  const message = `${describe(ref)} had a volume, and has gone. Restore it. Only if nothing needs its data, have an empty one made: ${command}`;
  return command === undefined ? undefined : new PermanentError(message, { reason: 'ClaimLost' });
}

export function contentDigest({ object: { metadata: _metadata, ...content } }: DesiredChild): string {
  return digest(content);
}

export const isExistingClaim = ({ desired, observed, refusal }: PlannedChild): boolean =>
  isClaim(desired) && !!observed && !observed.terminating && !refusal;

/**
 * A claim holds up no other child, whatever becomes of a change to it, and nor does its loss, which may call for a
 * failover. One without a receipt has yet to be restored, and a StatefulSet could make an empty one in its place.
 */
export const failsAlone = (child: PlannedChild): boolean =>
  isExistingClaim(child) || (!child.observed && !!child.refusal && !!child.entry?.receipt);

function readinessOf({ options, storageClasses = [] }: DesiredChild, observed: ObservedChild | undefined): Readiness {
  if (!observed) return { state: 'progressing', message: 'does not exist yet' };
  // The health of someone else's object is not ours to report.
  return options.patch && !options.readyWhen ? READY : givenStorageClasses(observed.readiness, storageClasses);
}

export function entryFor(
  desired: DesiredChild,
  readiness: Readiness,
  stored?: Pick<ChildEntry, 'receipt' | 'held' | 'content' | 'conditions' | 'bound'>,
): ChildEntry {
  const { patch, retain, runOnce, readyWhen, group } = desired.options;
  return {
    receipt: stored?.receipt,
    held: stored?.held,
    staged: desired.staged,
    content: stored?.content,
    patch: patch ? (retain ? 'retained' : 'released') : undefined,
    conditions: stored?.conditions,
    merged: desired.hasSeenStatus || undefined,
    ...(runOnce && (readiness.state === 'ready' ? { finished: true } : { running: true })),
    generated: desired.generated,
    bound: stored?.bound,
    unstamped: desired.unstamped,
    ...(typeof readyWhen === 'function' ? { tested: true } : { readyWhen }),
    group,
    rank: desired.rank,
    ...desired.ref,
  };
}

/** Why an unsettled child cannot be written now. */
export function obstacleOf(
  { desired, observed }: PlannedChild,
  all: ReadonlyMap<string, PlannedChild>,
): string | undefined {
  const subject = describe(desired.ref);
  if (observed?.terminating) return `${subject} is being deleted, and cannot be applied until it has gone`;
  if (desired.options.patch && !observed) return `${subject} does not exist yet`;
  for (const key of desired.after) {
    const awaited = all.get(key);
    if (!awaited) return `${subject} waits for ${key}, which is not valid`;
    const { desired: other, isSettled, readiness } = awaited;
    const reason =
      isSettled || isExistingClaim(awaited) ? readiness.state !== 'ready' && readiness.message : 'is not applied yet';
    if (reason) return `${subject} waits for ${describe(other.ref)}, which ${reason}`;
  }
  return undefined;
}

/**
 * Whether an apply cannot give a child its owner reference: it has one to an earlier parent, by which the garbage
 * collector is about to take it, or it is a run-once Job, which is never applied again.
 */
export function needsOwnerMended({ desired, observed, refusal }: PlannedChild): boolean {
  if (!observed || observed.terminating || refusal || desired.options.patch) return false;
  const wanted = controllerOf(desired.object);
  if (observed.controller) return !!wanted && observed.controller.uid !== wanted.uid;
  return !!wanted && !!desired.options.runOnce && !!observed.functionName;
}
