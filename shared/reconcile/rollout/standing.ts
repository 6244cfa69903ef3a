// How a member of a wave is faring. Pure.
import type { RolloutSettings } from '../../definition/definition.ts';
import { type RolloutRecord, timeOf, toStoredTime } from '../parent/ledger.ts';

export interface Health {
  state: 'ready' | 'unready' | 'stalled' | 'paused';
  /** Why it is not ready. */
  message?: string;
  /** The function itself still holds a restart back, so the release has not been tried in full. */
  isHolding: boolean;
  /** Its spec has changed since its last reconcile. */
  isEdited?: boolean;
}

/** It counts as hurt until it is seen to be Ready. One that lost its record in a failed pass counts as Ready before. */
export const movingRecord = (release: string, before: RolloutRecord | undefined, now: number): RolloutRecord => ({
  release,
  standing: 'moving',
  movedAt: toStoredTime(now),
  wasReady: before?.standing === 'waiting' ? before.wasReady : !before || undefined,
  isHurt: !before || before.wasReady || before.isHurt,
});

/** Pods often fail some minutes after they start. So one that has proved the release is on trial again if it falters. */
function relapsed(record: RolloutRecord, { state, isEdited }: Health, now: number): RolloutRecord {
  if (record.standing !== 'proved' || !record.watchedUntil || now >= timeOf(record.watchedUntil)) return record;
  // What follows an edit says nothing about the release.
  if (isEdited) return { ...record, watchedUntil: undefined };
  const isWell = state === 'ready' || state === 'paused';
  return isWell ? record : { ...record, standing: 'moving', falteredAt: toStoredTime(now) };
}

export function judged(
  stored: RolloutRecord,
  health: Health,
  { soakMs, deadlineMs }: RolloutSettings,
  now: number,
): RolloutRecord {
  const record = relapsed(stored, health, now);
  const { release, movedAt, falteredAt, wasReady, standing } = record;
  const isReady = health.state === 'ready';
  if (standing !== 'moving') return isReady ? { ...record, isHurt: undefined } : record;

  const base = { release, movedAt, falteredAt, wasReady, isHurt: isReady ? undefined : wasReady || record.isHurt };
  const decide = (verdict: RolloutRecord['standing'], failure?: string): RolloutRecord => ({
    ...base,
    standing: verdict,
    failure,
    decidedAt: toStoredTime(now),
  });
  const until = (due: number, verdict: () => RolloutRecord, readyAt?: string): RolloutRecord =>
    now >= due ? verdict() : { ...base, standing, readyAt, due: toStoredTime(due) };
  const deadline = timeOf(falteredAt ?? movedAt) + deadlineMs;

  if (health.state === 'paused') return decide('inconclusive');
  if (!wasReady) return until(timeOf(movedAt) + soakMs, () => decide('inconclusive'));
  if (health.state === 'stalled') return decide('failed', health.message);
  if (!isReady) return until(deadline, () => decide('failed', `It was not Ready in time. ${health.message}`));
  if (health.isHolding) return until(deadline, () => decide('inconclusive'));
  const readyAt = record.readyAt ?? toStoredTime(now);
  const watchedUntil = toStoredTime(timeOf(movedAt) + deadlineMs);
  return until(timeOf(readyAt) + soakMs, () => ({ ...decide('proved'), watchedUntil }), readyAt);
}
