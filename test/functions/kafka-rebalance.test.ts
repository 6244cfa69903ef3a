// Planning and moving partitions, with no server. test/servers/kafka moves real ones.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { advance, readPlacement } from '../../functions/kafka/rebalance/move.ts';
import { firstBatch, keyOf, planMoves } from '../../functions/kafka/rebalance/plan.ts';
import { standIn } from './kafka-stand-in.ts';

const SENDERS = 'leader.replication.throttled.replicas';
const RECEIVERS = 'follower.replication.throttled.replicas';
const RATES = ['leader.replication.throttled.rate', 'follower.replication.throttled.rate'];

const range = (count: number) => [...Array(count).keys()];
const spread = (counts: number[]) => Math.max(...counts) - Math.min(...counts);

const partitionOf = (topic, index, replicas, more = {}) => ({
  ...{ topic, index, replicas, leader: replicas[0], inSync: replicas, adding: [], removing: [] },
  ...more,
});

const goalOf = (racks: (string | null)[], more = {}) => ({
  brokers: racks.map((rack, id) => ({ id, rack })),
  ...{ leaving: [], replicas: new Map(), isBalancing: false },
  ...more,
});

function following(partitions, steps) {
  const last = new Map(steps.map((step) => [keyOf(step), step.replicas]));
  return partitions.map((one) => partitionOf(one.topic, one.index, last.get(keyOf(one)) ?? one.replicas));
}

const held = (partitions, id) => partitions.filter(({ replicas }) => replicas.includes(id)).length;

/** Up to six brokers that stay and two that leave, with topics that fit on the former. */
const clusters = fc
  .record({ racks: fc.array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 6 }), leavers: fc.nat(2) })
  .chain(({ racks, leavers }) => {
    const ids = range(racks.length + leavers);
    const width = fc.integer({ min: 1, max: Math.min(3, racks.length) });
    const topic = width.chain((count) =>
      fc.record({
        wanted: fc.option(width, { freq: 2 }),
        placed: fc.array(fc.shuffledSubarray(ids, { minLength: count, maxLength: count }), {
          minLength: 1,
          maxLength: 8,
        }),
      }),
    );
    return fc
      .record({ topics: fc.array(topic, { maxLength: 4 }), isBalancing: fc.boolean(), hasRacks: fc.boolean() })
      .map(({ topics, isBalancing, hasRacks }) => ({
        partitions: topics.flatMap(({ placed }, at) => placed.map((on, index) => partitionOf(`t${at}`, index, on))),
        goal: goalOf(hasRacks ? racks : racks.map(() => null), {
          leaving: ids.slice(racks.length),
          replicas: new Map(topics.flatMap(({ wanted }, at) => (wanted ? [[`t${at}`, wanted]] : []))),
          isBalancing,
        }),
      }));
  });

const forAll = (check, numRuns = 300) =>
  fc.assert(
    fc.asyncProperty(
      clusters,
      fc.integer({ min: 1, max: 5 }),
      fc.infiniteStream(fc.nat(7)),
      async (...given) => void (await check(...given)),
    ),
    { seed: 24, numRuns },
  );

const racksOf = ({ brokers }, replicas) => new Set(replicas.flatMap((id) => brokers[id]?.rack ?? [])).size;

describe('a plan', () => {
  test('gives each partition its number of replicas, on different brokers that all stay', () =>
    forAll(({ partitions, goal }) => {
      for (const [at, { topic, replicas }] of following(partitions, planMoves(partitions, goal)).entries()) {
        const count = goal.replicas.get(topic) ?? partitions[at].replicas.length;
        expect([replicas.length, new Set(replicas.filter((id) => id < goal.brokers.length)).size]).toEqual([
          count,
          count,
        ]);
      }
    }));

  test('moves nothing that can stay, unless it is asked to balance', () =>
    forAll(({ partitions, goal }) => {
      const moved = following(partitions, planMoves(partitions, { ...goal, isBalancing: false }));
      for (const [at, { replicas }] of moved.entries()) {
        const staying = partitions[at].replicas.filter((id) => !goal.leaving.includes(id));
        expect(replicas.filter((id) => staying.includes(id))).toHaveLength(Math.min(staying.length, replicas.length));
      }
    }));

  test('puts a new replica in a new rack if there is one, and in balancing uses as many racks as it can', () =>
    forAll(({ partitions, goal }) => {
      const all = racksOf(goal, range(goal.brokers.length));
      for (const [at, { replicas }] of following(partitions, planMoves(partitions, goal)).entries()) {
        const kept = goal.isBalancing ? [] : replicas.filter((id) => partitions[at].replicas.includes(id));
        expect(racksOf(goal, replicas)).toBe(Math.min(all, racksOf(goal, kept) + replicas.length - kept.length));
      }
    }));

  test('in balancing leaves the brokers of a rack within one replica of each other', () =>
    forAll(({ partitions, goal }) => {
      const moved = following(partitions, planMoves(partitions, { ...goal, isBalancing: true }));
      for (const { rack } of goal.brokers) {
        const peers = goal.brokers.filter((broker) => broker.rack === rack);
        expect(spread(peers.map(({ id }) => held(moved, id)))).toBeLessThanOrEqual(1);
      }
    }));

  test('that is made anew after each batch comes to an end', () =>
    forAll(({ partitions, goal }, size) => {
      for (let left = 4 * partitions.length; ; left--) {
        const batch = firstBatch(planMoves(partitions, goal), size);
        if (batch.length === 0) break;
        expect([batch.length <= size, left > 0]).toEqual([true, true]);
        partitions = following(partitions, batch);
      }
    }));

  test('gives an added broker its share of each topic, and of the leaders, and copies no more', () => {
    const partitions = ['a', 'b'].flatMap((topic) =>
      range(12).map((index) =>
        partitionOf(
          topic,
          index,
          range(3).map((id) => (id + index) % 3),
        ),
      ),
    );
    const moved = following(partitions, planMoves(partitions, goalOf(Array(4).fill(null), { isBalancing: true })));
    expect(range(4).map((id) => held(moved.slice(0, 12), id))).toEqual([9, 9, 9, 9]);
    expect(range(4).map((id) => moved.filter(({ replicas }) => replicas[0] === id).length)).toEqual([6, 6, 6, 6]);
    const copied = moved.flatMap(({ replicas }, at) => replicas.filter((id) => !partitions[at].replicas.includes(id)));
    expect(copied).toEqual(Array(18).fill(3));
  });

  test.each([
    [[0, 1, 2], { leader: 2, inSync: [1, 2] }, 2, [1, 2]],
    [[0, 1, 2], { leader: 1 }, 1, [1]],
    [[100, 3], {}, 2, [100, 0]],
    [[0, 1, 3], { adding: [1], removing: [3] }, 2, undefined],
  ])('for %j with %j, which is to have %i replicas, is %j', (replicas, more, count, expected) => {
    const goal = goalOf([null, null, null], { leaving: [3], replicas: new Map([['t', count]]) });
    expect(planMoves([partitionOf('t', 0, replicas, more)], goal)[0]?.replicas).toEqual(expected);
  });
});

describe('moving', () => {
  function kafkaWith(partitions, settings = {}) {
    const kafka = standIn();
    for (const name of new Set(partitions.map(({ topic }) => topic))) {
      const own = structuredClone(partitions.filter(({ topic }) => topic === name));
      kafka.stored.set(name, { name, id: name, settings: { ...settings }, partitions: own });
    }
    return kafka;
  }
  const step = async (kafka, goal, pace = {}) =>
    advance(kafka, await readPlacement(kafka), goal, { bytesPerSecond: 1e6, batchSize: 2, ...pace });
  const DRAIN = goalOf([null, null], { leaving: [2] });

  /** It dies before its write of this number. */
  function dying(kafka, writes: number) {
    const write =
      (name) =>
      async (...given) => {
        if (writes-- === 0) throw new Error('died');
        return kafka[name](...given);
      };
    const names = ['changeTopicSettings', 'changeClusterSettings', 'movePartitions', 'electLeaders'];
    return { ...kafka, ...Object.fromEntries(names.map((name) => [name, write(name)])) };
  }

  test("reaches the goal wherever the operator dies, always throttled, and leaves only others' throttles", () =>
    forAll(async ({ partitions, goal }, batchSize, deaths) => {
      const theirs = { [SENDERS]: '0:0,1:1' };
      const kafka = kafkaWith(partitions, theirs);
      for (let round = 0, isDone = false; !isDone; round++) {
        expect(round).toBeLessThan(2000);
        const outcome = await step(dying(kafka, deaths.next().value * 2), goal, { batchSize }).catch((error) => {
          expect(error.message).toBe('died');
        });
        isDone = outcome?.isDone;
        const copying = kafka.partitions().filter(({ adding }) => adding.length > 0);
        expect(copying.length).toBeLessThanOrEqual(batchSize);
        for (const { topic, index, adding, leader } of copying) {
          const { settings } = kafka.stored.get(topic);
          expect(Object.keys(kafka.defaults).sort()).toEqual(RATES.toSorted());
          expect(settings[SENDERS].split(',')).toContain(`${index}:${leader}`);
          expect(settings[RECEIVERS].split(',')).toContain(`${index}:${adding[0]}`);
        }
        if (round % 2) kafka.arrive();
      }
      expect([planMoves(kafka.partitions(), goal), kafka.defaults]).toEqual([[], {}]);
      for (const { settings } of kafka.stored.values()) expect(settings).toEqual(theirs);
      expect(kafka.partitions().filter(({ leader, replicas }) => leader !== replicas[0])).toEqual([]);
    }, 100));

  test("waits for someone else's reassignment, and changes nothing meanwhile", async () => {
    const kafka = kafkaWith([partitionOf('t', 0, [2]), partitionOf('t', 1, [1, 0], { adding: [1], removing: [0] })]);
    const before = structuredClone(kafka.stored);
    expect(await step(kafka, DRAIN)).toMatchObject({ moving: 0, waitingFor: "someone else's reassignment of t-1" });
    expect([kafka.stored, kafka.defaults]).toEqual([before, {}]);
  });

  test.each([
    [{}, { [RATES[0]]: '5000' }],
    [{ [SENDERS]: '*', [RECEIVERS]: '*' }, {}],
  ])("keeps someone else's %j and %j", async (settings, defaults) => {
    const kafka = Object.assign(kafkaWith([partitionOf('t', 0, [2])], settings), { defaults: { ...defaults } });
    await step(kafka, DRAIN);
    expect(await step(kafka, DRAIN, { bytesPerSecond: 2e6 })).toMatchObject({ moving: 1, remaining: 1 });
    expect(kafka.defaults).toEqual({ [RATES[0]]: '2007807', [RATES[1]]: '2007807', ...defaults });
    kafka.arrive();
    await step(kafka, DRAIN);
    expect([kafka.stored.get('t').settings, kafka.defaults]).toEqual([settings, defaults]);
  });

  test('goes ahead where someone else has throttled everything', async () => {
    const kafka = kafkaWith([partitionOf('t', 0, [2])], { [SENDERS]: '*', [RECEIVERS]: '*' });
    kafka.defaults = { [RATES[0]]: '5000', [RATES[1]]: '5000' };
    expect(await step(kafka, DRAIN)).toMatchObject({ moving: 1 });
  });

  test('calls off a move of its own to a broker that is to leave', async () => {
    const kafka = kafkaWith([partitionOf('t', 0, [0]), partitionOf('t', 1, [0])]);
    await step(kafka, goalOf([null, null], { isBalancing: true }));
    expect(held(kafka.partitions(), 1)).toBe(1);
    for (const isDone of [false, false, true])
      expect(await step(kafka, goalOf([null], { leaving: [1] }))).toMatchObject({ isDone });
    expect([held(kafka.partitions(), 0), held(kafka.partitions(), 1), kafka.defaults]).toEqual([2, 0, {}]);
  });

  test('begins no batch that rests on what a broker has since heard to be over', async () => {
    const kafka = kafkaWith([partitionOf('t', 0, [0, 2])]);
    const late = await readPlacement(kafka);
    kafka.stored.get('t').partitions = [partitionOf('t', 0, [0])];
    await advance(kafka, late, DRAIN, { bytesPerSecond: 1e6, batchSize: 2 });
    expect(kafka.partitions()[0].replicas).toEqual([0]);
  });

  test('begins no batch past an obstacle, nor for a partition that has no leader', async () => {
    const kafka = kafkaWith([partitionOf('t', 0, [2], { leader: -1 })]);
    expect(await step(kafka, DRAIN, { obstacle: 'a restart' })).toMatchObject({ waitingFor: 'a restart' });
    expect(await step(kafka, DRAIN)).toMatchObject({ remaining: 1, waitingFor: 'a leader for t-0' });
    expect(kafka.defaults).toEqual({});
  });
});
