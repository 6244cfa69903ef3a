// With `--target kubernetes` the function watches for itself. No test here sends it an event.

import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { afterEach, beforeAll, expect, test, vi } from 'vitest';
import { crdOf } from '../../shared/definition/crd.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  object,
  scene,
  startInstance,
  THING,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const running = [];
afterEach(() => Promise.all(running.splice(0).map(({ app }) => app.drain())));

const readiness = async ({ app }) => {
  const response = await app.fetch(new Request('http://function/health/readiness'));
  return `${response.status} ${await response.text()}`;
};

async function watch(fn, { namespace }, { isReady = true } = {}) {
  const instance = startInstance(fn, proxy, {
    env: { STILLPOINT_TARGET: 'kubernetes', STILLPOINT_WATCH_NAMESPACES: namespace },
  });
  running.push(instance);
  expect(await readiness(instance)).toMatch(/^503/);
  await instance.app.start();
  if (isReady) await until(async () => (await readiness(instance)) === '200 ok');
  return instance;
}

const holds = (it, name, data) =>
  until(
    async () => isDeepStrictEqual((await it.get('ConfigMap', name))?.data, data),
    `${name} to hold ${JSON.stringify(data)}`,
  );
const thing = (it, name, spec = {}) =>
  it.given({ apiVersion: it.parentRef.apiVersion, kind: 'Thing', metadata: { name }, spec });

const copying = thingFunction({
  owns: [kind('ConfigMap'), kind('Secret')],
  reads: [kind('Secret')],
  reconcile: async ({ parent: { metadata, spec }, get }) => ({
    children: [
      configMap(metadata.name, { n: `${spec.n}`, found: `${!!(await get('Secret', 'key'))}` }),
      object('Secret', 'own'),
    ],
  }),
});

test('two replicas follow edits, drift and reads, and are sent no data of a Secret by a watch', async () => {
  const it = await scene(cluster, proxy, copying);
  await it.setSpec({ n: 1 });
  await Promise.all([watch(copying, it), watch(copying, it)]);
  await holds(it, 'parent', { n: '1', found: 'false' });
  await it.setSpec({ n: 2 });
  await it.given(object('Secret', 'key'));
  await holds(it, 'parent', { n: '2', found: 'true' });
  await Promise.all([it.remove('ConfigMap', 'parent'), it.remove('Secret', 'own')]);
  await holds(it, 'parent', { n: '2', found: 'true' });
  await until(() => it.get('Secret', 'own'));
  await it.tamper('Secret', 'own', { metadata: { ownerReferences: null } });
  await until(async () => (await it.get('Secret', 'own'))?.metadata.ownerReferences);
  const watches = proxy.requests.filter(({ url }) => /\/secrets\?.*watch=/.test(url));
  expect(watches.map(({ headers }) => headers.accept.includes('PartialObjectMetadata'))).toEqual([
    true,
    true,
    true,
    true,
  ]);
});

test('what changed while a watch was broken is found, and a reconcile that could not read is tried again', async () => {
  const it = await scene(cluster, proxy, copying);
  await it.setSpec({ n: 1 });
  await watch(copying, it);
  await holds(it, 'parent', { n: '1', found: 'false' });
  proxy.intercept = () => ({ code: 500 });
  proxy.disconnect();
  await until(() => proxy.requests.some(({ url, code }) => url.endsWith('/things?limit=1') && code === 500));
  await it.setSpec({ n: 2 });
  const failures = [{ code: 500 }];
  proxy.intercept = ({ path }) => (path.endsWith('/things/parent') ? failures.pop() : undefined);
  await holds(it, 'parent', { n: '2', found: 'false' });
  expect(failures).toEqual([]);
});

test('a creation that a watch delivers late is not taken for the present', async () => {
  const it = await scene(cluster, proxy, copying);
  const { logs } = await watch(copying, it);
  await until(() => logs.some(({ cause }) => cause === 'sweep'));
  proxy.intercept = ({ url }) => (url.includes('watch=') ? { code: 403 } : undefined);
  proxy.disconnect();
  await until(() => proxy.requests.filter(({ code }) => code === 403).length >= 4);
  const parent = await it.setSpec({ n: 1 });
  await cluster.client.delete(parent);
  proxy.intercept = undefined;
  await until(() => logs.some(({ outcome }) => outcome === 'gone'));
  expect(proxy.writes.map(({ path }) => path)).toEqual([]);
});

test('a timer is not rounded, and survives a restart', async () => {
  const calls = [];
  const reconcile = ({ parent }) => calls.push(Date.now()) && { children: [], requeueAfter: parent.spec.wait };
  const fn = thingFunction({ owns: [], reconcile });
  const it = await scene(cluster, proxy, fn);
  const dueFor = (revision) =>
    until(async () => {
      const ledger = (await it.parent()).status?.stillpoint;
      return ledger?.revision === revision && Date.parse(ledger.due);
    });
  const first = await watch(fn, it);
  const start = Date.now();
  await it.setSpec({ wait: '168h' });
  expect((await dueFor('1')) - 168 * 3_600_000).toSatisfy((set) => set >= start && set <= Date.now());

  await it.setSpec({ wait: '3s' });
  const due = await dueFor('2');
  await first.app.drain();
  const second = await watch(fn, it);
  await until(() => second.logs.some(({ cause }) => cause === 'timer' || cause === 'sweep: due'));
  expect(calls.at(-1)).toBeGreaterThanOrEqual(due);
});

test("an edit goes ahead of a sweep's backlog", async () => {
  let open = null;
  const gate = new Promise((resolve) => {
    open = resolve;
  });
  const reconcile = vi.fn(() => gate);
  const fn = thingFunction({ owns: [], reconcile, settings: { concurrency: 1 } });
  const it = await scene(cluster, proxy, fn);
  for (const name of 'abcd') await thing(it, name);
  await watch(fn, it);
  await until(() => reconcile.mock.calls.length === 1);
  await it.tamper(it.parentRef, 'd', { spec: { edited: true } });
  // Nothing shows that the watch has delivered the edit.
  await new Promise((resolve) => setTimeout(resolve, 1000));
  open({});
  await until(() => reconcile.mock.calls.length >= 4);
  expect(reconcile.mock.calls.slice(0, 2).map(([{ parent }]) => parent.metadata.name)).toEqual(['a', 'd']);
});

test('a watch that is forbidden is reported once, and keeps the instance unready until it is allowed', async () => {
  const it = await scene(cluster, proxy, copying);
  proxy.intercept = ({ url }) => (/configmaps\?.*watch=/.test(url) ? { code: 403 } : undefined);
  const instance = await watch(copying, it, { isReady: false });
  await until(() => proxy.requests.filter(({ code }) => code === 403).length >= 2);
  await until(async () => /^503 .*watch ConfigMap/.test(await readiness(instance)));
  expect(instance.logs.filter(({ level }) => level === 'error')).toHaveLength(1);
  proxy.intercept = undefined;
  await until(async () => (await readiness(instance)) === '200 ok');
});

test('kinds that arrive later are picked up, whatever their plural', async () => {
  const fn = thingFunction({
    name: 'gateways',
    resource: { ...THING, kind: 'Gateway', plural: 'gates' },
    owns: [],
    reads: [customKind('Lane')],
    reconcile: async ({ list }) => ({ ready: (await list('Lane')).length > 0 }),
  });
  const it = await scene(cluster, proxy, fn);
  const instance = await watch(fn, it, { isReady: false });
  await until(async () => (await readiness(instance)).includes('is not installed'));
  await cluster.installCrd(crdOf(fn));
  await it.setSpec({});
  await until(
    async () => conditionOf(await it.parent(), 'Ready')?.status === 'False' && (await readiness(instance)) === '200 ok',
  );
  await cluster.installCrd(customResourceDefinition('Lane'));
  await it.given({ ...customKind('Lane'), metadata: { name: 'a' } });
  await until(async () => conditionOf(await it.parent(), 'Ready').status === 'True');
});

test('an edit of a settled parent is served from the store', async () => {
  const fn = thingFunction({
    owns: [kind('ConfigMap')],
    reconcile: ({ parent }) => ({ children: [configMap('copy', parent.spec)] }),
  });
  const it = await scene(cluster, proxy, fn);
  const { logs } = await watch(fn, it);
  await until(() => logs.some(({ cause }) => cause === 'sweep'));
  for (const n of '123') {
    await it.setSpec({ n });
    await until(async () => (await it.parent()).status?.observedGeneration === Number(n));
    if (n === '1') proxy.reset();
  }
  await holds(it, 'copy', { n: '3' });
  expect(proxy.requests.filter(({ method, path }) => method === 'GET' && path.endsWith('/copy'))).toEqual([]);
});

test('a time of the last poll in the status is no loop, and a function that reads its status is called again', async () => {
  const reconcile = ({ parent, now }) =>
    parent.spec.polls
      ? { status: { checkedAt: now.toISOString() }, requeueAfter: '1s' }
      : { status: { step: Math.min((parent.status?.step ?? 0) + 1, 4) } };
  const fn = thingFunction({ owns: [], reconcile });
  const it = await scene(cluster, proxy, fn);
  const { logs } = await watch(fn, it);
  await until(() => logs.some(({ cause }) => cause === 'sweep'));
  await Promise.all([it.setSpec({ polls: true }), thing(it, 'stepper')]);
  const causes = () => logs.filter(({ parent }) => parent?.endsWith('/parent')).map(({ cause }) => cause);
  await until(() => causes().length >= 5);
  expect(causes().slice(2, 5)).toEqual(['timer', 'timer', 'timer']);
  await until(async () => (await it.get(it.parentRef, 'stepper')).status?.step === 4);
});

test('a start sweeps once, however late the parents are listed', async () => {
  const it = await scene(cluster, proxy, copying);
  proxy.intercept = ({ url }) => (url.includes('/things?limit=') ? sleep(500) : undefined);
  const { logs } = await watch(copying, it);
  const sweeps = () => logs.filter(({ message }) => message.startsWith('Swept'));
  await until(() => sweeps().length > 0);
  await sleep(1000);
  expect(sweeps()).toHaveLength(1);
});

test('a start lists the children once, and not the Secrets that it may read', async () => {
  const it = await scene(cluster, proxy, copying);
  const { logs } = await watch(copying, it);
  await until(() => logs.some(({ message }) => message.startsWith('Swept')));
  const selectorsOf = (plural) =>
    proxy.requests
      .map(({ url }) => new URL(url, proxy.url))
      .filter(({ pathname, searchParams }) => pathname.endsWith(`/${plural}`) && Number(searchParams.get('limit')) > 1)
      .map(({ searchParams }) => searchParams.get('labelSelector'));
  const ofChildren = [expect.stringMatching(/^stillpoint.dev\/function=[^,]+$/)];
  expect([selectorsOf('configmaps'), selectorsOf('secrets')]).toEqual([ofChildren, ofChildren]);
});

test('a pass that fails in the place of an echo is tried again', async () => {
  const finished = vi.fn(() => ({ children: [] }));
  const reconcile = async ({ get }) => finished(await get('Secret', 'key'));
  const fn = thingFunction({ reads: [kind('Secret')], reconcile });
  const it = await scene(cluster, proxy, fn);
  let reads = 0;
  // The first is the first pass's, the second the echo's, and the third that of the pass in its place.
  proxy.intercept = ({ path }) =>
    path.endsWith('/secrets/key') && [2, 3].includes(++reads) ? { code: 503 } : undefined;
  await it.setSpec({ n: 1 });
  await watch(fn, it);
  await until(() => finished.mock.calls.length === 2);
  expect(reads).toBeGreaterThan(3);
});
