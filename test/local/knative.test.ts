// Functions under their generated manifests, with a stand-in that behaves as Knative does in a cluster.

import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { FUNCTION_LABEL } from '../../shared/definition/names.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { KubeClient } from '../../shared/kube/client.ts';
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
  let [isDown, parent] = [false, undefined];
  function whileDown() {
    isDown = true;
    return until(() => parent);
  }
  const runAdapter = (manifest, start) => startRestarting(manifest, start, { client: cluster.client, whileDown });
  const { runtime, create } = await run(functionNamed('fresh'), { runAdapter });
  const namespace = await cluster.namespace();
  await until(() => isDown);
  parent = await create('lost', namespace);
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

describe('with the builtin source, a scheduled sweep', () => {
  const child = { ...CONFIG_MAP, metadata: { name: 'child' } };
  const SWEEP = 'dev.stillpoint.sweep';

  /** With one settled parent. `wakes` rings the schedule, and says whether the function was called. */
  async function settled(name, { lookup, result, ...fields } = {}) {
    const reconcile = vi.fn(async (context) => {
      await lookup?.(context);
      return { children: [child], ...result };
    });
    const it = await run(functionNamed(name, { reads: [SECRET], ...fields, reconcile }), { source: 'builtin' });
    const parent = await it.create('one', await cluster.namespace());
    async function wakes() {
      await it.runtime.settle();
      reconcile.mockClear();
      await it.eventsOf(() => it.runtime.sweep());
      return reconcile.mock.calls.length > 0;
    }
    return { ...it, parent, wakes };
  }

  test('takes place once after each change, and then not until the next', async () => {
    const { parent, wakes, runtime, eventsOf } = await settled('resting', {
      lookup: ({ get }) => get('Secret', 'key'),
    });
    const { namespace } = parent.metadata;
    expect([await wakes(), await wakes(), await wakes()]).toEqual([true, false, false]);
    await cluster.client.create({ ...SECRET, metadata: { namespace, name: 'unread' } });
    expect(await wakes()).toBe(false);
    await cluster.client.create({ ...SECRET, metadata: { namespace, name: 'key' } });
    expect([await wakes(), await wakes()]).toEqual([true, false]);

    const later = vi.spyOn(KubeClient.prototype, 'serverTime').mockReturnValue(Date.now() + 61 * 60_000);
    onTestFinished(() => later.mockRestore());
    expect((await eventsOf(() => runtime.sweep())).map(({ attributes }) => attributes.type)).toContain(SWEEP);
  });

  test("always takes place while a workload is not ready, since its pods' troubles send no event", async () => {
    const type = { apiVersion: 'apps/v1', kind: 'Deployment' };
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
    const web = { ...type, metadata: { name: 'web' }, spec: { selector: { matchLabels: labels }, template } };
    const { parent, wakes, runtime } = await settled('unready', { owns: [type], result: { children: [web] } });
    await runtime.settle();
    const ref = { ...type, namespace: parent.metadata.namespace, name: 'web' };
    const report = (status) => cluster.client.patch(ref, { status }, { subresource: 'status' });
    await report({ observedGeneration: 1, replicas: 1, updatedReplicas: 1 });
    expect([await wakes(), await wakes()]).toEqual([true, true]);
    await report({ readyReplicas: 1, availableReplicas: 1 });
    expect([await wakes(), await wakes()]).toEqual([true, false]);
  });

  test('reaches the function when the watcher is down', async () => {
    const { parent, wakes, runtime } = await settled('unwatched');
    expect([await wakes(), await wakes()]).toEqual([true, false]);
    runtime.stopSources();
    const ref = { ...CONFIG_MAP, namespace: parent.metadata.namespace, name: 'child' };
    await cluster.client.delete(await cluster.client.get(ref));
    await runtime.sweep();
    await until(() => cluster.client.get(ref));
  });

  test.each([
    [
      'reads a kind that is not watched',
      { reads: [{ ...SECRET, watch: false }], lookup: ({ list }) => list('Secret') },
    ],
    ["looks for someone else's object of a kind that it owns", { lookup: ({ get }) => get('ConfigMap', 'theirs') }],
    ['has a parent that is stalled', { result: { stalled: 'Not so.' } }],
    ['has an interval of its own', { settings: { sweepInterval: '10m' } }],
  ])('always takes place if the function %s', async (title, fields) => {
    const { wakes } = await settled(`waking${title.length}`, fields);
    expect([await wakes(), await wakes()]).toEqual([true, true]);
  });
});
