// Today's functions take over the clusters with TLS, the topic and the user that 0.2.0 left. See kafka-record.ts.
import { readFileSync } from 'node:fs';
import { afterAll, expect, test, vi } from 'vitest';
import { Admin } from '../../functions/kafka/admin/admin.ts';
import { cluster as kafkaCluster } from '../../functions/kafka/cluster/cluster.ts';
import { topic } from '../../functions/kafka/topic/topic.ts';
import { user } from '../../functions/kafka/user/user.ts';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { standIn } from '../functions/kafka-stand-in.ts';
import { useCluster } from '../support/cluster.ts';
import { kind, manualClock, startInstance } from '../support/operator.ts';
import { storeVerbatim } from '../support/snapshot.ts';

const FUNCTIONS = { KafkaCluster: kafkaCluster, KafkaTopic: topic, KafkaUser: user };
const recorded = (name) => JSON.parse(readFileSync(`test/fixtures/releases/0.2.0/kafka-${name}.json`, 'utf8'));
const recording = recorded('tls');
const objects = Object.values(recording);
const parents = objects.filter(({ kind }) => kind in FUNCTIONS);
const named = (name) => parents.find(({ metadata }) => metadata.name === name);

const cluster = useCluster();
afterAll(() => vi.restoreAllMocks());

test('nothing is lost, nothing restarts until that is allowed, and the topic and the user are kept without `adopt`', async () => {
  const { client } = cluster;
  const { level, stored, passwords, acls } = recorded('held');
  const held = () => structuredClone({ stored: new Map(stored), passwords: new Map(passwords), acls: new Map(acls) });
  const kafka = Object.assign(standIn(), { level }, held());
  vi.spyOn(Admin, 'open').mockImplementation(async ({ clusterId }) =>
    clusterId === named('events').status.clusterId ? kafka : Object.assign(standIn(), { level }),
  );
  // An hour after the recording: each effect is due, and no certificate is.
  const clock = manualClock(Date.parse(named('shop').metadata.creationTimestamp) + 3600_000);
  async function reconcileAll() {
    for (const parent of parents) {
      const { status } = await startInstance(FUNCTIONS[parent.kind], cluster, { clock, isStaged: true }).notify(parent);
      expect(status).toBeLessThan(300);
    }
  }
  for (const fn of Object.values(FUNCTIONS)) await cluster.installCrd(crdOf(fn));
  await client.create({ ...kind('Namespace'), metadata: { name: 'kafka' } });
  await storeVerbatim(cluster.embedded, recording);

  await reconcileAll();
  await reconcileAll();
  expect(Admin.open).toHaveBeenCalled();
  expect(kafka).toMatchObject(held());
  for (const object of objects) {
    const what = `${object.kind} ${object.metadata.name}`;
    const { metadata, status, ...content } = await client.get(refOf(object));
    const { metadata: before, status: _status, ...recordedContent } = object;
    const { managedFields: _managers, generation: _generation, ...kept } = before;
    expect(metadata, what).toMatchObject(kept);
    expect(metadata.deletionTimestamp, what).toBeUndefined();
    expect(content, what).toEqual(recordedContent);
    if (parents.includes(object)) expect(conditionOf({ status }, 'Ready'), what).toMatchObject({ status: 'True' });
  }
  const policies = await client.list(kind('NetworkPolicy'), { namespace: 'kafka' });
  expect(policies.map(({ metadata }) => metadata.name)).toEqual(['grown', 'grown.operator']);

  const templateOf = async (name) =>
    (await client.get({ ...kind('StatefulSet'), namespace: 'kafka', name })).spec.template;
  const before = await templateOf('grown-controller');
  expect(conditionOf(await client.get(refOf(named('events'))), 'RolloutPending').reason).toBe('Paused');
  await client.patch(refOf(named('events')), { metadata: { annotations: { 'stillpoint.dev/rollout': 'now' } } });
  await reconcileAll();
  expect((await templateOf('events-controller')).spec.containers[0].lifecycle).toBeDefined();
  expect(await templateOf('grown-controller')).toEqual(before);

  await client.patch(refOf(named('orders')), { spec: { config: { 'retention.ms': 1000 } } });
  await client.patch(refOf(named('shop')), { spec: { acls: [] } });
  await reconcileAll();
  expect([kafka.stored.get('orders').settings, kafka.acls.get('shop')]).toEqual([{ 'retention.ms': '1000' }, []]);

  for (const name of ['orders', 'shop']) await client.delete(await client.get(refOf(named(name))));
  await reconcileAll();
  expect([kafka.stored.size, kafka.passwords.size]).toEqual([0, 0]);
});
