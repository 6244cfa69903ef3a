// Other controllers, other releases and other parents are at work too.
import fc from 'fast-check';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  refEvent,
  scene,
  service,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

/** Does something just before the first `times` requests that match. */
function aheadOf(matches, interfere, times = 1) {
  let count = 0;
  proxy.intercept = async (request) => void (matches(request) && count++ < times && (await interfere(count)));
}

describe('a conflict', () => {
  const apps = (tag) => ['a', 'b'].map((name) => workload('Deployment', name, { container: { image: `app:${tag}` } }));
  const parentReads = (requests) => requests.filter(({ method, path }) => method === 'GET' && path.endsWith('/parent'));

  test("over a child's status alone costs no second pass", async () => {
    const reconcile = vi.fn(({ parent }) => ({ children: apps(parent.spec.tag).slice(0, parent.spec.count) }));
    const it = await scene(cluster, proxy, thingFunction({ reconcile }));
    await it.want({ tag: 1, count: 2 });
    let replicas = 0;
    const written = new Set();
    const isFirstTry = ({ method, url }) =>
      method !== 'GET' && url.includes('/deployments/') && !written.has(url) && written.add(url);
    aheadOf(
      isFirstTry,
      () => Promise.all(['a', 'b'].map((name) => it.setStatus('Deployment', name, { replicas: ++replicas }))),
      9,
    );
    expect((await it.want({ tag: 2, count: 1 })).synced.status).toBe('True');
    expect([replicas >= 4, reconcile.mock.calls.length, await it.get('Deployment', 'b')]).toEqual([true, 2, undefined]);
  });

  test('that never ends costs that child alone, and is reported', async () => {
    const it = await scene(cluster, proxy);
    await it.desire(apps(1));
    aheadOf(
      ({ write, path }) => write && path.endsWith('/deployments/a'),
      (count) => it.tamper('Deployment', 'a', { metadata: { labels: { count: `${count}` } } }),
      100,
    );
    const { synced, childWrites } = await it.desire(apps(2));
    expect(synced).toMatchObject({ reason: 'Conflict', message: expect.stringContaining('/a') });
    expect(childWrites.filter(({ path }) => path.endsWith('/b'))).toMatchObject([{ code: 200 }]);
  });

  test("over the parent's status loses neither our work nor theirs", async () => {
    const reconcile = vi.fn(({ parent }) => ({ children: apps(parent.spec.tag), status: { ours: parent.spec.tag } }));
    const it = await scene(cluster, proxy, thingFunction({ reconcile }));
    await it.want({ tag: 1 });
    let reads = 0;
    const isAfterTheRead = ({ path }) => path.includes('/things/parent') && reads++ > 0 && reads % 2 === 0;
    aheadOf(isAfterTheRead, (count) => it.setStatus(it.parentRef, 'parent', { theirs: count }), 3);
    const { parent, requests } = await it.want({ tag: 2 });
    expect(parent.status).toMatchObject({ ours: 2, theirs: expect.any(Number), observedGeneration: 2 });
    expect([reconcile.mock.calls.length, parentReads(requests).length > 1]).toEqual([2, true]);
  });
});

describe('a status', () => {
  test("keeps others' fields and conditions where they stand, and drops ours when they are no longer returned", async () => {
    const it = await scene(cluster, proxy);
    await it.desire([], {
      status: { url: 'a', nested: { ours: 1 } },
      conditions: [{ type: 'Licensed', status: true }],
    });
    const theirs = { audit: 'ok', nested: { theirs: 1 }, conditions: [{ type: 'Audited', status: 'True' }] };
    const { apiVersion, kind, ...metadata } = it.parentRef;
    await cluster.client.apply(
      { apiVersion, kind, metadata, status: theirs },
      { manager: 'auditor', subresource: 'status' },
    );
    expect((await it.reconcile()).writes).toEqual([]);
    const { parent } = await it.desire([], { status: { nested: {} }, conditions: [] });
    const { conditions, stillpoint: _, ...fields } = parent.status;
    expect(fields).toEqual({ audit: 'ok', nested: { theirs: 1 }, observedGeneration: 2 });
    expect(conditions.slice(4)).toEqual(theirs.conditions);
  });

  test('is not written again for a refusal that the server words anew, but is for another refusal', async () => {
    const reconcile = async ({ get }) => {
      const fields = Object.keys((await get('Secret', 'fields')).data).map((field) => [field, 1]);
      return { children: [service('web', Object.fromEntries(fields))] };
    };
    const it = await scene(cluster, proxy, thingFunction({ reconcile, reads: [kind('Secret')] }));
    await it.given(object('Secret', 'fields', { data: { aa: '', bb: '', cc: '', dd: '', ee: '' } }));
    await it.want({});
    for (let round = 0; round < 6; round++) expect((await it.reconcile()).writes).toEqual([]);
    await it.tamper('Secret', 'fields', [{ op: 'add', path: '/data', value: { zz: '' } }]);
    expect((await it.reconcile()).synced.message).toContain('zz');
  });

  test('that is too large for etcd stalls the parent', async () => {
    const it = await scene(
      cluster,
      proxy,
      thingFunction({ reconcile: () => ({ status: { report: 'x'.repeat(1_800_000) } }) }),
    );
    expect(await it.want({})).toMatchObject({ status: 204, stalled: { status: 'True', reason: 'InvalidStatus' } });
  });

  test('whose ledger is damaged in any way is rebuilt', async () => {
    const reconcile = async ({ get, list, once }) => {
      await Promise.all([get('Pod', 'p'), list('Pod'), once('s', () => ({ a: 'b' }))]);
      return { children: [configMap('a')], requeueAfter: '30s' };
    };
    const effect = async ({ get }) => ({ status: { found: !!(await get('Pod', 'p')) } });
    const fn = thingFunction({ owns: [kind('ConfigMap'), kind('Secret')], reads: [kind('Pod')], reconcile, effect });
    const it = await scene(cluster, proxy, fn, { clock: manualClock() });
    const { stillpoint } = (await it.want({})).parent.status;
    const pointersIn = (value, at) => [
      at,
      ...Object.entries(typeof value === 'object' ? value : {}).flatMap(([key, inner]) =>
        pointersIn(inner, `${at}/${key}`),
      ),
    ];
    const pointers = pointersIn(
      { ...stillpoint, rewrites: {}, admitted: {}, finished: [] },
      '/status/stillpoint',
    ).slice(1);
    const junk = fc.constantFrom(7, 'x/y', [[]], [7], { a: 1 }, true);
    for (const [path, value] of fc.sample(fc.tuple(fc.constantFrom(...pointers), junk), { seed: 5, numRuns: 30 })) {
      const damage = [
        { op: 'add', path: '/status/stillpoint', value: stillpoint },
        { op: 'add', path, value },
      ];
      await cluster.client.patch(it.parentRef, damage, { subresource: 'status' });
      const { synced, parent, childWrites } = await it.reconcile();
      const names = parent.status.stillpoint.children.map(({ name }) => name);
      expect([path, synced.status, names, childWrites]).toEqual([path, 'True', ['a', 's'], []]);
    }
  });
});

describe('two releases', () => {
  const release = (names) => thingFunction({ reconcile: () => ({ children: names.map((name) => configMap(name)) }) });

  test('that nothing tells apart are slowed and reported, as are names that change', async () => {
    for (const turns of [
      [release(['a']), release(['a', 'b'])],
      [thingFunction({ reconcile: () => ({ children: [configMap(`a${Math.random()}`)] }) })],
    ]) {
      const [it, clock] = [await scene(cluster, proxy), manualClock()];
      const parent = await it.setSpec({});
      proxy.reset();
      for (let turn = 0; turn < 22; turn++)
        await startInstance(turns[turn % turns.length], proxy, { clock }).notify(parent);
      expect(proxy.writes.filter(({ method }) => method === 'DELETE')).toHaveLength(8);
      expect(conditionOf(await it.parent(), 'Stalled')).toMatchObject({ status: 'True', reason: 'Looping' });
    }
  });

  async function rollout(functions) {
    const it = await scene(cluster, proxy);
    const install = (id) =>
      cluster.client.apply(
        object('ServiceAccount', 'fn', {
          metadata: { namespace: it.namespace, annotations: { 'stillpoint.dev/release': id } },
        }),
      );
    const [old, fresh] = Object.entries(functions).map(([id, fn]) =>
      startInstance(fn, proxy, {
        env: { STILLPOINT_RELEASE: id, STILLPOINT_ACCOUNT: 'fn', STILLPOINT_NAMESPACE: it.namespace },
      }),
    );
    return { it, install, old, fresh };
  }

  test.each([
    ['changes', { a: 'old' }, { a: 'fresh' }],
    ['prunes', { a: 'same' }, { a: 'same', b: 'fresh' }],
  ])('share new parents, but the old one %s no child of one that has lost its status', async (_, ...pages) => {
    const [older, newer] = pages.map((texts) =>
      thingFunction({
        effect() {},
        async reconcile({ once }) {
          await once('key', () => ({ value: 'generated' }));
          return { children: Object.entries(texts).map(([name, text]) => configMap(name, { text })) };
        },
      }),
    );
    const { it, install, old, fresh } = await rollout({ old: older, fresh: newer });
    await install('fresh');
    const parent = await it.setSpec({});
    expect((await old.notify(parent)).status).toBe(204);
    expect(conditionOf(await it.parent(), 'Synced').status).toBe('True');

    await fresh.notify(parent);
    await cluster.client.patch(it.parentRef, [{ op: 'remove', path: '/status' }], { subresource: 'status' });
    expect((await old.notify(parent)).status).toBe(503);
    for (const [name, text] of Object.entries(pages[1]))
      expect((await it.get('ConfigMap', name))?.data).toEqual({ text });
    await fresh.notify(parent);
    expect(conditionOf(await it.parent(), 'Synced').status).toBe('True');
  });

  test("let the old one serve its parent despite an object that is someone else's", async () => {
    const fn = thingFunction({
      reconcile: ({ parent: { spec } }) => ({
        children: spec.names.map((name) => ({ ...configMap(name, { text: spec.text }), stillpoint: { group: name } })),
      }),
    });
    const { it, install, old } = await rollout({ old: fn });
    await install('old');
    const parent = await it.setSpec({ names: ['a'], text: 'one' });
    const metadata = { namespace: it.namespace, name: 'other' };
    const { apiVersion, kind } = parent;
    await old.notify(parent);
    await old.notify(
      await cluster.client.create({ apiVersion, kind, metadata, spec: { names: ['b'], text: 'theirs' } }),
    );

    await install('fresh');
    await old.notify(await it.setSpec({ names: ['a', 'b'], text: 'two' }));
    expect(conditionOf(await it.parent(), 'Synced').reason).toBe('ControlledByAnother');
    expect((await it.get('ConfigMap', 'a')).data).toEqual({ text: 'two' });
  });

  test('leave the writing to the installed one, before and after a rollback', async () => {
    const { it, install, old, fresh } = await rollout({ old: release(['a']), fresh: release(['a', 'b']) });
    const parent = await it.setSpec({});
    async function expectToYield(instance) {
      proxy.reset();
      expect(await instance.notify(parent)).toMatchObject({
        status: 503,
        text: expect.stringContaining('has replaced'),
      });
      expect(proxy.writes).toEqual([]);
    }
    await install('old');
    await old.notify(parent);
    await install('fresh');
    // The new release dies before its status is written.
    let writes = 0;
    proxy.intercept = ({ path }) => (path.endsWith('/status') && ++writes > 1 ? 'reset' : undefined);
    await fresh.notify(parent);
    expect(await it.get('ConfigMap', 'b')).toBeDefined();
    await it.setSpec({ edited: true });
    await expectToYield(old);
    await fresh.notify(parent);

    await install('old');
    await old.notify(parent);
    expect(await it.get('ConfigMap', 'b')).toBeUndefined();
    await expectToYield(fresh);
  });
});

describe('work is in proportion to what changed', () => {
  const thing = (it, name, spec = {}) =>
    it.given({ apiVersion: it.parentRef.apiVersion, kind: 'Thing', metadata: { name }, spec });

  test('among many children', async () => {
    const it = await scene(cluster, proxy);
    await it.desire(Array.from({ length: 40 }, (_, index) => configMap(`c${index}`, { a: 'b' })));
    const { requests, childWrites } = await it.send(refEvent(await it.tamper('ConfigMap', 'c7', { data: { a: 'x' } })));
    expect([childWrites.length, requests.length < 10]).toEqual([1, true]);
  });

  test('in a chain of children that name each other as objects', async () => {
    const reconcile = () => {
      const children = [];
      for (let index = 0; index < 40; index++)
        children.push(configMap(`c${index}`, {}, { stillpoint: { after: [...children] } }));
      return { children };
    };
    expect((await (await scene(cluster, proxy, thingFunction({ reconcile }))).want({})).synced.status).toBe('True');
  });

  test('among parents that read a kind', async () => {
    const reconcile = async ({ parent, get }) => ({ ready: !!(await get('Secret', parent.metadata.name)) });
    const it = await scene(cluster, proxy, thingFunction({ owns: [], reads: [kind('Secret')], reconcile }));
    const instance = it.instance();
    const secret = (name) => object('Secret', name, { metadata: { namespace: it.namespace } });
    await Promise.all(Array.from({ length: 20 }, (_, index) => instance.notify(secret(`unread-${index}`))));
    expect(proxy.requests.filter(({ url }) => url.includes('/things?limit')).length).toBeLessThanOrEqual(1);

    const parent = await thing(it, 'late');
    await it.instance().notify(parent);
    await it.given(secret('late'));
    await until(
      async () =>
        (await instance.notify(secret('late'))) &&
        conditionOf(await it.get(it.parentRef, 'late'), 'Ready')?.status === 'True',
    );
    await instance.app.drain();
  });

  test("among parents of someone else's kind, when an unrelated Secret is deleted", async () => {
    const fn = thingFunction({
      name: 'pull',
      resource: kind('ServiceAccount', { labels: { pull: 'yes' } }),
      owns: [kind('Secret')],
      reads: [kind('Secret')],
      reconcile: ({ parent }) => ({ children: [object('Secret', parent.metadata.name)] }),
    });
    const it = await scene(cluster, proxy, fn);
    for (const name of 'ab')
      await it.send(
        refEvent(await it.given(object('ServiceAccount', name, { metadata: { labels: { pull: 'yes' } } }))),
      );
    const woken = async (name) =>
      (await it.send(refEvent(object('Secret', name, { metadata: { namespace: it.namespace } }), 'delete'))).logs;
    expect(await woken('unrelated')).toEqual([]);
    await it.remove('Secret', 'a');
    expect(await woken('a')).toMatchObject([{ message: 'created Secret a' }]);
  });

  test('when parents hang: neither their events nor their turn in a sweep hold up another', async () => {
    let [hanging, open] = [undefined, undefined];
    const reconcile = async ({ parent: { metadata } }) => {
      if (metadata.name !== 'well') await hanging;
      return { children: [configMap(metadata.name)] };
    };
    const fn = thingFunction({ owns: [kind('ConfigMap')], reconcile, settings: { concurrency: 2 } });
    const it = await scene(cluster, proxy, fn);
    const instance = startInstance(fn, proxy, { env: { STILLPOINT_WATCH_NAMESPACES: it.namespace } });
    const [slow, other, well] = [await thing(it, 'a'), await thing(it, 'b'), await thing(it, 'well')];
    for (const parent of [slow, other, well]) await instance.notify(parent);
    hanging = new Promise((resolve) => {
      open = resolve;
    });
    const waiting = [];
    for (let count = 0; count < 600; count++)
      await new Promise((resolve) => waiting.push(instance.notify(slow)) && setImmediate(resolve));
    expect((await instance.notify(well)).status).toBe(204);
    await it.remove('ConfigMap', 'well');
    waiting.push(instance.send(sweepEvent()));
    await until(() => it.get('ConfigMap', 'well'), 'the repair', 40_000);
    open();
    expect(new Set((await Promise.all(waiting)).map(({ status }) => status))).toEqual(new Set([204]));
  });
});
