// A producer with acks=all runs through all that can happen to a cluster, and no acknowledged record is lost.
// On a node that stays up, a run can go on from any step: `npm run test:kafka -- story -t '^[5-9]'`.
import { appendFile, readFile } from 'node:fs/promises';
import path from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { REBALANCE, RECORD } from '../../../functions/kafka/model/names.ts';
import { PAUSED_ANNOTATION } from '../../../shared/definition/names.ts';
import { conditionIn, kafkaCluster, kafkaMember } from '../../functions/support.ts';
import { currentNode } from '../../node/layout.ts';
import { checkoutOf } from '../release.ts';
import { asNode, byPassword, CONFIGS, CONSUMER, caOf, eventsOf, startTool, tool } from './clients.ts';
import { pushKafka, VERSIONS } from './images.ts';
import { deploy, isReady, MODEST, OPERATORS, processIn, siteIn, stillpoint, until } from './site.ts';

const BROKERS = ['events-2', 'events-1', 'events-0'];
const ACKNOWLEDGED = path.join(currentNode(), 'tmp', 'acknowledged');
const THEIR_THROTTLE = 'leader.replication.throttled.replicas=*';

const site = await siteIn('story');
const edit = (spec) => site.patch('KafkaCluster', 'events', { spec });
const admin = async (name: string, args: string) => tool(name, `${await asNode(site)} ${args}`);
const asShop = async () => byPassword(site, 'shop', (await site.status()).bootstrapServers, await caOf(site));
const fill = (records: number) =>
  admin('ProducerPerformance', `--topic bulk --num-records ${records} --record-size 100000 --throughput -1`);

let producer: ReturnType<typeof startTool>;
let noted = 0;
const acknowledged = () => eventsOf(producer, 'producer_send_success').map(({ value }) => value);

async function untilRecordsFlow() {
  const before = acknowledged().length;
  await until(() => acknowledged().length > before + 12, 'records to be acknowledged');
}

beforeEach(async ({ task }) => {
  if (producer || !/^[2-8]/.test(task.name)) return;
  // Each run has its own values, so that none can stand in for a lost one.
  const sending = `--topic orders --acks -1 --throughput 5 --repeating-keys 60 --value-prefix ${Date.now() % 1e9}`;
  producer = startTool('VerifiableProducer', `${await asShop()} ${sending}`);
  await untilRecordsFlow();
});

afterEach(async ({ task }) => {
  if (!producer?.isRunning) return;
  if (task.result.state !== 'fail') await untilRecordsFlow();
  const fresh = acknowledged().slice(noted);
  noted += fresh.length;
  await appendFile(ACKNOWLEDGED, fresh.map((value) => `${value}\n`).join(''));
  expect(eventsOf(producer, 'producer_send_error')).toEqual([]);
});

const identities = async () =>
  (await site.list('Pod')).map(({ metadata, status }) => [metadata.uid, status.containerStatuses[0].restartCount]);

/** Expects every pod to be replaced once: one at a time, the active controller last of its role, and then the brokers. */
async function expectRestartsInTurn(cause: () => Promise<unknown>) {
  const [, leader] = /LeaderId:\s+900(\d)/.exec(await admin('MetadataQuorumCommand', 'describe --status'));
  const known = new Map((await site.list('Pod')).map(({ metadata }) => [metadata.name, metadata.uid]));
  const replaced = [];
  await cause();
  await until(async () => {
    const pods = await site.list('Pod');
    for (const { metadata } of pods.filter(({ metadata }) => known.get(metadata.name) !== metadata.uid)) {
      known.set(metadata.name, metadata.uid);
      replaced.push(metadata.name);
    }
    const isAway = (name) => {
      const pod = pods.find(({ metadata }) => metadata.name === name);
      return !pod || pod.metadata.deletionTimestamp || !pod.status.containerStatuses?.[0].started;
    };
    expect([...known.keys()].filter(isAway).length).toBeLessThanOrEqual(1);
    return replaced.length >= known.size;
  }, 'every pod to be replaced');
  await site.untilIt('Ready');
  const controllers = [...['2', '1', '0'].filter((one) => one !== leader), leader];
  expect(replaced).toEqual([...controllers.map((ordinal) => `events-controller-${ordinal}`), ...BROKERS]);
}

/** By broker id, how many replicas Kafka's own tool shows. Each partition must have three, and no throttle of ours may be left. */
async function replicasAtRest() {
  const description = await admin('TopicCommand', '--describe');
  expect(description.match(/\S+throttled[^,\s]+/g).map((setting) => setting.replace(/.*,/, ''))).toEqual([
    THEIR_THROTTLE,
  ]);
  expect(await admin(CONFIGS, '--describe --broker-defaults')).not.toContain('throttled');
  expect(description).not.toContain('Adding Replicas');
  const partitions = [...description.matchAll(/\tReplicas: ([\d,]+)/g)].map(([, ids]) => ids.split(','));
  expect(partitions.filter((ids) => ids.length !== 3)).toEqual([]);
  const placed = partitions.flat();
  return ['0', '1', '2', '3'].map((id) => placed.filter((one) => one === id).length);
}

test('1. release 0.2.0 starts three controllers and three brokers', async () => {
  await pushKafka(VERSIONS.older, VERSIONS.newer);
  await deploy(await checkoutOf('0.2.0'));
  await site.client.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: site.namespace } },
    { manager: 'test' },
  );
  const template = { env: [{ name: 'KAFKA_JVM_PERFORMANCE_OPTS', value: '-XX:+UseSerialGC' }] };
  const controllers = { resources: MODEST.resources };
  await site.ready(kafkaCluster('events', { ...MODEST, version: VERSIONS.older, tls: {}, template, controllers }));
  const acls = [
    { resource: 'Topic', name: 'orders', operations: ['Read', 'Write'] },
    { resource: 'Group', name: '*', operations: ['Read'] },
  ];
  await site.ready(kafkaMember('KafkaTopic', 'orders', 'events', { partitions: 4 }));
  await site.ready(kafkaMember('KafkaTopic', 'bulk', 'events', { partitions: 4 }));
  await site.ready(kafkaMember('KafkaUser', 'shop', 'events', { acls }));
  expect(await site.status()).toMatchObject({ readyBrokers: 3, metadataVersion: 29 });
});

test('2. an upgrade of the operator restarts no pod', async () => {
  const templates = async () => (await site.list('StatefulSet')).map(({ spec }) => spec.template);
  const before = [await identities(), await templates()];
  await deploy();
  expect(conditionIn(await site.untilIt('RolloutPending'), 'RolloutPending').reason).toBe('Paused');
  await site.ready(kafkaMember('KafkaTopic', 'orders', 'events', { partitions: 4, config: { 'retention.ms': -1 } }));
  await site.untilIt('Ready');
  expect([await identities(), await templates()]).toEqual(before);
});

test('3. the pods take the release in turn, once its rollout is resumed', async () => {
  await expectRestartsInTurn(() => stillpoint('.', 'rollout resume'));
});

test('4. a broker that hangs is unready, and once killed stays so until it has caught up', async () => {
  const victim = () => site.get('Pod', 'events-2');
  const { pid } = await processIn(await victim(), 'kafka.Kafka');
  await admin(CONFIGS, `--alter --topic bulk --add-config ${THEIR_THROTTLE}`);
  await admin(CONFIGS, '--alter --broker-defaults --add-config leader.replication.throttled.rate=1');
  process.kill(pid, 'SIGSTOP');
  await until(async () => !isReady(await victim()));
  await untilRecordsFlow();
  await fill(200);
  process.kill(pid, 'SIGKILL');

  const probeFailures = () => site.kubectl('get', 'events', '--field-selector', 'involvedObject.name=events-2');
  await until(async () => /Not in sync:\s+Topic: bulk/.test(await probeFailures()));
  expect([isReady(await victim()), isReady(await site.get('Pod', 'events-0'))]).toEqual([false, true]);
  expect((await site.status()).survey.lagging).toEqual([2]);
  await admin(CONFIGS, '--alter --broker-defaults --delete-config leader.replication.throttled.rate');
  await site.untilIt('Ready');
});

test('5. a fourth broker is given its share on request', async () => {
  const before = await identities();
  await site.kubectl('scale', 'kafkacluster/events', '--replicas=4');
  await edit({ rebalance: { batchSize: 3 } });
  await site.annotate('KafkaCluster', 'events', { [REBALANCE]: 'first' });
  await until(async () => (await site.status()).rebalance.done === 'first');
  const held = await replicasAtRest();
  expect(Math.max(...held) - Math.min(...held)).toBeLessThanOrEqual(1);
  expect(await identities()).toEqual(expect.arrayContaining(before));
});

test('6. it is emptied and removed, though the operator is killed in the middle of a throttled move', async () => {
  await edit({ replicas: 3, rebalance: { throttle: '10Ki' } });
  await until(async () => (await site.status()).rebalance.moving > 0);
  expect(await admin('TopicCommand', '--describe --topic bulk')).toContain('Adding Replicas');
  expect(await admin(CONFIGS, '--describe --broker-defaults')).toContain('follower.replication.throttled.rate=17807');
  expect(conditionIn(await site.get('KafkaCluster'), 'Ready').message).toMatch(
    /Emptying the leaving brokers, \d partitions/,
  );

  const operator = (await (await siteIn(OPERATORS)).list('Pod')).find(isReady);
  process.kill((await processIn(operator, 'main.mjs')).pid, 'SIGKILL');
  await edit({ rebalance: { throttle: null } });
  await until(async () => !(await site.get('Pod', 'events-3')));
  await site.untilIt('Ready');
  expect((await replicasAtRest())[3]).toBe(0);
  const registered = async () =>
    (await tool('ClusterTool', `list-endpoints --include-fenced-brokers ${await asNode(site)}`)).match(/^\d+/gm);
  await until(async () => String(await registered()) === '0,1,2');
});

test('7. the pods take a new Kafka and new certificates in turn, and metadata.version follows its pin', async () => {
  const ca = await caOf(site);
  await expectRestartsInTurn(async () => {
    await site.annotate('KafkaCluster', 'events', { [PAUSED_ANNOTATION]: 'true' });
    await edit({ version: VERSIONS.newer, metadataVersion: 29 });
    // Another day of issue gives other certificates, as a renewal does. The producer keeps its copy of the CA.
    const record = JSON.parse((await site.get('StatefulSet')).metadata.annotations[RECORD]);
    const issued = new Date(Date.parse(record.issued) - 86_400_000).toISOString().slice(0, 10);
    await site.annotate('StatefulSet', 'events', { [RECORD]: JSON.stringify({ ...record, issued }) });
    await site.annotate('KafkaCluster', 'events', { [PAUSED_ANNOTATION]: null });
  });
  expect(await caOf(site)).not.toBe(ca);
  expect(await site.status()).toMatchObject({ version: VERSIONS.newer, metadataVersion: 29 });
  await edit({ metadataVersion: null });
  await until(async () => (await site.status()).metadataVersion === 30);
  expect(await admin('FeatureCommand', 'describe')).toMatch(/FinalizedVersionLevel: 4\.3-IV0/);
});

test('8. every record that was acknowledged is there', async () => {
  await producer.stop();
  expect(eventsOf(producer, 'producer_send_error')).toEqual([]);
  const sent = new Set([...(await readFile(ACKNOWLEDGED, 'utf8')).split('\n').filter(Boolean), ...acknowledged()]);
  const consumer = startTool(CONSUMER, `${await asShop()} --topic orders --from-beginning`);
  const lost = () => {
    const received = new Set(consumer.output.split('\n'));
    return [...sent].filter((value) => !received.has(value));
  };
  await expect.poll(lost, { timeout: 300_000, interval: 1000 }).toEqual([]);
  await consumer.stop();
  console.log(`${sent.size} records were acknowledged, and all were read back.`);
});

test('9. the brokers shut down cleanly when their namespace is deleted', async () => {
  const logs = await Promise.all(BROKERS.map(site.followLog));
  await site.kubectl('delete', 'namespace', site.namespace, '--wait=false');
  for (const log of logs) {
    await log.exited;
    expect(log.output).toMatch(/BrokerServer id=\d\] shut down completed/);
  }
  await until(async () => !(await site.client.get({ apiVersion: 'v1', kind: 'Namespace', name: site.namespace })));
});
