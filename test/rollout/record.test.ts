import { expect, test } from 'vitest';
import { DEFAULT_ROLLOUT } from '../../shared/definition/check-settings.ts';
import { judged, movingRecord } from '../../shared/reconcile/rollout/standing.ts';
import { nextRolloutRecord } from '../../shared/reconcile/status/rollout-status.ts';

const NOW = Date.parse('2030-01-01');
const waiting = (wasReady) => ({ release: 'new', standing: 'waiting', wasReady });

/** The record after a pass that holds the parent, and fails for this reason. */
const recordAfter = (reason, rollout) =>
  nextRolloutRecord(
    {
      observed: { fn: { settings: { rollout: DEFAULT_ROLLOUT } }, ledger: { rollout } },
      staging: { release: 'new', isWhole: true, gate: { isOpen: false } },
      unsynced: { kind: 'retrying', reason, message: '' },
    },
    NOW,
  );

const standingWhenStalled = (before) =>
  judged(
    movingRecord('new', before, NOW),
    { state: 'stalled', isHolding: false },
    DEFAULT_ROLLOUT,
    NOW + DEFAULT_ROLLOUT.soakMs,
  ).standing;

test.each(['Timeout', 'ApiError', 'Conflict'])('a member that met %s while it waited can still fail', (reason) => {
  expect(standingWhenStalled(recordAfter(reason, undefined))).toBe('failed');
  expect(standingWhenStalled(recordAfter(reason, waiting(true)))).toBe('failed');
});

test('a member that lost its record while it waited can still fail', () => {
  expect(standingWhenStalled(undefined)).toBe('failed');
});

test('a member that is known not to have been Ready cannot', () => {
  expect(standingWhenStalled(recordAfter('Timeout', waiting(undefined)))).toBe('inconclusive');
  expect(standingWhenStalled(recordAfter('FunctionError', waiting(true)))).toBe('inconclusive');
});
