// Generated values, and the effects that hand them on.
import { randomUUID } from 'node:crypto';
import { PermanentError } from 'stillpoint';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  refEvent,
  scene,
  startInstance,
  sweepEvent,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const owns = [kind('Secret'), kind('ConfigMap')];
const password = () => ({ password: randomUUID() });
const stored = async (it) => atob((await it.get('Secret', 'login')).data.password);
const warnings = async (it) => (await it.events()).filter(({ type }) => type === 'Warning').map(({ reason }) => reason);

async function lose(it) {
  const secret = await it.get('Secret', 'login');
  await cluster.client.delete(secret);
  return it.send(refEvent(secret, 'delete'));
}

describe('values that are lost', () => {
  test.each([
    ['the effect alone', () => ({ children: [] })],
    ['both hooks', async ({ once }) => (await once('login', password, { ifLost: 'regenerate' })) && { children: [] }],
  ])(
    'are made again under `ifLost: regenerate`, with a Warning, and reach the effect, when %s used them',
    async (_, reconcile) => {
      const outside = [];
      const effect = async ({ once }) =>
        void outside.push((await once('login', password, { ifLost: 'regenerate' })).password);
      const it = await scene(cluster, proxy, thingFunction({ owns, effect, reconcile }));
      await it.want({});
      expect([(await it.reconcile()).writes, await warnings(it)]).toEqual([[], []]);
      await lose(it);
      expect([outside.length, outside[1], await warnings(it)]).toEqual([2, await stored(it), ['SecretRegenerated']]);
      await it.send(refEvent(await it.tamper('Secret', 'login', { data: null })));
      expect([outside.length, outside[2], (await warnings(it)).length]).toEqual([3, await stored(it), 2]);
    },
  );

  const copying = thingFunction({
    owns,
    reconcile: async ({ once }) => ({ children: [configMap('copy', await once('login', password))] }),
  });
  const isLost = { stalled: { reason: 'SecretLost' }, childWrites: [] };

  test('stall the parent until the Secret is restored', async () => {
    const it = await scene(cluster, proxy, copying);
    await it.want({});
    const { data, metadata } = await it.get('Secret', 'login');
    expect(await lose(it)).toMatchObject(isLost);
    expect(await it.want({ edited: true })).toMatchObject(isLost);
    await it.given(object('Secret', 'login', { data, metadata: { labels: metadata.labels } }));
    expect((await it.reconcile()).synced.status).toBe('True');
    expect((await it.get('ConfigMap', 'copy')).data.password).toBe(atob(data.password));
  });

  test('are made again by the command in the message, which holds for that one loss', async () => {
    const it = await scene(cluster, proxy, copying);
    await it.want({});
    const { stalled } = await lose(it);
    await cluster.kubectl(stalled.message.split('kubectl ')[1].split(' '));
    await it.reconcile();
    expect((await it.get('ConfigMap', 'copy')).data.password).toBe(await stored(it));
    expect(await lose(it)).toMatchObject(isLost);
  });

  test('are missed by a second call for the same Secret, however often the first succeeds', async () => {
    const effect = async ({ once }) => {
      await once('login', () => ({ user: 'a' }));
      await once('login', password);
    };
    const it = await scene(cluster, proxy, thingFunction({ owns, effect }));
    await it.want({});
    await it.tamper('Secret', 'login', { data: { password: null } });
    for (const _ of [1, 2]) expect((await it.reconcile()).stalled.reason).toBe('SecretLost');
  });
});

test('a generator runs only when it may have a key to add: for new code, a new spec or a new lookup', async () => {
  const generate = vi.fn((keys) => Object.fromEntries(keys.map((key) => [key, randomUUID()])));
  const release = (own) =>
    thingFunction({
      owns,
      reads: [kind('ConfigMap')],
      async reconcile({ parent, get, once }) {
        const users = Object.keys((await get('ConfigMap', 'users'))?.data ?? {});
        await once('login', () => generate([...own, ...users, ...parent.spec.keys]));
        return { children: [] };
      },
    });
  const [first, second] = [release(['a']), release(['a', 'b'])];
  const it = await scene(cluster, proxy, first);
  const env = { STILLPOINT_WATCH_NAMESPACES: it.namespace };
  await it.want({ keys: [] });
  await it.reconcile();
  await startInstance(first, proxy, { env }).send(sweepEvent());
  expect(generate).toHaveBeenCalledTimes(1);

  await startInstance(second, proxy, { env }).send(sweepEvent());
  expect((await it.reconcile()).writes).toEqual([]);
  await it.send(refEvent(await it.given(configMap('users', { c: '' }))));
  await it.want({ keys: ['d'] });
  expect([Object.keys((await it.get('Secret', 'login')).data), await warnings(it)]).toEqual([['a', 'b', 'c', 'd'], []]);
});

describe('an effect that has succeeded before', () => {
  test.each([
    ['throws', new Error('down'), 'FunctionError'],
    ['says no', new PermanentError('down'), 'Refused'],
  ])('and now %s holds back a new spec, but not the repair of children', async (_, error, reason) => {
    const clock = manualClock();
    const effect = vi.fn().mockResolvedValueOnce({ requeueAfter: '30s' }).mockRejectedValue(error);
    const reconcile = ({ parent: { spec } }) => ({ children: [configMap('same', { a: 'b' }), configMap(spec.name)] });
    const it = await scene(cluster, proxy, thingFunction({ owns, effect, reconcile }), { clock });
    const names = async () =>
      (await cluster.client.list(kind('ConfigMap'), { namespace: it.namespace })).map(({ metadata }) => metadata.name);
    await it.want({ name: 'old' });
    clock.advance(31_000);
    await it.remove('ConfigMap', 'old');
    expect((await it.reconcile()).synced).toMatchObject({ reason, message: 'down' });
    expect(await names()).toEqual(['old', 'same']);

    await it.tamper('ConfigMap', 'same', { data: { a: 'x' } });
    expect((await it.want({ name: 'new' })).synced.message).toBe(
      'The new spec waits until the effect succeeds for it. down',
    );
    expect([await names(), (await it.get('ConfigMap', 'same')).data]).toEqual([['old', 'same'], { a: 'b' }]);
    expect([(await it.reconcile()).writes, effect.mock.calls.length]).toEqual([[], 3]);
  });
});

test("a parent is finalized while the function's own namespace is being deleted", async () => {
  const finalize = vi.fn();
  const fn = thingFunction({ finalize });
  const it = await scene(cluster, proxy, fn);
  const { parent } = await it.want({});
  await cluster.client.delete(await cluster.client.get({ ...kind('Namespace'), name: it.namespace }));
  await cluster.client.delete(parent);
  await startInstance(fn, proxy, { env: { STILLPOINT_NAMESPACE: it.namespace } }).notify(parent);
  expect([await it.parent(), finalize.mock.calls.length]).toEqual([undefined, 1]);
});

describe("a tenant's Secret", () => {
  const VALUE = 'hunter2-Zq9xK4mW7pLr-and-so-on';

  test('without the labels in `reads` is not seen, though its kind is owned too', async () => {
    const reconcile = async ({ get }) => ({
      children: [object('Secret', 'own')],
      status: {
        seen: (await Promise.all(['own', 'private', 'shared'].map((name) => get('Secret', name)))).map(Boolean),
      },
    });
    const it = await scene(
      cluster,
      proxy,
      thingFunction({ owns, reads: [kind('Secret', { labels: { shared: 'yes' } })], reconcile }),
    );
    await it.given(object('Secret', 'private'));
    await it.given(object('Secret', 'shared', { metadata: { labels: { shared: 'yes' } } }));
    await it.want({});
    expect((await it.reconcile()).parent.status.seen).toEqual([true, false, true]);
  });

  test.each([
    ['JSON.parse', (value) => JSON.parse(value)],
    ['an excerpt', (value) => Promise.reject(new Error(`bad token "${value.slice(0, 12)}..."`))],
    ['a message', (value) => ({ requeueAfter: '5s', message: `cannot log in with ${value}` })],
  ])('is not quoted by %s, in `finalize` or where it is the parent', async (_, quote) => {
    const finalize = ({ parent }) => quote(atob(parent.data.url));
    const it = await scene(cluster, proxy, thingFunction({ name: 'split', resource: kind('Secret'), finalize }));
    const secret = await it.given(object('Secret', 'url', { stringData: { url: VALUE } }));
    await it.send(refEvent(secret));
    await it.remove('Secret', 'url');
    const { logs, text } = await it.send(refEvent(secret));
    expect(logs.find(({ outcome }) => outcome).message).toMatch(/\*\*\*|not valid JSON/);
    expect(JSON.stringify([logs, text, await it.events(), (await it.get('Secret', 'url')).metadata])).not.toContain(
      'hunter2',
    );
  });
});

test('`ready: true` overrides a failed Job', async () => {
  const it = await scene(cluster, proxy);
  const job = object('Job', 'a', {
    spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } } },
  });
  await it.desire([job]);
  const conditions = ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True' }));
  await it.setStatus('Job', 'a', { startTime: '2030-01-01T00:00:00Z', conditions });
  expect((await it.reconcile()).stalled.reason).toBe('ChildFailed');
  expect((await it.desire([job], { ready: true })).ready.status).toBe('True');
});

test('a generated Secret gains a key that follows from live', async () => {
  const fn = thingFunction({
    reconcile: async ({ live, once }) => {
      const members = await live('ConfigMap');
      const keys = await once('pw', () =>
        Object.fromEntries([['root', 'last'], ...members.map((m) => [m.metadata.name, String(Math.random())])]),
      );
      return { children: [configMap('a')], status: { keys: Object.keys(keys).sort() } };
    },
  });
  const it = await scene(cluster, proxy, fn);
  await it.want({});
  await it.reconcile();
  expect((await it.reconcile()).parent.status.keys).toEqual(['a', 'root']);
});

test("a generated Secret gains a key that follows from the parent's status", async () => {
  const fn = thingFunction({
    reconcile: async ({ parent, once }) => {
      await once('pw', () => ({ root: 'last', ...(parent.status?.phase === 'up' && { replica: 'x' }) }));
      return { children: [], status: { phase: 'up' } };
    },
  });
  const it = await scene(cluster, proxy, fn);
  await it.want({});
  await it.reconcile();
  await it.reconcile();
  expect(Object.keys((await it.get('Secret', 'pw')).data).sort()).toEqual(['replica', 'root']);
});
