import { X509Certificate } from 'node:crypto';
import { readObjects, startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import kafka from '../../functions/kafka/index.ts';
import { DEFAULT_VERSION } from '../../functions/kafka/model/record.ts';
import { MOUNTS_ANNOTATION } from '../../shared/definition/names.ts';
import { conditionIn, envIn, kafkaCluster, kafkaMember, ownCertificate, propertiesIn } from './support.ts';

const EVERYTHING = parse(`
  replicas: 3
  resources: {limits: {memory: 1Gi}}
  storage: {size: 5Gi}
  config: {compression.type: gzip, log.retention.hours: -1}
  readinessProbe: {initialDelaySeconds: 0}
  rack: {topologyKey: topology.kubernetes.io/zone}
  template:
    affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: kafka}}}]}}
`);

let cluster: TestCluster;
beforeAll(async () => {
  cluster = await startCluster(kafka);
});
afterAll(() => cluster?.stop());

/** Applies the resource, and returns it and its StatefulSets once all is still. */
async function apply(name: string, spec?: object, metadata = {}) {
  await cluster.apply(kafkaCluster(name, spec, metadata));
  await cluster.settle();
  const get = (kind, suffix = '') => cluster.get(kind, name + suffix, metadata);
  const parent = await get('KafkaCluster');
  const [brokers, controllers] = [await get('StatefulSet'), await get('StatefulSet', '-controller')];
  return { parent, brokers, controllers, synced: conditionIn(parent, 'Synced') };
}

async function remove(name: string) {
  await cluster.delete('KafkaCluster', name);
  await expect.poll(() => cluster.get('StatefulSet', name), { timeout: 120_000 }).toBeUndefined();
}

const claimOf = (set) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: `data-${set.metadata.name}-0`, labels: set.spec.selector.matchLabels },
  spec: set.spec.volumeClaimTemplates[0].spec,
});

test('the sample is deterministic, goes still, and repairs drift', async () => {
  const [sample] = await readObjects('functions/kafka/sample.yaml');
  await cluster.check(sample);
  expect((await cluster.get('KafkaCluster', 'events')).status).toMatchObject({ readyBrokers: 3, replicas: 3 });
});

test('a resource without a spec gives a whole cluster that the restricted pod standard admits', async () => {
  const place = { namespace: 'restricted' };
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'restricted', labels } });
  const { parent, brokers, controllers, synced } = await apply('plain', undefined, place);
  expect(synced.status).toBe('True');
  expect(parent.status).toMatchObject({
    bootstrapServers: 'plain-bootstrap.restricted.svc:9094',
    clusterId: envIn(brokers).CLUSTER_ID,
    version: DEFAULT_VERSION,
    readyBrokers: 0,
  });
  expect([brokers.spec.replicas, controllers.spec.replicas]).toEqual([3, 3]);
  const names = async (kind) => (await cluster.list(kind, place)).map(({ metadata }) => metadata.name);
  expect(await names('Service')).toEqual(['plain-bootstrap', 'plain-brokers', 'plain-controllers']);
  expect(await names('PodDisruptionBudget')).toEqual(['plain', 'plain-controller']);
  expect(await names('NetworkPolicy')).toEqual(['plain', 'plain.operator']);
  const headless = await cluster.get('Service', brokers.spec.serviceName, place);
  expect(headless.spec).toMatchObject({ clusterIP: 'None', publishNotReadyAddresses: true });

  const { metadata, spec } = brokers.spec.template;
  const volumes = [...spec.volumes, { name: 'data', emptyDir: {} }];
  await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', ...place } });
  await cluster.apply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'admitted', annotations: metadata.annotations, ...place },
    spec: { ...spec, volumes },
  });
});

test('a probe delay of 0 causes no write after the first', async () => {
  const { brokers, parent, synced } = await apply('full', EVERYTHING);
  expect(synced.status).toBe('True');
  expect(propertiesIn(brokers)).toEqual(expect.arrayContaining(['compression.type=gzip', 'log.retention.hours=-1']));
  expect(envIn(brokers).KAFKA_HEAP_OPTS).toBe('-Xms512m -Xmx512m');
  await cluster.deploy(kafka);
  await cluster.sweep();
  expect(await cluster.get('StatefulSet', 'full')).toEqual(brokers);
  expect(await cluster.get('KafkaCluster', 'full')).toEqual(parent);
  expect(brokers.metadata.generation).toBe(1);
});

test('rack then affinity, and affinity then rack, give the same StatefulSet', async () => {
  const { rack, template } = EVERYTHING;
  const alike = { clusterId: 'AAAAAAAAAAAAAAAAAAAAAg', plaintext: true };
  const inOrder = async (namespace, first) => {
    await apply('racked', { ...alike, ...first }, { namespace });
    const { brokers } = await apply('racked', { ...alike, rack, template }, { namespace });
    // It is salted with the namespace.
    delete brokers.spec.template.metadata.annotations[MOUNTS_ANNOTATION];
    return JSON.parse(JSON.stringify(brokers.spec).replaceAll(namespace, 'any'));
  };
  const spec = await inOrder('rack-first', { rack });
  expect(await inOrder('affinity-first', { template })).toEqual(spec);
  expect(spec.template.spec.affinity.podAntiAffinity).toMatchObject({
    ...template.affinity.podAntiAffinity,
    preferredDuringSchedulingIgnoredDuringExecution: [{ podAffinityTerm: rack }, {}],
  });
  const { brokers } = await apply('racked', { template }, { namespace: 'rack-first' });
  expect(JSON.stringify(brokers.spec)).not.toMatch(/BROKER_RACK|initContainers|topology.kubernetes.io/);
});

test('a refused setting is named, and changes nothing', async () => {
  const before = await apply('strict', {});
  const { synced, brokers } = await apply('strict', { config: { 'node.id': 7, 'num.io.threads': 4 } });
  expect(synced).toMatchObject({ status: 'False', message: expect.stringContaining('spec.config["node.id"]') });
  expect(brokers).toEqual(before.brokers);
});

test('the NetworkPolicy admits the clients that its field names', async () => {
  const from = [{ namespaceSelector: { matchLabels: { team: 'shop' } } }];
  const rules = async (networkPolicy) => {
    await apply('closed', { networkPolicy });
    return (await cluster.get('NetworkPolicy', 'closed'))?.spec.ingress.slice(1);
  };
  const ports = [{ port: 9094, protocol: 'TCP' }];
  expect(await rules({})).toEqual([{ from: [{ podSelector: {} }], ports }]);
  expect(await rules({ from })).toEqual([{ from, ports }]);
  expect(await rules({ from: [] })).toEqual([]);
  expect(await rules(undefined)).toEqual([{ from: [{ podSelector: {} }], ports }]);
});

describe('refusals', () => {
  test.each([
    ['ours', { replicas: 1 }, 'ScaleDownRefused'],
    ['servers', { storage: { class: 'other' } }, 'ImmutableField'],
  ])('a broker that comes back during one of %s gets its rack', async (name, change, reason) => {
    const rack = { topologyKey: 'zone' };
    const { brokers } = await apply(name, { rack });
    expect((await apply(name, { rack, ...change })).synced.reason).toBe(reason);
    const { metadata, spec } = brokers.spec.template;
    const volumes = [...spec.volumes, { name: 'data', emptyDir: {} }];
    const core = (kind, metadata, spec?) => ({ apiVersion: 'v1', kind, metadata, spec });
    await cluster.apply(
      core('ServiceAccount', { name: 'default' }),
      core('Node', { name: 'node', labels: { zone: 'north' } }),
      core('Pod', { ...metadata, name: `${name}-0` }, { ...spec, volumes, nodeName: 'node' }),
    );
    await cluster.settle();
    expect((await cluster.get('Pod', `${name}-0`)).metadata.annotations['kafka.stillpoint.dev/rack']).toBe('north');
  });

  test('fewer brokers need an annotation that names the number', async () => {
    await apply('fewer', { replicas: 5 });
    const allowing = (count) => ({ annotations: { 'kafka.stillpoint.dev/scale-down-to': count } });
    for (const metadata of [{}, allowing('4')]) {
      const { synced, brokers } = await apply('fewer', { replicas: 3 }, metadata);
      expect(synced).toMatchObject({ reason: 'ScaleDownRefused', message: expect.stringContaining('scale-down-to=3') });
      expect(brokers.spec.replicas).toBe(5);
    }
    expect((await apply('fewer', { replicas: 3 }, allowing('3'))).brokers.spec.replicas).toBe(3);
  });

  test('the API server refuses another controller count, and a name that pods could not bear', async () => {
    await apply('quorum', { controllers: { replicas: 5 } });
    await expect(apply('quorum', { controllers: { replicas: 3 } })).rejects.toThrow(
      'controllers.replicas is immutable',
    );
    await expect(apply('quorum', {})).rejects.toThrow('controllers.replicas is immutable');
    for (const name of ['a'.repeat(42), 'a.b', '1a']) await expect(apply(name, {})).rejects.toThrow('metadata.name');
  });

  test('storage cannot shrink, even to its first size, nor change its class', async () => {
    const { brokers } = await apply('disks', { storage: { size: '5Gi', class: 'fast' } });
    expect(brokers.spec.volumeClaimTemplates[0].spec.storageClassName).toBe('fast');
    const outcome = async (storage) => (await apply('disks', { storage: { class: 'fast', ...storage } })).synced;
    expect((await outcome({ size: '8Gi' })).status).toBe('True');
    expect((await outcome({ size: '8192Mi' })).status).toBe('True');
    expect((await outcome({ size: '5Gi' })).message).toContain('spec.storage.size cannot shrink from 8192Mi to 5Gi');
    expect((await outcome({ size: '8Gi', class: 'slow' })).message).toContain('storageClassName');
  });
});

describe('what a cluster remembers', () => {
  test('its version, when the field goes and when its objects do', async () => {
    const imageOf = ({ brokers }) => brokers.spec.template.spec.containers[0].image;
    expect(imageOf(await apply('old', { version: '4.0.1' }))).toBe('apache/kafka:4.0.1');
    expect((await apply('old', {})).brokers.metadata.generation).toBe(1);
    for (const [kind, name] of [
      ['ConfigMap', 'old-record'],
      ['StatefulSet', 'old'],
    ]) {
      await cluster.delete(kind, name);
      expect(imageOf(await apply('old', {}))).toBe('apache/kafka:4.0.1');
    }
    const mirrored = await apply('old', { image: 'mirror.example:5000/kafka:4.1.0' });
    expect([imageOf(mirrored), mirrored.parent.status.version]).toEqual(['mirror.example:5000/kafka:4.1.0', '4.1.0']);
  });

  test('its id, version and shape, when it is made again over kept volumes', async () => {
    const first = await apply('again', { version: '4.0.1', replicas: 4 });
    await cluster.apply(claimOf(first.brokers));
    await remove('again');
    expect((await apply('again', {})).synced.reason).toBe('ScaleDownRefused');
    const second = await apply('again', { replicas: 4 });
    expect(second.brokers.spec.template.spec).toEqual(first.brokers.spec.template.spec);
    expect(propertiesIn(second.brokers)).toEqual(propertiesIn(first.brokers));
    expect(second.parent.status.clusterId).toBe(first.parent.status.clusterId);

    await remove('again');
    const { synced } = await apply('again', { replicas: 4, controllers: { replicas: 1 } });
    expect(synced.message).toContain('spec.controllers.replicas cannot change');
  });

  test('nothing, once the volumes have gone too', async () => {
    await apply('afresh', { version: '4.0.1', replicas: 4 });
    await remove('afresh');
    const { synced, parent } = await apply('afresh', { controllers: { replicas: 1 } });
    expect([synced.status, parent.status.version]).toEqual(['True', DEFAULT_VERSION]);
  });

  test('nothing either if the API server refuses the first spec of the new resource', async () => {
    await apply('mistyped', { plaintext: true });
    await remove('mistyped');
    const refused = await apply('mistyped', { tls: {}, template: { priorityClassName: 'Not a name' } });
    expect(refused.synced.message).toContain('priorityClassName');
    const { parent } = await apply('mistyped', { tls: {} });
    expect(parent.status.bootstrapServers).toMatch(/:9094$/);
  });
});

describe('a StatefulSet that exists already', () => {
  async function byHand(name: string, change = {}) {
    const { brokers } = await apply(name, {}, { namespace: 'model' });
    const { selector, serviceName, podManagementPolicy, volumeClaimTemplates } = brokers.spec;
    const { matchLabels: labels } = { ...selector, ...change.selector };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'kafka', image: 'apache/kafka:4.0.0' }] } };
    const spec = { selector, serviceName, podManagementPolicy, volumeClaimTemplates, template, ...change };
    await cluster.apply({ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name }, spec });
    return cluster.get('StatefulSet', name);
  }

  test("is left alone if it is another application's", async () => {
    const before = await byHand('foreign', { selector: { matchLabels: { app: 'other' } } });
    const { synced, brokers, controllers } = await apply('foreign', {});
    expect(synced).toMatchObject({ reason: 'AdoptionRefused', message: expect.stringContaining('StatefulSet') });
    expect([brokers, controllers]).toEqual([before, undefined]);
  });

  test('is adopted in place if it fits', async () => {
    const before = await byHand('fitting', { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } });
    const { synced, brokers } = await apply('fitting', { plaintext: true });
    expect(synced.status).toBe('True');
    expect(brokers.metadata).toMatchObject({ uid: before.metadata.uid, ownerReferences: [{ kind: 'KafkaCluster' }] });
    expect(brokers.spec.template.spec.containers[0].image).toBe('apache/kafka:4.0.0');
    expect(brokers.spec.persistentVolumeClaimRetentionPolicy.whenDeleted).toBe('Retain');
    expect(brokers.spec.updateStrategy).toEqual({ type: 'OnDelete' });
  });
});

describe('tls', () => {
  const certificateIn = async (name, key) =>
    new X509Certificate(atob((await cluster.get('Secret', `${name}-kafka-certificates`)).data[key]));

  test('from the start closes the plaintext port, serves outside, and cannot go', async () => {
    const external = { domain: 'kafka.example.com', port: 443 };
    const { parent, brokers } = await apply('safe', { tls: {}, external, replicas: 2 });
    expect(parent.status).toMatchObject({
      bootstrapServers: 'safe-bootstrap.default.svc:9094',
      externalBootstrapServers: 'safe-bootstrap.kafka.example.com:443',
    });
    expect(envIn(brokers).KAFKA_LISTENERS).not.toContain('9092');
    expect(propertiesIn(brokers)).toContain('super.users=User:CN=stillpoint-kafka-node');
    expect((await cluster.get('Service', 'safe-1-external')).spec).toMatchObject({
      type: 'LoadBalancer',
      selector: { 'statefulset.kubernetes.io/pod-name': 'safe-1' },
      ports: [{ port: 443, targetPort: 9095 }],
    });
    const more = await apply('safe', { tls: {}, external, replicas: 3 });
    expect(more.brokers.spec.template).toEqual(brokers.spec.template);
    expect((await certificateIn('safe', 'listener.pem')).checkHost('safe-2.kafka.example.com')).toBeTruthy();
    expect(envIn((await apply('safe', { plaintext: true })).brokers).KAFKA_LISTENERS).toContain('TLS://:9094');
  });

  test('gets no new keys when it is restored without them', async () => {
    await apply('saved', {});
    const backup = async (kind, name) => {
      const { metadata, ...content } = await cluster.get(kind, name);
      return { ...content, metadata: { name, labels: metadata.labels, annotations: metadata.annotations } };
    };
    const [ca, keys] = [await backup('ConfigMap', 'saved-kafka-ca'), await backup('Secret', 'saved-kafka-keys')];
    await remove('saved');
    await expect.poll(() => cluster.get('ConfigMap', 'saved-kafka-ca'), { timeout: 120_000 }).toBeUndefined();
    await cluster.delete('Secret', 'saved-kafka-keys');
    await cluster.delete('ConfigMap', 'saved-record');
    await cluster.apply(ca);
    expect((await apply('saved', {})).synced.reason).toBe('SecretLost');
    await cluster.apply(keys);
    expect((await apply('saved', { replicas: 4 })).synced.status).toBe('True');
    expect((await cluster.get('Secret', 'saved-kafka-keys')).data).toEqual(keys.data);
  });

  test('added later keeps the plaintext port, and closes those of the nodes', async () => {
    await apply('later', { plaintext: true });
    const { parent } = await apply('later', { plaintext: true, tls: {} });
    expect(parent.status.bootstrapServers).toMatch(/:9092$/);
    const { ingress } = (await cluster.get('NetworkPolicy', 'later')).spec;
    expect(ingress.slice(1)).toEqual([
      { from: [{ podSelector: {} }], ports: [9092, 9094].map((port) => ({ port, protocol: 'TCP' })) },
    ]);
    expect((await cluster.get('NetworkPolicy', 'later.operator')).spec.ingress[0].ports).toMatchObject([
      { port: 9091 },
    ]);
  });

  test("with the user's certificate restarts the brokers when it changes, and not when it breaks", async () => {
    const tls = { secret: 'mine' };
    const { secret } = await ownCertificate('mine', 'own-bootstrap.default.svc', '*.own-brokers.default.svc');
    const hosts = 'DNS:own-bootstrap.default.svc, DNS:*.own-brokers.default.svc';
    const before = await apply('own', { tls });
    expect(before.synced.message).toContain('Secret mine, named by spec.tls.secret, does not exist');
    const given = async (object) => {
      await cluster.apply(object);
      await cluster.sweep();
      const { brokers, controllers, synced } = await apply('own', { tls });
      const { subjectAltName } = await certificateIn('own', 'listener.pem');
      return [synced.reason, subjectAltName, brokers.metadata.generation, controllers.metadata.generation];
    };
    expect(await given(secret)).toEqual(['Synced', hosts, 2, 1]);
    const broken = { ...secret, stringData: { ...secret.stringData, 'tls.key': 'not a key' } };
    expect(await given(broken)).toEqual(['InvalidCertificate', hosts, 2, 1]);
  });
});

describe('topics and users', () => {
  const syncedOf = async (kind, name) => conditionIn(await cluster.get(kind, name), 'Synced');

  test('the API server refuses fewer partitions, and another topic or cluster', async () => {
    const topic = (spec) => cluster.apply(kafkaMember('KafkaTopic', 'fixed', 'absent', spec));
    await topic({ partitions: 3 });
    await topic({ partitions: 4 });
    await expect(topic({ partitions: 3 })).rejects.toThrow('fewer partitions');
    await expect(topic({})).rejects.toThrow('partitions cannot be unset');
    await expect(topic({ partitions: 4, topicName: 'Other' })).rejects.toThrow('topicName is immutable');
    await expect(topic({ partitions: 4, cluster: 'other' })).rejects.toThrow('cluster is immutable');
  });

  test('a second resource for a topic is refused until the first has gone, and none waits for a lost cluster', async () => {
    const spec = { topicName: 'Orders', deletionPolicy: 'Delete' };
    await cluster.apply(kafkaMember('KafkaTopic', 'first', 'absent', spec), kafkaMember('KafkaUser', 'app', 'absent'));
    await cluster.settle();
    await cluster.apply(kafkaMember('KafkaTopic', 'second', 'absent', spec));
    await cluster.settle();
    expect((await syncedOf('KafkaTopic', 'second')).message).toBe('KafkaTopic first already keeps topic Orders.');
    expect((await syncedOf('KafkaUser', 'app')).message).toContain('There is no KafkaCluster absent');

    await cluster.delete('KafkaTopic', 'first');
    await cluster.delete('KafkaUser', 'app');
    await cluster.settle();
    expect([await cluster.get('KafkaTopic', 'first'), await cluster.get('KafkaUser', 'app')]).toEqual([
      undefined,
      undefined,
    ]);
    await expect
      .poll(async () => (await syncedOf('KafkaTopic', 'second')).message, { timeout: 120_000 })
      .toContain('There is no KafkaCluster absent');
  });
});
