// Where a parent's effect stands, as its ledger tells. Nothing here runs it.
import { digest, liveDigest } from '../../apply/digest.ts';
import { RERUN_ANNOTATION } from '../../definition/names.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import { type JsonObject, valueAt } from '../../kube/json.ts';
import { type LiveObject, type ObjectRef, objectKey, sameKind } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Observed } from '../observe/observe.ts';
import { isVisible } from '../observe/ownership.ts';
import { withoutLedgers } from '../parent/identity.ts';
import { type Read, timeOf } from '../parent/ledger.ts';
import { isPending, LONGEST_RETRY_MS } from '../parent/schedule.ts';
import { findKind } from '../render/reach.ts';
import type { ParentCondition } from '../status/conditions.ts';

/**
 * Why the effect must run, if it must: the spec or something that it read has changed, or it has not succeeded, or else
 * its time has come and it is only a `poll`.
 */
export async function whyEffectIsDue(observed: Observed, now: number): Promise<'change' | 'poll' | undefined> {
  const { effect: record, due } = observed.ledger;
  if (!observed.fn.effect) return undefined;
  // Otherwise the outside world would be called for each of the broker's retries, and for the echo of each failure.
  if (record?.fault !== undefined && !isPending(timeOf(due), now, LONGEST_RETRY_MS)) return 'change';
  if (record?.revision !== observed.revision || rerunOf(observed) !== record.rerun) return 'change';
  // Only the effect can say whether a Secret that an earlier format did not retain is to be retained.
  const generated = (record.reads ?? []).map((read) => observed.inventory.get(objectKey(read as ObjectRef))?.generated);
  if (generated.some((one) => one && one.retain === undefined)) return 'change';
  if (record.seen !== (await digestOfReads(observed, record.reads ?? []))) return 'change';
  return timeOf(record.due) <= now ? 'poll' : undefined;
}

/** The part of the status that it returned last. */
export const effectFields = ({ parent, ledger }: Observed): JsonObject =>
  Object.fromEntries((ledger.effect?.fields ?? []).map((field) => [field, valueAt(parent.status, [field])]));

/** A digest, since the value may be long. To remove the annotation asks for nothing. */
export function rerunOf({ parent, ledger }: Observed): string | undefined {
  const asked = parent.metadata.annotations?.[RERUN_ANNOTATION];
  return asked === undefined ? ledger.effect?.rerun : digest(asked);
}

/** Why the effect has not succeeded for this spec. Until it runs again, its last failure stands. */
export function effectCondition({ fn, revision, ledger: { effect: record } }: Observed): ParentCondition | undefined {
  if (!fn.effect) return undefined;
  if (record?.fault !== undefined)
    return { kind: 'retrying', reason: record.timedOut ? 'Timeout' : 'FunctionError', message: record.fault };
  if (record?.revision === revision && record.failure)
    return { kind: 'retrying', reason: 'FunctionError', message: record.failure, hasTimer: true };
  if (record?.revision === revision) return record.refusal && { kind: 'stalled', ...record.refusal };
  return { kind: 'waiting', reason: 'Waiting', message: 'The effect has yet to run for this spec.' };
}

/** The revision for which the effect last succeeded: empty if that is not known, and undefined if it never has. */
export function lastSuccess({ ledger: { effect: record } }: Observed): string | undefined {
  if (!record || record.refusal || record.fault !== undefined) return record?.succeeded;
  return record.revision ?? '';
}

export async function digestOfReads(observed: Observed, reads: Read[]): Promise<string> {
  const { fn, parent, reader, children, inventory } = observed;
  const find = async (read: Read): Promise<(LiveObject | undefined)[]> => {
    if (!findKind([...fn.reads, ...fn.owns], read)) return [];
    if (read.labels) return reader.list(read, { namespace: read.namespace, labels: read.labels });
    if (read.name) return [await reader.get(read as ObjectRef)];
    const refs = [...children].flatMap(([key, child]) =>
      child && sameKind(child.ref, read) && isVisible(observed, child, inventory.get(key)) ? child.ref : [],
    );
    return inParallel(refs, (ref) => reader.get(ref));
  };
  const found = (await inParallel(reads, (read) => find(read).catch(unlessKindIsMissing))).flat();
  // The revision stands for the parent, whose status the effect itself writes.
  const others = found.flatMap((live) =>
    live && live.metadata.uid !== parent.metadata.uid ? withoutLedgers(live) : [],
  );
  return digest(others.map((live) => digest([liveDigest(live), live.status])).sort());
}
