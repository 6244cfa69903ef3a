import { digest, liveDigest } from '../../apply/digest.ts';
import type { EffectResult, Voice } from '../../definition/definition.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import type { JsonObject } from '../../kube/json.ts';
import { type LiveObject, type ObjectRef, objectKey, sameKind } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { isInterruption } from '../context/interruptions.ts';
import type { Access } from '../execute/execute.ts';
import { storeSecret } from '../execute/store-secret.ts';
import { after, type Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { isVisible } from '../observe/ownership.ts';
import { withoutLedgers } from '../parent/identity.ts';
import { type EffectRecord, type Read, timeOf, toStoredTime } from '../parent/ledger.ts';
import { type DesiredStatus, ledgerOf } from '../parent/parent-kind.ts';
import { dueAfter, isPending, LONGEST_RETRY_MS } from '../parent/schedule.ts';
import { callAuthor, type Hook } from '../render/call.ts';
import { findKind } from '../render/kinds.ts';
import { Lookups, type Surroundings } from '../render/lookups.ts';
import { toStatusFields, toWait } from '../render/result.ts';
import { conditionFor, type ParentCondition, shorten } from '../status/conditions.ts';
import { underLease } from './lease.ts';
import { withVoice } from './voice.ts';

/** An effect runs when the spec or something that it read has changed, when it is due, and until it has succeeded. */
export async function isEffectDue(observed: Observed, now: number): Promise<boolean> {
  const { effect: record, due } = observed.ledger;
  if (!observed.fn.effect) return false;
  // Otherwise the outside world would be called for each of the broker's retries, and for the echo of each failure.
  if (record?.fault !== undefined && !isPending(timeOf(due), now, LONGEST_RETRY_MS)) return true;
  if (record?.revision !== observed.revision || timeOf(record.due) <= now) return true;
  // Only the effect can say whether a Secret that an earlier format did not retain is to be retained.
  const generated = (record.reads ?? []).map((read) => observed.inventory.get(objectKey(read as ObjectRef))?.generated);
  if (generated.some((one) => one && one.retain === undefined)) return true;
  return record.seen !== (await digestOfReads(observed, record.reads ?? []));
}

/** Until an effect runs again, its last failure stands. */
export function storedFailure({ fn, ledger: { effect: record } }: Observed): ParentCondition | undefined {
  if (!fn.effect || !record) return undefined;
  if (record.refusal) return { kind: 'stalled', ...record.refusal };
  const reason = record.timedOut ? 'Timeout' : 'FunctionError';
  return record.fault === undefined ? undefined : { kind: 'retrying', reason, message: record.fault };
}

/** The revision for which the effect last succeeded: empty if that is not known, and undefined if it never has. */
export function lastSuccess({ ledger: { effect: record } }: Observed): string | undefined {
  if (!record || record.refusal || record.fault !== undefined) return record?.succeeded;
  return record.revision ?? '';
}

async function digestOfReads(observed: Observed, reads: Read[]): Promise<string> {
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

export interface EffectRun {
  /** What `once` wrote. */
  steps: Step[];
  /** Left out, the effect has answered, and its answer is stored. */
  failure?: { error: unknown; condition: ParentCondition; record?: EffectRecord };
}

export function runEffect(access: Access, observed: Observed, surroundings: Surroundings): Promise<EffectRun> {
  const { writer } = access;
  // `reconcile` may never ask for these Secrets, so they are kept up here.
  const lookups = new Lookups(observed, { ...surroundings, store: (...given) => storeSecret(access, ...given) });
  const { steps } = lookups;
  return underLease(writer, surroundings.signal, async () => {
    const { record, fields, failure } = await perform(lookups, access);
    if (failure) return { steps, failure: { ...failure, record } };
    await writer.saveRegardless((parent) => withEffect(observed, parent, record, fields));
    return { steps };
  }).catch((error: unknown) => ({ steps, failure: { error, condition: conditionFor(error, lookups.objects) } }));
}

async function perform(
  lookups: Lookups,
  { writer: { controller } }: Access,
): Promise<{ record: EffectRecord; fields?: JsonObject; failure?: EffectRun['failure'] }> {
  const { observed } = lookups;
  const { fn, revision, ledger } = observed;
  const hook = (voice: Voice): Hook<EffectResult> => ({
    name: 'effect',
    run: (context) => fn.effect?.({ ...context, ...voice }),
    keys: ['status', 'requeueAfter'],
  });
  const basis = async (): Promise<EffectRecord> => {
    const reads = [...lookups.reads, ...[...lookups.generated.values()].map(({ ref }) => ref)];
    const seen = await digestOfReads(after(observed, lookups.steps), reads);
    return { revision, reads: reads.length > 0 ? reads : undefined, seen, fields: ledger.effect?.fields };
  };
  try {
    const result = await withVoice(controller, lookups, (voice) => callAuthor(lookups, hook(voice)));
    const [fields, wait] = [await toStatusFields(fn, result.status), toWait(result.requeueAfter)];
    const due = wait && toStoredTime(dueAfter({ now: controller.now(), isExact: controller.hasExactTimers }, wait));
    return { record: { ...(await basis()), due: due || undefined }, fields };
  } catch (error) {
    const condition = conditionFor(error, lookups.objects);
    const { reason } = condition;
    const message = shorten(condition.message);
    const isThrow = (reason === 'FunctionError' || reason === 'Timeout') && !isInterruption(error);
    // These, unlike the effect's own "no", can be mended without a change to anything that it read.
    const isRefusal = isPermanent(error) && reason !== 'AdoptionRefused' && reason !== 'SecretLost';
    if (!isThrow && !isRefusal) throw error;
    const record = { ...(await basis()), succeeded: lastSuccess(observed) };
    if (isRefusal) return { record: { ...record, refusal: { reason, message } } };
    const timedOut = reason === 'Timeout' || undefined;
    return { record: { ...record, fault: message, timedOut }, failure: { error, condition } };
  }
}

/** The outside world has changed, so this is stored even if the parent has moved since. */
function withEffect({ fn }: Observed, parent: LiveObject, record: EffectRecord, fields?: JsonObject): DesiredStatus {
  const ledger = ledgerOf(fn, parent) ?? {};
  const replaced = (fields && ledger.effect?.fields) ?? [];
  const stored = Object.entries(parent.status ?? {}).filter(([field]) => !replaced.includes(field));
  const effect = { ...record, fields: fields ? Object.keys(fields) : ledger.effect?.fields };
  return { ledger: { ...ledger, effect }, status: { ...Object.fromEntries(stored), ...fields } };
}
