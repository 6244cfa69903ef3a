import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readinessOf } from '../../shared/apply/readiness.ts';
import { toMilliseconds } from '../../shared/definition/duration.ts';
import { firingTime, toSchedule } from '../../shared/events/alarm.ts';
import { dueAfter } from '../../shared/reconcile/parent/schedule.ts';
import { createLog } from '../../shared/telemetry/log.ts';
import { customKind, kind } from '../support/operator.ts';

const DAY = 86_400_000;

test('a wait is never cut short, a long one is late by at most a fifth, and a schedule says the same time', () => {
  const now = fc.integer({ min: Date.UTC(2026, 0), max: Date.UTC(2040, 0) });
  const wait = fc.oneof(fc.integer({ min: 1000, max: 120_000 }), fc.integer({ min: 60_000, max: 300 * DAY }));
  fc.assert(
    fc.property(now, wait, (start, waitMs) => {
      const due = dueAfter({ now: start }, waitMs);
      const isLong = waitMs >= 60_000;
      expect(due - start - waitMs).toSatisfy(
        (late) => late >= 0 && late <= (isLong ? Math.min(waitMs / 5, 60_000) : 0),
      );
      if (isLong) expect(firingTime(toSchedule(due), start)).toBe(due);
    }),
    { seed: 3, numRuns: 2000 },
  );
});

test('durations', () => {
  expect(['30s', '1h30m', ' 1.5d ', '2 m', '250ms'].map((text) => toMilliseconds(text, 'x'))).toEqual([
    30_000,
    5_400_000,
    1.5 * DAY,
    120_000,
    250,
  ]);
  for (const wrong of [30, '30', '', '-5s', '5 minutes', '1w', '99999d'])
    expect(() => toMilliseconds(wrong, 'x')).toThrow('Give a duration');
});

const is = (type, status = 'True', more = {}) => ({ conditions: [{ type, status, ...more }] });
const pods = (counts) => ({
  observedGeneration: 2,
  replicas: 2,
  updatedReplicas: 2,
  readyReplicas: 2,
  availableReplicas: 2,
  ...counts,
});

test.each([
  ['Deployment', 'ready', { replicas: 2 }, pods()],
  ['Deployment', 'ready', { replicas: 0 }, { observedGeneration: 2 }],
  ['Deployment', 'progressing', { replicas: 2 }, pods({ observedGeneration: 1 })],
  ['Deployment', 'progressing', { replicas: 2 }, pods({ replicas: 3 })],
  ['Deployment', 'progressing', { replicas: 2 }, pods({ availableReplicas: 1 })],
  ['Deployment', 'failed', { replicas: 2 }, pods(is('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' }))],
  ['StatefulSet', 'progressing', { replicas: 2 }, pods({ updatedReplicas: 1 })],
  [
    'StatefulSet',
    'ready',
    { replicas: 2, updateStrategy: { rollingUpdate: { partition: 1 } } },
    pods({ updatedReplicas: 1 }),
  ],
  ['StatefulSet', 'ready', { replicas: 2, updateStrategy: { type: 'OnDelete' } }, pods({ updatedReplicas: 0 })],
  [
    'DaemonSet',
    'progressing',
    {},
    { observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1 },
  ],
  ['Job', 'progressing', {}, { active: 1 }],
  ['Job', 'ready', {}, is('Complete')],
  ['Job', 'failed', {}, is('Failed')],
  ['PersistentVolumeClaim', 'progressing', {}, { phase: 'Pending' }],
  ['PersistentVolumeClaim', 'ready', {}, { phase: 'Bound' }],
  ['Service', 'ready', { type: 'ClusterIP' }, {}],
  ['Service', 'progressing', { type: 'LoadBalancer' }, { loadBalancer: {} }],
  ['Custom', 'ready', {}, undefined],
  ['Custom', 'ready', {}, is('Available')],
  ['Custom', 'progressing', {}, is('Ready', 'Unknown')],
  ['Custom', 'progressing', {}, is('Ready', 'True', { observedGeneration: 1 })],
  ['Custom', 'failed', {}, is('Stalled')],
])('a %s is %s with the spec %j and the status %j', (name, state, spec, status) => {
  const type = name === 'Custom' ? customKind(name) : kind(name);
  expect(readinessOf({ ...type, metadata: { name: 'x', generation: 2 }, spec, status }).state).toBe(state);
});

test('a log is JSON in a pipe, and one readable line on a terminal', () => {
  const entry = {
    level: 'warn',
    parent: 'Thing a/b',
    outcome: 'refused',
    message: 'No.\n\u001b[2J',
    cause: 'timer',
    durationMs: 4,
  };
  const lines = [];
  for (const isTTY of [false, true]) createLog({}, { isTTY, write: (line) => lines.push(line) })(entry);
  createLog({ STILLPOINT_LOG_LEVEL: 'error' }, { write: (line) => lines.push(line) })(entry);
  expect(JSON.parse(lines[0])).toEqual({ ...entry, time: expect.any(String) });
  expect(lines.slice(1).map((line) => line.slice(10))).toEqual([
    'warn   Thing a/b  refused  No.  [2J  (timer, 4 ms)\n',
  ]);
});
