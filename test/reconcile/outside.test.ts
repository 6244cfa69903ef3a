import { PermanentError } from 'stillpoint';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  refEvent,
  resourceEvent,
  scene,
  startInstance,
  sweepEvent,
  THING,
  thingFunction,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const leases = () => cluster.client.list(kind('Lease'), { namespace: 'default' });
const ageLeases = async (ms) => {
  const renewTime = new Date(Date.now() - ms).toISOString().replace('Z', '000Z');
  for (const lease of await leases()) await cluster.client.patch(refOf(lease), { spec: { renewTime } });
};
const withId = ({ parent }) => ({ children: [configMap('id', { id: parent.status.id })], status: { shown: true } });

describe('an effect', () => {
  test('has its result stored before any child, and runs again only for a change or a timer', async () => {
    const clock = manualClock();
    const effect = vi.fn(async ({ get }) => {
      await get('Secret', 'key');
      return { status: { id: `id-${effect.mock.calls.length}` }, requeueAfter: '30s' };
    });
    const it = await scene(cluster, proxy, thingFunction({ effect, reconcile: withId, reads: [kind('Secret')] }), {
      clock,
    });
    const first = await it.want({});
    expect(
      first.writes.slice(0, 4).map(
        ({ method, path }) =>
          `${method} ${path
            .split('/')
            .at(-1)
            .replace(/things-.*/, 'lease')}`,
      ),
    ).toEqual(['POST leases', 'PUT status', 'DELETE lease', 'PATCH id']);
    expect(first.parent.status).toMatchObject({ id: 'id-1', shown: true });
    expect((await it.reconcile()).writes).toEqual([]);

    await it.send(first.reply);
    await it.send(refEvent(await it.given(object('Secret', 'key')), 'add'));
    await it.want({ changed: true });
    expect((await it.get('ConfigMap', 'id')).data).toEqual({ id: 'id-4' });
    expect(await leases()).toEqual([]);
  });

  test('runs in one instance at a time, and its result survives an edit made meanwhile', async () => {
    let release = null;
    const effect = vi.fn(({ parent }) =>
      parent.spec.edited
        ? { status: { id: `${parent.status.id}+` } }
        : new Promise((resolve) => {
            release = () => resolve({ status: { id: 'first' } });
          }),
    );
    const it = await scene(cluster, proxy, thingFunction({ effect, reconcile: withId }));
    const running = it.want({});
    await until(() => release);
    expect(await it.want({ edited: true })).toMatchObject({
      status: 503,
      text: expect.stringContaining('Another instance'),
    });
    release();
    expect(await running).toMatchObject({ parent: { status: { id: 'first' } }, synced: { reason: 'Waiting' } });
    expect((await it.reconcile()).parent.status.id).toBe('first+');
    expect(effect).toHaveBeenCalledTimes(2);
  });

  test('repairs children, and applies no new spec, while a dead holder has the Lease', async () => {
    const reconcile = ({ parent }) => ({ children: [configMap('kept'), configMap('spec', parent.spec)] });
    const it = await scene(cluster, proxy, thingFunction({ effect: () => ({}), reconcile }));
    proxy.intercept = ({ method }) => (method === 'DELETE' ? 'reset' : undefined);
    await it.want({ a: '1' });
    proxy.intercept = undefined;
    await it.remove('ConfigMap', 'kept');
    expect([(await it.want({ a: '2' })).status, !!(await it.get('ConfigMap', 'kept'))]).toEqual([503, true]);
    expect((await it.get('ConfigMap', 'spec')).data).toEqual({ a: '1' });
    await ageLeases(80_000);
    expect((await it.reconcile()).synced.status).toBe('True');
  });

  test('keeps its time when that comes during a pass', async () => {
    const clock = manualClock();
    const effect = vi.fn(() => ({ requeueAfter: '2s' }));
    const reconcile = () => clock.advance(3000) ?? { children: [] };
    const it = await scene(cluster, proxy, thingFunction({ effect, reconcile }), { clock });
    await it.send((await it.want({})).reply);
    expect(effect).toHaveBeenCalledTimes(2);
  });

  test("takes over a dead holder's Lease when it expires by the server's clock, whatever its own says", async () => {
    const clock = manualClock();
    const it = await scene(cluster, proxy, thingFunction({ effect: () => ({}) }), { clock });
    proxy.intercept = ({ method }) => (method === 'DELETE' ? 'reset' : undefined);
    await it.want({});
    proxy.intercept = undefined;
    expect((await it.want({ a: 1 })).status).toBe(503);
    clock.advance(120_000);
    expect((await it.reconcile()).status).toBe(503);
    await ageLeases(80_000);
    expect((await it.reconcile()).status).toBe(204);
    expect(await leases()).toEqual([]);
  });

  test.each([
    ['POST', 'lose-reply'],
    ['DELETE', 'reset'],
    ['DELETE', { code: 500 }],
  ])('leaves no Lease to hold the parent up after one %s of it meets %j', async (method, fault) => {
    const it = await scene(cluster, proxy, thingFunction({ effect: () => ({}) }));
    const faults = [fault];
    proxy.intercept = (request) =>
      request.method === method && request.path.includes('/leases') ? faults.pop() : undefined;
    await it.want({});
    expect(faults).toEqual([]);
    expect(await leases()).toEqual([]);
  });

  test("has a dead holder's Lease swept away once it expires, though its parent has gone", async () => {
    const clock = manualClock();
    const it = await scene(cluster, proxy, thingFunction({ name: 'leaky', effect: () => ({}) }), { clock });
    const env = { STILLPOINT_WATCH_NAMESPACES: it.namespace };
    const sweeper = startInstance(thingFunction({ name: 'leaky', effect: () => ({}) }), proxy, { clock, env });
    proxy.intercept = ({ method }) => (method === 'DELETE' ? 'reset' : undefined);
    await cluster.client.delete((await it.want({})).parent);
    proxy.intercept = undefined;
    await sweeper.send(sweepEvent());
    expect(await leases()).toHaveLength(1);
    await ageLeases(80_000);
    await sweeper.send(sweepEvent());
    expect(await leases()).toEqual([]);
  });

  test('is retried after a throw, when its wait is over, but not after a "no"', async () => {
    const clock = manualClock();
    const effect = vi
      .fn()
      .mockRejectedValueOnce(new Error('down'))
      .mockRejectedValueOnce(new PermanentError('No such plan.'));
    const it = await scene(cluster, proxy, thingFunction({ effect }), { clock });
    expect((await it.want({})).status).toBe(503);
    expect(await it.reconcile()).toMatchObject({ status: 503, text: 'down', writes: [] });
    clock.advance(2000);
    expect((await it.reconcile()).stalled.message).toBe('No such plan.');
    expect((await it.reconcile()).writes).toEqual([]);
    expect(effect).toHaveBeenCalledTimes(2);
    expect((await it.want({ plan: 'other' })).synced.status).toBe('True');
  });
});

test('finalize runs on an invalid spec, is retried, may ask to be called again, and then lets the parent go', async () => {
  const finalize = vi
    .fn()
    .mockRejectedValueOnce(new Error('down'))
    .mockReturnValueOnce({ requeueAfter: '5s', message: 'Dropping it' });
  const resource = { ...THING, spec: z.object({ size: z.int().refine((size) => size > 0) }) };
  const it = await scene(cluster, proxy, thingFunction({ resource, finalize }), { clock: manualClock() });
  expect((await it.want({ size: 1 })).parent.metadata.finalizers).toEqual(['stillpoint.dev/things']);
  await cluster.client.delete(await it.setSpec({ size: -1 }));
  expect((await it.reconcile()).status).toBe(503);
  const waiting = await it.reconcile();
  expect(waiting.synced).toMatchObject({ reason: 'Finalizing', message: 'Dropping it' });
  expect((await it.send(waiting.reply)).parent).toBeUndefined();
  expect(finalize.mock.calls.map(([{ parent }]) => parent.spec)).toEqual([{ size: -1 }, { size: -1 }, { size: -1 }]);
});

describe("a parent of someone else's kind", () => {
  const foreign = (name, overrides) =>
    thingFunction({
      name,
      resource: kind('ServiceAccount', { labels: { [name]: 'yes' } }),
      owns: [kind('ConfigMap')],
      reconcile: ({ parent }) => ({
        children: [configMap(parent.metadata.name, { by: parent.metadata.labels.by ?? name })],
      }),
      ...overrides,
    });
  const account = (it, ...names) =>
    it.given(
      object('ServiceAccount', 'a', { metadata: { labels: Object.fromEntries(names.map((name) => [name, 'yes'])) } }),
    );
  const unlabel = (it) => it.tamper('ServiceAccount', 'a', { metadata: { labels: null } });

  test('is never written to, stays silent by dry runs, and is cleaned up when it stops matching', async () => {
    const it = await scene(cluster, proxy, foreign('plain'));
    const parent = await account(it, 'plain');
    await it.send(resourceEvent(parent, 'add'));
    const again = await it.send(refEvent(parent));
    expect([again.writes, again.requests.filter(({ dryRun }) => dryRun).length]).toEqual([[], 1]);
    const edited = await it.tamper('ServiceAccount', 'a', { metadata: { labels: { by: 'hand' } } });
    expect((await it.send(refEvent(edited))).childWrites).toHaveLength(1);
    expect(await it.get('ServiceAccount', 'a')).toEqual(edited);
    await it.send(resourceEvent(await unlabel(it), 'delete'));
    expect(await it.get('ConfigMap', 'a')).toBeUndefined();
  });

  test('that stopped matching unseen is finalized by the sweep', async () => {
    const finalize = vi.fn();
    const it = await scene(cluster, proxy, foreign('finalizing', { finalize, effect: () => ({ requeueAfter: '1h' }) }));
    await it.send(refEvent(await account(it, 'finalizing')));
    expect((await it.send(refEvent(await it.get('ServiceAccount', 'a')))).writes).toEqual([]);
    await unlabel(it);
    await it.send(sweepEvent());
    const { finalizers, annotations } = (await it.get('ServiceAccount', 'a')).metadata;
    expect([finalizers, annotations, await it.get('ConfigMap', 'a'), finalize.mock.calls.length]).toEqual([
      undefined,
      undefined,
      undefined,
      1,
    ]);
  });

  test("does not take or prune another function's child, and reports that once", async () => {
    const it = await scene(cluster, proxy, foreign('first'));
    const parent = await account(it, 'first', 'second');
    await it.send(refEvent(parent));
    const second = startInstance(foreign('second'), proxy);
    await second.notify(parent);
    await second.notify(parent);
    expect((await it.events()).filter(({ type }) => type === 'Warning')).toMatchObject([
      { message: expect.stringContaining('the function first') },
    ]);
    await second.notify(await it.tamper('ServiceAccount', 'a', { metadata: { labels: { second: null } } }));
    expect((await it.get('ConfigMap', 'a')).data).toEqual({ by: 'first' });
  });
});

test("an effect's own timeout is a throw like any other", async () => {
  const effect = vi.fn(() => Promise.reject(new DOMException('too slow', 'TimeoutError')));
  const it = await scene(cluster, proxy, thingFunction({ effect }), { clock: manualClock() });
  await it.want({});
  expect([(await it.reconcile()).synced.reason, effect.mock.calls.length]).toEqual(['FunctionError', 1]);
});

test('finalize cannot make up a generated value', async () => {
  const it = await scene(
    cluster,
    proxy,
    thingFunction({ finalize: async ({ once }) => void (await once('x', () => ({ a: 'b' }))) }),
  );
  await cluster.client.delete((await it.want({})).parent);
  expect((await it.reconcile()).stalled.message).toContain('Read the Secret with `get`');
});

describe('a ConfigMap as a parent', () => {
  const functionWith = (name, reconcile) =>
    thingFunction({
      name,
      resource: kind('ConfigMap', { labels: { [name]: 'yes' } }),
      owns: [kind('ConfigMap')],
      reads: [kind('Secret')],
      reconcile,
    });
  const parent = (name) => configMap('source', {}, { metadata: { labels: { [name]: 'yes' } } });

  test('cannot be its own child', async () => {
    const it = await scene(
      cluster,
      proxy,
      functionWith('selfish', () => ({ children: [configMap('source')] })),
    );
    const { logs } = await it.send(refEvent(await it.given(parent('selfish'))));
    expect(logs[0].message).toContain('is the parent itself');
    expect((await it.get('ConfigMap', 'source')).metadata.ownerReferences).toBeUndefined();
  });

  test('runs again for its echo, in case it wrote from a stale lookup', async () => {
    const reconcile = async ({ get }) => ({
      children: [configMap('copy', { found: `${!!(await get('Secret', 'x'))}` })],
    });
    const it = await scene(cluster, proxy, functionWith('copying', reconcile));
    const instance = it.instance();
    await instance.notify(await it.given(parent('copying')));
    await it.given(object('Secret', 'x'));
    await instance.send(resourceEvent(await it.get('ConfigMap', 'copy')));
    expect((await it.get('ConfigMap', 'copy')).data).toEqual({ found: 'true' });
  });
});

test('an effect that lists its own kind settles', async () => {
  let effects = 0;
  const fn = thingFunction({
    reads: [{ apiVersion: 'test.stillpoint.dev/v1', kind: 'Thing' }],
    effect: async ({ list }) => {
      await list('Thing');
      effects++;
    },
  });
  const it = await scene(cluster, proxy, fn);
  await it.want({});
  await it.reconcile();
  await it.reconcile();
  expect(effects).toBe(1);
});

test('an orphaning delete is remembered while finalize waits', async () => {
  const other = await cluster.namespace();
  let calls = 0;
  const fn = thingFunction({
    owns: [kind('ConfigMap', { anywhere: true })],
    finalize: () => (calls++ ? undefined : { requeueAfter: '5s' }),
  });
  const it = await scene(cluster, proxy, fn);
  await it.desire([configMap('far', {}, { metadata: { namespace: other } })]);
  await cluster.kubectl(['delete', 'thing', 'parent', '-n', it.namespace, '--cascade=orphan', '--wait=false']);
  const seen = await it.parent();
  expect(seen.metadata.finalizers).toContain('orphan');
  await it.send(resourceEvent(seen));
  // As the garbage collector does.
  await cluster.client.patch(it.parentRef, {
    metadata: { finalizers: seen.metadata.finalizers.filter((f) => f !== 'orphan') },
  });
  await it.reconcile();
  expect(await cluster.client.get({ ...kind('ConfigMap'), namespace: other, name: 'far' })).toBeDefined();
});
