// What a parent's status says of a staged rollout. Pure.
import { ROLLOUT_ANNOTATION } from '../../definition/names.ts';
import type { Condition } from '../../kube/objects.ts';
import { type RolloutRecord, toStoredTime } from '../parent/ledger.ts';
import { ROLLOUT_CONDITION } from '../render/hook-result.ts';
import { judged } from '../rollout/standing.ts';
import { mainCondition, shorten } from './conditions.ts';
import type { Report } from './report.ts';

const MAX_FAILURE_LENGTH = 500;
// These end a pass before it has learnt how the children are.
const PASSING_REASONS = ['Timeout', 'ApiError', 'Conflict'];

export function nextRolloutRecord(report: Report, now: number): RolloutRecord | undefined {
  const { staging, moving, observed } = report;
  const settings = observed.fn.settings.rollout;
  const before = moving ?? observed.ledger.rollout;
  const main = mainCondition(report);
  if (!settings) return undefined;
  if (staging?.isWhole && staging.gate && !staging.gate.isOpen) {
    const { until } = staging.gate;
    const isHurt = main && (before?.isHurt || before?.standing === 'failed') ? true : undefined;
    // In doubt it is Ready, since only then does its failure halt the rollout.
    const isInDoubt = main?.kind === 'retrying' && PASSING_REASONS.includes(main.reason);
    const wasReady = isInDoubt ? before?.standing !== 'waiting' || before.wasReady : !main;
    return {
      release: staging.release,
      standing: 'waiting',
      wasReady: wasReady || undefined,
      isHurt,
      due: until ? toStoredTime(until) : undefined,
    };
  }
  // One that cannot say what it would restart is not given a place in a wave.
  if (!before || before.standing === 'waiting') return undefined;
  const state = main?.kind === 'stalled' || main?.kind === 'paused' ? main.kind : main ? 'unready' : 'ready';
  const isHolding = !!report.record.children?.some(({ held }) => held);
  return judged(
    before,
    {
      state,
      isHolding,
      isEdited: !observed.isSameRevision,
      message: main && shorten(main.message, MAX_FAILURE_LENGTH),
    },
    settings,
    now,
  );
}

export function rolloutConditions({ staging }: Report): Condition[] {
  if (!staging?.gate || staging.gate.isOpen) return [];
  const { reason, message } = staging.gate;
  const edit = staging.hasHeldEdit
    ? ` An edit waits with it, unless you set the annotation ${ROLLOUT_ANNOTATION}=now.`
    : '';
  return [
    {
      type: ROLLOUT_CONDITION,
      status: 'True',
      reason,
      message: `Release ${staging.release} would restart pods.${edit} ${message}`,
    },
  ];
}
