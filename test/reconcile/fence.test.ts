// A pass over a store that is behind the API server by as much as the test likes.
import { beforeAll, expect, test } from 'vitest';
import { liveDigest } from '../../shared/apply/digest.ts';
import { objectKey, refOf } from '../../shared/kube/objects.ts';
import { reconcile } from '../../shared/reconcile/reconcile.ts';
import { useCluster } from '../support/cluster.ts';
import { configMap, installThings, kind, scene, thingFunction } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
beforeAll(() => installThings(cluster));

const fn = thingFunction({
  reads: [kind('ServiceAccount')],
  async reconcile({ parent: { spec }, get }) {
    const looked = spec.looks && (await get('ServiceAccount', 'source'));
    return { children: spec.value ? [configMap('a', { value: looked?.metadata.labels.value ?? spec.value })] : [] };
  },
});

/** It hears only of what the test tells it, and of the answers to its own requests. */
async function laggingReplica() {
  const it = await scene(cluster, proxy, fn);
  const [objects, marks] = [new Map(), new Map()];
  const store = {
    get: (ref) => objects.get(objectKey(ref)),
    put: (live) => objects.set(objectKey(refOf(live)), live),
    evict: (ref) => objects.delete(objectKey(ref)),
    markFenced: (live, uid) => marks.set(liveDigest(live), uid),
    isFenced: (live, uid) => marks.get(liveDigest(live)) === uid,
  };
  async function run() {
    proxy.reset();
    await reconcile(
      { fn, client: proxy.client, store, namespace: 'default', now: Date.now },
      { ...it.parentRef, cause: 'test' },
    );
    const about = (requests) =>
      requests.filter(({ path }) => path.includes('/namespaces/') && !path.includes('/events'));
    return {
      reads: about(proxy.requests).filter(({ method }) => method === 'GET').length,
      stored: about(proxy.writes).flatMap(({ path, code, method, body }) =>
        path.includes('configmaps') && code < 300 ? (body.data?.value ?? method) : [],
      ),
    };
  }
  return { it, hear: store.put, run };
}

test('a child that this process wrote is written again with no read', async () => {
  const { it, hear, run } = await laggingReplica();
  hear(await it.setSpec({ value: '1' }));
  expect(await run()).toEqual({ reads: 1, stored: ['1'] });
  hear(await it.setSpec({ value: '2' }));
  expect(await run()).toEqual({ reads: 0, stored: ['2'] });
});

test.each([
  ['overwrite', '2'],
  ['prune', ''],
])('an older spec does not %s what another instance wrote from a newer one', async (_, value) => {
  const { it, hear, run } = await laggingReplica();
  hear(await it.setSpec({ value: '1' }));
  await run();
  hear(await it.setSpec({ value }));
  await it.want({ value: '3' });
  hear(await it.get('ConfigMap', 'a'));
  expect((await run()).stored).toEqual([]);
});

test('an older lookup does not overwrite what another instance wrote from a newer one', async () => {
  const { it, hear, run } = await laggingReplica();
  await it.given({ ...kind('ServiceAccount'), metadata: { name: 'source', labels: { value: '1' } } });
  hear(await it.setSpec({ value: 'none', looks: true }));
  await run();
  await it.tamper('ServiceAccount', 'source', { metadata: { labels: { value: '2' } } });
  hear((await it.reconcile()).parent);
  hear(await it.get('ConfigMap', 'a'));
  expect((await run()).stored).toEqual([]);
});

test('no child is created for a parent that has gone', async () => {
  const { it, hear, run } = await laggingReplica();
  const parent = await it.setSpec({ value: '1' });
  hear(parent);
  await cluster.client.delete(parent);
  expect((await run()).stored).toEqual([]);
});
