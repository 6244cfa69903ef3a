// What the operator asks of Kafka, against a real API server. Only the connection to Kafka is a stand-in.
import { startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Admin } from '../../functions/kafka/admin/admin.ts';
import operator from '../../functions/kafka/index.ts';
import { runPods, standIn } from './kafka-stand-in.ts';
import { conditionIn, kafkaCluster, kafkaMember } from './support.ts';

const byClusterId = new Map();
let cluster: TestCluster;
beforeAll(async () => {
  vi.spyOn(Admin, 'open').mockImplementation(async ({ clusterId }) => {
    if (!byClusterId.has(clusterId)) throw new Error('The broker is of another cluster.');
    return byClusterId.get(clusterId);
  });
  const objects = [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }];
  cluster = await startCluster(operator, { controllerManager: false, objects });
});
afterAll(async () => {
  await cluster?.stop();
  vi.restoreAllMocks();
});

async function apply(object) {
  await cluster.apply(object);
  await cluster.settle();
  return cluster.get(object.kind, object.metadata.name);
}

async function remove(kind: string, name: string) {
  await cluster.delete(kind, name);
  await cluster.settle();
  expect(await cluster.get(kind, name)).toBeUndefined();
}

/** A cluster whose pods are all current and ready. */
async function running(name: string, first = {}, sidecars = []) {
  const edit = (spec) => apply(kafkaCluster(name, { replicas: 1, controllers: { replicas: 1 }, ...spec }));
  const kafka = standIn();
  byClusterId.set((await edit(first)).status.clusterId, kafka);
  await runPods(cluster, name, { sidecars });
  return { kafka, edit };
}

test('a broker is reached though a mesh has put its own container first', async () => {
  await running('meshed', {}, [{ name: 'proxy', image: 'example.com/proxy' }]);
  expect((await cluster.get('KafkaCluster', 'meshed')).status.survey).toEqual({ brokersInUse: 0, lagging: [] });
});

test('metadata.version is raised when the pin goes, but not by an edit that goes back or is refused', async () => {
  const image = 'example.com/kafka:new';
  const [back, refused] = [
    await running('back', { image, metadataVersion: 27 }),
    await running('refused', { image, metadataVersion: 27 }),
  ];
  await back.edit({ image: 'example.com/kafka:old' });
  await refused.edit({ image, config: { 'node.id': 7 } });
  expect([back.kafka.level, refused.kafka.level]).toEqual([27, 27]);
  await refused.edit({ image });
  expect(refused.kafka.level).toBe(30);
});

test('a topic that was replaced under its name keeps its settings, and outlives a resource that was refused it', async () => {
  const { kafka } = await running('topics');
  for (const name of ['replaced', 'same']) {
    kafka.put(name, 'first');
    await apply(kafkaMember('KafkaTopic', name, 'topics', { deletionPolicy: 'Delete' }));
  }
  kafka.put('replaced', 'second', { 'retention.ms': '-1' });
  kafka.put('same', 'first', { 'retention.ms': '-1' });
  await cluster.advance('12m');
  expect([...kafka.stored.values()].map(({ settings }) => settings['retention.ms'])).toEqual(['-1', undefined]);
  for (const name of ['replaced', 'same']) await remove('KafkaTopic', name);
  expect([...kafka.stored.keys()]).toEqual(['replaced']);
});

test('a user loses a right even while the removal of tls is refused', async () => {
  const { kafka, edit } = await running('guarded', { tls: {} });
  const acls = [{ resource: 'Topic', name: 'orders', operations: ['Read'] }];
  await apply(kafkaMember('KafkaUser', 'reader', 'guarded', { acls }));
  expect(kafka.acls.get('reader')).toHaveLength(1);
  await edit({});
  await apply(kafkaMember('KafkaUser', 'reader', 'guarded'));
  expect(kafka.acls.get('reader')).toEqual([]);
});

test('an empty password is refused, and the old one stays', async () => {
  const { kafka } = await running('logins', { tls: {} });
  await apply(kafkaMember('KafkaUser', 'blank', 'logins'));
  const passwordAfter = async (password) => {
    await cluster.tamper('Secret', 'blank-kafka-user', ({ data }) => {
      data.password = btoa(password);
    });
    await cluster.settle();
    return kafka.passwords.get('blank');
  };
  expect([await passwordAfter('mine'), await passwordAfter('')]).toEqual(['mine', 'mine']);
  expect(conditionIn(await cluster.get('KafkaUser', 'blank'), 'Stalled').message).toContain('empty password');
  expect(await passwordAfter('mended')).toBe('mended');
});

test('a user without a status goes while Kafka is down, with a warning that a login may stay', async () => {
  await apply(kafkaCluster('down', { tls: {} }));
  await apply(kafkaMember('KafkaUser', 'restored', 'down'));
  await remove('KafkaUser', 'restored');
  expect((await cluster.list('Event')).map(({ reason }) => reason)).toContain('LoginMayStay');
});

test('a user who was refused their Secret leaves a login of that name alone, and others take theirs along', async () => {
  const { kafka } = await running('moved', { tls: {} });
  kafka.passwords.set('legacy', 'by hand');
  await cluster.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'legacy-kafka-user' } });
  for (const name of ['legacy', 'ours']) await apply(kafkaMember('KafkaUser', name, 'moved'));
  expect(kafka.passwords.size).toBe(2);
  for (const name of ['legacy', 'ours']) await remove('KafkaUser', name);
  expect([...kafka.passwords]).toEqual([['legacy', 'by hand']]);
});

test('a broker that was empty when a scale-down was held up is asked about again', async () => {
  const { kafka, edit } = await running('held', { replicas: 2 });
  await edit({ config: { 'node.id': 7 } });
  kafka.put('late', 'id', {}, [1]);
  await cluster.advance('1m');
  expect(conditionIn(await cluster.get('KafkaCluster', 'held'), 'Stalled').reason).toBe('ScaleDownRefused');
});
