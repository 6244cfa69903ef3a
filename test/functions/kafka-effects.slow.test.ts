// What the operator asks of Kafka, against a real API server. Only the connection to Kafka is a stand-in.
import { X509Certificate } from 'node:crypto';
import { startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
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

// A cluster that waits for something would be asked about in every later test.
afterEach(async () => {
  for (const { metadata } of await cluster.list('KafkaCluster')) await cluster.delete('KafkaCluster', metadata.name);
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
  expect((await cluster.get('KafkaCluster', 'meshed')).status.survey).toMatchObject({ brokersInUse: 0, lagging: [] });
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

test.each([
  ['offered', { 'stillpoint.dev/adopt': 'default/offered' }, { adopt: true }, 'UnlistedAcls'],
  ['unasked', { 'stillpoint.dev/adopt': 'default/unasked' }, {}, 'UserExists'],
  ['namesake', {}, {}, 'UserExists'],
])('a Secret made by hand gives no right to a login: %s', async (name, annotations, spec, reason) => {
  const { kafka } = await running(name);
  const right = { resource: 'TOPIC', name: 'invoices', pattern: 'LITERAL', operation: 'WRITE', permission: 'ALLOW' };
  kafka.passwords.set(name, 'by hand');
  kafka.acls.set(name, [right]);
  const metadata = { name: `${name}-kafka-user`, annotations };
  await cluster.apply({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { password: 'by hand' } });
  const stall = stallOf(await apply(kafkaMember('KafkaUser', name, name, spec)));
  await remove('KafkaUser', name);
  expect([kafka.passwords.get(name), kafka.acls.get(name), stall?.reason]).toEqual(['by hand', [right], reason]);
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
  expect(conditionIn(await edit({}), 'Ready').status).toBe('False');
  expect((await cluster.get('StatefulSet', 'stranded')).spec.replicas).toBe(2);
});

const ready = async (kind, name) => conditionIn(await cluster.get(kind, name), 'Ready');

/** Lets each batch arrive, until none is left. */
async function finishMoves(kafka, name: string) {
  do {
    kafka.arrive();
    await cluster.advance('12s');
  } while ((await cluster.get('KafkaCluster', name)).status.rebalance.remaining > 0);
}

test('a leaving broker is emptied in throttled batches, and runs until then', async () => {
  const { kafka, edit } = await running('shrunk', { replicas: 4, plaintext: true });
  const brokers = async () => (await cluster.get('StatefulSet', 'shrunk')).spec.replicas;
  kafka.put('wide', 'id-of-wide', {}, [0, 1, 2, 3]);
  kafka.put('orders', 'id', {}, [3, 0, 1], 5);
  const spec = { replicas: 3, plaintext: true, rebalance: { batchSize: 2, throttle: '1M' } };
  expect(stallOf(await edit(spec)).message).toContain('topic wide has 4 replicas');
  expect(kafka.partitions().flatMap(({ adding }) => adding)).toEqual([]);

  kafka.stored.delete('wide');
  await cluster.advance('40s');
  expect((await cluster.get('KafkaCluster', 'shrunk')).status.rebalance).toEqual({ moving: 2, remaining: 5 });
  expect(kafka.defaults['leader.replication.throttled.rate']).toBe('1007807');
  expect([await brokers(), (await ready('KafkaCluster', 'shrunk')).message]).toEqual([
    4,
    expect.stringContaining('5 partitions to move'),
  ]);

  await finishMoves(kafka, 'shrunk');
  expect([await brokers(), kafka.defaults, kafka.stored.get('orders').settings]).toEqual([3, {}, {}]);
  expect(kafka.partitions().map(({ replicas }) => replicas)).toEqual(Array(5).fill([2, 0, 1]));
});

test('an added broker gets its share only on request, once for each value', async () => {
  const { kafka } = await running('even', { replicas: 2, plaintext: true });
  const held = () => [0, 1].map((id) => kafka.partitions().filter(({ replicas }) => replicas.includes(id)).length);
  async function heldAfter(value?: string) {
    const annotations = value ? { 'kafka.stillpoint.dev/rebalance': value } : { other: 'note' };
    await apply(kafkaCluster('even', { replicas: 2, plaintext: true, controllers: { replicas: 1 } }, { annotations }));
    await finishMoves(kafka, 'even');
    return held();
  }
  kafka.put('first', 'id', {}, [0], 4);
  expect([await heldAfter(), await heldAfter('monday')]).toEqual([
    [4, 0],
    [2, 2],
  ]);
  kafka.put('second', 'id', {}, [0], 2);
  expect([await heldAfter('monday'), await heldAfter('tuesday')]).toEqual([
    [4, 2],
    [3, 3],
  ]);
  expect((await cluster.get('KafkaCluster', 'even')).status.rebalance.done).toBe('tuesday');
});

test("Kafka's own topics, and those that name no replicas, gain some as the cluster grows", async () => {
  const { kafka, edit } = await running('small', { plaintext: true });
  const widths = () =>
    [...kafka.stored.values()].map(({ name, partitions }) => `${name} ${partitions[0].replicas.length}`);
  for (const name of ['__consumer_offsets', 'by-a-client', 'adopted']) kafka.put(name, `id-of-${name}`);
  const specs = { adopted: { adopt: true }, unnamed: {}, pinned: { replicas: 1 } };
  for (const [name, spec] of Object.entries(specs)) await apply(kafkaMember('KafkaTopic', name, 'small', spec));
  await cluster.advance('2s');
  await edit({ replicas: 3, plaintext: true });
  await runPods(cluster, 'small');
  expect(
    kafka.stored.get('unnamed').settings['follower.replication.throttled.replicas'] ??
      kafka.stored.get('__consumer_offsets').settings['follower.replication.throttled.replicas'],
  ).toContain('0:2');
  expect((await ready('KafkaTopic', 'unnamed')).status).toBe('True');
  await finishMoves(kafka, 'small');
  expect(widths()).toEqual(['__consumer_offsets 3', 'by-a-client 1', 'adopted 1', 'unnamed 3', 'pinned 1']);

  expect(stallOf(await apply(kafkaMember('KafkaTopic', 'pinned', 'small', { replicas: 4 }))).reason).toBe(
    'TooFewBrokers',
  );
  await apply(kafkaMember('KafkaTopic', 'pinned', 'small', { replicas: 2 }));
  expect((await ready('KafkaTopic', 'pinned')).status).toBe('False');
  await finishMoves(kafka, 'small');
  expect([widths().at(-1), (await ready('KafkaTopic', 'pinned')).status]).toEqual(['pinned 2', 'True']);
});

test('no topic gains a replica because a broker shows the end of a move late', async () => {
  const { kafka } = await running('late', { replicas: 4, plaintext: true });
  await apply(kafkaMember('KafkaTopic', 'moved', 'late', { partitions: 2 }));
  kafka.put('__consumer_offsets', 'id', {}, [0, 1, 2], 2);
  for (const { partitions } of kafka.stored.values())
    Object.assign(partitions[0], { replicas: [3, 1, 2, 0], inSync: [0, 1, 2, 3] });
  await cluster.advance('2s');
  await apply(kafkaCluster('late', { replicas: 4, plaintext: true, controllers: { replicas: 1 }, rebalance: {} }));
  expect([...kafka.stored.values()].map(({ partitions }) => partitions[1].replicas.length)).toEqual([3, 3]);
});

test('a topic is known as its own by a resource that did not hear of its making', async () => {
  const { kafka } = await running('unheard', { plaintext: true });
  const { createTopic } = kafka;
  kafka.createTopic = (...given) => createTopic(...given).then(() => Promise.reject(new Error('Timed out.')));
  await apply(kafkaMember('KafkaTopic', 'made', 'unheard', { deletionPolicy: 'Delete' }));
  await cluster.advance('10s');
  expect((await cluster.get('KafkaTopic', 'made')).status.topicId).toBe('id-of-made');
});

test('a claim that a topic has left behind does not block the next', async () => {
  const { kafka } = await running('orphans', { plaintext: true });
  await apply(kafkaMember('KafkaTopic', 'before', 'orphans', { topicName: 'kept' }));
  // No garbage collector runs here, so the claim stays.
  await remove('KafkaTopic', 'before');
  await apply(kafkaMember('KafkaTopic', 'after', 'orphans', { topicName: 'kept', adopt: true, config: { a: 'b' } }));
  expect([(await ready('KafkaTopic', 'after')).status, kafka.stored.get('kept').settings]).toEqual([
    'True',
    { a: 'b' },
  ]);
});

test("a user's certificate is from the clients' CA, follows their key, and goes with their rights", async () => {
  const { kafka, edit } = await running('mutual', { tls: {} });
  const acls = [{ resource: 'Topic', name: 'orders', operations: ['Read'] }];
  const user = (name, spec) =>
    apply(kafkaMember('KafkaUser', name, 'mutual', { authentication: 'Certificate', ...spec }));
  const read = async (secret, key) => new X509Certificate(atob((await cluster.get('Secret', secret)).data[key]));
  const issued = () => read('till-kafka-user-certificate', 'tls.crt');
  expect(stallOf(await user('till', { acls })).message).toContain('needs spec.tls.clientCertificates');
  await edit({ tls: { clientCertificates: true } });
  expect(stallOf(await user('stillpoint-kafka-node')).message).toContain("the name of Kafka's nodes");
  await expect(user('till', { authentication: 'Password' })).rejects.toThrow('authentication is immutable');

  const first = await issued();
  const isSignedBy = async (key) => first.verify((await read('mutual-kafka-certificates', key)).publicKey);
  expect([first.subject, await isSignedBy('clients-ca.crt'), await isSignedBy('ca.crt')]).toEqual([
    'CN=till',
    true,
    false,
  ]);
  expect([kafka.acls.get('CN=till').length, kafka.passwords.size]).toEqual([1, 0]);
  await user('till', { acls, deletionPolicy: 'Delete' });
  expect((await issued()).fingerprint).toBe(first.fingerprint);
  await cluster.delete('Secret', 'till-kafka-user-key');
  await cluster.settle();
  expect((await issued()).publicKey.equals(first.publicKey)).toBe(false);
  await remove('KafkaUser', 'till');
  expect(kafka.acls.get('CN=till')).toEqual([]);
});
