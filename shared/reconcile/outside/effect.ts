// Runs the author's effect, and puts its answer on record.

import { digest } from '../../apply/digest.ts';
import { redact } from '../../apply/secrets.ts';
import type { EffectResult, Tools } from '../../definition/definition.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import { messageWithCauses } from '../../kube/errors.ts';
import { type JsonObject, sameJson } from '../../kube/json.ts';
import { type LiveObject, objectKey, qualifiedName } from '../../kube/objects.ts';
import { LOOPING } from '../brake/brake.ts';
import type { Controller } from '../context/controller.ts';
import { Conflict, isInterruption } from '../context/interruptions.ts';
import { storeSecret } from '../execute/store-secret.ts';
import { ADOPTION_REFUSED } from '../observe/adoption.ts';
import { after, type Step } from '../observe/change-set.ts';
import type { Observed } from '../observe/observe.ts';
import { type EffectRecord, timeOf, toStoredTime } from '../parent/ledger.ts';
import { ledgerOf } from '../parent/parent-kind.ts';
import type { DesiredStatus } from '../parent/parent-kind-interface.ts';
import { dueAfter, retryWait } from '../parent/schedule.ts';
import { callAuthor, type Hook } from '../render/call.ts';
import { toStatusFields, toWait } from '../render/hook-result.ts';
import { type HookOptions, Lookups } from '../render/lookups.ts';
import { conditionFor, type ParentCondition, shorten } from '../status/conditions.ts';
import type { Access } from '../writer/access.ts';
import { issuedRef, noteIssued, storeIssued, toSecrets } from './effect-secrets.ts';
import { digestOfReads, effectFields, lastSuccess, rerunOf } from './effect-state.ts';
import { LeaseHeld, leaseDurationMs, underLease } from './lease.ts';
import { withTools } from './tools.ts';

/** One call of the effect. A request makes at most one, however often its pass starts again. */
export interface EffectRun {
  /** What `once` wrote. */
  steps: readonly Step[];
  /** The record of a throw, which is stored with the status and its time of the retry, or of a call that is owed. */
  unstored?: EffectRecord;
  /** What ended it, if its record does not say. */
  condition?: ParentCondition;
  error?: unknown;
  /** Another instance holds the Lease, and may have died. Children are repaired before this is thrown. */
  postponed?: LeaseHeld;
}

/** These, unlike the effect's own "no", can be mended without a change to anything that it read. */
const PASSING_REFUSALS = [ADOPTION_REFUSED, 'SecretLost', LOOPING];

const isFinal = (error: unknown): boolean =>
  isPermanent(error) && !PASSING_REFUSALS.includes(conditionFor(error, []).reason);

/** The outside has been called, so this must back off as a throw does. Else each Secret that was stored would call it again. */
const toRecordable = (error: unknown): unknown => (isFinal(error) ? error : new Error(messageWithCauses(error)));

/** What stops it before it is called is thrown if it is an interruption. So must be an `error` that is one. */
export async function runEffect(
  access: Access,
  observed: Observed,
  options: HookOptions,
  isPoll: boolean,
): Promise<EffectRun> {
  const { parentWriter } = access;
  // `reconcile` may never ask for these Secrets, so they are kept up here.
  const lookups = new Lookups(observed, { ...options, storeSecret: (...given) => storeSecret(access, ...given) });
  const { steps } = lookups;
  const ahead = isPoll ? recordAhead(parentWriter.controller, observed) : undefined;
  const work = async (): Promise<EffectRun> => {
    const { record, fields, error } = await callEffect(access, lookups, isPoll);
    if (record.fault !== undefined) return { steps, unstored: record, error };
    const kept =
      ahead && isDueSoonEnough(ahead, record, parentWriter.controller.now()) ? { ...record, due: ahead.due } : record;
    const isUnchanged = await parentWriter.saveRegardless((parent) => withEffect(lookups, parent, kept, fields));
    return isUnchanged ? { steps } : { steps, error: new Conflict() };
  };
  try {
    return await underLease(access, lookups, work, ahead && (() => parentWriter.amend({ effect: ahead })));
  } catch (error) {
    const { effect } = observed.ledger;
    // If it is the call that timed out that holds it, that failure stands.
    if (error instanceof LeaseHeld)
      return effect?.timedOut
        ? { steps }
        : { steps, unstored: effect && { ...effect, revision: undefined }, postponed: error };
    if (!lookups.call && isInterruption(error)) throw error;
    return { steps, error, condition: conditionFor(error, lookups.objects) };
  }
}

/**
 * A poll from the store writes its next time before it runs. That write confirms the parent, so there is no read, and if
 * the answer is the same there is no other write. Should the instance die, the time comes no later than its Lease ends.
 */
function recordAhead(controller: Controller, { ledger: { effect } }: Observed): EffectRecord | undefined {
  if (!controller.store || !effect?.wait) return undefined;
  return { ...effect, due: toStoredTime(controller.now() + Math.min(effect.wait, leaseDurationMs(controller))) };
}

const isDueSoonEnough = (ahead: EffectRecord, { wait = 0 }: EffectRecord, now: number): boolean =>
  wait === ahead.wait && timeOf(ahead.due) - now >= wait * 0.8;

async function callEffect(
  access: Access,
  lookups: Lookups,
  isPoll: boolean,
): Promise<{ record: EffectRecord; fields?: JsonObject; error?: unknown }> {
  const { controller } = access.parentWriter;
  const { observed } = lookups;
  const { fn, revision, ledger } = observed;
  const hook = (tools: Tools): Hook<EffectResult> => ({
    name: 'effect',
    run: (context) => fn.effect?.({ ...context, ...tools }),
    keys: ['status', 'requeueAfter', 'secrets', 'failed'],
  });
  const issued = new Set(ledger.effect?.secrets);
  const basis = async (): Promise<EffectRecord> => {
    // A Secret is among its reads for good, so that its loss runs the effect again.
    const own = new Map(
      [...[...issued].map(issuedRef), ...[...lookups.generated.values()].map(({ ref }) => ref)].map((ref) => [
        objectKey(ref),
        ref,
      ]),
    );
    const reads = [...lookups.reads, ...own.values()];
    return {
      revision,
      rerun: rerunOf(observed),
      reads: reads.length > 0 ? reads : undefined,
      seen: await digestOfReads(after(observed, lookups.steps), reads),
      secrets: issued.size > 0 ? [...issued] : undefined,
      fields: ledger.effect?.fields,
      cause: ledger.effect?.cause,
    };
  };
  const dueIn = (delay: number | undefined): string | undefined =>
    delay ? toStoredTime(dueAfter({ now: controller.now(), isExact: controller.hasExactTimers }, delay)) : undefined;
  const failuresSoFar = ledger.effect?.failures ?? 0;
  await noteIssued(lookups, ledger.effect?.secrets);
  try {
    const result = await withTools(controller, lookups, (tools) => callAuthor(lookups, hook(tools)));
    // One that is refused must not cost the others their values.
    const refusals: unknown[] = [];
    for (const secret of await toSecrets(observed, result.secrets)) {
      lookups.generated.set(secret.key, secret);
      try {
        lookups.steps.push(await storeIssued(access, after(observed, lookups.steps), secret));
        issued.add(qualifiedName(secret.ref));
      } catch (error) {
        refusals.push(error);
      }
    }
    if (refusals.length > 0) throw toRecordable(refusals[0]);
    const fields = await toStatusFields(fn, result.status);
    const isNews =
      lookups.steps.some(({ action }) => action) || (!!fields && !sameJson(fields, effectFields(observed)));
    const cause = isNews ? digest([lookups.sights, isPoll && controller.now()]) : ledger.effect?.cause;
    const failure = result.failed ? shorten(redact(messageWithCauses(result.failed), lookups.objects)) : undefined;
    const [wait, failures] = [toWait(result.requeueAfter), failure ? failuresSoFar + 1 : undefined];
    const due = dueIn(wait ?? (failures && retryWait(failures, Math.random())));
    return {
      record: {
        ...(await basis()),
        cause,
        due,
        wait: wait && Math.round(wait),
        failure,
        failures: wait ? undefined : failures,
      },
      fields,
    };
  } catch (error) {
    const condition = conditionFor(error, lookups.objects);
    const [{ reason }, message] = [condition, shorten(condition.message)];
    const isThrow = (reason === 'FunctionError' || reason === 'Timeout') && !isInterruption(error);
    const isRefusal = isFinal(error);
    if (!isThrow && !isRefusal) throw error;
    const record = { ...(await basis()), succeeded: lastSuccess(observed) };
    if (isRefusal) {
      const failures = isPermanent(error) && error.retry ? failuresSoFar + 1 : undefined;
      const due = dueIn(failures && retryWait(failures, Math.random()));
      return { record: { ...record, refusal: { reason, message }, failures, due } };
    }
    return { record: { ...record, fault: message, timedOut: reason === 'Timeout' || undefined }, error };
  }
}

/** The outside world has changed, so this is stored even if the parent has moved since. */
function withEffect(lookups: Lookups, parent: LiveObject, record: EffectRecord, fields?: JsonObject): DesiredStatus {
  const ledger = ledgerOf(lookups.observed.fn, parent) ?? {};
  // With this record it will not run again, and nothing else would put its Secrets into the inventory.
  const entries = [...(ledger.children ?? []), ...lookups.steps.flatMap(({ entry }) => entry ?? [])];
  const children = [...new Map(entries.map((one) => [objectKey(one), one])).values()];
  const replaced = (fields && ledger.effect?.fields) ?? [];
  const stored = Object.entries(parent.status ?? {}).filter(([field]) => !replaced.includes(field));
  const effect = { ...record, fields: fields ? Object.keys(fields) : ledger.effect?.fields };
  return {
    ledger: { ...ledger, children, effect, finalized: undefined },
    status: { ...Object.fromEntries(stored), ...fields },
  };
}
