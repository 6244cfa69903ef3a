// The last step: what a parent's status should be. It is a fixed point: asking again from its own answer changes nothing.
import { conditionsIn, mergeConditions, mergeFields } from '../../apply/merge-status.ts';
import { statusOwners } from '../../apply/status-owners.ts';
import { conditionOf, type LiveObject } from '../../kube/objects.ts';
import { released } from '../brake/brake.ts';
import { managerFor } from '../parent/identity.ts';
import { type Action, type EffectRecord, type Ledger, SYNCED, timeOf, toStoredTime } from '../parent/ledger.ts';
import { lifecycleOf } from '../parent/lifecycle.ts';
import { authorFields } from '../parent/own-kind.ts';
import { ledgerOf } from '../parent/parent-kind.ts';
import { dueAfter, isPending, LONGEST_RETRY_MS, type Moment, retryWait } from '../parent/schedule.ts';
import { mainCondition, ownConditions, shorten, stamped, type Verdict } from './conditions.ts';
import type { Report } from './report.ts';
import { nextRolloutRecord, rolloutConditions } from './rollout-status.ts';
import { braked, type NextStatus } from './status-brake.ts';

export interface StatusOptions extends Moment {
  /** Between 0 and 1, for jitter. */
  chance?: number;
  cause?: string;
  /** When the request was taken up. A time that has come since is still to be served. */
  beganAt?: number;
  actions?: readonly Action[];
}

const KEPT_CHANGES = 5;
const KEPT_ACTIONS = 10;

/** The reason that the ledger keeps. Progress is no outcome. */
export function outcomeOf(verdict: Verdict): string {
  const main = mainCondition(verdict);
  return main && (verdict.unsynced || main.kind === 'stalled') ? main.reason : SYNCED;
}

export const isRepeat = (report: Report): boolean =>
  report.observed.ledger.revision === report.observed.revision && report.observed.ledger.outcome === outcomeOf(report);

/** @param parent As it is now. Others may have written to its status since it was observed. */
export function nextStatus(parent: LiveObject, report: Report, options: StatusOptions): NextStatus {
  const { fn, revision, ledger: before } = report.observed;
  const { now } = options;
  const { verdict, refused } = steadied(parent, report, now);
  const ledger: Ledger = {
    ...report.record,
    revision,
    outcome: outcomeOf(report),
    refused,
    rewrites: released(report.record.rewrites ?? {}, now),
    admitted: before.admitted,
    finalized: lifecycleOf(fn, parent).state === 'leaving' ? ledgerOf(fn, parent)?.finalized : undefined,
    rendered: report.staging?.isWhole ? report.staging.release : before.rendered,
    rollout: nextRolloutRecord(report, now),
    ...nextTimer(report, options),
    effect: nextEffect(report, options.beganAt ?? now),
    changes: withChange(before, options),
  };

  const owners = statusOwners(parent, managerFor(fn, parent), 'stillpoint');
  const stored = authorFields(parent.status);
  const fromEffect = Object.entries(stored).filter(([field]) => before.effect?.fields?.includes(field));
  const conditions = [...ownConditions(verdict), ...(report.conditions ?? []), ...rolloutConditions(report)].map(
    (one) => stamped(one, parent, now),
  );
  const status = {
    ...(report.fields ? mergeFields(stored, { ...report.fields, ...Object.fromEntries(fromEffect) }, owners) : stored),
    observedGeneration: parent.metadata.generation,
    conditions: mergeConditions(conditionsIn(parent.status), conditions, report.conditions && owners),
  };
  return braked(parent, report, { ledger, status }, options);
}

const isRetryPending = (report: Report, now: number): boolean =>
  isRepeat(report) && isPending(timeOf(report.observed.ledger.due), now, LONGEST_RETRY_MS);

/** Every request reconciles, but only a passed time, a new revision or a new outcome moves the timer. */
function nextTimer(report: Report, options: StatusOptions): Pick<Ledger, 'due' | 'attempts'> {
  const { due, attempts = 0 } = report.observed.ledger;
  const { now, chance = 0 } = options;
  const asked = askedTime(report, options);
  if (report.unsynced?.kind !== 'retrying' || report.unsynced.hasTimer)
    return asked < Infinity ? { due: toStoredTime(asked) } : {};
  const isPendingRetry = isRetryPending(report, now);
  const retry = isPendingRetry ? timeOf(due) : dueAfter(options, retryWait(attempts + 1, chance));
  // The other groups keep their time. An error that changes its reason between attempts is still one run of failures.
  const next = report.unsynced.group === undefined ? retry : Math.min(retry, asked);
  return { due: toStoredTime(next), attempts: (isPendingRetry ? attempts : attempts + 1) || undefined };
}

/** When the function wants to run again, or Infinity. */
function askedTime(report: Report, moment: Moment): number {
  const { waitMs, wakeAt = Infinity } = report;
  const [due, { now }] = [timeOf(report.observed.ledger.due), moment];
  // A time that stands is kept if it is soon enough, so that one which is counted from `now` is not written each time.
  const standing = isRepeat(report) && due > now ? due : Infinity;
  const afterWait =
    waitMs === undefined ? Infinity : isPending(standing, now, waitMs) ? standing : dueAfter(moment, waitMs);
  return Math.min(afterWait, wakeAt < Infinity ? Math.min(standing, wakeAt) : Infinity);
}

/** An effect that was due and has not succeeded is left to the retry timer. */
function nextEffect({ observed, isEffectOutdated }: Report, beganAt: number): EffectRecord | undefined {
  const { effect } = observed.ledger;
  const isOwed = effect && (isEffectOutdated || timeOf(effect.due) <= beganAt);
  return isOwed ? { ...effect, revision: undefined, due: undefined } : effect;
}

function withChange(before: Ledger, { actions = [], cause = '', now }: StatusOptions): Ledger['changes'] {
  if (actions.length === 0) return before.changes;
  const more = actions.length > KEPT_ACTIONS ? actions.length - KEPT_ACTIONS : undefined;
  const change = { at: toStoredTime(now), cause, actions: actions.slice(0, KEPT_ACTIONS), more };
  return [change, ...(before.changes ?? [])].slice(0, KEPT_CHANGES);
}

/** One failure may be worded anew each time, and each write of it would come back as an event. */
function steadied(parent: LiveObject, report: Report, now: number): { verdict: Verdict; refused?: string } {
  const { unsynced, record, observed } = report;
  const message = conditionOf(parent, SYNCED)?.message;
  if (!unsynced || !isRepeat(report)) return { verdict: report, refused: record.refused };
  const isSameRefusal =
    !!record.refused &&
    (record.refused === observed.ledger.refused || !message || shorten(unsynced.message) === message);
  const isSame = isSameRefusal || (unsynced.kind === 'retrying' && isRetryPending(report, now));
  if (!isSame) return { verdict: report, refused: record.refused };
  return {
    verdict: { ...report, unsynced: { ...unsynced, message: message ?? unsynced.message } },
    refused: observed.ledger.refused,
  };
}
