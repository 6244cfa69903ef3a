import { PermanentError } from 'stillpoint';
import { beforeAll, expect, test } from 'vitest';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  scene,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { useSink } from '../support/sink.ts';
import { sweepToTheEnd, thing, watching } from './support.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const sink = useSink();
beforeAll(() => installThings(cluster));

const versioned = (version) =>
  thingFunction({
    owns: [kind('ConfigMap'), kind('Deployment')],
    reads: [kind('Secret')],
    async reconcile({
      parent: {
        metadata: { name },
        spec,
      },
      get,
    }) {
      if (spec.no) throw new PermanentError('No.');
      if (spec.secret && !(await get('Secret', spec.secret))) return { message: 'No Secret' };
      const data = { value: `${spec.value}`, version: spec.follows ? version : '1' };
      return { children: [configMap(name, data), spec.pods && workload('Deployment', name)] };
    },
  });

test('one sweep nominates exactly the parents that need it, and the next finds nothing', async () => {
  const it = await scene(cluster, proxy, versioned('1'));
  const specs = {
    settled: {},
    refused: { no: true },
    waiting: { secret: 'never' },
    arrived: { secret: 'late' },
    edited: {},
    tampered: {},
    deleted: {},
    unlabelled: {},
    upgraded: { follows: true },
    ready: { pods: true },
    gone: {},
    forgetful: {},
  };
  for (const [name, spec] of Object.entries(specs)) await it.instance().notify(await it.given(thing(name, spec)));

  await it.given(thing('new'));
  await it.given(object('Secret', 'late'));
  await it.tamper(it.parentRef, 'edited', { spec: { value: 2 } });
  await it.tamper('ConfigMap', 'tampered', { data: { value: 'x' } });
  await it.tamper('ConfigMap', 'unlabelled', { metadata: { labels: null } });
  await it.remove('ConfigMap', 'deleted');
  await it.remove(it.parentRef, 'gone');
  await it.setStatus('Deployment', 'ready', {
    observedGeneration: 1,
    replicas: 1,
    updatedReplicas: 1,
    readyReplicas: 1,
    availableReplicas: 1,
  });
  const { status } = await it.get(it.parentRef, 'forgetful');
  await it.instance().notify(await it.tamper(it.parentRef, 'forgetful', { spec: { pods: true } }));
  await it.tamper(it.parentRef, 'forgetful', { spec: { pods: null } });
  await it.setStatus(it.parentRef, 'forgetful', { stillpoint: { ...status.stillpoint, revision: '3' } });

  const instance = startInstance(versioned('2'), proxy, watching(it, { K_SINK: sink.url }));
  proxy.reset();
  expect(await instance.send(sweepEvent())).toMatchObject({ status: 204 });
  expect(proxy.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  const nominees = sink.take();
  expect(
    Object.fromEntries(
      nominees.map(({ body }) => JSON.parse(body)).map(({ name, cause }) => [name, cause.replace('sweep: ', '')]),
    ),
  ).toEqual({
    new: 'new',
    arrived: 'drifted',
    edited: 'changed',
    tampered: 'drifted',
    deleted: 'drifted',
    unlabelled: 'drifted',
    upgraded: 'drifted',
    ready: 'changed',
    gone: 'orphaned',
    forgetful: 'orphaned',
  });

  for (const nominee of nominees) expect((await instance.send(nominee)).status).toBe(204);
  const maps = await cluster.client.list(kind('ConfigMap'), { namespace: it.namespace });
  expect(maps.map(({ metadata }) => metadata.name)).toEqual([
    'arrived',
    'deleted',
    'edited',
    'forgetful',
    'new',
    'ready',
    'settled',
    'tampered',
    'unlabelled',
    'upgraded',
  ]);
  await instance.send(sweepEvent());
  expect(sink.received).toEqual([]);
});

test('without a sink it reconciles them itself, and replies with where to go on', async () => {
  const clock = manualClock();
  const reconcile = ({ parent }) => {
    clock.advance(8000);
    return { children: [configMap(parent.metadata.name)] };
  };
  const fn = thingFunction({ owns: [kind('ConfigMap')], reconcile, settings: { concurrency: 1 } });
  const it = await scene(cluster, proxy, fn);
  for (const name of 'abcdefgh') await it.given(thing(name));
  expect(await sweepToTheEnd(startInstance(fn, proxy, { ...watching(it), clock }))).toBe(3);
  expect(await cluster.client.list(kind('ConfigMap'), { namespace: it.namespace })).toHaveLength(8);
});

test('a list that fails answers 503 and prunes nothing', async () => {
  const it = await scene(cluster, proxy);
  await it.desire([configMap('a')]);
  proxy.reset();
  proxy.intercept = ({ path }) => (path.endsWith('/things') ? { code: 500 } : undefined);
  expect((await startInstance(thingFunction(), proxy, watching(it)).send(sweepEvent())).status).toBe(503);
  expect(proxy.writes).toEqual([]);
});

test('a parent that says "not yet" over several unready children is left alone', async () => {
  const fn = thingFunction({ owns: [kind('StatefulSet'), kind('Deployment')] });
  const it = await scene(cluster, proxy, fn);
  await it.desire([workload('StatefulSet', 'a'), workload('Deployment', 'b')]);
  await it.desire(undefined);
  const cold = startInstance(fn, proxy, watching(it));
  await sweepToTheEnd(cold);
  expect(cold.logs.map(({ message }) => message)).toEqual(['Swept 1 parents, of which 0 need a reconcile.']);
});
