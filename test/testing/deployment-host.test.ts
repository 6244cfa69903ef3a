import { CoreV1Api } from '@kubernetes/client-node/dist/gen/index.js';
import { defineFunction } from 'stillpoint';
import { startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import * as z from 'zod';
import { conditionIn } from '../functions/support.ts';

const HOUR_MS = 3_600_000;
const calls = [];
const fn = defineFunction({
  name: 'runner',
  resource: { group: 'example.com', version: 'v1', kind: 'Runner', spec: z.object({ polls: z.boolean() }) },
  owns: [
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { apiVersion: 'v1', kind: 'Pod' },
  ],
  effect({ parent, now }) {
    if (!parent.spec.polls) return;
    calls.push(now.getTime());
    return { requeueAfter: '1h' };
  },
  reconcile: ({ parent: { metadata } }) => ({
    children: [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: metadata.name }, data: { text: 'hello' } },
      metadata.name === 'pod' && {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: 'pod' },
        spec: { containers: [{ name: 'app', image: 'app:1' }] },
      },
    ],
  }),
});
const runner = (name, polls = false) => ({
  apiVersion: 'example.com/v1',
  kind: 'Runner',
  metadata: { name },
  spec: { polls },
});

let cluster: TestCluster;
beforeAll(async () => {
  const version = process.env.K8S_VERSION || undefined;
  cluster = await startCluster(fn, { target: 'kubernetes', controllerManager: false, version });
});
afterAll(() => cluster?.stop());

test('it settles with no Knative object, and is Ready once its pod is marked', async () => {
  const isReady = async () => conditionIn(await cluster.get('Runner', 'pod'), 'Ready').status;
  await cluster.apply(runner('pod'));
  await cluster.settle();
  expect(await isReady()).toBe('False');
  await cluster.markReady('Pod', 'pod');
  await cluster.settle();
  expect(await isReady()).toBe('True');
  expect((await cluster.get('Pod', 'pod')).status).toMatchObject({
    phase: 'Running',
    containerStatuses: [{ name: 'app', ready: true }],
  });
  const pings = { apiVersion: 'sources.knative.dev/v1', kind: 'PingSource' };
  expect(await cluster.list(pings, { namespace: 'stillpoint' })).toEqual([]);
});

test('a change without events stays until a sweep, and the next is heard again', async () => {
  const deface = () => cluster.tamper('ConfigMap', 'unheard', ({ data }) => Object.assign(data, { text: 'x' }));
  const text = async () => (await cluster.get('ConfigMap', 'unheard')).data.text;
  await cluster.apply(runner('unheard'));
  await cluster.settle();
  await cluster.withoutEvents(deface);
  await cluster.settle();
  expect(await text()).toBe('x');
  await cluster.sweep();
  expect(await text()).toBe('hello');
  await deface();
  await cluster.settle();
  expect(await text()).toBe('hello');
});

test('advance stops at each timer', async () => {
  await cluster.apply(runner('poller', true));
  await cluster.advance('150m');
  expect(calls.map((time) => Math.round((time - calls[0]) / HOUR_MS))).toEqual([0, 1, 2]);
});

test('check passes a sound function', () => cluster.check(runner('checked')));

test("kubeConfig acts under the function's account, with the rights in rbac, also in finalize", async () => {
  const answers = [];
  const evict = async ({ kubeConfig }) => {
    const api = (await kubeConfig()).makeApiClient(CoreV1Api);
    const pod = { namespace: 'default', name: 'pod' };
    answers.push(await api.listNode().catch(({ body }) => JSON.parse(body).message));
    await api.createNamespacedPodEviction({ ...pod, body: { metadata: pod } });
  };
  const evictor = defineFunction({
    name: 'evictor',
    resource: { apiVersion: 'v1', kind: 'ServiceAccount', labels: { evicts: 'yes' } },
    rbac: [{ apiGroups: [''], resources: ['pods/eviction'], verbs: ['create'] }],
    reconcile: () => ({ children: [] }),
    finalize: evict,
  });
  await cluster.deploy(evictor);
  await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'a', labels: { evicts: 'yes' } } });
  await cluster.settle();
  await cluster.delete('ServiceAccount', 'a');
  await cluster.settle();
  expect(answers).toEqual([expect.stringContaining('"system:serviceaccount:stillpoint:evictor" cannot list')]);
  expect(await cluster.get('Pod', 'pod')).toBeUndefined();
});

test('a target that does not exist is refused by name', () =>
  expect(startCluster(fn, { target: 'deno' })).rejects.toThrow('target is "deno". Give knative or kubernetes.'));

test('a module in the place of its default export is refused in words', () =>
  expect(startCluster({ default: fn })).rejects.toThrow('Give the result of defineFunction or defineOperator'));
