// The decisions of a staged rollout, with no server.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { controlOf, nextOpening } from '../../shared/reconcile/rollout/controls.ts';
import { forecast } from '../../shared/reconcile/rollout/forecast.ts';
import { judged, movingRecord } from '../../shared/reconcile/rollout/standing.ts';
import { concernsFleet, gateFor, initialState, nextState } from '../../shared/reconcile/rollout/waves.ts';
import { thingFunction } from '../support/operator.ts';

const settingsOf = (rollout) => thingFunction({ settings: { rollout } }).settings.rollout;
const SETTINGS = settingsOf({});
// A Tuesday.
const NOW = Date.UTC(2030, 0, 1, 12);
const HOUR = 3_600_000;

describe('a window', () => {
  test.each([
    ['Sat 02:00-06:00', '2030-01-05T02:00'],
    ['tuesday 11:00 – 12:01 UTC', '2030-01-01T12:00'],
    ['Tue 11:00-12:00', '2030-01-08T11:00'],
    ['Mon 22:00-13:00', '2030-01-01T12:00'],
    ['Fri-Mon 2:30-4:00', '2030-01-04T02:30'],
    ['Sun, Thu 00:00-24:00', '2030-01-03T00:00'],
    ['02:00-06:00', '2030-01-02T02:00'],
  ])('%s opens at %s', (window, opens) => {
    expect(new Date(nextOpening(window, NOW)).toISOString()).toContain(opens);
  });

  test.each([
    '',
    'Sat',
    'Sa 02:00-06:00',
    'Sat 25:00-26:00',
    'Sat 02:00-02:00',
    'Sat 02:00-06:00 CET',
    'Mon-Tue-Wed 1:00-2:00',
  ])('"%s" holds its parent, even with `now`', (window) => {
    const annotations = { 'stillpoint.dev/window': window, 'stillpoint.dev/rollout': 'now' };
    expect(controlOf({ metadata: { annotations } }, NOW)).toMatchObject({ says: 'wait', reason: 'InvalidAnnotation' });
  });
});

test.each([{ maxWave: 0 }, { maxWave: '0%' }, { maxWave: '120%' }, { soak: 5 }, { deadline: '0s' }, { wave: 1 }, true])(
  'the settings %j are refused by name',
  (rollout) => expect(() => settingsOf(rollout)).toThrow('settings.rollout'),
);

describe('a member', () => {
  const PROOF = [
    ['ready', 0],
    ['ready', 1],
  ];
  const moved = (wasReady) => movingRecord('r', { standing: 'waiting', wasReady }, NOW);
  test.each([
    [
      'proves the release once it has been Ready for the soak',
      true,
      [
        ['unready', 0],
        ['ready', 1],
        ['ready', 2],
      ],
      'proved',
    ],
    [
      'starts its soak again when it falters',
      true,
      [
        ['ready', 0],
        ['unready', 0.5],
        ['ready', 0.6],
        ['ready', 1.5],
      ],
      'moving',
    ],
    ['fails when it stalls', true, [['stalled', 0]], 'failed'],
    [
      'fails at the deadline, and stays so',
      true,
      [
        ['unready', 15],
        ['ready', 20],
      ],
      'failed',
    ],
    [
      'is on trial again if it falters soon after its proof',
      true,
      [...PROOF, ['unready', 14], ['unready', 28]],
      'moving',
    ],
    ['and fails if it does not recover', true, [...PROOF, ['unready', 14], ['unready', 29]], 'failed'],
    ['is not watched after its deadline', true, [...PROOF, ['stalled', 15]], 'proved'],
    ['is not watched after an edit', true, [...PROOF, ['unready', 2, false, true], ['stalled', 3]], 'proved'],
    ['proves nothing if it is paused', true, [['paused', 0]], 'inconclusive'],
    [
      'proves nothing if it was not Ready',
      undefined,
      [
        ['ready', 0],
        ['ready', 1],
      ],
      'inconclusive',
    ],
    [
      'halts nothing if it was not Ready',
      undefined,
      [
        ['stalled', 0],
        ['stalled', 20],
      ],
      'inconclusive',
    ],
    [
      'proves nothing while the function holds its restart',
      true,
      [
        ['ready', 0, true],
        ['ready', 15, true],
      ],
      'inconclusive',
    ],
  ])('%s', (_, wasReady, story, standing) => {
    const step = (record, [state, minutes, isHolding, isEdited]) =>
      judged(record, { state, isHolding, isEdited }, SETTINGS, NOW + minutes * 60_000);
    expect(story.reduce(step, moved(wasReady)).standing).toBe(standing);
  });
});

/** Each event is one parent's pass, or the loss of the state. The fleet is looked at only when a parent says so. */
function play(size, settings, events, outcomeOf = () => 'ready') {
  const parents = Array.from({ length: size }, (_, index) => ({
    name: `p${index}`,
    record: { release: 'r', standing: 'waiting', wasReady: true },
  }));
  const seen = (parent) => ({ ...parent, isEligible: parent.record.standing === 'waiting' });
  let [state, now] = [initialState('r', settings), NOW];
  const waves = [];
  const look = () => {
    const before = state;
    state = nextState(state, parents.map(seen), settings);
    if (state.wave === before.wave) return;
    expect(parents.filter(({ record }) => record.standing === 'moving' || record.standing === 'failed')).toEqual([]);
    waves.push(state.members.length);
  };
  for (const event of events) {
    now += HOUR;
    if (event === 'lost') {
      state = initialState('r', settings);
      waves.push('lost');
      look();
      continue;
    }
    const parent = parents[event % size];
    if (parent.record.standing !== 'waiting')
      parent.record = judged(parent.record, { state: outcomeOf(parent) }, settings, now);
    else if (gateFor({ metadata: parent }, parent.record, state, now).isOpen)
      parent.record = movingRecord('r', parent.record, now);
    if (concernsFleet(state, seen(parent))) look();
  }
  return { state, waves, standings: parents.map(({ record }) => record.standing) };
}
const inTurn = (size, rounds) => Array.from({ length: size * rounds }, (_, index) => index);

describe('waves', () => {
  test('are of 1, 2, 4… up to a quarter, and all arrive', () => {
    const { waves, standings } = play(50, SETTINGS, inTurn(50, 30));
    expect([waves, new Set(standings)]).toEqual([[1, 2, 4, 8, 13, 13, 9], new Set(['proved'])]);
  });

  test('never outgrow their bound, start from one when the state is lost, and end', () => {
    const events = fc.array(
      fc.oneof({ arbitrary: fc.nat(11), weight: 60 }, { arbitrary: fc.constant('lost'), weight: 1 }),
      { size: 'max', maxLength: 400 },
    );
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 5 }), events, (size, maxWave, story) => {
        const { waves, standings } = play(size, settingsOf({ maxWave }), [...story, ...inTurn(size, 4 * size)]);
        for (const [index, wave] of waves.entries())
          if (wave !== 'lost') expect(wave).toBeLessThanOrEqual(Math.min(maxWave, 2 * Number(waves[index - 1]) || 1));
        expect(new Set(standings)).toEqual(new Set(['proved']));
      }),
      { seed: 21, numRuns: 200 },
    );
  });

  test('stop at the first parent that fails, even if the state is lost', () => {
    const { state, standings } = play(20, SETTINGS, [...inTurn(20, 3), 'lost', ...inTurn(20, 3)], () => 'stalled');
    expect([state.halt.parent, standings.filter((one) => one !== 'waiting')]).toEqual(['p0', ['failed']]);
  });
});

test('the forecast has the waves that a rollout takes, after those that do not wait for one', () => {
  const one = (name, { annotations, record, isReady = true } = {}) => ({
    parent: { metadata: { name, annotations } },
    record,
    isReady,
  });
  const plain = Array.from({ length: 50 }, (_, index) => one(`p${index}`));
  expect(forecast(plain, 50, SETTINGS, NOW).waves.map(({ length }) => length)).toEqual(
    play(50, SETTINGS, inTurn(50, 30)).waves,
  );
  const mixed = [
    one('down', { isReady: false }),
    one('hurt', { record: { release: 'bad', standing: 'failed' } }),
    one('now', { annotations: { 'stillpoint.dev/rollout': 'now' } }),
    one('later', { annotations: { 'stillpoint.dev/window': 'Sat 02:00-06:00' } }),
    one('well'),
  ];
  expect(forecast(mixed, 5, SETTINGS, NOW)).toMatchObject({
    atOnce: ['hurt', 'now'],
    waves: [['well'], ['down']],
    held: [{ parent: 'later', reason: 'OutsideWindow' }],
  });
  expect(forecast(mixed, 5, false, NOW).atOnce).toHaveLength(5);
});

/** How often the fleet is listed, when the members of each wave become Ready in any order. */
function looksAt(size) {
  const parents = Array.from({ length: size }, (_, index) => ({
    name: `p${index}`,
    record: { standing: 'waiting', wasReady: true },
    isEligible: true,
  }));
  const byName = new Map(parents.map((parent) => [parent.name, parent]));
  let [state, looks] = [initialState('r', SETTINGS), 0];
  const look = () => {
    const before = state;
    state = nextState(state, parents, SETTINGS);
    looks += state.wave === before.wave && state.awaiting === before.awaiting ? 1 : 2;
  };
  for (look(); state.members.length > 0; ) {
    const members = state.members.map((name) => byName.get(name));
    for (const member of members) Object.assign(member, { isEligible: false, record: { standing: 'moving' } });
    const keys = fc.sample(fc.noBias(fc.nat()), { seed: state.wave, numRuns: members.length });
    for (const index of [...members.keys()].sort((a, b) => keys[a] - keys[b])) {
      members[index].record = { standing: 'proved' };
      if (concernsFleet(state, members[index])) look();
    }
  }
  return { looks, waves: state.wave, proofs: state.proofs };
}

test('a fleet of 10,000 is listed a few times for each wave, and not for each parent', () => {
  const { looks, waves, proofs } = looksAt(10_000);
  expect([waves, proofs]).toEqual([15, 10_000]);
  expect(looks).toBeLessThan(15 * waves);
});
