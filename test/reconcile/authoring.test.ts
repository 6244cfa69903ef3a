// Groups, refusals, readiness, time, and what an effect can say.
import { PermanentError } from 'stillpoint';
import { beforeAll, describe, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  customKind,
  installThings,
  kind,
  manualClock,
  object,
  scene,
  service,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const inGroup = (group, child) => ({ ...child, stillpoint: { group } });
const maps = async ({ namespace }) =>
  Object.fromEntries(
    (await cluster.client.list(kind('ConfigMap'), { namespace })).map(({ metadata, data }) => [metadata.name, data?.v]),
  );

describe('a group', () => {
  const team = (group, v, ...more) =>
    [configMap(`${group}-${v}`), configMap(group, { v }), ...more].map((child) => inGroup(group, child));

  test.each([
    ['the API server refuses', service('bad', { ports: [{ port: 0 }] }), 'Invalid'],
    ['is not valid', configMap('bad', {}, { metadata: { namespace: 'Not a name' } }), 'InvalidResult'],
    ["is someone else's", object('Secret', 'theirs'), 'AdoptionRefused'],
    ['a quota forbids', configMap('forbidden'), 'Forbidden'],
  ])('with a child that %s is left as it was, while the others are changed and pruned', async (_, bad, reason) => {
    const it = await scene(cluster, proxy, thingFunction(), { clock: manualClock() });
    await it.given(object('Secret', 'theirs'));
    proxy.intercept = ({ method, path }) =>
      method !== 'GET' && path.endsWith('/forbidden') ? { code: 403 } : undefined;
    await it.desire([...team('a', '1'), ...team('b', '1'), ...team('c', '1'), configMap('plain')]);
    const { synced, parent } = await it.desire([...team('a', '2', bad), ...team('b', '2')], { status: { done: true } });
    expect(await maps(it)).toEqual({ a: '1', 'a-1': undefined, b: '2', 'b-2': undefined });
    expect(Object.keys(await maps(it))).toEqual(['a', 'a-1', 'b', 'b-2', 'plain']);
    expect([synced.reason, synced.message.slice(0, 8), parent.status.done]).toEqual([reason, 'Group a:', true]);
    expect((await it.reconcile()).writes).toEqual([]);
    await it.desire(team('a', '2'));
    expect(Object.keys(await maps(it))).toEqual(['a', 'a-2']);
  });

  test("puts nothing into a Namespace that another group was refused, and the log names a child's namespace", async () => {
    const fn = thingFunction({ owns: [kind('Namespace', { anywhere: true }), kind('ConfigMap', { anywhere: true })] });
    const [it, taken, free] = [await scene(cluster, proxy, fn), await cluster.namespace(), await cluster.namespace()];
    const mapIn = (namespace) => inGroup(namespace, configMap('m', {}, { metadata: { namespace } }));
    const { logs } = await it.desire([inGroup('namespaces', object('Namespace', taken)), mapIn(taken), mapIn(free)]);
    expect(await maps({ namespace: taken })).toEqual({});
    expect(logs.at(-1).changes).toEqual([`created ConfigMap ${free}/m`]);
  });
});

test('`stalled` refuses a change, and the children are still kept up', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([configMap('a')], { stalled: 'Fewer brokers are refused.' });
  await it.remove('ConfigMap', 'a');
  const { stalled, ready, childWrites } = await it.reconcile();
  expect([stalled.status, stalled.message, ready.status, childWrites.length]).toEqual([
    'True',
    'Fewer brokers are refused.',
    'False',
    1,
  ]);
  expect((await it.desire([configMap('a')])).stalled.status).toBe('False');
});

test('`stalled` with a PermanentError is reported as a thrown one is, and the children are still kept up', async () => {
  const stalled = new PermanentError('It cannot shrink.', { reason: 'ShrinkRefused' });
  const it = await scene(cluster, proxy, thingFunction({ reconcile: () => ({ children: [configMap('a')], stalled }) }));
  const said = { reason: 'ShrinkRefused', message: 'It cannot shrink.' };
  expect(await it.want({})).toMatchObject({ synced: { status: 'False', ...said }, stalled: said, childWrites: [{}] });
  expect((await it.reconcile()).writes).toEqual([]);
});

test('`readyWhen` may be a function, which may trip over a missing field or leave a child out', async () => {
  const reconcile = () => ({
    children: [
      configMap('flag', {}, { stillpoint: { readyWhen: (live) => live.data.done.startsWith('y') } }),
      workload('Deployment', 'never-ready', { stillpoint: { readyWhen: () => true } }),
    ],
  });
  const fn = thingFunction({ reconcile });
  const it = await scene(cluster, proxy, fn);
  expect((await it.want({})).ready.message).toMatch(
    /^ConfigMap \S+flag does not meet its readyWhen, which threw a TypeError\.$/,
  );
  await it.tamper('ConfigMap', 'flag', { data: { done: 'yes' } });
  expect((await it.reconcile()).ready.status).toBe('True');
  const sweeper = startInstance(fn, proxy, { env: { STILLPOINT_WATCH_NAMESPACES: it.namespace } });
  await sweeper.send(sweepEvent());
  expect(sweeper.logs.map(({ message }) => message)).toEqual(['Swept 1 parents, of which 0 need a reconcile.']);
});

describe('`requeueAt`', () => {
  const dueIn = ({ parent }) => parent.status.stillpoint.due;

  test('is kept to the millisecond however far off, and is dropped once `now` has reached it', async () => {
    const [clock, at] = [manualClock(), new Date('2031-05-06T07:08:09.010Z')];
    const reconcile = ({ now }) => ({ children: [], status: { expired: now >= at }, requeueAt: at });
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock });
    expect(dueIn(await it.want({}))).toBe(at.toISOString());
    clock.time = at.getTime();
    const after = await it.reconcile();
    expect([after.parent.status.expired, dueIn(after)]).toEqual([true, undefined]);
  });

  test('that is counted from `now` is not written again each time, and one that is no Date is refused', async () => {
    const clock = manualClock();
    const reconcile = ({ parent, now }) => ({
      children: [],
      requeueAt: parent.spec.at ?? new Date(now.getTime() + 30_000),
    });
    const it = await scene(cluster, proxy, thingFunction({ reconcile }), { clock });
    await it.want({});
    clock.advance(1000);
    expect((await it.reconcile()).writes).toEqual([]);
    expect((await it.want({ at: 'midnight' })).stalled.message).toContain('must be a valid Date');
  });
});

test("an effect can log and make Events, without a Secret's values", async () => {
  async function effect({ get, log, emit }) {
    const value = atob((await get('Secret', 'key')).data.value);
    log(`logging in with ${value}`);
    emit({ type: 'Warning', reason: 'SlowLogin', message: `with ${value}` });
  }
  const it = await scene(cluster, proxy, thingFunction({ effect }));
  await it.given(object('Secret', 'key', { stringData: { value: 'hunter2' } }));
  expect((await it.want({})).logs[0]).toMatchObject({
    message: 'logging in with ***',
    parent: `Thing ${it.namespace}/parent`,
  });
  expect(await it.events()).toMatchObject([{ type: 'Warning', reason: 'SlowLogin', message: 'with ***' }]);
});

test('a child that is still returned survives joining a group that fails', async () => {
  const fn = thingFunction({ owns: [kind('ConfigMap'), customKind('Monitor')] });
  const it = await scene(cluster, proxy, fn);
  await it.desire([configMap('data')]);
  await it.desire([
    inGroup('a', configMap('data')),
    inGroup('a', { ...customKind('Monitor'), metadata: { name: 'm' } }),
  ]);
  expect(await it.get('ConfigMap', 'data')).toBeDefined();
});

test('an invalid group holds up only the children that wait for it', async () => {
  const fn = thingFunction({ owns: [kind('ConfigMap'), customKind('Monitor')] });
  const it = await scene(cluster, proxy, fn);
  await it.desire([
    inGroup('a', configMap('a')),
    inGroup('a', { ...customKind('Monitor'), metadata: { name: 'm' } }),
    { ...configMap('b'), stillpoint: { group: 'b', after: [{ kind: 'ConfigMap', name: 'a' }] } },
    inGroup('c', configMap('c')),
  ]);
  expect(await it.get('ConfigMap', 'c')).toBeDefined();
});

test('a group that is retried does not delay requeueAt', async () => {
  const clock = manualClock();
  const fn = thingFunction({
    owns: [kind('ConfigMap'), customKind('Monitor')],
    reconcile: ({ now }) => ({
      children: [configMap('tick'), inGroup('a', { ...customKind('Monitor'), metadata: { name: 'm' } })],
      requeueAt: new Date(+now + 10_000),
    }),
  });
  const it = await scene(cluster, proxy, fn, { clock });
  let last = await it.want({});
  for (let i = 0; i < 9; i++) {
    clock.time = Date.parse(last.parent.status.stillpoint.due) + 1;
    last = await it.reconcile();
  }
  expect(Date.parse(last.parent.status.stillpoint.due) - clock.time).toBeLessThanOrEqual(10_000);
});

test('a `readyWhen` that throws does not hold up the next change', async () => {
  const fn = thingFunction({
    reconcile: ({ parent }) => ({
      children: [{ ...configMap('c', { v: `${parent.spec.v}` }), stillpoint: { readyWhen: (c) => c.status.ok } }],
    }),
  });
  const it = await scene(cluster, proxy, fn);
  await it.want({ v: 1 });
  await it.want({ v: 2 });
  expect((await it.get('ConfigMap', 'c')).data.v).toBe('2');
});

test('`requeueAt` waits at least a second', async () => {
  const clock = manualClock();
  const fn = thingFunction({ owns: [], reconcile: ({ now }) => ({ requeueAt: new Date(+now + 5) }) });
  const { parent } = await (await scene(cluster, proxy, fn, { clock })).want({});
  expect(Date.parse(parent.status.stillpoint.due) - clock.time).toBe(1000);
});
