// Runs the author's effect, and puts its answer on record.
import type { EffectResult, Recorder } from '../../definition/definition.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import type { JsonObject } from '../../kube/json.ts';
import type { LiveObject } from '../../kube/objects.ts';
import { LOOPING } from '../brake/brake.ts';
import { Conflict, isInterruption } from '../context/interruptions.ts';
import { storeSecret } from '../execute/store-secret.ts';
import { after, type Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { type EffectRecord, toStoredTime } from '../parent/ledger.ts';
import { ledgerOf } from '../parent/parent-kind.ts';
import type { DesiredStatus } from '../parent/parent-kind-interface.ts';
import { dueAfter } from '../parent/schedule.ts';
import { callAuthor, type Hook } from '../render/call.ts';
import { toStatusFields, toWait } from '../render/hook-result.ts';
import { type HookOptions, Lookups } from '../render/lookups.ts';
import { conditionFor, type ParentCondition, shorten } from '../status/conditions.ts';
import type { Access } from '../writer/access.ts';
import { digestOfReads, lastSuccess } from './effect-state.ts';
import { LeaseHeld, underLease } from './lease.ts';
import { withRecorder } from './recorder.ts';

/** One call of the effect. A request makes at most one, however often its pass starts again. */
export interface EffectRun {
  /** What `once` wrote. */
  steps: readonly Step[];
  /** The record of a throw. It is stored with the status, which has the time of the retry. */
  unstored?: EffectRecord;
  /** What ended it, if its record does not say. */
  condition?: ParentCondition;
  error?: unknown;
}

/** These, unlike the effect's own "no", can be mended without a change to anything that it read. */
const PASSING_REFUSALS = ['AdoptionRefused', 'SecretLost', LOOPING];

/** It never throws. If `error` is an interruption, the pass must end with it. */
export async function runEffect(access: Access, observed: Observed, options: HookOptions): Promise<EffectRun> {
  // `reconcile` may never ask for these Secrets, so they are kept up here.
  const lookups = new Lookups(observed, { ...options, storeSecret: (...given) => storeSecret(access, ...given) });
  const { steps } = lookups;
  try {
    return await underLease(access, lookups, async () => {
      const { record, fields, error } = await callEffect(access, lookups);
      if (record.fault !== undefined) return { steps, unstored: record, error };
      const isUnchanged = await access.parentWriter.saveRegardless((parent) =>
        withEffect(observed, parent, record, fields),
      );
      return isUnchanged ? { steps } : { steps, error: new Conflict() };
    });
  } catch (error) {
    // The call that timed out is still running. Its failure stands, and must not keep children from being repaired.
    if (error instanceof LeaseHeld && observed.ledger.effect?.timedOut) return { steps };
    if (!lookups.call && isInterruption(error)) throw error;
    return { steps, error, condition: conditionFor(error, lookups.objects) };
  }
}

async function callEffect(
  { parentWriter: { controller } }: Access,
  lookups: Lookups,
): Promise<{ record: EffectRecord; fields?: JsonObject; error?: unknown }> {
  const { observed } = lookups;
  const { fn, revision, ledger } = observed;
  const hook = (recorder: Recorder): Hook<EffectResult> => ({
    name: 'effect',
    run: (context) => fn.effect?.({ ...context, ...recorder }),
    keys: ['status', 'requeueAfter'],
  });
  const basis = async (): Promise<EffectRecord> => {
    const reads = [...lookups.reads, ...[...lookups.generated.values()].map(({ ref }) => ref)];
    const seen = await digestOfReads(after(observed, lookups.steps), reads);
    return { revision, reads: reads.length > 0 ? reads : undefined, seen, fields: ledger.effect?.fields };
  };
  try {
    const result = await withRecorder(controller, lookups, (recorder) => callAuthor(lookups, hook(recorder)));
    const [fields, wait] = [await toStatusFields(fn, result.status), toWait(result.requeueAfter)];
    const due = wait && toStoredTime(dueAfter({ now: controller.now(), isExact: controller.hasExactTimers }, wait));
    return { record: { ...(await basis()), due: due || undefined }, fields };
  } catch (error) {
    const condition = conditionFor(error, lookups.objects);
    const [{ reason }, message] = [condition, shorten(condition.message)];
    const isThrow = (reason === 'FunctionError' || reason === 'Timeout') && !isInterruption(error);
    const isRefusal = isPermanent(error) && !PASSING_REFUSALS.includes(reason);
    if (!isThrow && !isRefusal) throw error;
    const record = { ...(await basis()), succeeded: lastSuccess(observed) };
    if (isRefusal) return { record: { ...record, refusal: { reason, message } } };
    return { record: { ...record, fault: message, timedOut: reason === 'Timeout' || undefined }, error };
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
