// An upgrade of the operator moves no partition, and removes no broker, until someone asks.
import { render } from 'stillpoint/testing';
import { expect, test } from 'vitest';
import { goalOf } from '../../functions/kafka/cluster/goal.ts';
import operator from '../../functions/kafka/index.ts';
import { ACCEPTED, RECORD, SCALE_DOWN_TO } from '../../functions/kafka/model/names.ts';
import { keepTopic } from '../../functions/kafka/topic/keep.ts';
import { standIn } from '../functions/kafka-stand-in.ts';
import { kafkaCluster, kafkaMember } from '../functions/support.ts';

/** A cluster of four from 0.2.0. Returns a function that renders it again, with what the last pass left. */
async function oldCluster() {
  const first = await render(operator, kafkaCluster('k', { replicas: 4, plaintext: true }));
  let set = structuredClone(first.child('StatefulSet', 'k'));
  const { annotations } = set.metadata;
  annotations[RECORD] = JSON.stringify({ ...JSON.parse(annotations[RECORD]), isClosed: undefined });
  let status = {};
  return async (replicas, survey = { brokersInUse: 4 }, metadata = {}) => {
    const parent = kafkaCluster('k', { replicas, plaintext: true }, metadata);
    const known = { ...status, metadataVersion: 30, survey };
    const rendered = await render(operator, { ...parent, status: known }, { objects: [set] });
    [set, status] = [rendered.child('StatefulSet', 'k'), rendered.status];
    return [JSON.parse(set.metadata.annotations[ACCEPTED]).replicas, set.spec.replicas, rendered.stalled];
  };
}

test('a scale-down that 0.2.0 refused stays refused until someone allows it', async () => {
  const pass = await oldCluster();
  const refused = [4, 4, expect.stringContaining(`--overwrite ${SCALE_DOWN_TO}=3`)];
  expect(await pass(3)).toEqual(refused);
  expect(await pass(3, { unreachable: 'Timed out.' })).toEqual([4, 4, expect.stringContaining('Timed out.')]);
  expect(await pass(3)).toEqual(refused);
  expect(await pass(3, undefined, { annotations: { [SCALE_DOWN_TO]: '3' } })).toEqual([3, 4, undefined]);
  expect(await pass(3)).toEqual([3, 4, undefined]);
});

test('it ends as it would have if the broker is emptied by hand', async () => {
  const pass = await oldCluster();
  await pass(3);
  expect(await pass(3, { brokersInUse: 3 })).toEqual([3, 3, undefined]);
});

test('one that is asked for after the upgrade goes ahead', async () => {
  const pass = await oldCluster();
  await pass(4);
  expect(await pass(3)).toEqual([3, 4, undefined]);
});

test.each([
  [{ replicationFactor: 1 }, 1],
  [{ replicationFactor: 3 }, 3],
  [{ replicationFactor: 1, isClosed: true }, 3],
])("given the record %j, Kafka's own topics on three brokers get %i replicas", async (record, expected) => {
  const kafka = standIn();
  kafka.put('__consumer_offsets', 'id');
  const wishes = { config: {}, record, staying: [0, 1, 2], leaving: [], requests: [], isBalancing: false };
  expect(goalOf(await kafka.topics(), [], wishes).replicas.get('__consumer_offsets')).toBe(expected);
});

test('a topic that had too few replicas says so and keeps them, and one that had enough follows its cluster', async () => {
  const kafka = standIn();
  kafka.put('orders', 'id');
  const topic = kafkaMember('KafkaTopic', 'orders', 'k');
  async function statusAfter(sizes: number[], spec = {}) {
    const parent = { ...topic, spec: { ...topic.spec, config: {}, ...spec }, status: { topicId: 'id' } };
    for (const replicas of sizes)
      parent.status = (await keepTopic(kafka, { spec: { replicas, config: {} } }, { parent })).status;
    return parent.status;
  }
  const narrow = await statusAfter([3, 3]);
  expect([narrow.replicas, narrow.moving]).toEqual([undefined, 0]);
  const { conditions } = await render(operator, { ...topic, status: narrow });
  expect(conditions).toContainEqual(expect.objectContaining({ type: 'Replicated', status: 'False' }));
  expect(await statusAfter([3], { replicas: 3 })).toMatchObject({ replicas: 3, moving: 1 });
  expect(await statusAfter([1, 3, 3])).toMatchObject({ replicas: 3, moving: 1 });
});
