// One parent, namespace or kind costs only itself, on both hosts.
import { writeFileSync } from 'node:fs';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { parentId } from '../../shared/reconcile/parent/identity.ts';
import { MAX_EVENTS_IN_FLIGHT } from '../../shared/runtime/in-flight.ts';
import { useCluster } from '../support/cluster.ts';
import {
  cloudEvent,
  configMap,
  customKind,
  customResourceDefinition,
  installThings,
  kind,
  manualClock,
  object,
  refEvent,
  resourceEvent,
  scene,
  startInstance,
  sweepEvent,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { useSink } from '../support/sink.ts';
import { until } from '../support/until.ts';
import { thing } from './support.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const sink = useSink();
beforeAll(async () => {
  const crd = customResourceDefinition('Queue');
  crd.spec.versions[0].subresources = { status: {} };
  await Promise.all([installThings(cluster), cluster.installCrd(crd)]);
});

const running = [];
afterEach(() => Promise.all(running.splice(0).map(({ app }) => app.drain())));

const named = thingFunction({
  owns: [kind('ConfigMap'), kind('Service')],
  reconcile: ({ parent }) => ({ children: [configMap(parent.metadata.name)] }),
});

describe.each(['knative', 'kubernetes'])('with --target %s', (target) => {
  /** `tell` does for Knative what the other host's watches do by themselves. */
  async function start(fn, ...scenes) {
    const env = { STILLPOINT_TARGET: target, STILLPOINT_WATCH_NAMESPACES: scenes.map((it) => it.namespace).join() };
    const instance = startInstance(fn, proxy, { env });
    running.push(instance);
    await instance.app.start();
    return { ...instance, tell: async (event) => target === 'knative' && instance.send(event) };
  }
  const swept = ({ logs, tell }) =>
    tell(sweepEvent()).then(() => until(() => logs.some(({ message }) => message.startsWith('Swept'))));

  test('a namespace whose Roles have gone stops neither the sweep nor readiness', async () => {
    const [closed, open] = [await scene(cluster, proxy), await scene(cluster, proxy)];
    await open.setSpec({});
    proxy.intercept = ({ path }) => (path.includes(`/${closed.namespace}/`) ? { code: 403 } : undefined);
    const instance = await start(named, closed, open);
    await swept(instance);
    await until(() => open.get('ConfigMap', 'parent'));
    expect((await instance.app.fetch(new Request('http://function/health/readiness'))).status).toBe(200);
    expect(instance.logs.some(({ level, cause }) => level === 'error' && cause === 'sweep')).toBe(true);
  });

  test('a kind that cannot be listed does not keep the sweep from parents that have none of it', async () => {
    const it = await scene(cluster, proxy, named);
    await it.want({});
    await it.remove('ConfigMap', 'parent');
    proxy.intercept = ({ path }) => (path.endsWith('/services') ? { code: 500 } : undefined);
    await (await start(named, it)).tell(sweepEvent());
    await until(() => it.get('ConfigMap', 'parent'));
  });

  test('a parent and a child that are too deep to digest do not end the sweep, and the parent is Stalled', async () => {
    const fn = thingFunction({
      owns: [kind('ConfigMap'), customKind('Queue')],
      reconcile: named.reconcile,
    });
    const it = await scene(cluster, proxy, fn);
    const labels = { 'stillpoint.dev/function': fn.name };
    for (const deep of [thing('deep'), { ...customKind('Queue'), metadata: { name: 'deep', labels }, spec: {} }]) {
      const file = `${cluster.embedded.folder}/deep.json`;
      writeFileSync(
        file,
        JSON.stringify(deep).replace('"spec":{}', `"spec":{"a":${'['.repeat(9000)}${']'.repeat(9000)}}`),
      );
      await cluster.kubectl([
        'create',
        '--raw',
        await cluster.client.pathOf({ ...deep, namespace: it.namespace }),
        '-f',
        file,
      ]);
    }
    await it.setSpec({});
    await swept(await start(fn, it));
    await until(() => it.get('ConfigMap', 'parent'));
    await until(async () => conditionOf(await it.get(it.parentRef, 'deep'), 'Stalled')?.status === 'True');
  });

  test("a reader is woken by another parent's status, and not by its bookkeeping", async () => {
    const seen = [];
    const reconcile = async ({ parent, get }) => {
      if (parent.metadata.name !== 'parent') return void (await get('Queue', 'marker'));
      seen.push((await get('Queue', 'main')).status.address);
    };
    const fn = thingFunction({ owns: [], reads: [customKind('Queue')], reconcile });
    const it = await scene(cluster, proxy, fn);
    const main = { ...customKind('Queue'), namespace: it.namespace, name: 'main' };
    const asItsFunction = { manager: 'stillpoint-queue', subresource: 'status' };
    const report = (address, due) =>
      cluster.client.patch(main, { status: { address, stillpoint: { due } } }, asItsFunction);
    await it.given({ ...customKind('Queue'), metadata: { name: 'main' } });
    await report('a', '0');
    await it.want({});
    await it.send(refEvent(await it.given(thing('witness'))));
    const instance = await start(fn, it);
    await swept(instance);
    await instance.tell(refEvent(await report('a', '1')));

    seen.length = 0;
    for (const due of '234') await instance.tell(refEvent(await report('a', due)));
    // It comes through the same watch, so the others have been dealt with once this has.
    await instance.tell(refEvent(await it.given({ ...customKind('Queue'), metadata: { name: 'marker' } }), 'add'));
    await until(() => instance.logs.some(({ cause }) => cause?.includes('marker')));
    expect(seen).toEqual([]);
    await instance.tell(refEvent(await report('b', '5')));
    await until(() => seen.includes('b'));
  });

  test('an object that stops being a parent loses its children, and one that never was is not searched', async () => {
    const fn = thingFunction({
      resource: { ...kind('Secret'), when: ({ data }) => !!data?.wanted },
      owns: [kind('ConfigMap')],
      reconcile: named.reconcile,
    });
    const it = await scene(cluster, proxy);
    await it.given(object('Secret', 'bystander'));
    await it.given(object('Secret', 'chosen', { stringData: { wanted: 'yes' } }));
    const instance = await start(fn, it);
    await swept(instance);
    await until(() => it.get('ConfigMap', 'chosen'));
    const change = async (name, patch) => {
      const passes = () => instance.logs.filter(({ parent }) => parent?.endsWith(name)).length;
      const before = passes();
      await instance.tell(refEvent(await it.tamper('Secret', name, patch)));
      await until(() => passes() > before);
    };
    await change('chosen', { data: null });
    await until(async () => !(await it.get('ConfigMap', 'chosen')));

    proxy.reset();
    await change('bystander', { stringData: { n: '1' } });
    const id = parentId({ namespace: it.namespace, name: 'bystander' });
    expect(proxy.requests.filter(({ url }) => url.includes(id))).toEqual([]);
  });
});

describe('a failing parent is attempted once for each retry', () => {
  const failing = () => {
    const reconcile = vi.fn(() => {
      throw new Error(`Request ${reconcile.mock.calls.length} failed.`);
    });
    return { reconcile, fn: thingFunction({ owns: [], reconcile }) };
  };

  test('by a host that watches', async () => {
    const { fn } = failing();
    const it = await scene(cluster, proxy, fn);
    const env = { STILLPOINT_TARGET: 'kubernetes', STILLPOINT_WATCH_NAMESPACES: it.namespace };
    const { app, logs } = startInstance(fn, proxy, { env });
    running.push({ app });
    await app.start();
    await until(() => logs.some(({ cause }) => cause === 'sweep'));
    await it.setSpec({});
    const causes = () => logs.filter(({ parent }) => parent).map(({ cause }) => cause.split(' ').at(-1));
    await until(() => causes().length >= 3);
    expect(causes().slice(0, 3)).toEqual(['added', 'timer', 'timer']);
  });

  test('on Knative, by an instance that did not write the failure', async () => {
    const { fn, reconcile } = failing();
    const clock = manualClock();
    const it = await scene(cluster, proxy, fn, { clock, env: { K_SINK: sink.url } });
    const other = it.instance();
    await other.send(resourceEvent((await it.want({})).parent));
    clock.advance(5000);
    const { parent } = await it.reconcile();
    expect(conditionOf(parent, 'Synced').message).toContain('Request 3');
    await other.send(resourceEvent(parent));
    expect(reconcile).toHaveBeenCalledTimes(3);
  });
});

test('on Knative an edit goes ahead of a backlog, which does not use up the room for events', async () => {
  let open = null;
  const gate = new Promise((resolve) => {
    open = resolve;
  });
  const reconcile = vi.fn(() => gate);
  const it = await scene(cluster, proxy, thingFunction({ owns: [], reconcile, settings: { concurrency: 1 } }));
  const [, , edited] = await Promise.all(['a', 'b', 'edited'].map((name) => it.given(thing(name))));
  const instance = it.instance();
  const ask = (name) =>
    instance.send(
      cloudEvent('dev.stillpoint.reconcile', { namespace: it.namespace, name }, { 'ce-stillpointfunction': 'things' }),
    );
  const answers = [ask('a')];
  await until(() => reconcile.mock.calls.length === 1);
  for (let count = 0; count <= MAX_EVENTS_IN_FLIGHT; count++) {
    answers.push(ask('b'));
    await setImmediate();
  }
  answers.push(instance.send(resourceEvent(edited)));
  // Nothing shows that the event has reached the queue.
  await sleep(200);
  open({});
  expect(new Set((await Promise.all(answers)).map(({ status }) => status))).toEqual(new Set([204]));
  expect(reconcile.mock.calls.map(([{ parent }]) => parent.metadata.name)).toEqual(['a', 'edited', 'b']);
});

test('a sweep repairs what a watch that has fallen silent does not tell', async () => {
  const it = await scene(cluster, proxy, named);
  await it.want({});
  proxy.intercept = (request) => {
    if (request.url.includes('watch=')) request.url += '&fieldSelector=metadata.name%3Dnone';
  };
  const env = { STILLPOINT_TARGET: 'kubernetes', STILLPOINT_WATCH_NAMESPACES: it.namespace };
  const instance = startInstance(named, proxy, { env });
  running.push(instance);
  await instance.app.start();
  await until(() => instance.logs.some(({ cause }) => cause === 'sweep'));
  await it.remove('ConfigMap', 'parent');
  await instance.send(sweepEvent());
  expect(await it.get('ConfigMap', 'parent')).toBeDefined();
});

test("a wait is counted by the API server's clock", async () => {
  const it = await scene(cluster, proxy, thingFunction({ owns: [], reconcile: () => ({ requeueAfter: '30s' }) }));
  const parent = await it.setSpec({});
  const real = Date.now;
  const skewed = vi.spyOn(Date, 'now').mockImplementation(() => real() + 3_600_000);
  const { status } = (await it.send(refEvent(parent)).finally(() => skewed.mockRestore())).parent;
  expect(Date.parse(status.stillpoint.due) - Date.now()).toBeLessThan(60_000);
});
