import { expect, test } from 'vitest';
import { readinessOf } from '../../shared/apply/readiness.ts';

const stateOf = (status, readyWhen?) =>
  readinessOf(
    { apiVersion: 'example.com/v1', kind: 'Rollout', metadata: { name: 'a', generation: 10 }, status },
    readyWhen,
  ).state;
const having = (type, observedGeneration) => ({ conditions: [{ type, status: 'True', observedGeneration }] });

test.each([
  [9, 'progressing'],
  ['9', 'progressing'],
  [10, 'ready'],
  ['10', 'ready'],
  ['5d8f6c7b9', 'ready'],
  [undefined, 'ready'],
])('a status that names the generation %j of 10 is %s, wherever it does', (observedGeneration, state) => {
  expect(stateOf({ observedGeneration })).toBe(state);
  expect(stateOf(having('Healthy', observedGeneration), 'Healthy')).toBe(state);
  expect(stateOf({ observedGeneration, phase: 'Up' }, ({ status }) => status.phase === 'Up')).toBe(state);
});

test('a stall for an older generation is no failure of this one', () => {
  expect([stateOf(having('Stalled', 9)), stateOf(having('Stalled', 10))]).toEqual(['progressing', 'failed']);
});

test('a test that does not go by the status does not wait for it', () => {
  expect(stateOf({ observedGeneration: 9 }, () => true)).toBe('ready');
});
