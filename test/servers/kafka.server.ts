// Real Kafka, kept by the operator. The tests of each cluster run in order.
import { X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { conditionIn, kafkaCluster, kafkaMember, ownCertificate } from '../functions/support.ts';
import { DOMAIN, useKafka, ZONE } from './kafka-site.ts';

const CONFIGS = 'kafka.admin.ConfigCommand';
const CONSUMER = 'consumer.ConsoleConsumer';

const eventsOf = ({ output }, name: string) =>
  output
    .split('\n')
    .filter((line) => line.includes(`"name":"${name}"`) && line.endsWith('}'))
    .map((line) => JSON.parse(line));

describe('a plaintext cluster on the volumes of Kafka 4.0', () => {
  const it = useKafka('old', ['old-controller-0', 'old-0', 'old-1']);
  const BOOTSTRAP = '--bootstrap-server old-0.old-brokers.default.svc:9092';
  const clusterId = 'AAAAAAAAAAAAAAAAAAAAAg';
  const old = (spec) => {
    const resources = { limits: { memory: '768Mi' } };
    const metrics = { image: 'example.com/exporter', agent: it.agent };
    const small = { replicas: 1, resources, controllers: { replicas: 1 } };
    return kafkaCluster('old', { clusterId, ...small, plaintext: true, metrics, ...spec });
  };
  const notes = (spec) =>
    kafkaMember('KafkaTopic', 'notes', 'old', { config: { 'retention.ms': -1 }, adopt: true, ...spec });
  const untilLevel = (level: number) =>
    it.until(async () => (await it.get('KafkaCluster', 'old')).status.metadataVersion === level);

  test('has its metadata.version raised as far as the pin', async () => {
    await it.pods.get('old-controller-0').formatAsController(clusterId, '4.0');
    await it.ready(old({ metadataVersion: 27 }));
    await untilLevel(27);
    expect(await it.tool('FeatureCommand', `${BOOTSTRAP} describe`)).toMatch(/FinalizedVersionLevel: 4\.1-IV1/);
  });

  test("serves metrics, runs G1, and has the controller's log on the console", async () => {
    const metrics = await (await fetch(`http://${it.pods.get('old-0').address}:9404/metrics`)).text();
    expect(metrics).toMatch(/^kafka_server_replicamanager_value\{name="UnderReplicatedPartitions"\} 0/m);
    expect(metrics).toContain('gc="G1 Young Generation"');
    expect(it.pods.get('old-controller-0').server.output).toMatch(/^\[.*\] INFO .*\(org\.apache\.kafka\.controller\./m);
  });

  test('has a topic taken over only with `adopt` and all its settings, and refuses a bad one', async () => {
    await it.tool('TopicCommand', `${BOOTSTRAP} --create --topic notes --config retention.ms=-1`);
    const refusalOf = async (config, adopt = true) => {
      await it.apply(notes({ config, adopt }));
      return conditionIn(await it.untilIt('Stalled', 'KafkaTopic', 'notes'), 'Stalled').message;
    };
    expect(await refusalOf({})).toContain('Add them: retention.ms');
    expect(await refusalOf({ 'retention.ms': 1 }, false)).toContain('would change retention.ms');
    expect(await refusalOf({ 'retention.ms': 'long' })).toContain('INVALID_CONFIG');
    await it.ready(notes({}));
  });

  test('loses a broker only once it is empty, and unregisters it', async () => {
    const registered = async () =>
      (await it.tool('ClusterTool', `list-endpoints ${BOOTSTRAP} --include-fenced-brokers`)).match(/^\d+/gm);
    await it.ready(old({ metadataVersion: 27, replicas: 2 }));
    await it.ready(notes({ replicas: 2 }));
    await it.apply(old({ metadataVersion: 27 }));
    const refused = await it.untilIt('Stalled', 'KafkaCluster', 'old');
    expect(conditionIn(refused, 'Stalled').message).toContain('broker 1 holds partitions');
    expect(await registered()).toEqual(['0', '1']);

    await it.ready(notes({ replicas: 1 }));
    await it.advance(0.01);
    await it.until(() => it.kubelet.stopped.length > 0);
    await it.until(async () => (await registered()).length === 1);
    expect(it.kubelet.stopped).toEqual(['old-1']);
  });

  test('goes to the newest metadata.version without the pin', async () => {
    await it.ready(old({}));
    await untilLevel(30);
    expect(await it.tool('FeatureCommand', `${BOOTSTRAP} describe`)).toMatch(/FinalizedVersionLevel: 4\.3-IV0/);
  });

  test("gains TLS with the user's certificate, and keeps its plaintext clients and a topic whose resource goes", async () => {
    const { ca, secret } = await ownCertificate('mine', 'old-bootstrap.default.svc', '*.old-brokers.default.svc');
    await it.apply(secret);
    const { status } = await it.ready(old({ tls: { secret: 'mine' } }));
    await it.remove('KafkaTopic', 'notes');
    await it.until(async () => !(await it.get('KafkaTopic', 'notes')));
    const acls = [{ resource: 'Topic', name: 'no', pattern: 'Prefixed', operations: ['Describe'] }];
    await it.ready(kafkaMember('KafkaUser', 'reader', 'old', { acls }));
    const login = `--bootstrap-server ${status.tlsBootstrapServers} --command-config ${await it.loginOf('reader', ca)}`;
    for (const client of [login, BOOTSTRAP])
      expect(await it.tool('TopicCommand', `${client} --list`)).toMatch(/^notes$/m);
  });

  test("has a login that Kafka's tools made taken over only with `adopt` and all its ACLs", async () => {
    await it.tool(CONFIGS, `${BOOTSTRAP} --alter --user billing --add-config SCRAM-SHA-512=[password=by-hand]`);
    const refusalOf = async (spec) => {
      await it.apply(kafkaMember('KafkaUser', 'billing', 'old', spec));
      return conditionIn(await it.untilIt('Stalled', 'KafkaUser', 'billing'), 'Stalled').message;
    };
    expect(await refusalOf({})).toContain('Kafka already has a user billing');
    await it.tool('AclCommand', `${BOOTSTRAP} --add --allow-principal User:billing --operation Read --topic notes`);
    expect(await refusalOf({ adopt: true })).toContain('Add them: ALLOW READ on LITERAL TOPIC notes.');
    const acls = [{ resource: 'Topic', name: 'notes', operations: ['Read'] }];
    const { status } = await it.ready(kafkaMember('KafkaUser', 'billing', 'old', { adopt: true, acls }));
    expect(status.adopted).toBe(true);
  });
});

describe('a cluster with TLS, as is the default', () => {
  const BROKERS = ['events-0', 'events-1', 'events-2'];
  const CONTROLLERS = ['events-controller-0', 'events-controller-1', 'events-controller-2'];
  const it = useKafka('events', [...CONTROLLERS, ...BROKERS]);
  const config = {
    'compression.type': 'gzip',
    'log.retention.hours': -1,
    'min.insync.replicas': 2,
    'controller.quorum.fetch.timeout.ms': 6000,
    'initial.broker.registration.timeout.ms': 600_000,
    'offsets.topic.num.partitions': 1,
    'kafka.metrics.polling.interval.secs': 17,
    'ssl.principal.mapping.rules': String.raw`RULE:^CN=(.*?)\d,O=Zürich$/$1/L,DEFAULT`,
  };
  const spec = {
    resources: { limits: { memory: '768Mi' } },
    rack: { topologyKey: ZONE },
    config,
    external: { domain: DOMAIN, type: 'ClusterIP' },
  };
  const orders = (partitions: number) =>
    kafkaMember('KafkaTopic', 'orders', 'events', {
      partitions,
      config: { 'retention.ms': 9e9 },
      deletionPolicy: 'Delete',
    });
  const probe = (name: string) => it.pods.get(name).probe({ afresh: true });
  const as = async (user: string, address: string) =>
    `--bootstrap-server ${address} --command-config ${await it.loginOf(user)}`;
  let status: Record<string, string>;

  test("starts, and a broker has its node's rack and each setting exactly as it was written", async () => {
    ({ status } = await it.ready(kafkaCluster('events', spec)));
    const settings = await it.tool(CONFIGS, `${it.asNode} --describe --all --entity-type brokers --entity-name 1`);
    const expected = { ...config, 'broker.rack': 'zone-1', 'node.id': 1 };
    for (const [name, value] of Object.entries(expected)) expect(settings).toContain(` ${name}=${value} sensitive`);
  });

  test('lets a generated user produce and consume, and denies them another topic and the port of the nodes', async () => {
    const acls = [
      { resource: 'Topic', name: 'orders', operations: ['Read', 'Write'] },
      { resource: 'Group', name: '*', operations: ['Read'] },
    ];
    await it.ready(orders(3));
    await it.ready(kafkaMember('KafkaTopic', 'bulk', 'events', { config: { 'compression.type': 'producer' } }));
    await it.ready(kafkaMember('KafkaUser', 'shop', 'events', { acls }));
    const shop = await as('shop', status.bootstrapServers);
    const produce = (topic: string) =>
      it.tool('VerifiableProducer', `${shop} --topic ${topic} --max-messages 1 --value-prefix 7`);
    expect(await produce('orders')).toContain('producer_send_success');
    expect(await it.tool(CONSUMER, `${shop} --topic orders --from-beginning --max-messages 1`)).toMatch(/^7\.0$/m);
    expect(await produce('bulk')).toContain('TopicAuthorizationException');

    const trust = [
      'ssl.truststore.type=PEM',
      `ssl.truststore.location=${(await it.loginOf('shop')).replace(/\w+$/, 'crt')}`,
    ];
    const withoutKey = await it.file('keyless.properties', 'security.protocol=SSL', ...trust);
    const keyless = it.startTool('TopicCommand', `${it.asNode.replace(/\S+$/, withoutKey)} --list`);
    expect(await keyless.exited).not.toBe(0);
    expect(keyless.output).toMatch(/handshake/);
  });

  test("repairs a topic's settings and a user's ACLs, and adds partitions", async () => {
    await it.tool(
      CONFIGS,
      `${it.asNode} --alter --topic orders --add-config retention.ms=8000000000,segment.ms=7000000000`,
    );
    await it.tool('AclCommand', `${it.asNode} --add --allow-principal User:shop --operation Write --topic bulk`);
    await it.advance(1);
    const description = () => it.tool('TopicCommand', `${it.asNode} --describe --topic orders`);
    await it.until(async () => !(await description()).includes('segment.ms'));
    await it.until(async () => !(await it.tool('AclCommand', `${it.asNode} --list`)).includes('bulk'));
    await it.ready(orders(6));
    const described = await description();
    expect(described).toContain('retention.ms=9000000000');
    expect(described).toContain(`TopicId: ${(await it.get('KafkaTopic', 'orders')).status.topicId}`);
    expect(described.match(/Replicas: \d,\d,\d\tIsr: \d,\d,\d/g)).toHaveLength(6);
  });

  test('has a broker whose port is open unready until it has caught up, while its peers stay ready', async () => {
    const alter = (change: string) => it.tool(CONFIGS, `${it.asNode} --alter ${change}`);
    await alter('--topic bulk --add-config leader.replication.throttled.replicas=*');
    it.kubelet.held.add('events-2');
    await it.remove('Pod', 'events-2');
    await it.until(() => it.kubelet.stopped.includes('events-2'));
    await alter('--broker-defaults --add-config leader.replication.throttled.rate=1');
    await it.tool(
      'ProducerPerformance',
      `${it.asNode} --topic bulk --num-records 200 --record-size 100000 --throughput -1`,
    );
    it.kubelet.held.clear();
    await it.until(async () => /Not in sync:\s+Topic: bulk/.test((await probe('events-2')).output));
    expect((await probe('events-0')).ready).toBe(true);
    await it.until(async () => (await it.get('KafkaCluster', 'events')).status.survey.lagging.join() === '2');

    await alter('--broker-defaults --delete-config leader.replication.throttled.rate');
    await it.untilIt('Ready', 'KafkaCluster', 'events');
  });

  test('renews its CA and restarts every pod in turn, and a producer with the old CA loses nothing', async () => {
    const caOf = async () => new X509Certificate((await it.get('ConfigMap', 'events-kafka-ca')).data['ca.crt']);
    const before = await caOf();
    const sending = '--topic orders --acks -1 --throughput 20 --repeating-keys 60';
    const producer = it.startTool('VerifiableProducer', `${await as('shop', status.bootstrapServers)} ${sending}`);
    const acknowledged = () => eventsOf(producer, 'producer_send_success').map(({ value }) => value);
    await it.until(() => acknowledged().length > 0);
    it.kubelet.stopped.length = 0;
    await it.advance(241 * 24);
    await it.until(() => it.kubelet.stopped.length === 6);
    await it.untilIt('Ready', 'KafkaCluster', 'events');
    expect(it.kubelet.stopped).toEqual([...CONTROLLERS.toReversed(), ...BROKERS.toReversed()]);
    expect(Date.parse((await caOf()).validTo)).toBeGreaterThan(Date.parse(before.validTo));
    const count = acknowledged().length;
    await it.until(() => acknowledged().length > count + 20);
    await producer.stop();
    expect(eventsOf(producer, 'producer_send_error')).toEqual([]);

    // With the new CA, and from outside.
    const sent = acknowledged();
    const consumer = it.startTool(
      CONSUMER,
      `${await as('shop', status.externalBootstrapServers)} --topic orders --from-beginning`,
    );
    const lost = () => {
      const received = new Set(consumer.output.split('\n'));
      return sent.filter((value) => !received.has(value));
    };
    await expect.poll(lost, { timeout: 240_000, interval: 500 }).toEqual([]);
    await consumer.stop();
    console.log(`${sent.length} records were acknowledged across six restarts, and all were read back.`);
  });

  test("deletes a user's login with their resource, and a topic whose resource says so", async () => {
    const shop = await as('shop', status.bootstrapServers);
    await it.remove('KafkaUser', 'shop');
    await it.remove('KafkaTopic', 'orders');
    await it.until(async () => !(await it.get('KafkaUser', 'shop')) && !(await it.get('KafkaTopic', 'orders')));
    expect(await it.tool('TopicCommand', `${it.asNode} --list`)).not.toContain('orders');
    const refused = it.startTool('TopicCommand', `${shop} --list`);
    await refused.exited;
    expect(refused.output).toContain('Authentication failed');
  });

  test('has the min.insync.replicas that Kafka has stored follow its config', async () => {
    const defaults = `${it.asNode} --broker-defaults`;
    await it.tool(CONFIGS, `${defaults} --alter --add-config min.insync.replicas=1`);
    // An edit that restarts nothing runs the effect.
    await it.apply(kafkaCluster('events', { ...spec, networkPolicy: {} }));
    await it.until(async () => (await it.tool(CONFIGS, `${defaults} --describe`)).includes(' min.insync.replicas=2 '));
  });

  test('has a broker that hangs unready, though its port is open', async () => {
    const pod = it.pods.get('events-2');
    pod.server.child.kill('SIGSTOP');
    expect([await pod.hasStarted(), (await probe('events-2')).ready]).toEqual([true, false]);
    pod.server.child.kill('SIGCONT');
  });

  test('has no controller ready without a quorum, while the brokers stay in the Service', async () => {
    const [survivor, ...others] = CONTROLLERS;
    await Promise.all(others.map((name) => it.pods.get(name).server.stop('SIGKILL')));
    await it.until(async () => !(await probe(survivor)).ready);
    expect((await probe('events-0')).ready).toBe(true);
  });
});
