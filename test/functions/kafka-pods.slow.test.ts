// With Kubernetes' own StatefulSet controller making the pods and claims. The tests play the kubelet.
import { afterAll, beforeAll, expect, test } from 'vitest';
import kafka from '../../functions/kafka/index.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { LocalRuntime } from '../../shared/local/runtime.ts';
import { embeddedSite } from '../../shared/local/sites.ts';
import { useCluster } from '../support/cluster.ts';
import { until } from '../support/until.ts';
import { conditionIn, kafkaCluster } from './support.ts';

const POD = { apiVersion: 'v1', kind: 'Pod' };
const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };
const SET = { apiVersion: 'apps/v1', kind: 'StatefulSet' };
const IN_TURN = ['k-controller-2', 'k-controller-1', 'k-controller-0', 'k-2', 'k-1', 'k-0'];

const cluster = useCluster({
  controllerManager: true,
  withoutControllers: ['persistentvolume-binder', 'nodelifecycle'],
});
let runtime: LocalRuntime;

beforeAll(async () => {
  runtime = new LocalRuntime(embeddedSite(cluster.embedded), { log: () => {} });
  await runtime.deploy([kafka]);
});
afterAll(() => runtime?.stop());

/** A cluster called k, with every pod in sync. */
async function running(spec = {}) {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  const list = (type) => client.list(type, { namespace });
  let known = new Map();

  const k = {
    namespace,
    list,
    parent: () => client.get(refOf(kafkaCluster('k', {}, { namespace }))),
    async apply(change, metadata = {}) {
      await client.apply(kafkaCluster('k', { ...spec, ...change }, { namespace, ...metadata }), { manager: 'test' });
    },
    async report(name: string, ready: boolean, started = ready) {
      const container = { name: 'kafka', ready, started, image: 'kafka', imageID: '', restartCount: 0 };
      const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
      const status = { phase: 'Running', conditions, containerStatuses: [container] };
      await client.patch({ ...POD, namespace, name }, { status }, { subresource: 'status', manager: 'kubelet' });
    },
    /** Waits for the function and the StatefulSet controller, and returns the pods that are new since the last call. */
    async newPods() {
      const snapshot = async () => ({ sets: await list(SET), pods: await list(POD) });
      const { pods } = await until(async () => {
        const before = await snapshot();
        await runtime.settle();
        const { sets, pods } = await snapshot();
        const isTakenUp = sets.every(({ metadata, status }) => status?.observedGeneration === metadata.generation);
        const isWhole = sets.length === 2 && pods.length === sets[0].spec.replicas + sets[1].spec.replicas;
        return isTakenUp && isWhole && JSON.stringify(before) === JSON.stringify({ sets, pods }) && before;
      });
      const fresh = pods.filter(({ metadata }) => known.get(metadata.name) !== metadata.uid);
      known = new Map(pods.map(({ metadata }) => [metadata.name, metadata.uid]));
      return fresh.map(({ metadata }) => metadata.name);
    },
    async expectInTurn(names: string[]) {
      for (const name of names) {
        expect(await k.newPods()).toEqual([name]);
        await k.report(name, true);
      }
      expect(await k.newPods()).toEqual([]);
    },
  };
  await k.apply({});
  for (const name of await k.newPods()) await k.report(name, true);
  expect(await k.newPods()).toEqual([]);
  return k;
}

test('a change restarts one pod at a time, and an open port does not let the next one go', async () => {
  const k = await running();
  expect((await k.parent()).status.readyBrokers).toBe(3);
  await k.apply({ config: { 'num.io.threads': 4 } });
  expect(await k.newPods()).toEqual(['k-controller-2']);

  await k.report('k-controller-2', false, true);
  await runtime.sweep();
  expect(await k.newPods()).toEqual([]);
  expect(conditionIn(await k.parent(), 'Ready')).toMatchObject({
    status: 'False',
    message: 'Waiting for k-controller-2 to be in sync, with 2 more of the controllers to restart.',
  });

  await k.report('k-controller-2', true);
  await k.expectInTurn(IN_TURN.slice(1));
  expect(conditionIn(await k.parent(), 'Ready').status).toBe('True');
});

test('the annotation restarts every pod once, and its removal none', async () => {
  const k = await running({ replicas: 2, controllers: { replicas: 1 } });
  await k.apply({}, { annotations: { 'kafka.stillpoint.dev/restart': 'monday' } });
  await k.expectInTurn(['k-controller-0', 'k-1', 'k-0']);
  await k.apply({});
  await k.expectInTurn([]);
});

test('a broken pod is replaced first, and a bad edit stops at one pod until it is mended', async () => {
  const k = await running();
  await k.report('k-0', false);
  await k.apply({ image: 'example.com/misspelt' });
  expect(await k.newPods()).toEqual(['k-0']);
  await k.report('k-0', false);
  await k.apply({ image: 'example.com/kafka' });
  await k.expectInTurn(['k-0', ...IN_TURN.slice(0, -1)]);
});

test('a broker that is evicted while a bad edit stops at a controller comes back as it was', async () => {
  const k = await running({ replicas: 2, controllers: { replicas: 1 }, image: 'example.com/kafka' });
  await k.apply({ image: 'example.com/misspelt' });
  expect(await k.newPods()).toEqual(['k-controller-0']);
  await cluster.kubectl(['delete', 'pod', 'k-1', '--namespace', k.namespace]);
  expect(await k.newPods()).toEqual(['k-1']);
  expect((await k.list(POD)).map(({ spec }) => spec.containers[0].image.slice(12))).toEqual([
    'kafka',
    'kafka',
    'misspelt',
  ]);
});

test('kubectl scale adds brokers and restarts none', async () => {
  const k = await running({ replicas: 1, controllers: { replicas: 1 } });
  await cluster.kubectl(['scale', 'kafkacluster/k', '--replicas=3', '--namespace', k.namespace]);
  expect(await k.newPods()).toEqual(['k-1', 'k-2']);
  for (const name of ['k-1', 'k-2']) await k.report(name, true);
  await k.expectInTurn([]);
  expect((await k.parent()).status).toMatchObject({ replicas: 3, readyBrokers: 3 });
});

test('a larger size grows each claim once it is bound, restarts nothing, and the claims outlive the resource', async () => {
  const { client } = cluster;
  const growable = { metadata: { name: 'growable' }, provisioner: 'example.com/disk', allowVolumeExpansion: true };
  await client.create({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', ...growable });
  const k = await running({ replicas: 2, controllers: { replicas: 1 }, storage: { size: '5Gi', class: 'growable' } });
  const bind = (name) =>
    client.patch(
      { ...CLAIM, namespace: k.namespace, name },
      { status: { phase: 'Bound' } },
      { subresource: 'status', manager: 'test' },
    );
  const sizes = async () => (await k.list(CLAIM)).map(({ spec }) => spec.resources.requests.storage);

  await bind('data-k-0');
  await bind('data-k-controller-0');
  await k.apply({ storage: { size: '8Gi', class: 'growable' } });
  await k.expectInTurn([]);
  expect(await sizes()).toEqual(['8Gi', '5Gi', '5Gi']);
  await bind('data-k-1');
  await k.expectInTurn([]);
  expect(await sizes()).toEqual(['8Gi', '8Gi', '5Gi']);
  expect(conditionIn(await k.parent(), 'Synced').status).toBe('True');

  await client.delete(await k.parent());
  await until(async () => (await k.list(POD)).length === 0, 'garbage collection');
  expect(await sizes()).toEqual(['8Gi', '8Gi', '5Gi']);
  for (const { metadata } of await k.list(CLAIM))
    expect(metadata.ownerReferences ?? metadata.deletionTimestamp).toBeUndefined();
});

test("a scheduled broker is given its node's rack, and a node without the label is named", async () => {
  const k = await running({ replicas: 2, controllers: { replicas: 1 }, rack: { topologyKey: 'example.com/row' } });
  const addNode = (name, labels) =>
    cluster.client.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name, labels } }, { manager: 'test' });
  await addNode('node-0', { 'example.com/row': 'north' });
  await addNode('node-1', {});
  for (const index of [0, 1]) {
    const binding = {
      apiVersion: 'v1',
      kind: 'Binding',
      metadata: { name: `k-${index}` },
      target: { name: `node-${index}` },
    };
    await cluster.kubectl(['create', '--namespace', k.namespace, '-f', '-'], JSON.stringify(binding));
  }
  const racks = async () =>
    (await k.list(POD)).map(({ metadata }) => metadata.annotations['kafka.stillpoint.dev/rack']);
  await k.expectInTurn([]);
  expect(await racks()).toEqual(['north', undefined, undefined]);
  expect(conditionIn(await k.parent(), 'Ready').message).toContain('its node node-1 has the label example.com/row');

  await addNode('node-1', { 'example.com/row': 'south' });
  await runtime.sweep();
  await k.expectInTurn([]);
  expect(await racks()).toEqual(['north', 'south', undefined]);
});
