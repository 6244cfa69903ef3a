// What the operator does with one controller and one broker, in a namespace that gives its pods another uid.
import { expect, test } from 'vitest';
import { withKafka } from '../../../functions/kafka/admin/connect.ts';
import { REBALANCE } from '../../../functions/kafka/model/names.ts';
import { PAUSED_ANNOTATION, RERUN_ANNOTATION } from '../../../shared/definition/names.ts';
import { conditionIn, kafkaCluster, kafkaMember, ownCertificate } from '../../functions/support.ts';
import { NODE_NAME } from '../../node/layout.ts';
import {
  asNode,
  byKeystore,
  byPassword,
  CONFIGS,
  CONSUMER,
  caOf,
  fileWith,
  nodePortOf,
  startTool,
  tool,
} from './clients.ts';
import { exploreTopics, exploreUsers } from './explore.ts';
import { pushExporter, pushKafka, VERSIONS } from './images.ts';
import { deploy, MODEST, processIn, siteIn, until } from './site.ts';

const UID = 1000680000;
const ZONE = 'topology.kubernetes.io/zone';
const DOMAIN = 'kafka.test';

const site = await siteIn('features');
const admin = async (name: string, args: string) => tool(name, `${await asNode(site)} ${args}`);
const topic = (name: string, spec = {}) => kafkaMember('KafkaTopic', name, 'events', spec);
const user = (name: string, spec = {}) => kafkaMember('KafkaUser', name, 'events', spec);
const rerun = (kind: string, name: string) => site.annotate(kind, name, { [RERUN_ANNOTATION]: String(Date.now()) });
/** That of the certificate which the user has given the brokers. */
const ownCa = async () => `-----BEGIN${(await site.textIn('mine', 'tls.crt')).split('-----BEGIN').at(-1)}`;

const config = {
  ...MODEST.config,
  'compression.type': 'gzip',
  'log.retention.hours': -1,
  'min.insync.replicas': 1,
  'ssl.principal.mapping.rules': String.raw`RULE:^CN=(.*?)\d,O=Zürich$/$1/L,DEFAULT`,
};
const spec = {
  replicas: 1,
  image: `example.com/kafka:${VERSIONS.newer}`,
  resources: MODEST.resources,
  controllers: { replicas: 1, resources: MODEST.resources },
  config,
  rack: { topologyKey: ZONE },
  tls: { secret: 'mine', clientCertificates: true },
  external: { domain: DOMAIN, type: 'ClusterIP', authentication: 'Certificate' },
  metrics: { image: 'example.com/exporter:1', agent: '/agent.jar' },
  template: {
    env: [
      { name: 'JMX_PORT', value: '9999' },
      { name: 'KAFKA_OPTS', value: '-Dgreeting=hello' },
    ],
  },
};
const acls = [
  { resource: 'Topic', name: 'orders', operations: ['Read', 'Write'] },
  { resource: 'Group', name: '*', operations: ['Read'] },
];
const ORDERS = { partitions: 2, config: { 'retention.ms': 9e9, preallocate: 'False' }, deletionPolicy: 'Delete' };

test('says why a pod cannot be scheduled, and starts once it can', async () => {
  await Promise.all([pushKafka(VERSIONS.newer), pushExporter(), deploy()]);
  const annotations = { 'openshift.io/sa.scc.uid-range': `${UID}/10000` };
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const metadata = { name: site.namespace, annotations, labels };
  await site.client.apply({ apiVersion: 'v1', kind: 'Namespace', metadata }, { manager: 'test' });
  await site.kubectl('label', 'node', NODE_NAME, `${ZONE}=north`, '--overwrite');
  const hosts = [`events-bootstrap.${site.namespace}.svc`, `*.events-brokers.${site.namespace}.svc`, `*.${DOMAIN}`];
  await site.apply((await ownCertificate('mine', ...hosts)).secret);

  await site.apply(kafkaCluster('events', { ...spec, resources: { requests: { cpu: 1000 } } }));
  await until(async () =>
    /events-0.*Insufficient cpu/.test(conditionIn(await site.get('KafkaCluster'), 'Ready').message),
  );
  await site.ready(kafkaCluster('events', spec));
});

test("runs under the namespace's uid, with the user's options, its rack, and each setting as it was written", async () => {
  expect(await site.kubectl('exec', 'events-0', '--container=kafka', '--', 'id', '-u')).toBe(`${UID}\n`);
  const { command } = await processIn(await site.get('Pod', 'events-0'), 'kafka.Kafka');
  for (const option of ['-Dgreeting=hello', 'jmxremote.port=9999']) expect(command).toContain(option);
  const settings = await admin(CONFIGS, '--describe --all --entity-type brokers --entity-name 0');
  for (const [name, value] of Object.entries({ ...config, 'broker.rack': 'north' }))
    expect(settings).toContain(` ${name}=${value} sensitive`);
});

test("serves metrics, runs G1, and has the controller's log on the console", async () => {
  const metrics = await (await fetch(`http://${(await site.get('Pod', 'events-0')).status.podIP}:9404/metrics`)).text();
  expect(metrics).toMatch(/^kafka_server_replicamanager_value\{name="UnderReplicatedPartitions"\} 0/m);
  expect(metrics).toContain('gc="G1 Young Generation"');
  expect(await site.kubectl('logs', 'events-controller-0')).toMatch(
    /^\[.*\] INFO .*\(org\.apache\.kafka\.controller\./m,
  );
});

test('has a topic taken over only with `adopt` and all its settings, and refuses a bad one', async () => {
  await admin('TopicCommand', '--create --topic notes --config retention.ms=-1');
  const refusalOf = (config, adopt = true) => site.refusalOf(topic('notes', { config, adopt }));
  expect(await refusalOf({})).toContain('Add them: retention.ms');
  expect(await refusalOf({ 'retention.ms': 1 }, false)).toContain('would change retention.ms');
  expect(await refusalOf({ 'retention.ms': 'long' })).toContain('INVALID_CONFIG');
  await site.ready(topic('notes', { config: { 'retention.ms': -1 }, adopt: true }));
});

test('lets a user with a password produce and consume, and denies them another topic', async () => {
  await site.ready(topic('orders', ORDERS));
  await site.ready(user('shop', { acls }));
  const shop = await byPassword(site, 'shop', (await site.status()).bootstrapServers, await ownCa());
  const produce = (name: string) =>
    tool('VerifiableProducer', `${shop} --topic ${name} --max-messages 1 --value-prefix 7`);
  expect(await produce('orders')).toContain('producer_send_success');
  expect(await tool(CONSUMER, `${shop} --topic orders --from-beginning --max-messages 1`)).toMatch(/^7\.0$/m);
  expect(await produce('notes')).toContain('TopicAuthorizationException');
});

test("lets a user with a certificate in, also from outside, within their ACLs and not on the nodes' port", async () => {
  const { status } = await site.ready(user('till', { authentication: 'Certificate', acls }));
  const keystore = await site.textIn(status.secret, 'keystore.pem');
  const { certificateBootstrapServers, externalBootstrapServers } = await site.status();
  const topicsAt = async (address: string, ...options: string[]) =>
    (await tool('TopicCommand', `${await byKeystore(keystore, address, await ownCa())} --list`, ...options)).match(
      /^(orders|notes)$/gm,
    );
  expect(await topicsAt(certificateBootstrapServers)).toEqual(['orders']);

  const records = ['events-bootstrap', 'events-0'].map(
    async (name) => `${(await site.get('Service', `${name}-external`)).spec.clusterIP} ${name}.${DOMAIN}`,
  );
  const dns = `-Djdk.net.hosts.file=${await fileWith(...(await Promise.all(records)))}`;
  expect(await topicsAt(externalBootstrapServers, dns)).toEqual(['orders']);

  const asPeer = startTool('TopicCommand', `${await byKeystore(keystore, nodePortOf(site), await caOf(site))} --list`);
  expect(await asPeer.exited).not.toBe(0);
  expect(asPeer.output).toMatch(/handshake/);
});

test("repairs a topic's settings and a user's ACLs, and adds partitions", async () => {
  await admin(CONFIGS, '--alter --topic orders --add-config retention.ms=8000000000,segment.ms=7000000000');
  await admin('AclCommand', '--add --allow-principal User:shop --operation Write --topic notes');
  await rerun('KafkaUser', 'shop');
  const { status } = await site.ready(topic('orders', { ...ORDERS, partitions: 3 }));
  await until(async () => !(await admin('AclCommand', '--list')).includes('notes'));
  const described = await admin('TopicCommand', '--describe --topic orders');
  for (const text of ['retention.ms=9000000000', `TopicId: ${status.topicId}`, 'PartitionCount: 3'])
    expect(described).toContain(text);
  expect(described).not.toContain('segment.ms');
  const changes = (await site.list('Event')).filter(({ reason }) => reason === 'SettingsChanged');
  expect(changes.map(({ message }) => message)).toEqual(['Changed retention.ms, segment.ms.']);
});

test("has a login that Kafka's tools made taken over only with `adopt` and all its ACLs", async () => {
  await admin(CONFIGS, '--alter --user billing --add-config SCRAM-SHA-512=[password=by-hand]');
  expect(await site.refusalOf(user('billing'))).toContain('Kafka already has a user billing');
  await admin('AclCommand', '--add --allow-principal User:billing --operation Read --topic notes');
  expect(await site.refusalOf(user('billing', { adopt: true }))).toContain(
    'Add them: ALLOW READ on LITERAL TOPIC notes.',
  );
  const theirs = [{ resource: 'Topic', name: 'notes', operations: ['Read'] }];
  expect((await site.ready(user('billing', { adopt: true, acls: theirs }))).status.adopted).toBe(true);
});

test('has the min.insync.replicas that Kafka has stored follow its config', async () => {
  await admin(CONFIGS, '--broker-defaults --alter --add-config min.insync.replicas=2');
  await rerun('KafkaCluster', 'events');
  await until(async () => (await admin(CONFIGS, '--broker-defaults --describe')).includes(' min.insync.replicas=1 '));
});

test("gives Kafka's own topics, and those that name no replicas, a second one on a second broker", async () => {
  await site.ready(kafkaCluster('events', { ...spec, replicas: 2 }));
  const widths = async () =>
    (await admin('TopicCommand', '--describe')).match(/^Topic: \S+|ReplicationFactor: \d/gm).join(' ');
  await until(
    async () =>
      (await site.status()).rebalance.remaining === 0 && !(await site.get('KafkaTopic', 'orders')).status.moving,
  );
  await until(async () => (await widths()).match(/(offsets|orders) ReplicationFactor: 2/g)?.length === 2);
  expect(await widths()).toContain('notes ReplicationFactor: 1');
  expect(await site.refusalOf(kafkaCluster('events', spec))).toContain('topic orders has 2 replicas');
  await site.ready(kafkaCluster('events', { ...spec, replicas: 2 }));
});

test("waits for someone else's reassignment, and keeps their throttle", async () => {
  await admin('TopicCommand', '--create --topic light --replica-assignment 0,0,0,0');
  await admin('TopicCommand', '--create --topic heavy --replica-assignment 0');
  await admin('ProducerPerformance', '--topic heavy --num-records 100 --record-size 100000 --throughput -1');
  const move = { topic: 'heavy', partition: 0, replicas: [1] };
  const plan = await fileWith(JSON.stringify({ version: 1, partitions: [move] }));
  await admin('reassign.ReassignPartitionsCommand', `--execute --throttle 1 --reassignment-json-file ${plan}`);
  await site.annotate('KafkaCluster', 'events', { [REBALANCE]: 'now' });
  await until(async () => (await site.status()).rebalance.waitingFor === "someone else's reassignment of heavy-0");
  await site.annotate('KafkaCluster', 'events', { [REBALANCE]: null });
  await until(async () => (await site.status()).rebalance.remaining === 0);

  // The request with which the operator cancels a move of its own.
  const lookups = {
    ...site,
    signal: AbortSignal.timeout(60_000),
    list: async () => [await site.get('Pod', 'events-0')],
  };
  await withKafka(lookups, await site.get('KafkaCluster'), (kafka) => kafka.cancelMoves([{ ...move, index: 0 }]));
  const described = await admin('TopicCommand', '--describe --topic heavy');
  expect(described).toMatch(/leader\.replication\.throttled\.replicas=0:0\b.*Replicas: 0\tIsr: 0\tElr/s);
});

test("deletes a user's login with their resource, and a topic whose resource says so", async () => {
  const shop = await byPassword(site, 'shop', (await site.status()).bootstrapServers, await ownCa());
  await Promise.all([
    site.remove('KafkaUser', 'shop'),
    site.remove('KafkaTopic', 'orders'),
    site.remove('KafkaTopic', 'notes'),
  ]);
  expect((await admin('TopicCommand', '--list')).match(/^(orders|notes)$/gm)).toEqual(['notes']);
  const refused = startTool('TopicCommand', `${shop} --list`);
  await refused.exited;
  expect(refused.output).toContain('Authentication failed');
});

const cases = Number(process.env.EXPLORE_CASES ?? 13);

test('exploring finds no fault in KafkaTopic', async () => {
  expect((await exploreTopics(site, cases)).cases).toBe(cases);
});

test('exploring finds no fault in KafkaUser', async () => {
  expect((await exploreUsers(site, cases)).cases).toBe(cases);
});

test('stops a broker without waiting for a controller that has gone', async () => {
  await site.annotate('KafkaCluster', 'events', { [PAUSED_ANNOTATION]: 'true' });
  await site.kubectl('scale', 'statefulset/events-controller', '--replicas=0');
  await until(async () => !(await site.get('Pod', 'events-controller-0')));
  const log = await site.followLog('events-0');
  await site.kubectl('delete', 'namespace', site.namespace, '--wait=false');
  await log.exited;
  expect(log.output).toContain('No controller is left to approve the shutdown.');
});
