import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  object,
  refEvent,
  scene,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const secret = (name, stringData, metadata) => object('Secret', name, { stringData, metadata });

test('a change to what was read, or its arrival, reconciles exactly the parents that read it', async () => {
  const reconcile = async ({ parent: { spec }, get, list }) => {
    const found = spec.name
      ? [await get('Secret', spec.name)].filter(Boolean)
      : await list('Secret', { labels: spec.labels });
    return { status: { found: found.map(({ metadata }) => metadata.name) } };
  };
  const it = await scene(cluster, proxy, thingFunction({ owns: [], reads: [kind('Secret')], reconcile }));
  const { apiVersion } = it.parentRef;
  for (const [name, spec] of Object.entries({ a: { name: 'one' }, b: { name: 'two' }, c: { labels: { team: 'x' } } })) {
    await it.send(refEvent(await it.given({ apiVersion, kind: 'Thing', metadata: { name }, spec })));
  }
  const woken = async (live, operation) =>
    (await it.send(refEvent(live, operation))).logs.map(({ parent }) => parent.split('/')[1]).sort();
  const found = async (name) => (await it.get(it.parentRef, name)).status.found;

  expect(await woken(await it.given(secret('unrelated')), 'add')).toEqual([]);
  expect(await woken(await it.given(secret('one')), 'add')).toEqual(['a']);
  expect(await woken(await it.tamper('Secret', 'one', { metadata: { labels: { team: 'x' } } }))).toEqual(['a', 'c']);
  expect([await found('a'), await found('b'), await found('c')]).toEqual([['one'], [], ['one']]);
  const unlabelled = await it.tamper('Secret', 'one', { metadata: { labels: null } });
  expect(await woken(unlabelled)).toEqual(['a', 'c']);
  await cluster.client.delete(unlabelled);
  expect(await woken(unlabelled, 'delete')).toEqual(['a']);
  expect([await found('a'), await found('c')]).toEqual([[], []]);
});

test.each([
  ['Add that kind to `reads`', ({ get }) => get('Pod', 'x')],
  ['anywhere: true', ({ get }) => get('Secret', 'x', { namespace: 'kube-system' })],
  ['cannot be the name', ({ get }) => get('Secret', '../../kube-system/secrets/x')],
  ['cannot be a label', ({ list }) => list('Secret', { labels: { a: 'b,c!=d' } })],
])('a lookup out of bounds is refused: %s', async (words, lookUp) => {
  const it = await scene(cluster, proxy, thingFunction({ reconcile: async (context) => void (await lookUp(context)) }));
  const { stalled, requests } = await it.want({});
  expect(stalled.message).toContain(words);
  expect(requests.filter(({ path }) => /secrets|pods/.test(path))).toEqual([]);
});

test('a deleted Secret comes back, though its Reference event names no owner', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([secret('x', { a: '1' })]);
  const live = await it.get('Secret', 'x');
  await cluster.client.delete(live);
  await it.send(refEvent(live, 'delete'));
  expect((await it.get('Secret', 'x')).data).toEqual(live.data);
});

describe('rollOnChange', () => {
  const fn = thingFunction({ reads: [kind('Secret')] });
  const pods = (name, stillpoint) =>
    workload('Deployment', name, {
      container: { env: [{ name: 'P', valueFrom: { secretKeyRef: { name: 'login', key: 'password' } } }] },
      pod: { volumes: [{ name: 'v', projected: { sources: [{ configMap: { name: 'settings' } }] } }] },
      stillpoint,
    });
  const children = (value) => [
    configMap('settings', { value }),
    pods('rolling', { rollOnChange: true }),
    pods('still'),
  ];

  test('rolls on a change in mounted content, and on nothing else', async () => {
    const it = await scene(cluster, proxy, fn);
    const generations = () =>
      Promise.all(['rolling', 'still'].map(async (name) => (await it.get('Deployment', name)).metadata.generation));
    const login = await it.given(secret('login', { password: 'one', other: 'a' }));
    await it.desire(children('1'));
    await it.desire(children('2'));
    expect(await generations()).toEqual([2, 1]);

    await it.send(
      refEvent(await it.tamper('Secret', 'login', { metadata: { labels: { a: 'b' } }, stringData: { other: 'b' } })),
    );
    await it.remove('Secret', 'login');
    await it.send(refEvent(login, 'delete'));
    expect(await generations()).toEqual([2, 1]);
    // Nothing that would show it to be the same may be left where others can read it.
    await it.send(refEvent(await it.given(secret('login', { password: 'one' })), 'add'));
    expect(await generations()).toEqual([3, 1]);

    await it.send(refEvent(await it.tamper('Secret', 'login', { stringData: { password: 'two' } })));
    await it.reconcile();
    expect(await generations()).toEqual([4, 1]);
  });

  test.each([
    ['alone', '1', 1],
    ['with a change', '2', 2],
  ])('turned on %s, restarts only for new content', async (_, value, generation) => {
    const it = await scene(cluster, proxy, fn);
    const rolling = () => it.get('Deployment', 'rolling');
    await it.given(secret('login', { password: 'one' }));
    await it.desire([configMap('settings', { value: '1' }), pods('rolling')]);
    await it.desire(children(value));
    expect([(await it.reconcile()).writes, (await rolling()).metadata.generation]).toEqual([[], generation]);
    await it.send(refEvent(await it.tamper('Secret', 'login', { stringData: { password: 'two' } })));
    const { metadata, spec } = await rolling();
    expect(metadata.generation).toBe(generation + 1);

    await it.tamper('Deployment', 'rolling', { spec: { template: { metadata: { annotations: null } } } });
    await it.reconcile();
    expect((await rolling()).spec).toEqual(spec);
  });

  test('turned on under a hold, rolls for a change when that ends', async () => {
    const it = await scene(cluster, proxy, fn);
    const stamps = async () => (await it.get('Deployment', 'rolling')).spec.template.metadata.annotations;
    await it.given(secret('login', { password: 'one' }));
    await it.desire([configMap('settings', { value: '1' }), pods('rolling')]);
    await it.desire([configMap('settings', { value: '2' }), pods('rolling', { rollOnChange: true, hold: true })]);
    await it.reconcile();
    expect(await stamps()).toBeUndefined();
    await it.desire(children('2'));
    expect(await stamps()).toHaveProperty(['stillpoint.dev/mounts']);
  });

  test('says what to declare when it cannot see a mount', async () => {
    const it = await scene(cluster, proxy);
    expect((await it.desire(children('1'))).stalled.message).toContain('add Secret to `reads`');
  });
});

describe('once', () => {
  const reconcile = async ({ parent, once }) => {
    if (parent.spec.skip) return { children: [] };
    const values = await once('login', () => Object.fromEntries(parent.spec.keys.map((key) => [key, randomUUID()])));
    return { children: [configMap('copy', values)] };
  };
  const fn = thingFunction({ reconcile });
  const stored = async (it) =>
    Object.fromEntries(
      Object.entries((await it.get('Secret', 'login')).data).map(([key, value]) => [key, atob(value)]),
    );

  test('instances that race agree on one value, which is kept when keys are added or the call is dropped', async () => {
    const it = await scene(cluster, proxy, fn);
    const parent = await it.setSpec({ keys: ['password'] });
    await Promise.all([1, 2, 3].map(() => it.instance().notify(parent)));
    const { password } = await stored(it);
    expect(proxy.writes.filter(({ path, code }) => path.endsWith('/login') && code < 300)).toHaveLength(1);
    expect((await it.get('ConfigMap', 'copy')).data).toEqual({ password });
    expect((await it.reconcile()).childWrites).toEqual([]);
    await it.want({ keys: ['password', 'token'] });
    await it.want({ skip: true });
    expect(await stored(it)).toEqual({ password, token: expect.any(String) });
  });

  test('a create whose answer is lost is not repeated', async () => {
    const it = await scene(cluster, proxy, fn);
    proxy.intercept = ({ write, path }) => (write && path.endsWith('/login') ? 'lose-reply' : undefined);
    expect((await it.want({ keys: ['password'] })).status).toBe(503);
    const first = await stored(it);
    proxy.intercept = undefined;
    await it.reconcile();
    expect([await stored(it), (await it.get('ConfigMap', 'copy')).data]).toEqual([first, first]);
  });

  test("does not hand over someone else's Secret", async () => {
    const it = await scene(cluster, proxy, fn);
    await it.given(secret('login', { password: 'theirs' }));
    expect((await it.want({ keys: ['password'] })).synced.reason).toBe('AdoptionRefused');
    expect(await it.get('ConfigMap', 'copy')).toBeUndefined();
  });
});
