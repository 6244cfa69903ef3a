// Functions under their generated manifests, with a stand-in that behaves as Knative does in a cluster.

import { expect, onTestFinished, test, vi } from 'vitest';
import { FUNCTION_LABEL } from '../../shared/definition/names.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { inParallel } from '../../shared/kube/parallel.ts';
import { LocalRuntime } from '../../shared/local/runtime.ts';
import { embeddedSite } from '../../shared/local/sites.ts';
import { CONFIG_MAP, functionNamed, SECRET } from '../deploy/support/functions.ts';
import { useCluster } from '../support/cluster.ts';
import { until } from '../support/until.ts';
import { idleSecondsOf, podsFor } from './autoscaler.ts';
import { startRestarting } from './restarting-source.ts';

const cluster = useCluster();
const POD = { apiVersion: 'v1', kind: 'Pod' };

const serviceOf = (fn) =>
  manifestsOf([fn], { namespace: 'a', registry: 'r' }).objects.find(({ kind }) => kind === 'Service');

async function run(fn, options = {}) {
  const events = [];
  const runtime = new LocalRuntime(embeddedSite(cluster.embedded), {
    log: () => {},
    onDelivery: ({ event }) => events.push(event),
    ...options,
  });
  onTestFinished(() => runtime.stop());
  expect(await runtime.deploy([fn])).toEqual([]);
  await runtime.settle();
  const { apiVersion, kind } = fn.resource;
  return {
    runtime,
    create: (name, namespace = 'default') =>
      cluster.client.create({ apiVersion, kind, metadata: { namespace, name }, spec: { text: '' } }),
    /** The events that this causes. */
    async eventsOf(act) {
      await runtime.settle();
      events.length = 0;
      await act();
      await runtime.settle();
      return events;
    },
  };
}

const current = (object) => cluster.client.get(refOf(object));
const isSynced = async (parent) => conditionOf(await current(parent), 'Synced')?.status === 'True';
const put = (type, name, labels = {}, fields = {}) =>
  cluster.client.apply({ ...type, metadata: { namespace: 'default', name, labels }, ...fields });

test('a parent in a new namespace, whose event the restarting adapter loses, does not wait for the sweep', async () => {
  const runAdapter = (manifest, start) => startRestarting(manifest, start, { client: cluster.client, restartMs: 1500 });
  const { runtime, create } = await run(functionNamed('fresh'), { runAdapter });
  const parent = await create('lost', await cluster.namespace());
  await until(() => runtime.pending.some(({ event }) => event.attributes.kind === 'Deployment'));
  expect(await isSynced(parent)).toBe(false);
  // The function waits for the new adapter to settle, for at most 15 s.
  await until(() => {
    runtime.clock.forwardTo(runtime.clock.now() + 5000);
    return isSynced(parent);
  });
});

test('a failing parent runs once for each step of its backoff, and once more at first', async () => {
  const reconcile = vi.fn(() => Promise.reject(new Error('down')));
  const { runtime, create } = await run(functionNamed('failing', { reconcile }));
  const parent = await create('a');
  const ledger = async () => (await runtime.settle()) && (await current(parent)).status.stillpoint;
  for (let now = await ledger(); now.attempts < 6; now = await ledger()) runtime.clock.forwardTo(Date.parse(now.due));
  expect(reconcile.mock.calls.length).toBeLessThanOrEqual(7);
});

test('200 parents that poll hold too few requests for a second pod, and are all on time', async () => {
  const ran = new Set();
  const reconcile = ({ parent }) => ran.add(parent.metadata.name) && { children: [], requeueAfter: '55s' };
  const fn = functionNamed('polling', { owns: [], reconcile });
  const { runtime, create } = await run(fn);
  await inParallel([...Array(200).keys()], (index) => create(`p${index}`));
  await runtime.settle();
  await until(() => podsFor(serviceOf(fn), runtime.pending.length) === 1);
  ran.clear();
  runtime.clock.forwardTo(runtime.clock.now() + 55_000);
  await until(() => ran.size === 200);
});

test('a pod outlasts a sweep by so little that the two take under 45 s', () => {
  expect(idleSecondsOf(serviceOf(functionNamed('a')))).toBeLessThan(40);
});

test("neither a function's own pod nor another installation's child wakes it", async () => {
  const fn = functionNamed('quiet', { reads: [POD] });
  const { eventsOf } = await run(fn);
  await cluster.asAccount('default', 'default');
  const spec = { containers: [{ name: 'a', image: 'a' }] };
  const events = await eventsOf(async () => {
    await put(POD, 'own', serviceOf(fn).spec.template.metadata.labels, { spec });
    await put(CONFIG_MAP, 'foreign', { [FUNCTION_LABEL]: 'another' });
    await put(POD, 'users', {}, { spec });
  });
  expect(events.map(({ attributes }) => attributes.name)).toEqual(['users']);
});

test('a kind whose plural Knative guesses wrong is watched, with the same events', async () => {
  const { create, eventsOf } = await run(functionNamed('keys', { own: { kind: 'ApiKey', plural: 'apikeys' } }));
  const [first] = await eventsOf(() => create('a'));
  const parent = JSON.parse(first.body);
  expect(await isSynced(parent)).toBe(true);
  expect(first.attributes).toMatchObject({
    type: 'dev.knative.apiserver.resource.add',
    subject: '/apis/keys.example.com/v1/namespaces/default/apikeies/a',
    apiversion: 'keys.example.com/v1',
    kind: 'ApiKey',
    namespace: 'default',
    name: 'a',
  });
  expect(parent.spec).toEqual({ text: '' });
});

test('the builtin source sends only what concerns a parent, and makes good a restart', async () => {
  const reconcile = async ({ get }) => {
    const data = { size: String((await get('Secret', 'read'))?.data.key.length) };
    return { children: [{ ...CONFIG_MAP, metadata: { name: 'child' }, data }] };
  };
  const { runtime, create, eventsOf } = await run(functionNamed('own', { reads: [SECRET], reconcile }), {
    source: 'builtin',
  });
  const child = () => cluster.client.get({ ...CONFIG_MAP, namespace: 'default', name: 'child' });
  await create('a');
  expect(await eventsOf(() => put(SECRET, 'unread'))).toEqual([]);
  const [first] = await eventsOf(() => put(SECRET, 'read', {}, { data: { key: 'c2VjcmV0' } }));
  expect(JSON.parse(first.body)).toEqual({ ...SECRET, namespace: 'default', name: 'read' });
  await eventsOf(async () => cluster.client.delete(await child()));
  expect((await child()).data).toEqual({ size: '8' });

  runtime.stopSources();
  const missed = await create('b', await cluster.namespace());
  await eventsOf(() => runtime.startSources());
  expect(await isSynced(missed)).toBe(true);
});
