// How a member of a wave is faring. Pure.
import type { RolloutSettings } from '../../definition/definition.ts';
import { type RolloutRecord, timeOf, toStoredTime } from '../parent/ledger.ts';

export interface Health {
  state: 'ready' | 'unready' | 'stalled' | 'paused';
  /** Why it is not ready. */
  message?: string;
  /** The function itself still holds a restart back, so the release has not been tried in full. */
  isHolding: boolean;
}

/** It counts as hurt until it is seen to be Ready. */
export const movingRecord = (release: string, before: RolloutRecord | undefined, now: number): RolloutRecord => ({
  release,
  standing: 'moving',
  movedAt: toStoredTime(now),
  wasReady: before?.standing === 'waiting' ? before.wasReady : undefined,
  isHurt: before?.wasReady || before?.isHurt,
});

export function judged(
  record: RolloutRecord,
  health: Health,
  { soakMs, deadlineMs }: RolloutSettings,
  now: number,
): RolloutRecord {
  const { release, movedAt, wasReady, standing } = record;
  const isReady = health.state === 'ready';
  if (standing !== 'moving') return isReady ? { ...record, isHurt: undefined } : record;

  const base = { release, movedAt, wasReady, isHurt: isReady ? undefined : wasReady || record.isHurt };
  const decide = (verdict: RolloutRecord['standing'], failure?: string): RolloutRecord => ({
    ...base,
    standing: verdict,
    failure,
    decidedAt: toStoredTime(now),
  });
  const until = (due: number, verdict: () => RolloutRecord, readyAt?: string): RolloutRecord =>
    now >= due ? verdict() : { ...base, standing, readyAt, due: toStoredTime(due) };
  const deadline = timeOf(movedAt) + deadlineMs;

  if (health.state === 'paused') return decide('inconclusive');
  if (!wasReady) return until(timeOf(movedAt) + soakMs, () => decide('inconclusive'));
  if (health.state === 'stalled') return decide('failed', health.message);
  if (!isReady) return until(deadline, () => decide('failed', `It was not Ready in time. ${health.message}`));
  if (health.isHolding) return until(deadline, () => decide('inconclusive'));
  const readyAt = record.readyAt ?? toStoredTime(now);
  return until(timeOf(readyAt) + soakMs, () => decide('proved'), readyAt);
}
