// What a KafkaCluster gets where its spec is silent, which depends on its past.
import type { Child } from 'stillpoint';
import { render } from 'stillpoint/testing';
import { beforeAll, describe, expect, test } from 'vitest';
import { cluster } from '../../functions/kafka/cluster/cluster.ts';
import kafka from '../../functions/kafka/index.ts';
import { ACCEPTED, labelsOf, RECORD, RESTART } from '../../functions/kafka/model/names.ts';
import { Recording } from '../../shared/cli/explain/exposure.ts';
import { envIn, kafkaCluster, propertiesIn } from './support.ts';

/** Given to each cluster, since keys are slow to make. */
let keys: Child<'Secret'>;
beforeAll(async () => {
  keys = (await render(kafka, kafkaCluster('k', {}))).child('Secret', 'k-kafka-keys');
});

async function run(spec, objects = [], { status, ...metadata } = {}) {
  const given = [keys, ...objects.filter((object) => object.metadata.name !== keys.metadata.name)];
  const rendered = await render(kafka, { ...kafkaCluster('k', spec, metadata), status }, { objects: given });
  const [brokers, controllers] = ['k', 'k-controller'].map((name) => rendered.child('StatefulSet', name));
  const policy = rendered.children.find(({ kind, metadata }) => kind === 'NetworkPolicy' && metadata.name === 'k');
  return {
    ...rendered,
    brokers,
    controllers,
    image: brokers.spec.template.spec.containers[0].image,
    ports: brokers.spec.template.spec.containers[0].ports.map(({ containerPort }) => containerPort),
    isEncrypted: envIn(brokers).KAFKA_LISTENER_SECURITY_PROTOCOL_MAP.includes('REPLICATION:SSL'),
    admitted: policy?.spec.ingress.slice(1),
  };
}

const claims = (role, ...ordinals) =>
  ordinals.map((ordinal) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: {
      name: `data-k${role === 'broker' ? '' : '-controller'}-${ordinal}`,
      labels: labelsOf({ metadata: { name: 'k' } }, role),
    },
  }));

const fromThisNamespace = (port) => ({ from: [{ podSelector: {} }], ports: [{ port }] });

describe('a new cluster', () => {
  test('asks for a login, and admits only its own namespace, to its metrics too', async () => {
    expect(await run({ metrics: { agent: '/agent.jar' } })).toMatchObject({
      ports: [9094, 9091, 9404],
      isEncrypted: true,
      admitted: [fromThisNamespace(9094), fromThisNamespace(9404)],
    });
    expect((await run({ metrics: { agent: '/agent.jar', from: [] } })).admitted).toEqual([fromThisNamespace(9094)]);
  });

  test('is shown by `render` with its keys masked, and not its settings', async () => {
    const renderWith = (fn) => render(fn, kafkaCluster('k', {}), { objects: [keys] });
    const recording = new Recording(cluster);
    const { child } = await renderWith(recording.fn);
    const { harmless, revealing } = await recording.exposure(renderWith);
    expect(harmless).toContain(envIn(child('StatefulSet', 'k')).KAFKA_LISTENERS);
    expect(revealing).toContain(atob(keys.data['node.key']).split('\n')[5]);
  });

  test('has the plaintext port only while its spec asks for it', async () => {
    const open = await run({ plaintext: true });
    expect(open).toMatchObject({ ports: [9092, 9091], admitted: [fromThisNamespace(9092)] });
    expect(await run({}, open.children)).toMatchObject({ ports: [9094, 9091], isEncrypted: false });
  });
});

describe('a cluster from before 0.3.0', () => {
  async function older(spec) {
    const { brokers, child } = await run(spec);
    const { isClosed: _lacked, ...record } = JSON.parse(brokers.metadata.annotations[RECORD]);
    const annotations = { [RECORD]: JSON.stringify(record), [ACCEPTED]: JSON.stringify({ tls: spec.tls }) };
    const kept = { ...child('ConfigMap', 'k-record'), data: { record: JSON.stringify(record) } };
    return {
      running: [{ ...brokers, metadata: { ...brokers.metadata, annotations } }],
      deleted: [kept, ...claims('broker', 0)],
    };
  }

  test('keeps its ports for its clients, also when it is made again over its volumes', async () => {
    for (const objects of Object.values(await older({ plaintext: true })))
      expect(await run({}, objects)).toMatchObject({ ports: [9092, 9091], admitted: undefined });
  });

  test('does not open when `tls` goes from its spec', async () => {
    for (const objects of Object.values(await older({ tls: {} })))
      expect(await run({}, objects)).toMatchObject({ ports: [9094, 9091], isEncrypted: true });
  });

  test('cannot close its only port', async () => {
    const { running } = await older({ plaintext: true });
    expect((await run({ plaintext: false }, running)).stalled).toContain('without spec.tls');
  });
});

describe('a cluster without a record', () => {
  const withoutRecord = ({ brokers, controllers }) => [
    { ...brokers, metadata: { ...brokers.metadata, annotations: {} } },
    controllers,
  ];

  test.each([[{ plaintext: true }], [{}]])('and with %j keeps the pods that it has', async (spec) => {
    const first = await run({ ...spec, version: '4.0.0', clusterId: 'AAAAAAAAAAAAAAAAAAAAAg' });
    const { brokers, stalled } = await run(spec, withoutRecord(first));
    expect([brokers.spec, stalled]).toEqual([first.brokers.spec, undefined]);
  });

  test('is not encrypted while it runs, and its clients are neither shut out nor let in by a guess', async () => {
    const sets = withoutRecord(await run({ plaintext: true }));
    await expect(run({}, sets)).rejects.toThrow('Set spec.plaintext');
    expect(await run({ plaintext: false }, sets)).toMatchObject({ ports: [9094, 9091], isEncrypted: false });
  });

  test('is refused while its version is not known, or its logs are elsewhere', async () => {
    const sets = withoutRecord(await run({ image: 'example.com/kafka:latest' }));
    for (const objects of [sets, claims('broker', 0)]) {
      await expect(run({}, objects)).rejects.toThrow('Set spec.version');
      expect((await run({ version: '4.1.0' }, objects)).image).toBe('apache/kafka:4.1.0');
    }
    sets[0].spec.template.spec.containers[0].env = [{ name: 'KAFKA_LOG_DIRS', value: '/data' }];
    await expect(run({ version: '4.1.0', plaintext: true }, sets)).rejects.toThrow('keep their logs in /data');
  });

  test.each([
    [claims('controller', 0), 'spec.controllers.replicas cannot change'],
    [claims('controller', 0, 1, 2, 3), 'formatted with 5'],
    [claims('broker', 0, 4), 'spec.replicas cannot go from 5 to 3'],
  ])('keeps the shape of its volumes: %#', async (objects, words) => {
    await expect(run({ version: '4.1.0' }, objects)).rejects.toThrow(words);
  });
});

test('a cluster that has grown gives new topics more replicas from the restart of all its pods', async () => {
  const defaultsOf = ({ controllers }) => propertiesIn(controllers).filter((line) => /^(default|min)\./.test(line));
  // The pods' template is final once the Secret that they mount exists.
  const small = await run({ replicas: 1 }, (await run({ replicas: 1 })).children);
  const grown = await run({}, small.children);
  expect(grown.brokers.spec.template).toEqual(small.brokers.spec.template);
  const larger = await run({ resources: { limits: { memory: '4Gi' } } }, grown.children);
  expect(larger.controllers.spec.template).toEqual(small.controllers.spec.template);

  const restarted = await run({}, grown.children, { annotations: { [RESTART]: '1' } });
  expect(defaultsOf(restarted)).toEqual(['default.replication.factor=3', 'min.insync.replicas=1']);
  expect((await run({}, restarted.children)).brokers).toEqual(restarted.brokers);
  expect(defaultsOf(await run({}))).toEqual(['default.replication.factor=3', 'min.insync.replicas=2']);
});

test('a broker that was given a partition as it left runs until Kafka says that it is empty', async () => {
  let { children } = await run({ replicas: 4 });
  const brokersGiven = async (survey) => {
    const next = await run({}, children, { status: { metadataVersion: 30, survey } });
    ({ children } = next);
    return [next.brokers.spec.replicas, next.stalled];
  };
  expect(await brokersGiven({ brokersInUse: 3 })).toEqual([3, undefined]);
  expect(await brokersGiven({ brokersInUse: 4 })).toEqual([4, undefined]);
  expect(await brokersGiven({ unreachable: 'Timed out.' })).toEqual([4, undefined]);
  expect(await brokersGiven({ brokersInUse: 3 })).toEqual([3, undefined]);
});
