// The last step: what a parent's status should be. It is a fixed point: asking again from its own answer changes nothing.
import { differences } from '../../apply/diff.ts';
import { digest } from '../../apply/digest.ts';
import { conditionsIn, mergeConditions, mergeFields } from '../../apply/merge-status.ts';
import { statusOwners } from '../../apply/status-owners.ts';
import { formatPath, type JsonObject } from '../../kube/json.ts';
import { conditionOf, describe, type LiveObject, refOf } from '../../kube/objects.ts';
import { countRewrite, describeLoop, isBackingOff, LOOPING, unlessOver } from '../parent/hot-loop.ts';
import { managerFor } from '../parent/identity.ts';
import { type Action, type EffectRecord, type Ledger, SYNCED, timeOf, toStoredTime } from '../parent/ledger.ts';
import { type DesiredStatus, parentKindOf } from '../parent/parent-kind.ts';
import { dueAfter, isPending, LONGEST_RETRY_MS, type Moment, retryWait } from '../parent/schedule.ts';
import { authorFields } from '../render/result.ts';
import { mainCondition, ownConditions, shorten, stamped, type Verdict } from './conditions.ts';
import type { Result } from './result.ts';

export interface Occasion extends Moment {
  /** Between 0 and 1, for jitter. */
  chance?: number;
  cause?: string;
  actions?: readonly Action[];
}

const KEPT_CHANGES = 5;
const KEPT_ACTIONS = 10;

/** The reason that the ledger keeps. Progress is no outcome. */
export function outcomeOf(verdict: Verdict): string {
  const main = mainCondition(verdict);
  return main && (main === verdict.unsynced || main.kind === 'stalled') ? main.reason : SYNCED;
}

export const isRepeat = (result: Result): boolean =>
  result.observed.ledger.revision === result.observed.revision && result.observed.ledger.outcome === outcomeOf(result);

/** @param parent As it is now. Others may have written to its status since it was observed. */
export function nextStatus(parent: LiveObject, result: Result, occasion: Occasion): DesiredStatus {
  const { fn, revision, ledger: before } = result.observed;
  const { now } = occasion;
  const { verdict, refused } = steadied(parent, result, now);
  const ledger: Ledger = {
    ...result.record,
    revision,
    outcome: outcomeOf(result),
    refused,
    children: result.record.children?.map((entry) => ({ ...entry, streak: unlessOver(entry.streak, now) })),
    churn: unlessOver(result.record.churn, now),
    ...nextTimer(result, occasion),
    effect: expired(before.effect, now),
    changes: withChange(before, occasion),
  };
  if (!parentKindOf(fn).schemas) return { ledger, status: {} };

  const owners = statusOwners(parent, managerFor(fn, parent), 'stillpoint');
  const stored = authorFields(parent.status);
  const fromEffect = Object.entries(stored).filter(([field]) => before.effect?.fields?.includes(field));
  const conditions = [...ownConditions(verdict), ...(result.conditions ?? [])].map((one) => stamped(one, parent, now));
  const status = {
    ...(result.fields ? mergeFields(stored, { ...result.fields, ...Object.fromEntries(fromEffect) }, owners) : stored),
    observedGeneration: parent.metadata.generation,
    conditions: mergeConditions(conditionsIn(parent.status), conditions, result.conditions && owners),
  };
  return isRepeat(result) ? damped(parent, result, { ledger, status }, occasion) : { ledger, status };
}

const isRetryPending = (result: Result, now: number): boolean =>
  isRepeat(result) && isPending(timeOf(result.observed.ledger.due), now, LONGEST_RETRY_MS);

/** Every request reconciles, but only a passed time, a new revision or a new outcome moves the timer. */
function nextTimer(result: Result, occasion: Occasion): Pick<Ledger, 'due' | 'attempts'> {
  const { due, attempts = 0 } = result.observed.ledger;
  const { now, chance = 0 } = occasion;
  const asked = askedTime(result, occasion);
  if (result.unsynced?.kind !== 'retrying') return asked < Infinity ? { due: toStoredTime(asked) } : {};
  const isPendingRetry = isRetryPending(result, now);
  const retry = isPendingRetry ? timeOf(due) : dueAfter(occasion, retryWait(attempts + 1, chance));
  // The other groups keep their time. An error that changes its reason between attempts is still one run of failures.
  const next = result.unsynced.group === undefined ? retry : Math.min(retry, asked);
  return { due: toStoredTime(next), attempts: (isPendingRetry ? attempts : attempts + 1) || undefined };
}

/** When the function wants to run again, or Infinity. */
function askedTime(result: Result, moment: Moment): number {
  const { waitMs, wakeAt = Infinity } = result;
  const [due, { now }] = [timeOf(result.observed.ledger.due), moment];
  // A time that stands is kept if it is soon enough, so that one which is counted from `now` is not written each time.
  const standing = isRepeat(result) && due > now ? due : Infinity;
  const afterWait =
    waitMs === undefined ? Infinity : isPending(standing, now, waitMs) ? standing : dueAfter(moment, waitMs);
  return Math.min(afterWait, wakeAt < Infinity ? Math.min(standing, wakeAt) : Infinity);
}

/** An effect that was due and has not succeeded is left to the retry timer. */
const expired = (effect: EffectRecord | undefined, now: number): EffectRecord | undefined =>
  effect && timeOf(effect.due) <= now ? { ...effect, revision: undefined, due: undefined } : effect;

function withChange(before: Ledger, { actions = [], cause = '', now }: Occasion): Ledger['changes'] {
  if (actions.length === 0) return before.changes;
  const more = actions.length > KEPT_ACTIONS ? actions.length - KEPT_ACTIONS : undefined;
  const change = { at: toStoredTime(now), cause, actions: actions.slice(0, KEPT_ACTIONS), more };
  return [change, ...(before.changes ?? [])].slice(0, KEPT_CHANGES);
}

/** One failure may be worded anew each time, and each write of it would come back as an event. */
function steadied(parent: LiveObject, result: Result, now: number): { verdict: Verdict; refused?: string } {
  const { unsynced, record, observed } = result;
  const message = conditionOf(parent, SYNCED)?.message;
  if (!unsynced || !isRepeat(result)) return { verdict: result, refused: record.refused };
  const isSameRefusal =
    !!record.refused &&
    (record.refused === observed.ledger.refused || !message || shorten(unsynced.message) === message);
  const isSame = isSameRefusal || (unsynced.kind === 'retrying' && isRetryPending(result, now));
  if (!isSame) return { verdict: result, refused: record.refused };
  return {
    verdict: { ...result, unsynced: { ...unsynced, message: message ?? unsynced.message } },
    refused: observed.ledger.refused,
  };
}

/** The parts of a status that the function's answer decides. */
function voiceOf(status: unknown): JsonObject {
  const voiced = conditionsIn(status).filter(({ type }) => type !== 'Stalled' && type !== 'Reconciling');
  const conditions = voiced.map(({ type, status, reason, message }) => [type, { status, reason, message }]);
  return { ...authorFields(status), conditions: Object.fromEntries(conditions) };
}

/** The loop breaker, for a function that returns a timestamp or a counter in its status. */
function damped(parent: LiveObject, result: Result, { ledger, status }: DesiredStatus, moment: Moment): DesiredStatus {
  const { now } = moment;
  const before = result.observed.ledger;
  const changed = differences(voiceOf(parent.status), voiceOf(status), ['status']);
  if (changed.length === 0 && !before.streak?.until) return { ledger: { ...ledger, streak: before.streak }, status };
  const inputs = digest([result.inputs, result.record.children]);
  const isProgress = inputs !== before.streak?.inputs || timeOf(before.due) <= now;
  const isHeld = !isProgress && isBackingOff(before.streak, now);
  const fields = changed.map(({ path }) => formatPath(path));
  const streak =
    isHeld || changed.length === 0
      ? unlessOver(before.streak, now)
      : countRewrite(before.streak, { fields, inputs, isProgress }, moment);
  if (!streak?.until) return { ledger: { ...ledger, streak }, status };

  const shown = isHeld ? (parent.status as JsonObject) : status;
  const message = describeLoop(describe(refOf(parent)), streak);
  const stalled = stamped({ type: 'Stalled', status: 'True', reason: LOOPING, message }, parent, now);
  const refused = isHeld ? before.refused : ledger.refused;
  const conditions = mergeConditions(conditionsIn(shown), [stalled]);
  return { ledger: { ...ledger, streak, refused }, status: { ...shown, conditions } };
}
