// The brake on a parent's own status: for a timestamp or a counter in it, and for instances that disagree.
import { differences } from '../../apply/diff.ts';
import { digest } from '../../apply/digest.ts';
import { conditionsIn, mergeConditions } from '../../apply/merge-status.ts';
import { formatPath, type JsonObject } from '../../kube/json.ts';
import { describe, type LiveObject, refOf } from '../../kube/objects.ts';
import { describeLoop, isBraked, LOOPING, OUTCOME, withRewrites } from '../brake/brake.ts';
import { givenMetadata } from '../parent/identity.ts';
import { STATUS, timeOf } from '../parent/ledger.ts';
import { authorFields } from '../parent/own-kind.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { DesiredStatus } from '../parent/parent-kind-interface.ts';
import type { Moment } from '../parent/schedule.ts';
import { ROLLOUT_CONDITION } from '../render/hook-result.ts';
import { type ParentCondition, stamped } from './conditions.ts';
import type { Report } from './report.ts';

export interface NextStatus extends DesiredStatus {
  /** Set when this write is the one at which the brake takes hold. */
  newLoop?: ParentCondition;
}

/** The parts of a status that the function's answer decides. */
function answerIn(status: JsonObject): JsonObject {
  const decided = conditionsIn(status).filter(
    ({ type }) => !['Stalled', 'Reconciling', ROLLOUT_CONDITION].includes(type),
  );
  const conditions = decided.map(({ type, status, reason, message }) => [type, { status, reason, message }]);
  return { ...authorFields(status), conditions: Object.fromEntries(conditions) };
}

export function braked(parent: LiveObject, report: Report, next: DesiredStatus, moment: Moment): NextStatus {
  const { fn, ledger: before, isSameRevision } = report.observed;
  if (!isSameRevision) return next;
  const { now } = moment;
  const { ownStatus } = parentKindOf(fn);
  const changed = differences(answerIn(ownStatus(parent.status)), answerIn(ownStatus(next.status)), ['status']);
  const fields = [
    ...(before.outcome === next.ledger.outcome ? [] : [OUTCOME]),
    ...changed.map(({ path }) => formatPath(path)),
  ];
  const standing = next.ledger.rewrites ?? {};
  if (fields.length === 0 && !standing[STATUS]?.until) return next;

  // A call that fails has not looked at all that it would have.
  const isFailure = report.unsynced?.kind === 'retrying';
  const known = standing[STATUS]?.inputs ?? '';
  const seen = [
    givenMetadata(fn, parent),
    report.inputs,
    report.record.children,
    ...(report.podTroubles ? [report.podTroubles] : []),
  ];
  const inputs = isFailure ? known : digest(seen);
  // A recovery is never held back, and its timer explains nothing: the failure that follows it is what counts.
  const isRecovery = !isFailure && !!before.attempts;
  const isProgress = inputs !== known || !!report.isTimed || (timeOf(before.due) <= now && !isRecovery);
  const isRewrite = fields.length > 0 && (isProgress || !isRecovery);
  const isHeld = isRewrite && !isProgress && isBraked(standing, STATUS, now);
  const rewrite = { subject: STATUS, fields, inputs, isProgress };
  const rewrites = isRewrite && !isHeld ? withRewrites(standing, [rewrite], moment) : standing;
  if (!isBraked(rewrites, STATUS, now)) return { ...next, ledger: { ...next.ledger, rewrites } };

  const { children, finished, rendered, rollout } = next.ledger;
  const { ledger, status } = isHeld
    ? {
        ledger: { ...before, children, finished, rendered, rollout, release: undefined },
        status: parent.status as JsonObject,
      }
    : next;
  const message = describeLoop(rewrites, STATUS, describe(refOf(parent)));
  const stalled = stamped({ type: 'Stalled', status: 'True', reason: LOOPING, message }, parent, now);
  return {
    ledger: { ...ledger, rewrites },
    status: { ...status, conditions: mergeConditions(conditionsIn(status), [stalled]) },
    newLoop: rewrites === standing ? undefined : { kind: 'stalled', reason: LOOPING, message },
  };
}
