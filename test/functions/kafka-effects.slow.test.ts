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
    await apply(kafkaMember('KafkaTopic', name, 'topics', { deletionPolicy: 'Delete' }));
  }
  kafka.put('replaced', 'second', { 'retention.ms': '-1' });
  kafka.put('same', 'id-of-same', { 'retention.ms': '-1' });
  await cluster.advance('12m');
  expect([...kafka.stored.values()].map(({ settings }) => settings['retention.ms'])).toEqual(['-1', undefined]);
  for (const name of ['replaced', 'same']) await remove('KafkaTopic', name);
  expect([...kafka.stored.keys()]).toEqual(['replaced']);
});

test('a user loses a right even while a change to the cluster is refused', async () => {
  const { kafka, edit } = await running('guarded', { tls: {} });
  const acls = [{ resource: 'Topic', name: 'orders', operations: ['Read'] }];
  await apply(kafkaMember('KafkaUser', 'reader', 'guarded', { acls }));
  expect(kafka.acls.get('reader')).toHaveLength(1);
  await edit({ config: { 'node.id': 7 } });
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

test('a user who never got a login goes while Kafka is down', async () => {
  await apply(kafkaCluster('down', { tls: {} }));
  await apply(kafkaMember('KafkaUser', 'restored', 'down'));
  await remove('KafkaUser', 'restored');
  expect((await cluster.list('Event')).map(({ reason }) => reason)).toContain('LoginMayStay');
});

const stallOf = ({ status }) => status.conditions.find(({ type, status }) => type === 'Stalled' && status === 'True');

test('a login that exists is taken only with `adopt` and all its ACLs, and outlives the resource', async () => {
  const { kafka } = await running('moved');
  const acls = [{ resource: 'Topic', name: 'invoices', operations: ['Write'] }];
  const right = { resource: 'TOPIC', name: 'invoices', pattern: 'LITERAL', operation: 'WRITE', permission: 'ALLOW' };
  const user = (name, spec) => apply(kafkaMember('KafkaUser', name, 'moved', spec));
  kafka.passwords.set('billing', 'by hand');
  kafka.acls.set('billing', [right]).set('rights-only', [right]);

  for (const name of ['billing', 'rights-only']) {
    expect(stallOf(await user(name, { acls })).reason).toBe('UserExists');
    await remove('KafkaUser', name);
  }
  expect(stallOf(await user('billing', { adopt: true })).message).toContain('ALLOW WRITE on LITERAL TOPIC invoices');
  expect([[...kafka.passwords], [...kafka.acls.values()]]).toEqual([[['billing', 'by hand']], [[right], [right]]]);

  await user('billing', { adopt: true, acls });
  await user('billing', { acls });
  await user('ours', { adopt: true });
  await user('rights-only', { adopt: true, acls, deletionPolicy: 'Delete' });
  expect(kafka.passwords.size).toBe(3);
  for (const name of ['billing', 'ours', 'rights-only']) await remove('KafkaUser', name);
  const { data, metadata } = await cluster.get('Secret', 'billing-kafka-user');
  expect([[...kafka.passwords], metadata.ownerReferences]).toEqual([[['billing', atob(data.password)]], undefined]);

  const other = await running('other');
  other.kafka.passwords.set('billing', 'theirs');
  expect(stallOf(await apply(kafkaMember('KafkaUser', 'billing', 'other'))).reason).toBe('UserExists');
});

test('an adopted user keeps the password that was put in their Secret first', async () => {
  const { kafka } = await running('supplied');
  kafka.passwords.set('known', 'by hand');
  const metadata = { name: 'known-kafka-user', annotations: { 'stillpoint.dev/adopt': 'default/known' } };
  await cluster.apply({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { password: 'by hand' } });
  const { status } = await apply(kafkaMember('KafkaUser', 'known', 'supplied', { adopt: true }));
  expect([status.adopted, kafka.passwords.get('known')]).toEqual([true, 'by hand']);
});

test('a user who has lost their status, as in a restore, keeps their login by their Secret', async () => {
  const { kafka } = await running('backup');
  await apply(kafkaMember('KafkaUser', 'saved', 'backup'));
  const before = [...kafka.passwords];
  await cluster.tamper('KafkaUser', 'saved', (live) => Object.assign(live, { status: {} }));
  await cluster.sweep();
  expect(conditionIn(await cluster.get('KafkaUser', 'saved'), 'Ready').status).toBe('True');
  expect([...kafka.passwords]).toEqual(before);
});

test('a topic that exists is neither changed nor deleted until it is adopted', async () => {
  const { kafka } = await running('shared');
  kafka.put('ledger', 'theirs', { 'retention.ms': '-1' });
  const before = structuredClone(kafka.stored);
  const topic = (spec) =>
    apply(kafkaMember('KafkaTopic', 'ledger', 'shared', { config: { 'retention.ms': -1 }, ...spec }));
  expect(conditionIn(await topic({}), 'Ready').status).toBe('True');
  const shorter = { config: { 'retention.ms': 1000 } };
  for (const spec of [
    shorter,
    { replicas: 2 },
    { deletionPolicy: 'Delete' },
    { partitions: 2, deletionPolicy: 'Delete' },
  ])
    expect(stallOf(await topic(spec)).reason).toBe('TopicExists');
  await remove('KafkaTopic', 'ledger');
  expect(kafka.stored).toEqual(before);

  await topic({ ...shorter, adopt: true, deletionPolicy: 'Delete' });
  expect(kafka.stored.get('ledger').settings).toEqual({ 'retention.ms': '1000' });
  await remove('KafkaTopic', 'ledger');
  expect(kafka.stored.size).toBe(0);
});

test('a new topic has the replicas that the cluster has grown to, unless its config says otherwise', async () => {
  const { kafka, edit } = await running('grown');
  const replicasOf = async (name) => {
    await apply(kafkaMember('KafkaTopic', name, 'grown'));
    return kafka.stored.get(name).partitions[0].replicas.length;
  };
  await edit({ replicas: 4 });
  expect(await replicasOf('three')).toBe(3);
  await edit({ replicas: 4, config: { 'default.replication.factor': 1 } });
  expect(await replicasOf('one')).toBe(1);
});

test('min.insync.replicas reaches a cluster that has stored its first value', async () => {
  const { kafka, edit } = await running('durable');
  kafka.defaults['min.insync.replicas'] = '1';
  await edit({ config: { 'min.insync.replicas': 2 } });
  expect(kafka.defaults).toEqual({ 'min.insync.replicas': '2' });
});

test('a stopped broker that holds a partition is started again, and a broker of someone else is not', async () => {
  const { kafka, edit } = await running('stranded');
  const { selector, volumeClaimTemplates } = (await cluster.get('StatefulSet', 'stranded')).spec;
  kafka.put('late', 'id', {}, [1, 100]);
  const metadata = { name: 'data-stranded-1', labels: selector.matchLabels };
  await apply({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec: volumeClaimTemplates[0].spec });
  expect(stallOf(await edit({})).message).toContain('broker 1 holds partitions');
  expect((await cluster.get('StatefulSet', 'stranded')).spec.replicas).toBe(2);
});

test('a broker that was empty when a scale-down was held up is asked about again', async () => {
  const { kafka, edit } = await running('held', { replicas: 2 });
  await edit({ config: { 'node.id': 7 } });
  kafka.put('late', 'id', {}, [1]);
  await cluster.advance('1m');
  expect(conditionIn(await cluster.get('KafkaCluster', 'held'), 'Stalled').reason).toBe('ScaleDownRefused');
});
