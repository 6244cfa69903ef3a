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
  reconcile: ({ parent: { metadata, spec } }) => ({
    children: [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: metadata.name }, data: { text: 'hello' } },
      !spec.polls &&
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

test('a target that does not exist is refused by name', () =>
  expect(startCluster(fn, { target: 'deno' })).rejects.toThrow('target is "deno". Give knative or kubernetes.'));
