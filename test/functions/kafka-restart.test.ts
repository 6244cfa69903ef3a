// Which pod of a cluster restarts next.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rosterOf } from '../../functions/kafka/cluster/members.ts';
import { nextStep } from '../../functions/kafka/cluster/restart.ts';
import { labelsOf } from '../../functions/kafka/model/names.ts';

const NAMES = ['k-controller-2', 'k-controller-1', 'k-controller-0', 'k-2', 'k-1', 'k-0'];
const cluster = { metadata: { name: 'k', namespace: 'default' } };
const record = { broker: { replicas: 3 }, controller: { replicas: 3 } };
const at = (time: string) => `2030-01-01T${time}Z`;
const NOW = at('04:00:00');

function podOf(name: string, state = 'ready') {
  const is = (word) => state.split(' ').includes(word);
  const labels = labelsOf(cluster, name.includes('controller') ? 'controller' : 'broker');
  const metadata = {
    name,
    labels: { ...labels, 'controller-revision-hash': is('new') ? 'new' : 'old' },
    creationTimestamp: at(is('new') ? '02:00:00' : '00:00:00'),
    deletionTimestamp: is('leaving') ? at('03:00:00') : undefined,
  };
  const ready = { type: 'Ready', status: is('ready') || is('leaving') ? 'True' : 'False' };
  const container = {
    name: 'kafka',
    started: !is('down') && !is('starting'),
    state: is('down') ? {} : { running: {} },
  };
  const conditions = [{ ...ready, lastTransitionTime: at(is('lately') ? '03:00:00' : '01:00:00') }];
  return is('gone') ? [] : { metadata, status: { conditions, containerStatuses: [container] } };
}

/** Each state is a health, with `new` if the pod is current. Pods that are not named are old and ready. */
function step(states: Record<string, string>, { status = {}, observedGeneration = 2, claims = [] } = {}) {
  // The counts are stale on purpose.
  const counts = { replicas: 3, readyReplicas: 3 };
  const set = { metadata: { generation: 2 }, status: { observedGeneration, updateRevision: 'new', ...counts } };
  const pods = [...new Set([...NAMES, ...Object.keys(states)])].flatMap((name) => podOf(name, states[name]));
  const observed = { sets: { broker: set, controller: set }, pods, claims };
  const { replace, message } = nextStep(rosterOf(cluster, record, observed, new Date(NOW)), status, new Date(NOW));
  return { pod: replace?.metadata.name, message };
}

const current = (...names: string[]) => Object.fromEntries(names.map((name) => [name, 'new ready']));
const asked = (survey, more = {}) => ({ metadataVersion: 30, survey: { askedAt: NOW, ...survey }, ...more });
const quorum = (leader: number, ...lagging: number[]) => asked({ quorum: { leader, lagging } });

test.each([
  [{}, 'k-controller-2'],
  [{ 'k-1': 'gone' }, undefined],
  [{ 'k-1': 'leaving' }, undefined],
  [{ 'k-3': 'ready' }, undefined],
  [{ 'k-controller-2': 'new lagging' }, undefined],
  [{ 'k-0': 'down' }, 'k-0'],
  [{ 'k-0': 'lagging' }, 'k-0'],
  [{ 'k-0': 'starting' }, undefined],
  [{ 'k-controller-0': 'starting' }, 'k-controller-0'],
  [{ 'k-0': 'down', 'k-1': 'new down' }, 'k-0'],
  [{ 'k-0': 'lagging', 'k-1': 'new down' }, undefined],
  [{ 'k-0': 'lagging', 'k-1': 'new lagging' }, 'k-0'],
  [{ 'k-0': 'lagging lately', 'k-1': 'new lagging' }, undefined],
  [{ 'k-0': 'lagging', 'k-controller-0': 'new down' }, undefined],
  [{ 'k-controller-0': 'lagging', 'k-0': 'new down' }, 'k-controller-0'],
])('given %j, it is %s', (states, expected) => {
  expect(step(states).pod).toBe(expected);
});

test.each([
  [asked({ lagging: [] }), {}, 'k-controller-2'],
  [asked({ lagging: [1] }), {}, 'k-1'],
  [asked({ lagging: [1] }), current('k-1'), undefined],
  [asked({ lagging: [0, 1] }), {}, undefined],
  [asked({ lagging: [0] }), { 'k-0': 'lagging' }, 'k-0'],
  [asked({ lagging: [0, 1, 2] }), { 'k-0': 'lagging' }, undefined],
  [asked({ lagging: [0, 1, 2] }), { 'k-0': 'down' }, 'k-0'],
  [asked({ lagging: [1] }), { 'k-controller-0': 'lagging' }, 'k-controller-0'],
  [quorum(9002), {}, 'k-controller-1'],
  [quorum(9002), current('k-controller-1', 'k-controller-0'), 'k-controller-2'],
  [quorum(9002, 9000), {}, 'k-controller-0'],
  [quorum(9002, 9000), current('k-controller-0'), undefined],
  [quorum(9002, 9000), { 'k-controller-1': 'lagging' }, undefined],
  [asked({ askedAt: at('03:59:30') }), {}, undefined],
  [asked({ askedAt: undefined }), {}, undefined],
  [asked({}, { rebalance: { moving: 1 } }), {}, undefined],
  [asked({}, { rebalance: { moving: 1 } }), { 'k-0': 'down' }, 'k-0'],
  [{ metadataVersion: 30, survey: { unreachable: 'Timed out.' } }, {}, undefined],
  [{ metadataVersion: 30, survey: { unreachable: 'Timed out.' } }, { 'k-0': 'down' }, 'k-0'],
  [{ survey: { unreachable: 'Timed out.' } }, {}, 'k-controller-2'],
])('given %j and %j, it is %s', (status, states, expected) => {
  expect(step(states, { status }).pod).toBe(expected);
});

test("it is none while a StatefulSet's status is of an older spec", () => {
  expect(step({}, { observedGeneration: 1 }).pod).toBeUndefined();
});

test.each([
  ['new down', '03:59:00', 'k-1', 'Restarting'],
  ['new starting', '03:00:00', undefined, 'Claim data-k-1 has grown'],
  ['new ready', '03:59:00', undefined, undefined],
  ['new ready', '03:00:00', 'k-1', 'Restarting'],
  ['new down', '01:00:00', undefined, 'Claim data-k-1 has grown'],
])('with a pod that is %s, whose file system waits to grow since %s, it is %s', (state, since, pod, words) => {
  const conditions = [{ type: 'FileSystemResizePending', status: 'True', lastTransitionTime: at(since) }];
  const claims = [{ metadata: { name: 'data-k-1' }, status: { conditions } }];
  expect(step({ ...current(...NAMES), 'k-1': state }, { claims })).toEqual({
    pod,
    message: words && expect.stringContaining(words),
  });
});

test('it is in sync only if all are, and is never a broker that may be recovering its logs', () => {
  const health = fc.oneof(
    { weight: 4, arbitrary: fc.constant('ready') },
    fc.constantFrom('lagging', 'starting', 'down', 'gone', 'leaving'),
  );
  const state = fc.tuple(health, fc.constantFrom('old', 'new')).map((words) => words.join(' '));
  const property = fc.property(fc.record(Object.fromEntries(NAMES.map((name) => [name, state]))), (states) => {
    const { pod } = step(states);
    if (pod)
      expect(states[pod]).toMatch(
        /controller/.test(pod) ? /^(ready|lagging|starting|down) old$/ : /^(ready|lagging|down) old$/,
      );
    const areAllReady = Object.values(states).every((words) => words.startsWith('ready'));
    expect(!!states[pod]?.startsWith('ready')).toBe(areAllReady && Object.values(states).includes('ready old'));
  });
  fc.assert(property, { seed: 4, numRuns: 1000 });
});
