import { beforeAll, expect, test } from 'vitest';
import { inParallel } from '../../shared/kube/parallel.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, kind, scene, startInstance, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { sweepToTheEnd, thing, watching } from './support.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

test('a parent may have 1,000 children', async () => {
  const children = Array.from({ length: 1000 }, (_, index) => configMap(`c${index}`));
  const it = await scene(
    cluster,
    proxy,
    thingFunction({ reconcile: () => ({ children }), settings: { timeout: '3m' } }),
  );
  expect((await it.want({})).childWrites).toHaveLength(1000);
  expect(await it.reconcile()).toMatchObject({ writes: [], synced: { status: 'True' } });
});

test('1,000 settled parents that each look around cost no write and at most 50 requests', async () => {
  const fn = thingFunction({
    owns: [kind('ConfigMap')],
    reads: [kind('Secret')],
    async reconcile({ parent, get, live }) {
      await Promise.all([get('Secret', parent.metadata.name), live('ConfigMap')]);
      return { children: [configMap(parent.metadata.name)] };
    },
  });
  const it = await scene(cluster, proxy, fn);
  await inParallel([...Array(1000).keys()], (index) => it.given(thing(`p${index}`)));
  await sweepToTheEnd(startInstance(fn, cluster, watching(it)));

  const cold = startInstance(fn, proxy, watching(it));
  expect(await sweepToTheEnd(cold)).toBe(1);
  expect(cold.logs.map(({ message }) => message)).toEqual(['Swept 1000 parents, of which 0 need a reconcile.']);
  expect(proxy.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  expect(proxy.requests.length).toBeLessThanOrEqual(50);
}, 400_000);
